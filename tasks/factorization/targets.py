"""The matrix that a sweep fits: V itself, or a low-rank approximation that is quicker to use.

A sweep reads its *target* only through two matrix products, so any of these can take V's place.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tasks.factorization import parallel
from tasks.factorization.algebra import TINY, image_blocks, inner, orthonormal_rows
from tasks.factorization.arrays import namespace
from tasks.factorization.parallel import product

HELD = 2**25
"""The most entries of V that are worth a copy: 128 MB. A larger V is read block by block."""

_ALL = slice(None)
_TILE = 128  # Transposing this many pixels at a time stays within the cache.
# A large V is copied in strips of this many rows or columns, or of this many entries if that is
# more. Narrower strips would spend much of their time on adding up their products.
_STRIP_WIDTH, _STRIP_ENTRIES = 512, 2**18

_SMALLEST = 2**21  # Entries of V. Below this, products with V are a small part of a sweep.
_SAVING = 2.5  # Products with an approximation must take this many times less work than with V.
_SPARE_RANK = 30  # A sketch has at least this many more dimensions than the fit.
_PIXELS_PER_COMPONENT = 50  # With more, a root of VVᵀ costs more than it saves in a usual fit.


class Target(Protocol):
    """All that a sweep needs to know of V."""

    @property
    def total(self) -> float:
        """‖V‖²."""

    def left(self, Wt: np.ndarray) -> np.ndarray:
        """Return WᵀV."""

    def right(self, H: np.ndarray) -> np.ndarray:
        """Return HVᵀ."""


class Matrix:
    """V = source[:, columns] / 2ᵉ in float32, where e is the `exponent`.

    A large source is never copied whole. The layout of an array in memory affects rounding, so the
    pixels of each image are always handed out side by side, whatever the layout of the source.
    """

    def __init__(
        self, source: np.ndarray, columns: np.ndarray | None = None, exponent: int = 0
    ) -> None:
        self.exponent = exponent
        self.shape = len(source), source.shape[1] if columns is None else len(columns)
        self._source, self._columns, self._shift = source, columns, exponent
        self._held = self.shape[0] * self.shape[1] <= HELD
        if self._held:
            self._source, self._columns, self._shift = self.whole(), None, 0

    def threaded(self) -> AbstractContextManager[None]:
        """Return a context in which the work on this matrix uses threads, if it is large."""
        return parallel.threaded(self.shape)

    def on_device(self, array: np.ndarray) -> np.ndarray:
        """Return a NumPy array in the form that `left` and `right` take."""
        return array

    def images(self, which: slice | np.ndarray, pixels: slice = _ALL) -> np.ndarray:
        """Return V[pixels, which] transposed, so with an image in each row."""
        which = which if self._columns is None else self._columns[which]
        images = self._source.T[which, pixels]
        if self._shift:
            images = np.ldexp(images, -self._shift, dtype=np.result_type(images, np.float32))
        if images.flags.c_contiguous or (self._held and pixels != _ALL):
            return images.astype(np.float32, copy=False)
        rows = np.empty(images.shape, np.float32)
        for first in range(0, images.shape[1], _TILE):
            rows[:, first : first + _TILE] = images[:, first : first + _TILE]
        return rows

    def whole(self) -> np.ndarray:
        """Return V as a read-only array. That is a copy, unless the source is already V."""
        if self._columns is None and not self._shift:
            images = self.images(_ALL)
        else:
            images = np.empty(self.shape[::-1], np.float32)
            for which in image_blocks(self.shape):
                images[which] = self.images(which)
        V = images.T
        V.flags.writeable = False
        return V

    @cached_property
    def total(self) -> float:
        """‖V‖²."""

        def squares(which: slice) -> float:
            images = self.images(which)
            return inner(images, images)

        blocks = [_ALL] if self._held else image_blocks(self.shape)
        return sum(parallel.each(squares, blocks))

    def left(self, Wt: np.ndarray) -> np.ndarray:
        """Return WᵀV."""
        n, m = self.shape
        strips = self.strips(len(Wt))
        if n > m:
            return parallel.total(lambda rows: Wt[:, rows] @ self.images(_ALL, rows).T, strips)
        WtV = np.empty((len(Wt), m), np.float32)
        parallel.run(lambda which: np.matmul(Wt, self.images(which).T, out=WtV[:, which]), strips)
        return WtV

    def right(self, H: np.ndarray) -> np.ndarray:
        """Return HVᵀ."""
        n, m = self.shape
        strips = self.strips(len(H))
        if n <= m:
            return parallel.total(lambda which: H[:, which] @ self.images(which), strips)
        HVt = np.empty((len(H), n), np.float32)
        parallel.run(lambda rows: np.matmul(H, self.images(_ALL, rows), out=HVt[:, rows]), strips)
        return HVt

    def error(self, W: np.ndarray, H: np.ndarray, hidden: np.ndarray | None = None) -> float:
        """Return ‖V − WH‖ / ‖V‖, over the entries that are not `hidden`. V is 0 at those."""
        W, H = self.on_device(W), self.on_device(H)

        def squares(which: slice) -> np.ndarray:
            images = self.images(which)
            residual = H[:, which].T @ W.T - images
            if hidden is not None:
                residual[hidden.T[which]] = 0
            return np.array([inner(residual, residual), inner(images, images)])

        with self.threaded():
            error, total = parallel.total(squares, image_blocks(self.shape))
        return float(error / max(total, TINY)) ** 0.5

    def strips(self, r: int) -> list[slice]:
        """Cut V's longer side into strips, for a product with r rows."""
        shorter, longer = sorted(self.shape)
        widest = None if self._held else max(_STRIP_WIDTH, _STRIP_ENTRIES // shorter)
        return parallel.parts(longer, work=r * shorter * longer, longest=widest)


@dataclass(frozen=True)
class LowRank:
    """An approximation V ≈ QB. It keeps V's own `total`, so what it leaves out counts as error."""

    Qt: np.ndarray
    B: np.ndarray
    total: float

    def left(self, Wt: np.ndarray) -> np.ndarray:
        """Return WᵀQB."""
        return product(product(Wt, self.Qt.T), self.B)

    def right(self, H: np.ndarray) -> np.ndarray:
        """Return H(QB)ᵀ."""
        return product(product(H, self.B.T), self.Qt)


def sketch_rank(shape: tuple[int, int], r: int) -> int | None:
    """Return the rank of a `sketch` for r components, or None if V is too small to gain."""
    n, m = shape
    rank = max(2 * r, r + _SPARE_RANK)
    return rank if n * m >= max(_SMALLEST, _SAVING * rank * (n + m)) else None


def sketch(V: Matrix, rank: int, rng: np.random.Generator) -> LowRank:
    """Approximate V by its projection onto about its leading left singular vectors.

    They come from one step of subspace iteration (Halko, Martinsson and Tropp, SIAM Review 53,
    2011). That starts from a random sample of the images, which is already half a step.
    """
    start = orthonormal_rows(V.images(rng.choice(V.shape[1], rank, replace=False)))
    Qt = orthonormal_rows(V.right(V.left(start)))
    return LowRank(Qt, V.left(Qt), V.total)


def tangent(V: Matrix, Wt: np.ndarray, H: np.ndarray) -> LowRank:
    """Approximate V at rank 2r, so that its products with this W and this H are exact.

    Let P project onto the columns of W, and R onto the rows of H. The approximation is
    PV + (I − P)VR, the projection of V onto the tangent space of the rank-r matrices at WH. If W
    and H then move by ΔW and ΔH, the error that it gives is wrong only by a term in ΔWΔH. So
    several sweeps on it make nearly as much progress as they would on V, which is read only here.
    """
    basis, codes = orthonormal_rows(Wt), orthonormal_rows(H)
    outside = V.right(codes)
    outside -= product(product(outside, basis.T), basis)
    concat = namespace(Wt).concat
    return LowRank(concat([basis, outside]), concat([V.left(basis), codes]), V.total)


def narrowed(V: Matrix, r: int) -> Matrix:
    """Return a matrix with the same VVᵀ as V and fewer columns, or else V itself.

    Some methods depend on V only through VVᵀ. Where images far outnumber pixels, they can fit a
    square root of VVᵀ, if the rank r is high enough for their iterations to repay its cost.
    """
    n, m = V.shape
    if m < 2 * n or n > _PIXELS_PER_COMPONENT * r:
        return V

    def gram(which: slice) -> np.ndarray:
        images = V.images(which)
        return images.T @ images

    squares, axes = np.linalg.eigh(parallel.total(gram, V.strips(n)))
    return Matrix(axes * np.sqrt(np.maximum(squares, 0)))
