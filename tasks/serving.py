"""The loader of a model in MLflow's `python_function` format. It needs no MLflow itself."""

from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from tasks.artifacts import PLUGINS
from tasks.methods.plugins import unpack
from tasks.models.model import Model

MODEL = "model.npz"


class _Served:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, model_input: ArrayLike, params: Any = None) -> Any:
        """Return a data frame with the label, distance and match of each image."""
        import pandas as pd

        return pd.DataFrame(
            self._model.predict(model_input), columns=["label", "distance", "match"]
        )


def _load_pyfunc(folder: str) -> _Served:
    return _Served(Model.load(Path(folder, MODEL), unpack(Path(folder, PLUGINS))))
