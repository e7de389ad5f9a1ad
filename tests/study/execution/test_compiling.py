"""Another launch holds the lock, as one does that is suspended while it compiles."""

import numba
import pytest
from filelock import FileLock, Timeout

from study.execution import compiling
from study.system import processes
from tasks.trial.warming import Uses


@pytest.fixture
def cold(tmp_path, monkeypatch):
    """A kernel that is in no cache, as all that there is to load."""
    kernel = numba.njit(lambda x: x + 1)
    monkeypatch.setattr(compiling, "warm_up", lambda uses: kernel(1))
    monkeypatch.setattr(compiling, "lock_file", lambda: tmp_path / "lock")
    monkeypatch.setattr(compiling, "WAIT_SECONDS", 0.1)
    monkeypatch.setattr(processes, "QUIET_SECONDS", 0.01)
    return kernel


def test_with_a_cold_cache_the_wait_is_announced_and_then_it_compiles_for_itself(cold):
    said = []
    with FileLock(compiling.lock_file()):
        compiling.load_kernels(Uses(), said.append)
    assert said == ["Waiting up to 0.1 s for another process, which is compiling kernels."]
    assert cold.signatures


def test_the_first_to_compile_holds_the_lock(cold, monkeypatch):
    def warm_up(uses):
        cold(1)
        with pytest.raises(Timeout):
            FileLock(compiling.lock_file()).acquire(blocking=False)

    monkeypatch.setattr(compiling, "warm_up", warm_up)
    compiling.load_kernels(Uses(), pytest.fail)
    assert cold.signatures


def test_only_kernels_that_were_never_compiled_are_waited_for(cold):
    said = []
    compiling.load_kernels(Uses(), pytest.fail)
    with FileLock(compiling.lock_file()):
        compiling.load_kernels(Uses(), pytest.fail)
        compiling.load_kernels(Uses(algorithms=("nmf",)), said.append)
    assert len(said) == 1


def test_a_lock_that_cannot_be_made_stops_nothing(cold):
    compiling.lock_file().mkdir()
    compiling.load_kernels(Uses(), pytest.fail)
    assert cold.signatures
