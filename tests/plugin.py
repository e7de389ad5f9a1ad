"""The set-up of every test, and of the examples in the source's docstrings.

pyproject.toml loads this file, because a conftest.py in tests/ would not reach the source.
"""

import os
import re

import pytest
from threadpoolctl import threadpool_limits

from study.tracking.isolation import QUIET

os.environ.update(QUIET)  # Before any test imports MLflow.

EXAMPLE_STUDY = {
    "name": "mine",
    "algorithm": ["nmf", "nmfsc", "pixels"],
    "r": [8, 16],
    "s_w": [0.3, 0.7],
    "distances": ["euclidean", "riemannian"],
}


def pytest_ignore_collect(collection_path):
    """Import only the tests and the files with examples. Others may be scripts, or need PyTorch."""
    if collection_path.suffix == ".py" and not collection_path.name.startswith("test_"):
        return ">>>" not in collection_path.read_text(encoding="utf-8") or None
    return None


@pytest.fixture(scope="session")
def example_results(tmp_path_factory):
    import study

    return study.run(EXAMPLE_STUDY, out=tmp_path_factory.mktemp("example"), workers=0, quiet=True)


@pytest.fixture(autouse=True)
def _example_setting(request):
    """An example runs in an empty folder, and may use `results` without making them."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    source = "".join(example.source for example in request.node.dtest.examples)
    if re.search(r"\bresults\b", source) and "results = " not in source:
        namespace = request.getfixturevalue("doctest_namespace")
        namespace["results"] = request.getfixturevalue("example_results")


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    """Test processes run side by side, where BLAS threads would only wait for each other."""
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own.

    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def _own_state(tmp_path_factory):
    """A launch notes which plugins its user has run. Tests leave the user's notes alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """Tests reach only the stores and clusters that they set up."""
    for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS"):
        monkeypatch.delenv(name, raising=False)
