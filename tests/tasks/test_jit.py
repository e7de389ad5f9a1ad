import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher

import tasks
from tasks.methods import catalogue
from tasks.methods.catalogue import algorithms, distances
from tasks.pipeline import Pipeline
from tasks.trial.warming import Uses, warm_up


def kernels():
    for entry in pkgutil.walk_packages(tasks.__path__, "tasks."):
        source = Path(entry.module_finder.find_spec(entry.name).origin).read_text("utf-8")
        if "\n@kernel" in source:
            module = importlib.import_module(entry.name)
            yield from (value for value in vars(module).values() if isinstance(value, Dispatcher))


def test_kernels_use_nothing_from_another_file_of_the_project():
    found = list(kernels())
    assert found
    for function in (kernel.py_func for kernel in found):
        source = Path(function.__code__.co_filename).read_text("utf-8")
        for name in set(function.__code__.co_names) & set(function.__globals__) - {"np", "math"}:
            assert f"\ndef {name}(" in source or f"\n{name} = " in source, (function, name)


def test_nothing_is_left_to_compile_after_warming_up():
    warm_up(
        Uses(
            tuple(algorithms()),
            tuple(catalogue.losses()),
            catalogue.of_kind("projection"),
            tuple(distances()),
        )
    )
    compiled = {kernel: len(kernel.signatures) for kernel in kernels()}
    images = np.random.default_rng(1).random((40, 9, 7), dtype=np.float32)
    images.flags.writeable = False
    V = images.reshape(40, -1).T
    for algorithm in algorithms():
        tasks.factorize(V, algorithm, 33)
    for loss in tuple(catalogue.losses()):
        tasks.factorize(
            V, r=3, loss=loss, mask=(V > 0.9) | (np.arange(40) == 3), image_shape=(9, 7)
        )
    for solver in "coordinate", "gradient":
        fit = tasks.factorize(V, r=33, s_w=0.5, s_h=0.5, solver=solver, max_iter=3)
    for projection in catalogue.of_kind("projection"):
        pipeline = Pipeline(fit.W, images, np.arange(40), projection=projection, H=fit.H)
        for name in distances():
            pipeline.match(images, name)
    assert {kernel: len(kernel.signatures) for kernel in kernels()} == compiled


def test_a_kernel_is_cached_without_writing_beside_it_and_follows_edits(tmp_path):
    (tmp_path / "__pycache__").touch()  # No folder can be made there, even by root.
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    environment |= {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}

    def run():
        code = "from probe import f; print(f(), len(f.stats.cache_hits))"
        command = [sys.executable, "-c", f"import sys; sys.path[0] = {str(tmp_path)!r}; {code}"]
        root = str(Path(tasks.__path__[0]).parent)
        return subprocess.check_output(command, env=environment | {"PYTHONPATH": root}).split()

    source = "from tasks.jit import kernel\n@kernel\ndef f():\n    return {}\n"
    (tmp_path / "probe.py").write_text(source.format(1))
    assert [run(), run()] == [[b"1", b"0"], [b"1", b"1"]]
    (tmp_path / "probe.py").write_text(source.format(22))
    assert run() == [b"22", b"0"]
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # Now there is nowhere to cache, and it still runs.
    assert run() == [b"22", b"0"]
