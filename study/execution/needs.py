"""What each worker needs from its machine: CPUs, GPUs and the memory of a GPU."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from study.config.schema import Choose, Range
from study.planning.plan import Plan, Point
from tasks.data.dataset import Dataset
from tasks.errors import InputError
from tasks.factorization import devices


@dataclass(frozen=True)
class Needs:
    """What one worker needs.

    Attributes
    ----------
    cpus, gpus
        What Ray reserves for it. Either may be a share of one.
    fits
        The largest fits in PyTorch: the device, the shape of V and r of each.
    """

    cpus: float = 1
    gpus: float = 0
    fits: tuple[tuple[str, tuple[int, int], int], ...] = ()

    def __str__(self) -> str:
        cpus = f"{self.cpus:g} CPU{'s' if self.cpus > 1 else ''}"
        gpus = f"{self.gpus:g} GPU{'s' if self.gpus > 1 else ''}"
        return f"{cpus} and {gpus}" if self.gpus else cpus

    @property
    def usual(self) -> bool:
        """Whether any machine will do."""
        return self.cpus <= 1 and not self.gpus and not self.fits

    def check_machine(self) -> None:
        """Raise InputError if this machine lacks PyTorch, a GPU, or the GPU memory for a fit."""
        for device, shape, r in self.fits:
            devices.check_machine(device, shape, r, share=self.gpus or 1)


def worker_needs(plan: Plan, datasets: Mapping[str, Dataset]) -> Needs:
    """Return the config's `resources`. With `device: cuda`, the default is one GPU for each."""
    given = plan.config.settings.resources
    points = [*plan.grid, *(cell.axes for cell in plan.cells)]
    on_gpu = any(point.get("device") == "cuda" for point in points)
    if on_gpu and given.gpus == 0:
        raise InputError("device cuda needs a GPU, but resources.gpus is 0; leave that key out")
    gpus = given.gpus or (1 if on_gpu else 0)
    return Needs(given.cpus or 1, gpus, _largest_fits(plan, points, datasets))


def _largest_fits(
    plan: Plan, points: list[Point], datasets: Mapping[str, Dataset]
) -> tuple[tuple[str, tuple[int, int], int], ...]:
    ranks: dict[tuple[Any, ...], int] = {}
    for point in points:
        device = point.get("device")
        # A plugin may mean something else by `device`.
        if devices.uses_torch(device) and point["algorithm"] in devices.ALGORITHMS:
            key = device, point["dataset"], point.get("classes"), point.get("features")
            ranks[key] = max(ranks.get(key, 1), _greatest(point["r"]))

    fits = []
    for (device, name, classes, features), r in ranks.items():
        dataset = datasets[name]
        images = len(dataset.split(plan.seeds(name)[0], classes).train)
        # The length of other features is unknown until a fit has them, and then it checks again.
        lengths = {"grey": math.prod(dataset.shape), "colour": dataset.images[0].size}
        fits.append((device, (lengths.get(features, 1), images), r))
    return tuple(fits)


def _greatest(r: int | Range | Choose) -> int:
    if isinstance(r, Choose):
        return max(r.choose)
    return int(r.high) if isinstance(r, Range) else r
