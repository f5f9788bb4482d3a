"""The design matrix as the prior sees it: centred and scaled, without making a copy.

Below, Z is that standardised matrix, ``(X - center) * inverse_scale``. Columns that do not vary have an
`inverse_scale` of zero, which keeps their position and takes them out of every model.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayesreg import passes
from bayesreg.columns import Columns

_BLOCK = 2**19  # entries of Z held at once, few enough to stay in cache
_THREADED = 2**21  # entries of X from which a pass repays starting threads


class Design(ABC):
    """Dense or sparse X, with row weights.

    Given an `outcome`, the pass that standardises X also finds the first gradient that a solver asks for.

    Attributes
    ----------
    weights
        The rows' weights, scaled to sum to 1.
    mean_square
        The weighted mean of each column of ``Z**2``: 1 if standardised and centred, 0 if left out.
    """

    is_sparse: bool

    def __init__(
        self,
        X: Any,
        weights: np.ndarray,
        *,
        centered: bool,
        standardize: bool,
        threads: int = 1,
        outcome: np.ndarray | None = None,
    ) -> None:
        self.X, self.shape, self.threads = X, X.shape, threads
        self.entries_per_column = max(X.size / max(X.shape[1], 1), 1.0)
        self.weights = weights / weights.sum()
        self.centered, self.standardize = centered, standardize
        with np.errstate(invalid="ignore", over="ignore"):  # the caller refuses columns that are not finite
            mean, variance = self._moments(outcome)
            self.finite = np.isfinite(variance)
            variance[variance <= (4 * np.finfo(float).eps * mean) ** 2] = 0.0  # constant up to rounding
            self.center = mean if centered else np.zeros_like(mean)
            square = variance + (mean - self.center) ** 2
            # Without an intercept a constant column is a real one, and is scaled by its size.
            spread = np.sqrt(np.where(variance > 0, variance, square)) if standardize else 1.0
            self.inverse_scale = np.divide(1.0, spread, out=np.zeros_like(mean), where=square > 0)
            self.mean_square = square * self.inverse_scale**2

    @abstractmethod
    def _moments(self, outcome: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Each column's weighted mean and variance."""

    @abstractmethod
    def correlate(self, vectors: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        """``vectors @ Z[:, which]``, for one vector or several in rows. Weights are not applied."""

    @abstractmethod
    def apply(self, coefs: np.ndarray, which: np.ndarray) -> np.ndarray:
        """``coefs @ Z[:, which].T``, for one vector of coefficients or several in rows."""

    @abstractmethod
    def gram(self, which: np.ndarray) -> np.ndarray:
        """``Z[:, which].T @ diag(weights) @ Z[:, which]``."""

    @abstractmethod
    def gram_rows(self, which: np.ndarray) -> np.ndarray:
        """``Z[:, which].T @ diag(weights) @ Z``."""

    @abstractmethod
    def columns(self, which: np.ndarray) -> Columns:
        """A copy of some columns of Z, for kernels."""

    @abstractmethod
    def block(self, which: np.ndarray) -> np.ndarray:
        """``Z[:, which].T`` as a dense array."""

    def predictor(self, coef: np.ndarray) -> np.ndarray:
        """``Z @ coef``, at the cost of the nonzero coefficients."""
        support = np.flatnonzero(coef)
        return self.apply(coef[support], support)

    def rescaled(self, factor: np.ndarray) -> Self:
        """The design with each column of Z multiplied by its `factor`."""
        changed = copy(self)
        changed.inverse_scale, changed.mean_square = self.inverse_scale * factor, self.mean_square * factor**2
        return changed

    def reweighted(self, weights: np.ndarray, **options: Any) -> "Design":
        """The design in the same units, centred under other weights."""
        options = {"threads": self.threads} | options
        plain = type(self)(self.X, weights, centered=self.centered, standardize=False, **options)
        return plain.rescaled(self.inverse_scale)

    def restricted(self, which: np.ndarray) -> "Design":
        """The design of a copy of some columns."""
        plain = make_design(self.X[:, which], self.weights, centered=self.centered, standardize=False)
        return plain.rescaled(self.inverse_scale[which])

    def to_user_units(self, coef: np.ndarray, intercept: Any) -> tuple[np.ndarray, Any]:
        """Coefficients of Z, along the last axis, and their intercepts, as those of X."""
        coef = coef * self.inverse_scale
        return coef, intercept - coef @ self.center

    def to_standard_units(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients of X as those of Z."""
        return np.divide(coef, self.inverse_scale, out=np.zeros(np.shape(coef)), where=self.inverse_scale > 0)


class DenseDesign(Design):
    is_sparse = False
    _probe: tuple[np.ndarray, np.ndarray] | None = None  # a vector, and its products with the centred X

    def _moments(self, outcome: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        origin = self.X[np.argmax(self.weights)].astype(float)  # so a constant column gives exact zeros
        if outcome is None or not self.centered:
            first, second = self._products(self.weights[None], origin, squares=True)
        else:
            probe = self.weights * (outcome - self.weights @ outcome)
            first, products, second = self._products(np.array([self.weights, probe]), origin, squares=True)
            self._probe = probe, products - first * probe.sum()
        return origin + first, second - first**2

    def correlate(self, vectors: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        if which is not None:
            parts = np.array_split(which, 1 + len(which) * self.shape[0] // _BLOCK)
            return np.concatenate([vectors @ self.block(part).T for part in parts], axis=-1)
        if self._probe is not None and vectors.ndim == 1:
            probe, products = self._probe
            if np.abs(vectors - probe).max() <= 1e-14 * np.abs(probe).max():
                return products * self.inverse_scale
        out = self._products(np.array(vectors, float, order="C", ndmin=2), self.center)
        out *= self.inverse_scale
        return out.reshape(*vectors.shape[:-1], -1)

    def apply(self, coefs: np.ndarray, which: np.ndarray) -> np.ndarray:
        return np.concatenate([coefs @ block for _, block in self.row_blocks(which)], axis=-1)

    def gram(self, which: np.ndarray) -> np.ndarray:
        root, total = np.sqrt(self.weights), np.zeros((len(which), len(which)))
        for rows, block in self.row_blocks(which):
            block *= root[rows]
            total += block @ block.T
        return total

    def gram_rows(self, which: np.ndarray) -> np.ndarray:
        every = np.arange(self.shape[1]) if len(which) > 6 else None  # enough to repay copying for BLAS
        return self.correlate(self.block(which) * self.weights, every)

    def columns(self, which: np.ndarray) -> Columns:
        starts = np.arange(len(which) + 1) * self.shape[0]
        return Columns(self.block(which).ravel(), None, starts, np.zeros(len(which)))

    def block(self, which: np.ndarray, rows: slice = slice(None), dtype: Any = float) -> np.ndarray:
        first, last, _ = rows.indices(self.shape[0])
        out = np.empty((len(which), last - first), dtype)
        passes.gather(_read_only(self.X), which, self.center, self.inverse_scale, first, out)
        return out

    def row_blocks(self, which: np.ndarray, dtype: Any = float) -> Iterator[tuple[slice, np.ndarray]]:
        """`block` in pieces of enough rows for BLAS to run at full speed."""
        height = max(_BLOCK // max(len(which), 1), 2048)
        for first in range(0, self.shape[0], height):
            rows = slice(first, first + height)
            yield rows, self.block(which, rows, dtype)

    def _products(self, vectors: np.ndarray, origin: np.ndarray, squares: bool = False) -> np.ndarray:
        """One pass over X in its own memory order, with the columns shared among threads."""
        by_column = self.X.flags.f_contiguous
        run, lines = (passes.products_by_column, self.X.T) if by_column else (passes.products_by_row, self.X)
        out = np.zeros((len(vectors) + squares, self.shape[1]))
        arguments = _read_only(lines), origin, vectors, out
        if self.threads == 1 or self.X.size < _THREADED:
            run(*arguments, 0, self.shape[1])
            return out
        edges = [self.shape[1] * k // self.threads for k in range(self.threads + 1)]
        with ThreadPoolExecutor(self.threads) as pool:
            list(pool.map(lambda start, stop: run(*arguments, start, stop), edges, edges[1:]))
        return out


class SparseDesign(Design):
    """X is in canonical CSC form. Centring is a correction applied after each product."""

    is_sparse = True

    def _moments(self, outcome: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        X, weights = self.X, self.weights[self.X.indices]
        counts = np.diff(X.indptr)
        # A column with no implicit zero can have a mean that dwarfs its spread, so it is centred in place.
        self._full = counts == self.shape[0]
        covered = self._column_sums(weights > 0) == np.count_nonzero(self.weights)
        mean = self._column_sums(weights * X.data)
        deviation = X.data - np.repeat(mean, counts)
        rounding = np.where(covered, self._column_sums(weights * deviation), 0.0)
        implicit = np.where(covered, 0.0, 1 - self._column_sums(weights))
        variance = self._column_sums(weights * deviation**2) - rounding**2 + implicit * mean**2
        return mean + rounding, variance

    def correlate(self, vectors: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        if which is None:
            stored, shift, scale = self.X, self.center, self.inverse_scale
        else:
            stored, shift, scale = *self._stored(which), 1.0
        products = ((stored.T @ vectors.T).T - vectors.sum(axis=-1, keepdims=True) * shift) * scale
        if which is None and len(full := np.flatnonzero(self._full)):
            products[..., full] = self.correlate(vectors, full)
        return products

    def apply(self, coefs: np.ndarray, which: np.ndarray) -> np.ndarray:
        stored, shift = self._stored(which)
        return (stored @ coefs.T - coefs @ shift).T

    def gram(self, which: np.ndarray) -> np.ndarray:
        return self._cross(which, which)

    def gram_rows(self, which: np.ndarray) -> np.ndarray:
        if len(which) == 1:  # one pass, with no copy of X
            return self.correlate(self.block(which) * self.weights)
        return self._cross(which, np.arange(self.shape[1]))

    def _cross(self, which: np.ndarray, others: np.ndarray) -> np.ndarray:
        (left, left_shift), (right, right_shift) = self._stored(which), self._stored(others)
        products = (left.multiply(self.weights[:, None]).T @ right).toarray()
        left_mean, right_mean = left.T @ self.weights, right.T @ self.weights
        return products - np.outer(left_mean, right_shift) - np.outer(left_shift, right_mean - right_shift)

    def columns(self, which: np.ndarray) -> Columns:
        stored, shift = self._stored(which)
        return Columns(stored.data, stored.indices.astype(np.uint32), stored.indptr.astype(np.int64), shift)

    def block(self, which: np.ndarray) -> np.ndarray:
        stored, shift = self._stored(which)
        return stored.T.toarray() - shift[:, None]

    def _stored(self, which: np.ndarray) -> tuple[Any, np.ndarray]:
        """A sparse matrix and a shift for each column, whose difference is ``Z[:, which]``."""
        stored = self.X[:, which].astype(float, copy=False)
        counts, center, scale = np.diff(stored.indptr), self.center[which], self.inverse_scale[which]
        in_place = np.where(self._full[which], center, 0.0)
        stored.data = (stored.data - np.repeat(in_place, counts)) * np.repeat(scale, counts)
        return stored, (center - in_place) * scale

    def _column_sums(self, values: np.ndarray) -> np.ndarray:
        entries = sparse.csc_array(
            (values.astype(float, copy=False), self.X.indices, self.X.indptr), self.shape
        )
        return entries.T @ np.ones(self.shape[0])


def make_design(X: Any, weights: np.ndarray, **options: Any) -> Design:
    """The design for a float32 or float64 array, or a SciPy sparse matrix."""
    if not sparse.issparse(X):
        return DenseDesign(X if X.flags.forc else np.asfortranarray(X), weights, **options)
    X = sparse.csc_array(X)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return SparseDesign(X, weights, **options)


def _read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles anew for read-only arrays, so it is given no other kind."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
