"""The keys of a config that are not axes, and the two ways to leave an axis to a search."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from tasks.errors import InputError, unknown

Words = Annotated[tuple[str, ...], BeforeValidator(lambda value: listed(value))]


def listed(value: Any) -> list[Any]:
    """A single value stands for a list of one."""
    return value if isinstance(value, list) else [value]


def metric_word(name: str) -> str:
    """Refuse a name that MLflow would refuse inside `rr/CONDITION/DISTANCE`."""
    if not re.fullmatch(r"\w([\w .-]{0,58}\w)?", name):
        raise InputError(
            f"{name!r} can't be part of an MLflow metric's name; use up to 60 letters and "
            "digits, with spaces, dots or dashes between them"
        )
    return name


def folder_name(name: str) -> str:
    """Refuse a study name that is not a folder of its own under --out."""
    taken = name.lower().startswith((".", "mlflow.db")) or name.lower() == "mlartifacts"
    if taken or not re.fullmatch(r"[^/\\]{1,80}", name) or not name.isprintable():
        raise InputError(
            f"{name!r} can't name the study's folder; use up to 80 characters with no slash, and "
            "neither a leading dot nor a name of the store (mlflow.db, mlartifacts)"
        )
    return name


class Schema(BaseModel):
    """A part of a config. If it is wrong, the error names its first fault in one line."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            raise InputError(f"expected a mapping of {', '.join(cls.model_fields)}")
        for key in content:
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return content

    @classmethod
    def check(cls, content: Any, *where: str) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            fault = error.errors()[0]
            path = ".".join(str(part) for part in (*where, *fault["loc"]) if part != "[key]")
            if fault["type"] == "value_error":
                raise InputError(f"{path}: {fault['ctx']['error']}") from None
            if fault["type"] == "missing":
                raise InputError(f"{path} is missing") from None
            message = fault["msg"].removeprefix("Input ").partition(", unable")[0]
            raise InputError(f"{path} {message}, not {fault['input']!r:.80}") from None


class Range(Schema):
    """The numbers that a search may try."""

    low: float
    high: float
    log: bool = False

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}{' (log)' if self.log else ''}"


class Choose(Schema):
    """The words, or the single numbers, that a search chooses among."""

    choose: tuple[Any, ...]

    def __str__(self) -> str:
        return "|".join("unset" if value is None else str(value) for value in self.choose)


class CompareSettings(Schema):
    """The table that the user asks for.

    Attributes
    ----------
    by
        The axes whose combinations are the rows. Every other axis is tuned.
    against
        The row that each other row is tested against: words such as `my_nmf` or `my_nmf lam=0.1`.
    names
        What to print in place of such words, or of a dataset's name.
    """

    by: Words = ()
    against: str | None = None
    names: dict[str, str] = Field(default={})


class WorkerResources(Schema):
    """What Ray reserves for each worker. None leaves it to the study."""

    cpus: Annotated[float, Field(gt=0, le=10_000)] | None = None
    gpus: Annotated[float, Field(ge=0, le=1_000)] | None = None

    @model_validator(mode="after")
    def _whole_above_one(self) -> Self:
        for name, amount in ("cpus", self.cpus), ("gpus", self.gpus):
            if amount and amount > 1 and not amount.is_integer():
                raise InputError(f"{name} must be a whole number or a share of one, not {amount:g}")
        return self


class SearchSettings(Schema):
    """How each search is run. docs/reference/config.md explains the keys."""

    trials: int = Field(default=20, ge=1)
    objective: str | None = None
    batch: int = Field(default=4, ge=1)
    validation_share: float = Field(default=0.25, gt=0, lt=1)
    repeats: int = Field(default=4, ge=1, le=100)


class Settings(Schema):
    """The top level of a config, without its axes."""

    name: Annotated[str, AfterValidator(folder_name)]
    distances: Words = ("euclidean", "diffusion", "riemannian", "arc")
    classifiers: Words = ()
    measures: Words = ()
    occlusions: dict[Annotated[str, AfterValidator(metric_word)], Any]
    grid: list[dict[str, Any]] = Field(default=[{}])
    search: SearchSettings = SearchSettings()
    compare: CompareSettings = CompareSettings()
    resources: WorkerResources = WorkerResources()
    plugins: Words = ()
    time_limit: Annotated[float, Field(gt=0, le=1e8)] | None = None
    report: Literal["standard", "paper"] = "standard"
    fingerprints: dict[str, str] = Field(default={})
