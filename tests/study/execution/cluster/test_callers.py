"""`study.run` inside somebody else's process, which `caller.py` plays."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from study.execution.cluster import connecting
from tests import support


def test_the_callers_process_and_ray_are_left_as_they_were(small, out, empty_store, tmp_path):
    shutil.copytree(empty_store, out)
    script = shutil.copy(Path(__file__).with_name("caller.py"), tmp_path)
    for name in ("configs", "dashboards", "tasks"):  # Ray puts this folder first for its workers.
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the wrong one')")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    with tempfile.TemporaryDirectory(dir=connecting.temp_root()) as temp:
        environment = support.environment(
            **connecting.QUIET, HOME=tmp_path, RAY_TMPDIR=temp, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
        )
        command = [sys.executable, script, small, out]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400
        )
    assert done.returncode == 0, done.stderr
    private, shared, answer, actors = done.stdout.splitlines()
    assert private.startswith("finished finished 0.")
    assert (shared, answer, actors) == (private, "42", "Actor:DEAD Mine:ALIVE")
