"""Two real Ray nodes that share a cable and a token, and no files."""

import os
import re
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

from study.execution.cluster.connecting import QUIET
from tests import namespaces, support

HEAD, WORKER = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
RAY = [sys.executable, "-m", "ray.scripts.scripts", "start", "--object-store-memory=100000000"]
STUDY = ("algorithm=[faulty, nmfsc]", "s_w={low: 0.2, high: 0.8}", "seed=[0, 1]", "r=4")

pytestmark = pytest.mark.xdist_group("cluster")


def has(count):
    """So many CPUs, and as many GPUs, which exist only in Ray's accounts."""
    return f"--num-cpus={count}", f"--num-gpus={count}"


class Cluster:
    def __init__(self, head, folder):
        self.head, self.token = head, secrets.token_hex(32)
        (meeting := folder / "meeting").mkdir()
        self.private = folder / "private"  # Each host mounts its own file system here.
        self.private.mkdir()
        self.variables = QUIET | {
            "HOME": self.private,
            "MEETING": meeting,
            "CUDA_VISIBLE_DEVICES": None,
            "RAY_TMPDIR": "/dev/shm",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": None,
            "RAY_AUTH_TOKEN_PATH": self.private / "token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": None,
            "RAY_health_check_period_ms": 1000,
            "RAY_health_check_timeout_ms": 5000,
        }
        self._furnish(head)
        head.run("ip", "address", "add", HEAD, "dev", "lo")  # eth0 goes when the worker does.
        arguments = "--head", f"--node-ip-address={HEAD}", "--include-dashboard=false"
        head.run(*RAY, *arguments, *has(1), **self.variables, BRAKE=folder / "brake")

    def _furnish(self, host):
        host.run("sh", "-ec", f"""
            mount -t tmpfs none /dev/shm; mount -t tmpfs none "$HOME"
            echo {self.token} > "$HOME/token"; echo '{{}}' > "$HOME/ray_bootstrap_config.yaml"
        """, **self.variables)  # fmt: skip

    def connect(self, worker):
        """Move the head's cable to another host."""
        self.worker, head = worker, self.head
        self._furnish(worker)
        head.run("sh", "-c", "ip link delete eth0; ip link add eth0 type veth peer name far")
        move = f"nsenter --target={head.pid} --net ip link set far netns {worker.pid} name eth0"
        subprocess.run(move.split(), check=True)
        for host, address in [(head, HEAD), (worker, WORKER)]:
            host.run("sh", "-ec", f"ip address add {address}/24 dev eth0; ip link set eth0 up")

    def add_worker(self, hidden, size=1):
        """Start the second node, with neither the project nor the `hidden` folder."""
        locate = "import importlib.util as u; s = u.find_spec('{}'); print(s.origin if s else '')"
        alone = self.variables | {"PYTHONPATH": None}
        for package in ("configs", "dashboards", "study", "tasks"):
            installed = self.worker.run(
                sys.executable, "-c", locate.format(package), **alone
            ).strip()
            for folder in {support.ROOT / package, Path(installed).parent} - {Path()}:
                self.worker.run("mount", "-t", "tmpfs", "none", folder)
        self.worker.run("mount", "-t", "tmpfs", "none", hidden)
        arguments = f"--address={ADDRESS}", f"--node-ip-address={WORKER}", *has(size)
        self.worker.run(*RAY, *arguments, **alone)

    def launch(self, *arguments, host=None, **variables):
        prefix = (host or self.head).prefix
        variables = self.variables | variables
        return support.start("launch", *arguments, "--address", ADDRESS, prefix=prefix, **variables)


@pytest.fixture(scope="module")
def head_alone(tmp_path_factory):
    namespaces.require()
    with namespaces.Host("head") as head:
        yield Cluster(head, tmp_path_factory.mktemp("cluster"))


@pytest.fixture
def cluster(head_alone):
    with namespaces.Host("worker") as worker:
        head_alone.connect(worker)
        yield head_alone


def nodes(out):
    if not (out / "mlflow.db").exists():
        return set()
    with closing(sqlite3.connect(out / "mlflow.db", timeout=30)) as store:
        return {node for (node,) in store.execute("SELECT value FROM tags WHERE key = 'node'")}


def test_a_wrong_token_gets_the_remedy(cluster, small, out, tmp_path):
    (wrong := tmp_path / "token").write_text("0" * 64)
    done = support.finish(cluster.launch(small, "--out", out, RAY_AUTH_TOKEN_PATH=wrong))
    assert done.returncode == 2
    assert "RAY_AUTH_TOKEN_PATH" in done.stderr
    assert done.stderr.count("\n") == 1


def test_another_python_gets_the_remedy(cluster, small, out, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\nif sys.argv[-1].endswith('.relay'):\n"
        "    import ray\n    ray.__version__ = '2.0.0'\n"
    )
    path = f"{support.ROOT}:{tmp_path}"
    done = support.finish(cluster.launch(small, "--out", out, PYTHONPATH=path))
    assert done.returncode == 2
    assert "install the same Ray and Python" in done.stderr
    assert "Ray: 2.0.0" in done.stderr


def test_a_launch_from_outside_the_cluster_gets_the_remedy(cluster, small, out):
    done = support.finish(cluster.launch(small, "--out", out, host=cluster.worker))
    assert done.returncode == 2
    assert "launch on one of the cluster's nodes" in done.stderr


def test_a_request_that_no_node_can_meet_is_not_waited_for_in_silence(cluster, small, out):
    process = cluster.launch(small, "resources.gpus=3", "--out", out)
    assert any("1 CPU and 3 GPUs, and no node of the cluster" in line for line in process.stdout)
    os.killpg(process.pid, signal.SIGINT)
    support.finish(process)
    assert not (out / "mlflow.db").exists()


def test_a_node_joins_works_and_dies_and_the_results_are_the_same(cluster, launch, out, tmp_path):
    (brake := cluster.private.with_name("brake")).touch()  # Slows the head down until the kill.
    plugin = shutil.copy(support.FAULTY, tmp_path / "mine.py")
    study = *STUDY, f"plugins={plugin}", "power={low: 0.5, high: 2}"
    process = cluster.launch(tmp_path / "small.yaml", *study, "--out", out)
    support.until(lambda: nodes(out) or process.poll() is not None)
    cluster.add_worker(hidden=tmp_path)
    support.until(lambda: len(nodes(out)) == 2 or process.poll() is not None)
    assert process.poll() is None, support.finish(process)
    cluster.worker.kill()
    brake.unlink()
    done = support.finish(process)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    assert set(support.table(out, "small")["node"]) == {f"head ({HEAD})", f"worker ({WORKER})"}

    launch(*study, out=tmp_path / "alone")
    alone = support.outcome(tmp_path / "alone", "small")
    assert_frame_equal(support.outcome(out, "small"), alone, check_exact=True)


def test_each_worker_on_each_node_has_a_gpu_of_its_own(cluster, small, out, tmp_path):
    cluster.add_worker(hidden=tmp_path, size=2)
    plugin = f"plugins={Path(__file__).with_name('observer.py')}"
    study = plugin, "algorithm=observer", "together=3", "r=[2, 3, 4]", "resources.gpus=1"
    done = support.finish(cluster.launch(small, *study, "--out", out))
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    seen = sorted(re.findall(r"(\w+) sees GPUs '(.*)'", done.stdout))
    assert seen == [("head", "0"), ("worker", "0"), ("worker", "1")]
