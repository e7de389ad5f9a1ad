import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder that holds the paper's three databases."""
    if not os.environ.get("STUDY_DATA"):
        pytest.skip("set STUDY_DATA to test on the real databases")
    return Path(os.environ["STUDY_DATA"]).resolve()
