"""The loader of a model in MLflow's `python_function` format. It needs no MLflow itself.

Stored models name this module, so it stays where it is.
"""

import base64
import io
import math
from collections.abc import Iterable
from importlib.metadata import packages_distributions, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tasks.data.listing import ImageFile
from tasks.errors import InputError
from tasks.methods import catalogue, hashing
from tasks.methods.declarations import Alignment, Features, Projection
from tasks.methods.plugins import Plugin, unpack
from tasks.models.model import Model
from tasks.trial.artifacts import PLUGINS

MODEL = "model.npz"

# Libraries that following a model's imports does not find: those that read image files, the one
# that counts the cores, and SciPy, whose BLAS Numba calls.
_ALWAYS_NEEDED = {"PIL", "imagecodecs", "pi_heif", "tifffile", "joblib", "scipy"}


def requirements(distance: str, plugins: Iterable[Plugin]) -> list[str]:
    """Return the pinned packages that a model with this distance or classifier needs."""
    steps = (m for kind in (Alignment, Features, Projection) for m in catalogue.modules(kind))
    modules = [__name__, *(module.__name__ for module in steps)]
    if built_in := catalogue.recognisers().get(distance):
        modules.append(built_in.function.__module__)
    imported = hashing.libraries(modules, plugins)
    installed = packages_distributions()
    names = {name for top in imported | _ALWAYS_NEEDED for name in installed.get(top, ())}
    return sorted(f"{name.lower()}=={version(name)}" for name in names)


class _Served:
    """What MLflow calls. It hands on the caller's input, in whatever form that came."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Label arrays of pixels, or one column of files' contents as bytes or in base64."""
        if isinstance(model_input, dict) and len(model_input) == 1:
            (model_input,) = model_input.values()
        if isinstance(model_input, pd.DataFrame):
            model_input = model_input.squeeze("columns").to_numpy()
        if isinstance(model_input, str | bytes) or getattr(model_input, "ndim", 1) == 0:
            model_input = [np.array(model_input, object).item()]
        if any(isinstance(item, str | bytes) for item in model_input):
            found = self._model.predict_files([_file(*item) for item in enumerate(model_input)])
        else:
            found = self._model.predict(model_input)
        # JSON has no NaN.
        rows = [(*one[:], None if math.isnan(one.confidence) else one.confidence) for one in found]
        return pd.DataFrame(rows, columns=["label", "distance", "match", "confidence"])


def _file(index: int, content: str | bytes) -> ImageFile:
    """Return a file's content as an image. Text from a client is never opened as a path."""
    try:
        if not isinstance(content, bytes):
            content = base64.b64decode("".join(content.split()), validate=True)
    except (ValueError, AttributeError):
        raise InputError(f"image {index} must be a file's content, in base64 or bytes") from None
    return ImageFile(f"image {index}", lambda: io.BytesIO(content), len(content))


def _load_pyfunc(folder: str) -> _Served:
    """Open a logged model. MLflow looks this function up by its name."""
    return _Served(Model.load(Path(folder, MODEL), unpack(Path(folder, PLUGINS))))
