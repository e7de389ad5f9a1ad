"""Turn images into codes in a basis W."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from tasks.errors import InputError
from tasks.images.stacks import BLOCK, Selection, blocks
from tasks.methods import catalogue
from tasks.methods.declarations import Projection
from tasks.projection.repair import Restorer

_GRAM_CONDITION = 1e7  # Up to here, inverting WᵀW keeps nine digits.


class Basis:
    """A basis W, with a projection onto it.

    Parameters
    ----------
    W
        Features by r. None stands for raw pixels, which are their own codes.
    train
        The training features, with the count first. A repair learns from them what is normal.
    """

    def __init__(
        self,
        W: np.ndarray | None,
        projection: Projection | str = "orthogonal",
        train: np.ndarray | Selection | None = None,
    ) -> None:
        if W is not None:
            frozen = isinstance(W, np.ndarray) and not W.flags.writeable
            W = np.array(W, np.float64, order="C", copy=None if frozen else True)
            if W.ndim != 2 or not W.size or not np.isfinite(W).all():
                raise InputError("W must be a matrix of finite numbers, pixels by components")
            W.flags.writeable = False
        self.W = W
        self.projection: Projection = catalogue.step(Projection.kind, projection).method
        self._train = train

    def encode(self, Y: np.ndarray) -> np.ndarray:
        """Return the code of each row y, which must be undamaged or repaired."""
        if self.W is None:
            return Y
        self._check(Y)
        return self.projection(self, Y)

    def times_inverse(self, Y: np.ndarray) -> np.ndarray:
        """Return W⁺y for each row y."""
        return product(Y, self._inverse)

    def correlations(self, Y: np.ndarray) -> np.ndarray:
        """Return Wᵀy for each row y."""
        assert self.W is not None
        return product(Y, self.W)

    def repair(
        self, images: np.ndarray, hidden: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the images with what is `hidden` filled in from W, and the trust in each pixel.

        The "robust" projection looks for other damage too. No image affects another's result.
        Raw pixels have no basis to fill in from, so they are returned as they are.
        """
        if hidden is None:
            hidden = np.zeros(np.shape(images), bool)
        elif hidden.shape != np.shape(images) or hidden.dtype != bool:
            raise InputError(f"the mask must be boolean and of the images' shape, {images.shape}")
        hidden = hidden | np.ma.getmask(images)
        images = np.asarray(images, np.float32)
        as_rows = len(images), math.prod(images.shape[1:])
        Y = images.reshape(as_rows)
        if self.W is None:
            if hidden.any():
                raise InputError("raw pixels have no basis to fill in hidden pixels from")
            return images, np.ones_like(images)
        self._check(Y)
        if not (np.isfinite(images) | hidden).all():
            raise InputError("images must not hold NaN or infinity, except where they are masked")
        robust = self.projection.repairs
        repaired, trust = self._restorer.restore(Y, hidden.reshape(as_rows), robust=robust)
        return repaired.reshape(images.shape), trust.reshape(images.shape)

    @property
    def declined(self) -> bool:
        """Whether the robust projection looks for no damage, as these images all look like it."""
        return self.projection.repairs and self.W is not None and self._restorer.declined

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """Return the reconstruction Wh for each row h."""
        return codes if self.W is None else product(codes, self.W.T)

    @cached_property
    def isometric(self) -> Callable[[np.ndarray], np.ndarray]:
        """The map from each row h to Wh, in orthonormal coordinates of W's span."""
        if self.W is None:
            return np.asarray
        _, s, E = self._spectrum
        return partial(product, A=E * s)

    def squared_lengths(self, codes: np.ndarray) -> np.ndarray:
        """Return hᵀ(WᵀW)h for each row h."""
        return np.square(self.isometric(codes)).sum(axis=1)

    def _check(self, Y: np.ndarray) -> None:
        assert self.W is not None
        if Y.ndim != 2 or Y.shape[1] != len(self.W):
            raise InputError(f"the basis is for rows of {len(self.W)} pixels, not for {Y.shape}")

    @cached_property
    def _restorer(self) -> Restorer:
        if self._train is None or not len(self._train):
            raise InputError("a repair needs the training images, to learn what is normal")
        train = np.asarray(self._train, np.float32)
        self._check(train.reshape(len(train), -1))
        return Restorer(self._spectrum[0], train)

    @cached_property
    def gram(self) -> np.ndarray:
        """WᵀW."""
        assert self.W is not None
        return self.W.T @ self.W

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the thin singular value decomposition W = U diag(s) Eᵀ as U, s and E.

        Factors are computed in float32, so singular values below its precision are rounding
        noise. They are dropped, since W⁺ would let them swamp the codes.
        """
        assert self.W is not None
        squares, E = np.linalg.eigh(self.gram)
        if squares[0] * _GRAM_CONDITION > squares[-1]:
            s = np.sqrt(squares)
            return self.W @ (E / s), s, E
        U, s, Et = np.linalg.svd(self.W, full_matrices=False)
        kept = s > s[0] * np.finfo(np.float32).eps
        return U[:, kept], s[kept], Et[kept].T

    @cached_property
    def _inverse(self) -> np.ndarray:
        U, s, E = self._spectrum
        return U @ (E / s).T


def product(X: np.ndarray, A: np.ndarray) -> np.ndarray:
    """Return X @ A in A's precision, with each row independent of the others' values and number.

    BLAS picks its order of summation by the operands' shapes, so it is always given the same ones.
    In float32 some kernels still let a row's place decide its last bit.
    """
    result = np.empty((len(X), A.shape[1]), A.dtype)
    padded = np.zeros((BLOCK, len(A)), A.dtype)
    for rows in blocks(len(X)):
        count = len(X[rows])
        padded[:count] = X[rows]
        result[rows] = (padded @ A)[:count]
    return result
