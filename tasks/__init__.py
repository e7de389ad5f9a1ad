"""All the computing: reading images, hiding parts of them, factorizing and recognising.

This package knows nothing of Ray, Optuna or MLflow. Read `pipeline/steps.py` first, which is the
route from an image to its label, and then `trial/steps.py`.

The public names are loaded on first use, so that a command imports only the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasks.errors import InputError as InputError
    from tasks.factorization.fit import Fit as Fit
    from tasks.factorization.fitting import factorize as factorize
    from tasks.methods.declarations import algorithm as algorithm
    from tasks.methods.declarations import aligner as aligner
    from tasks.methods.declarations import classifier as classifier
    from tasks.methods.declarations import distance as distance
    from tasks.methods.declarations import features as features
    from tasks.methods.declarations import loss as loss
    from tasks.methods.declarations import measure as measure
    from tasks.methods.declarations import occlusion as occlusion
    from tasks.methods.parameters import Choice as Choice
    from tasks.methods.parameters import Number as Number
    from tasks.methods.parameters import Span as Span
    from tasks.models.estimators import NMFClassifier as NMFClassifier
    from tasks.models.estimators import NMFTransformer as NMFTransformer
    from tasks.models.model import Model as Model

HOMES = {
    "Choice": "methods.parameters",
    "Fit": "factorization.fit",
    "InputError": "errors",
    "Model": "models.model",
    "NMFClassifier": "models.estimators",
    "NMFTransformer": "models.estimators",
    "Number": "methods.parameters",
    "Span": "methods.parameters",
    "algorithm": "methods.declarations",
    "aligner": "methods.declarations",
    "classifier": "methods.declarations",
    "distance": "methods.declarations",
    "factorize": "factorization.fitting",
    "features": "methods.declarations",
    "loss": "methods.declarations",
    "measure": "methods.declarations",
    "occlusion": "methods.declarations",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tasks.{HOMES[name]}"), name)
