import subprocess
import sys

from tests import support

SCRIPT = """
import gc, time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from study.execution.cluster import session

stack = ExitStack()
stack.enter_context(session.local(1))
import ray

refs = [ray.put(k) for k in range(3000)]
with ThreadPoolExecutor(1) as thread:
    stopped = thread.submit(stack.close)
    while refs and not stopped.done():
        time.sleep(0.002)
        cycle = [refs.pop()]
        cycle.append(cycle)
        del cycle
        if gc.isenabled():
            gc.collect(1)
"""


def test_ray_can_stop_while_another_thread_leaves_its_objects_as_garbage():
    command = [sys.executable, "-c", SCRIPT]
    done = subprocess.run(command, env=support.environment(), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
