"""The layout of a model's .npz file, in this format and all the earlier ones.

A header is JSON. It names the method of each step, and says which of those came from a plugin.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tasks.data import storage
from tasks.data.scale import EIGHT_BITS
from tasks.errors import InputError
from tasks.methods import catalogue
from tasks.methods.catalogue import Step
from tasks.methods.declarations import Method
from tasks.methods.plugins import Plugin
from tasks.pipeline import Pipeline
from tasks.pipeline.steps import PREDICTING_STEPS, PipelineStep, flattened, state_in

FORMAT_VERSION = 4

# Formats 1 and 2 don't say what came from a plugin, but no plugin could take one of these names.
_BUILT_IN_1 = {"arc", "cosine", "diffusion", "euclidean", "l1", "riemannian", "robust"}
_BUILT_IN_2 = _BUILT_IN_1 | {"crc", "emd", "lrc", "src"}


def pack_pipeline(pipeline: Pipeline) -> tuple[dict[str, Any], dict[str, np.ndarray | None]]:
    """Return what a pipeline adds to the header, and its arrays but for the images."""
    steps = {step.name: spelled(pipeline.steps[step.name]) for step in PREDICTING_STEPS}
    arrays = {
        "labels": pipeline.labels,
        "W": pipeline.W,
        "H": pipeline.H if pipeline.step("projection").method.keeps_h else None,
        "extracted": pipeline.extracted,
    }
    return {"seed": int(pipeline.seed), "steps": steps}, arrays | flattened(pipeline.learned)


def unpack_pipeline(
    header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], plugins: tuple[Plugin, ...]
) -> Pipeline:
    """Return the pipeline that a file holds."""
    methods: dict[str, Any] = {}
    for step in PREDICTING_STEPS:
        given = Step(*header["steps"].get(step.name, [step.default]))
        if plugins and step.name not in header["from_plugins"]:
            given = catalogue.step(step.kind, *given)  # So no plugin of that name takes its place.
        methods[step.name] = given
    return Pipeline(
        arrays.get("W"),
        arrays["images"],
        arrays["labels"],
        H=arrays.get("H"),
        extracted=arrays.get("extracted"),
        learned={name: state_in(arrays, name) for name in methods},
        seed=header["seed"],
        plugins=plugins,
        **methods,
    )


def spelled(step: PipelineStep) -> Step:
    """Return the name of a step's method and its values, as the file has them."""
    method, values = step.given
    return Step(method.value if isinstance(method, Method) else method, dict(values))


def available(step: PipelineStep, from_plugins: Collection[str]) -> Method | None:
    """Return a step's method, or None if it is in a plugin that was not given.

    `from_plugins` has "KIND NAME" for each method that no built-in one may stand in for.
    """
    if isinstance(given := step.given.method, Method):
        return given
    try:
        method = catalogue.find(step.kind, given, step.plugins)
    except InputError:
        return None
    own = any(f"{kind} {method.name}" in from_plugins for kind in (step.name, step.kind))
    return None if own and catalogue.is_built_in(method) else method


def upgraded(header: dict[str, Any], plugins: tuple[Plugin, ...] = ()) -> dict[str, Any]:
    """Return a header of any format as the present one."""
    if "steps" not in header:
        return _from_format_1_or_2(header, plugins)
    # Format 3 does not say whether images were added, but adding them dropped the measured rates.
    has_rates = any("/" in key for key in header["about"])
    return {"enrolled": not has_rates, "originals": [], **header}


def check_target(path: Path, *, keep_enrolled: bool = False) -> None:
    """Raise InputError unless a model may be written to `path`.

    Only an earlier model is replaced, since another .npz file may hold the user's images. With
    `keep_enrolled`, a model that images were added to is kept too: no study can rebuild that one.
    """
    if not path.exists() or (path.is_file() and path.stat().st_size == 0):
        return
    try:
        header = storage.read(path, "model", FORMAT_VERSION, lambda header, _: upgraded(header))
    except InputError:
        raise InputError(f"{path} is there already; remove it, or choose another name") from None
    if keep_enrolled and header["enrolled"]:
        raise InputError(
            f"{path} may hold images that were added after its export, and replacing it would "
            "lose them; choose another name"
        )


def _from_format_1_or_2(header: dict[str, Any], plugins: tuple[Plugin, ...]) -> dict[str, Any]:
    name, values = header["distance"], header["parameters"]
    built_in = name in (_BUILT_IN_2 if "seed" in header else _BUILT_IN_1)
    method = catalogue.recognisers(() if built_in else plugins).get(name)
    # Format 1 kept every axis among the parameters.
    values = {key: values.get(key) for key in (method.parameters if method else ())}
    return {
        "scale": EIGHT_BITS,
        "seed": 0,
        **header,
        "steps": {"projection": [header["projection"]], "classifier": [name, values]},
        "from_plugins": [] if built_in else ["classifier"],
        "calibration": None,  # That of format 2 accepted blank images, so it is made anew.
        "enrolled": False,
        "originals": [],
    }
