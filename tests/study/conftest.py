import shutil
import signal

import pytest
from click.testing import CliRunner

from study.tracking import database
from tests import support

SMALL = f"""
name: small
plugins: ['{support.FAULTY}']
algorithm: faulty
distances: [euclidean, riemannian]
r: [3, 5]
search: {{trials: 6, batch: 2, repeats: 1}}
"""


@pytest.fixture
def small(tmp_path):
    """The config of a study whose trials take milliseconds."""
    (path := tmp_path / "small.yaml").write_text(SMALL)
    return path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def invoke():
    """Run a command in this process, which spares the imports."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def invoke(module, *arguments, status=0):
        done = CliRunner().invoke(module.main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    yield invoke
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    database.prepare(folder := tmp_path_factory.mktemp("empty"), create=True)
    return folder


@pytest.fixture
def launch(invoke, small, out, empty_store, monkeypatch):
    """Launch the small study in this process, without drawing its report."""
    from study import launch
    from study.api import publishing

    monkeypatch.setattr(publishing, "write_report", lambda studies, folder: folder)

    def run(*arguments, out=out, status=0):
        if not out.exists() and "--tracking-uri" not in arguments:
            shutil.copytree(empty_store, out)  # Much quicker than creating one.
        return invoke(launch, small, *arguments, "--out", out, "--workers", 0, status=status)

    return run
