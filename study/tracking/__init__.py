"""MLflow, behind a store. MLflow reads its settings on import, so they are made here."""

import os

from study.tracking.isolation import QUIET

os.environ.update(QUIET)
