"""Cores and GPUs on one machine. `test_two_nodes` has GPUs on a cluster."""

from pathlib import Path

import pytest
from threadpoolctl import threadpool_limits

from study import launch as command
from study.config.loading import load
from study.execution.needs import Needs, worker_needs
from study.planning.plan import expand
from tasks.data import sources
from tasks.system import cores
from tests import support

OBSERVER = f"plugins={Path(__file__).parent / 'cluster/observer.py'}", "algorithm=observer", "r=3"
two_cores = pytest.mark.skipif(cores() < 2, reason="it needs two cores")


def needs(config, *overrides):
    plan = expand(load(config, ["algorithm=nmf", *overrides]))
    return worker_needs(plan, {"digits": sources.load(plan.config.sources["digits"], None, print)})


def test_a_gpu_is_reserved_for_cuda_and_the_largest_fit_is_checked(small):
    largest = (("cuda", (64, 1198), 40),)
    assert needs(small) == Needs(1, 0, ())
    assert needs(small, "device=cuda", "r=[3, {low: 2, high: 40}]") == Needs(1, 1, largest)
    assert needs(small, "device=cuda", "r=40", "resources.gpus=0.5") == Needs(1, 0.5, largest)
    assert needs(small, "device=torch", "resources.cpus=2").gpus == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["device=cuda", "resources.gpus=0", "--workers", 0], "resources.gpus is 0"),
        (["device=cuda", "--workers", 0], "device cuda needs"),
        (["device=cuda"], "needs 1 CPU and 1 GPU, but Ray finds 0 GPUs on this machine"),
        (["resources.cpus=5000"], "needs 5000 CPUs, but this machine has"),
    ],
)
def test_what_this_machine_lacks_is_refused_before_the_study_begins(
    invoke, small, out, monkeypatch, arguments, cause
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert cause in invoke(command, small, "algorithm=nmf", *arguments, "--out", out, status=2)
    assert not (out / "mlflow.db").exists()


def test_a_worker_checks_the_gpu_that_ray_gave_it(small, out):
    """Ray is told of a GPU that isn't there."""
    pretence = {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "99"}
    done = support.run("launch", small, "algorithm=nmf", "device=cuda", "--out", out, **pretence)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "device cuda needs" in done.stderr
    assert not (out / "mlflow.db").exists()


@two_cores
def test_a_lone_fit_gets_the_idle_core_and_no_gpu_and_its_prints_are_shown(small, out):
    arguments = small, *OBSERVER, "cores=2", "--workers", 2, "--out", out
    done = support.run("launch", *arguments, RAY_OVERRIDE_RESOURCES='{"GPU": 1}')
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    assert "threads: 2" in lines
    assert sum(line.startswith("[bold]") and line.endswith("sees GPUs ''") for line in lines) == 1
    assert "The workers reserve no GPU" in done.stdout


@two_cores
def test_without_workers_a_fit_has_the_cores_that_the_caller_allows(launch):
    with threadpool_limits(2):
        assert "threads: 2" in launch(*OBSERVER)
        assert "threads: 1" in launch(*OBSERVER, "seed=1", "resources.cpus=1")
    assert "threads: 1" in launch(*OBSERVER, "seed=2")
