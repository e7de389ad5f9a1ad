"""A user's script that runs studies before and after it starts a Ray of its own."""

import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib  # noqa: F401  Importing it sets a variable, which is none of our doing.
import psutil
import ray
from ray._private.state import actors

import study
from study.api import publishing

publishing.write_report = lambda studies, folder: folder
config, out = sys.argv[1:]


def state():
    handlers = [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]
    children = {child.pid for child in psutil.Process().children()}
    collector = gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()
    process = {"handlers": handlers, "collector": collector, "children": children}
    return {**os.environ, **process, "ray": ray.is_initialized(), "hook": sys.excepthook}


def run(*overrides):
    before = state()
    table = study.run(config, *overrides, out=out, workers=1, quiet=True).table
    after = state()
    assert after == before, [key for key in before | after if before.get(key) != after.get(key)]
    print(*table["status"], *table["rr/clean/euclidean"].round(6))


signal.signal(signal.SIGTERM, lambda *_: None)
gc.disable()
with ThreadPoolExecutor(1) as thread:
    thread.submit(run, "name=private").result()
assert all(thread.name.startswith(("Main", "tqdm")) for thread in threading.enumerate())


@ray.remote(num_cpus=0)
class Mine:
    def answer(self):
        return 42


ray.init("local", num_cpus=1, include_dashboard=False, logging_level="ERROR")
mine = Mine.remote()
os.environ["RAY_ADDRESS"] = "not used"
run("name=shared")
print(ray.get(mine.answer.remote()))
print(*sorted(f"{actor['ActorClassName']}:{actor['State']}" for actor in actors().values()))
