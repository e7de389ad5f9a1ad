import os
from pathlib import Path

import pytest
from filelock import FileLock

from tests import support


@pytest.fixture(scope="session")
def data_dir():
    """The folder that holds the paper's three databases."""
    if not os.environ.get("STUDY_DATA"):
        pytest.skip("set STUDY_DATA to test on the real databases")
    return Path(os.environ["STUDY_DATA"]).resolve()


@pytest.fixture(scope="session")
def quick_study(tmp_path_factory):
    """An output folder with the finished `quick` study. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    out = shared / "quick-study"
    with FileLock(shared / "quick-study.lock"):
        if not (out / "quick" / "report.html").exists():
            done = support.run("launch", "--out", out)
            assert done.returncode == 0, done.stdout + done.stderr
    return out
