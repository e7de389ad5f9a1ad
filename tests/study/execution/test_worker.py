import pytest

from study.execution import worker
from tasks.errors import InputError
from tasks.trial import identity
from tasks.trial.warming import Uses

NOTHING = Uses(algorithms=(), projections=())


def test_a_worker_refuses_code_that_is_not_the_drivers():
    with pytest.raises(InputError, match="edited during the study"):
        worker.prepare(
            {**identity.sources(), "trial/result.py": "an earlier version"}, NOTHING, print
        )
