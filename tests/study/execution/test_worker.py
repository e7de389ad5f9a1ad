import pytest

from study.execution.worker import Worker
from tasks import identity
from tasks.errors import InputError


def test_a_worker_refuses_code_that_is_not_the_drivers():
    with pytest.raises(InputError, match="edited during the study"):
        Worker().prepare({**identity.sources(), "trial.py": "an earlier version"}, {})
