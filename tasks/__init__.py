"""What one worker computes: data, occlusion, factorization and recognition.

The public names load on first use, so that a command pays only for the libraries it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tasks.errors import InputError as InputError
    from tasks.estimators import NMFClassifier as NMFClassifier
    from tasks.estimators import NMFTransformer as NMFTransformer
    from tasks.factorization.fitting import factorize as factorize
    from tasks.factorization.interface import Fit as Fit
    from tasks.factorization.interface import algorithm as algorithm
    from tasks.model import Model as Model
    from tasks.parameters import Choice as Choice
    from tasks.parameters import Number as Number
    from tasks.recognition.interface import distance as distance

_HOMES = {
    "Choice": "parameters",
    "Fit": "factorization.interface",
    "InputError": "errors",
    "Model": "model",
    "NMFClassifier": "estimators",
    "NMFTransformer": "estimators",
    "Number": "parameters",
    "algorithm": "factorization.interface",
    "distance": "recognition.interface",
    "factorize": "factorization.fitting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"tasks.{_HOMES[name]}"), name)
