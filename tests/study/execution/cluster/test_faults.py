"""Real Ray on one machine: signals, kills and trials that take their process with them."""

import os
import random
import signal
import sqlite3
import time
from contextlib import closing, suppress

import psutil
from pandas.testing import assert_frame_equal

from tests import support

STUDY = ("power={low: 0.5, high: 2}", "search.trials=14", "pause=0.1")


def finished(out):
    """How many runs the store has finished so far."""
    if not (out / "mlflow.db").exists():
        return 0
    with closing(sqlite3.connect(out / "mlflow.db", timeout=30)) as store:
        return store.execute("SELECT count(*) FROM runs WHERE status = 'FINISHED'").fetchone()[0]


def alive(processes):
    left = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                left.append(process)
    return left


def test_signals_and_kills_change_no_result(launch, small, out, tmp_path):
    rng = random.Random(0)
    for number, workers in [(signal.SIGINT, 2), (signal.SIGKILL, 3), (signal.SIGTERM, 1)]:
        enough = finished(out) + rng.randint(2, 5)
        process = support.start("launch", small, *STUDY, "--out", out, "--workers", workers)
        support.until(lambda: finished(out) >= enough or process.poll() is not None)  # noqa: B023
        family = psutil.Process(process.pid).children(recursive=True)
        time.sleep(rng.uniform(0, 0.1))
        # A terminal sends Ctrl-C to the whole process group.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        done = support.finish(process)
        if number == signal.SIGKILL:
            support.until(lambda: not alive(family), timeout=30)  # noqa: B023
        else:
            assert not alive(family)
            assert (done.returncode, done.stderr) == (130, "")
            assert "run the same command to go on" in done.stdout
            assert len(support.table(out, "small")) >= enough - 2

    assert " 0 reused" not in launch(*STUDY)
    launch(*STUDY, out=tmp_path / "unbroken")
    assert_frame_equal(
        support.outcome(out, "small"),
        support.outcome(tmp_path / "unbroken", "small"),
        check_exact=True,
    )
    statuses = [run.info.status for run in support.runs(support.client(out), "small")]
    assert statuses == ["FINISHED"] * (2 * 15 + 2)


def test_a_lost_trial_is_retried_and_a_hopeless_one_fails_alone(small, out, tmp_path):
    faults = "fault=[crash_once, crash, hang, raise, none]"
    arguments = small, faults, "r=3", "time_limit=8", "--out", out
    done = support.run("launch", *arguments, MARK=tmp_path / "crashed")
    assert (done.returncode, done.stderr) == (1, "")
    causes = support.table(out, "small").set_index("fault")["cause"].fillna("")
    assert causes.to_dict() == {
        "crash_once": "",
        "crash": "its worker process died, in each of 4 attempts",
        "hang": "it passed the time limit of 8 s",
        "raise": "RuntimeError: no [bold]luck[/bold]",
        "none": "",
    }
    assert (tmp_path / "crashed").exists()
    assert "3 trials failed" in done.stdout


def test_a_ray_that_does_not_start_is_told_in_one_line(small, out):
    done = support.run("launch", small, "--out", out, RAY_OVERRIDE_RESOURCES="not JSON")
    assert done.returncode == 2
    assert done.stderr.startswith("error: Ray did not start")
    assert done.stderr.count("\n") == 1


def test_workers_that_rays_memory_monitor_always_kills_end_the_launch(small, out):
    limits = {"RAY_memory_usage_threshold": 0.0001, "RAY_memory_monitor_refresh_ms": 20}
    done = support.run("launch", small, "--out", out, **limits)
    assert done.returncode == 2
    assert done.stderr.startswith("error: workers run out of memory as they start")


def test_workers_that_lack_a_dependency_end_the_launch(small, out, tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('no numba here')")
    done = support.run("launch", small, "--out", out, PYTHONPATH=f"{support.ROOT}:{tmp_path}")
    assert done.returncode == 2
    assert "no numba here" in done.stderr
    assert "install this project's dependencies" in done.stderr
