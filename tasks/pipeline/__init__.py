"""The one route from an image to its label: align, features, factorize, project, classify.

Read `steps.py` first, which has a class for each step and the list of them. `pipeline.py` runs
over that list, to train and to predict.
"""

from tasks.pipeline.pipeline import Matches, Pipeline
from tasks.pipeline.steps import AXES

__all__ = ["AXES", "Matches", "Pipeline"]
