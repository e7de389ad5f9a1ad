import pytest
from filelock import FileLock

from dashboards.reporting import write_report
from tests.dashboards import make


@pytest.fixture(scope="session")
def folder(tmp_path_factory, worker_id):
    """The report of the odd study, drawn once. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent
    with FileLock(shared / "odd-report.lock"):
        return write_report([make.odd()], shared / "odd-report").parent
