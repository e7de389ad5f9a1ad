"""What one worker computes: data, occlusion, factorization and recognition.

The public names load on first use, so that a command pays only for the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasks.errors import InputError as InputError
    from tasks.factorization.fit import Fit as Fit
    from tasks.factorization.fitting import factorize as factorize
    from tasks.methods.declarations import algorithm as algorithm
    from tasks.methods.declarations import distance as distance
    from tasks.methods.parameters import Choice as Choice
    from tasks.methods.parameters import Number as Number
    from tasks.models.estimators import NMFClassifier as NMFClassifier
    from tasks.models.estimators import NMFTransformer as NMFTransformer
    from tasks.models.model import Model as Model

_HOMES = {
    "Choice": "methods.parameters",
    "Fit": "factorization.fit",
    "InputError": "errors",
    "Model": "models.model",
    "NMFClassifier": "models.estimators",
    "NMFTransformer": "models.estimators",
    "Number": "methods.parameters",
    "algorithm": "methods.declarations",
    "distance": "methods.declarations",
    "factorize": "factorization.fitting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tasks.{_HOMES[name]}"), name)
