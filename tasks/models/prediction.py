"""What a model says of one image."""

import math
from typing import NamedTuple, Self

UNKNOWN = "unknown"
"""The label of an image that was rejected."""


class _Triple(NamedTuple):
    label: str
    distance: float | None
    match: str | None


class Prediction(_Triple):
    """It unpacks as `label, distance, match`, and has `confidence` by name.

    Attributes:
        label: The image's class.
        distance: The distance to the training image that it matched. A classifier gives None.
        match: That image's name, or None likewise.
        confidence: How sure the label is, from 0 to 1. NaN if the model cannot tell.
    """

    confidence: float = math.nan

    def __new__(
        cls, label: str, distance: float | None, match: str | None, confidence: float = math.nan
    ) -> Self:
        prediction = super().__new__(cls, label, distance, match)
        prediction.confidence = confidence
        return prediction

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, confidence={self.confidence:.3f})"
