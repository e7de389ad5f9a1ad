"""The products with V and the innermost loops of the coordinate solver, in PyTorch.

This is the counterpart of `targets.Matrix` and `kernels.py`, for the devices "cuda" and "torch".
Both devices run the same code, except that on a GPU the update of a block of rows is replayed from
a CUDA graph. Products keep PyTorch's default precision, which is full float32 and not TF32.
"""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tasks.factorization import parallel
from tasks.factorization.algebra import image_blocks
from tasks.factorization.targets import Matrix

_ROUNDS = 2  # Of `update_rows`, under a sparseness. With one, modnmf ends 3% worse on faces.
_TIE_BREAK = 1e-30  # So small that it changes only entries that are exactly 0.
_SPIKE = 1e-15  # The height of a row that would be all zero. Its square is still a float32.
_WARM_UPS = 3  # Calls before a capture, as in PyTorch's own `make_graphed_callables`.

_CAPTURE_LOCK = threading.Lock()  # A process can capture only one CUDA graph at a time.


class TorchMatrix(Matrix):
    """A copy of V on a PyTorch device. Its products take and return tensors on that device."""

    def __init__(self, V: Matrix, device: str) -> None:
        self.exponent, self.shape = V.exponent, V.shape
        self._images = torch.empty(V.shape[::-1], dtype=torch.float32, device=device)

        def upload(which: slice) -> None:
            self._images[which] = self.on_device(V.images(which))

        with V.threaded():
            parallel.run(upload, image_blocks(V.shape))

    def threaded(self) -> AbstractContextManager[None]:
        return nullcontext()  # PyTorch shares out its own work.

    def on_device(self, array: np.ndarray) -> Any:
        return torch.tensor(array, device=self._images.device)

    def images(self, which: slice | np.ndarray, pixels: slice = slice(None)) -> Any:
        return self._images[which if isinstance(which, slice) else self.on_device(which), pixels]

    @cached_property
    def total(self) -> float:
        return float(torch.linalg.vector_norm(self._images, dim=1).double().square().sum())

    def left(self, Wt: Any) -> Any:
        return Wt @ self._images.T

    def right(self, H: Any) -> Any:
        return H @ self._images


def advance(X: Tensor, new: Tensor, scales: Tensor, momentum: float) -> None:
    """Move X to `new` with its rows scaled, and put `new` further on by `momentum` × that move."""
    new *= scales[:, None]
    move = new - X
    X.copy_(new)
    new.add_(move, alpha=momentum)


class RowUpdate:
    """Updates blocks of rows of one factor. It is called like `kernels.RowUpdate`."""

    def __init__(self, X: Tensor, ratio: float) -> None:
        self._shifts = torch.zeros_like(X)
        self._update = partial(update_rows, ratio=ratio)
        self._graphs: dict[int, CudaGraph] = {}  # One for each size of block.

    def __call__(
        self, rows: slice, X: Tensor, B: Tensor, GX: Tensor, G: Tensor, damping: float, floor: float
    ) -> Tensor:
        # A graph would freeze a Python number, so the two that change in each sweep are tensors.
        numbers = X.new_full((), damping), X.new_full((), floor)
        arguments = X, B - GX, G, self._shifts[rows], *numbers
        update: Callable[..., tuple[Tensor, ...]] = self._update
        if can_capture(X):
            if len(X) not in self._graphs:
                self._graphs[len(X)] = CudaGraph(update, *arguments)
            update = self._graphs[len(X)]
        new, shifts, change = update(*arguments)
        X.copy_(new)
        self._shifts[rows] = shifts
        return change.clone()


def update_rows(
    X: Tensor,
    residual: Tensor,
    G: Tensor,
    shifts: Tensor,
    damping: Tensor,
    floor: Tensor,
    *,
    ratio: float,
) -> tuple[Tensor, ...]:
    """Return a block of rows after coordinate descent. No argument is changed.

    Each row becomes the projection of its unconstrained best value c onto the constraint, and c
    depends on the rows before it. A GPU is slow at projecting one row at a time, because that takes
    dozens of tiny operations. So there are two stages:

    1. Row by row, the projection is approximated by max(c + shift, 0), where the shift is what the
       last exact projection of that row added. This takes two operations for each row.
    2. All of the rows are projected exactly, at once. This also gives their next shifts.

    Repeating the stages converges to the rows that `kernels.py` finds, and the constraint is exact
    after each repetition. Without a sparseness, the first stage is already exact but for the floor.

    Parameters
    ----------
    X, G, damping, floor, ratio
        As for `kernels.descend`.
    residual : Tensor
        B − GX, in the terms of `kernels.descend`.
    shifts : Tensor
        The shifts that the last update of these rows returned, or zeros.

    Returns
    -------
    new, shifts, change : Tensor
        The updated rows, their shifts, and the change in the squared error.
    """
    curvature = G.diagonal()[:, None]
    step = 1 / (curvature * (1 + damping))
    shortest = floor / curvature.sqrt()
    # Once the earlier rows are known, c = base + coupling @ new.
    coupling = -step * G.tril(-1)
    base = X + step * residual - coupling @ X

    for _ in range(_ROUNDS if ratio else 1):
        new = base + shifts
        new[0].clamp_(min=0)
        for k in range(1, len(X)):
            new[k].addmv_(new[:k].T, coupling[k, :k]).clamp_(min=0)
        c = torch.addmm(base, coupling, new)
        if ratio:
            new, thresholds = _project_sparse(c, shortest, ratio)
            shifts = new - torch.maximum(c, thresholds)
        else:
            new = _project_non_negative(c, shortest)

    move = new - X
    change = torch.linalg.vecdot(move, G @ move - 2 * residual).sum(dtype=torch.float64)
    return new, shifts, change


def _project_non_negative(c: Tensor, shortest: Tensor) -> Tensor:
    """Return max(c, 0), with each row lengthened to `shortest` if it is shorter.

    A row with no positive entry becomes a spike at its largest one, which does the least harm.
    """
    top, position = c.max(dim=1, keepdim=True)
    rows = c.clamp(min=0).scatter_(1, position, top.clamp(min=_SPIKE))
    lengths = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
    return rows * (shortest / lengths).clamp(min=1)


def _project_sparse(c: Tensor, shortest: Tensor, ratio: float) -> tuple[Tensor, Tensor]:
    """Return the nearest non-negative rows with ‖x‖₁/‖x‖₂ = `ratio`, and their thresholds τ.

    Each row is proportional to max(c − τ, 0), and is at least `shortest` long. `kernels._align`
    searches for τ, but the length of a search depends on the data. Sorting finds τ in a fixed
    number of operations, which a CUDA graph needs.
    """
    d = c.shape[1]
    if ratio**2 >= d:  # Only a flat row has no sparseness at all.
        heights = torch.maximum(c.mean(dim=1, keepdim=True), shortest / math.sqrt(d))
        return heights.expand_as(c), c.amin(dim=1, keepdim=True)

    # Measured from the top, close entries keep their digits. Of tied top entries, the first wins.
    counts = torch.arange(1, d + 1, dtype=torch.float64, device=c.device)
    top = c.amax(dim=1, keepdim=True)
    below_top = c - top - (_TIE_BREAK * (counts - 1)).float()
    ordered = below_top.sort(dim=1, descending=True).values.double()
    sums, squares = ordered.cumsum(dim=1), ordered.square().cumsum(dim=1)

    # An entry is above τ if, as a threshold, it would leave the row too sparse.
    l1 = sums - counts * ordered
    l2_squared = squares - ordered * (sums + l1)
    count = (l1.square() <= ratio**2 * l2_squared).sum(dim=1, keepdim=True)
    count = count.clamp(min=math.floor(ratio**2) + 1)

    # Given those entries, τ has the closed form that `kernels._align` explains.
    total, total_square = sums.gather(1, count - 1), squares.gather(1, count - 1)
    p = count.double()
    spread = (total_square - total.square() / p) / (p * (p - ratio**2))
    threshold = total / p - ratio * spread.sqrt()

    direction = (below_top - threshold).clamp(min=0)
    direction = (direction / torch.linalg.vector_norm(direction, dim=1, keepdim=True)).float()
    lengths = torch.maximum((direction * c).sum(dim=1, keepdim=True), shortest)
    return direction * lengths, (threshold + top).float()


def can_capture(X: Tensor) -> bool:
    """Return whether the operations on X can be recorded in a CUDA graph."""
    return X.is_cuda


class CudaGraph:
    """A function of tensors that is recorded once, and is then replayed in a single launch.

    The function must not change its arguments, nor read a value back from the GPU. A graph always
    reads and writes the same memory. So each call copies its arguments into that memory, and its
    results are valid only until the next call.
    """

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], *arguments: Tensor) -> None:
        self._inputs = [argument.clone() for argument in arguments]
        self._graph = torch.cuda.CUDAGraph()
        with _CAPTURE_LOCK:
            # Libraries set themselves up during their first calls on a stream, which must not be
            # recorded. A capture cannot use the default stream.
            stream = _side_stream(arguments[0].device)
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                for _ in range(_WARM_UPS):
                    function(*self._inputs)
            torch.cuda.current_stream().wait_stream(stream)
            # In this mode, the program's other threads may go on using the GPU.
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._outputs = function(*self._inputs)

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        for recorded, argument in zip(self._inputs, arguments, strict=True):
            recorded.copy_(argument)
        self._graph.replay()
        return self._outputs


@cache
def _side_stream(device: torch.device) -> Any:
    """Return one stream for all captures, because cuBLAS keeps a workspace for each stream."""
    return torch.cuda.Stream(device)
