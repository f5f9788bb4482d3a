"""The data as every move sees them: a weighted Gaussian regression, however it came about."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesreg.columns import Columns, combine, correlate, total_of, weighted_sums
from bayesreg.compiled import inner_kernel, kernel
from bayesreg.moments import pivoted_root

NO_GRAM = np.empty((0, 0))


class Rows(NamedTuple):
    """``response ~ Normal(columns @ coef, variance * sigma**2 / weights)``."""

    columns: Columns
    response: np.ndarray
    weights: np.ndarray
    sums: np.ndarray  # of each column's stored values, weighted
    curvature: np.ndarray  # each column's weighted sum of squares
    gram: np.ndarray  # the weighted products of all columns, if worth keeping
    ridge: np.ndarray  # the prior precision of the free columns, which come last; 0 is flat
    n_obs: float
    leftover: float  # a residual sum of squares that no coefficient can change
    variance: float = 1.0
    spectrum: np.ndarray = np.empty(0)  # if whitened: the variance that dense parts add, over scale**2

    @property
    def is_dense(self) -> bool:
        return self.columns.rows is None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.response), len(self.curvature)

    @property
    def stored(self) -> np.ndarray | sparse.csr_array:
        """The transposed matrix, before any shift."""
        values, rows, starts, _ = self.columns
        shape = self.shape[::-1]
        return values.reshape(shape) if rows is None else sparse.csr_array((values, rows, starts), shape)

    def reweighted(self, response: np.ndarray, weights: np.ndarray) -> "Rows":
        """The same columns under another response and weights."""
        sums, curvature = moments(self.columns, weights)
        return self._replace(response=response, weights=weights, sums=sums, curvature=curvature, gram=NO_GRAM)

    def rotated(self, transposed: np.ndarray, response: np.ndarray, leftover: float = 0.0) -> "Rows":
        """An equivalent regression, with a dense matrix and unit weights."""
        size, height = transposed.shape
        columns = Columns(transposed.ravel(), None, np.arange(size + 1) * height, np.zeros(size))
        return make_rows(columns, response, np.ones(height), self.ridge, self.n_obs, self.leftover + leftover)


def make_rows(
    columns: Columns,
    response: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    n_obs: float,
    leftover: float,
) -> Rows:
    sums, curvature = moments(columns, weights)
    return Rows(columns, response, weights, sums, curvature, NO_GRAM, ridge, n_obs, leftover)


def prepared(rows: Rows) -> Rows:
    """`rows` in the form that is quickest to sweep many times."""
    if is_reducible(rows):
        rows = reduced(rows)
    # A Gram matrix spares the slab moves their passes over the columns. It stays within 32 MB.
    return rows._replace(gram=gram(rows)) if rows.is_dense and rows.shape[1] <= 2000 else rows


def is_reducible(rows: Rows) -> bool:
    """Whether a square factor of the Gram matrix is much smaller than the columns."""
    return 1.5 * rows.shape[1] ** 2 < len(rows.columns.values)


def gram(rows: Rows) -> np.ndarray:
    scaled = rows.stored * np.sqrt(rows.weights)
    if rows.is_dense:
        return scaled @ scaled.T
    shift = rows.columns.shift
    centred_sums = rows.sums - shift * rows.weights.sum()
    return (scaled @ scaled.T).toarray() - np.outer(rows.sums, shift) - np.outer(shift, centred_sums)


def reduced(rows: Rows) -> Rows:
    """The same likelihood with no more rows than columns."""
    root, basis = pivoted_root(gram(rows), 1e-14 * rows.shape[1])
    products = correlate(rows.columns, rows.weights * rows.response)
    response = linalg.solve_triangular(root[:, basis], products[basis], trans="T")
    # From the residuals, since a difference of sums of squares would cancel when the noise is small.
    least_squares = np.zeros(rows.shape[1])
    least_squares[basis] = linalg.solve_triangular(root[:, basis], response)
    residual = rows.response - combine(rows.columns, least_squares, rows.shape[0])
    return rows.rotated(root.T, response, float(rows.weights @ residual**2))


@inner_kernel
def weighted_residual(rows: Rows, coef: np.ndarray) -> np.ndarray:
    out = combine(rows.columns, coef, len(rows.response))
    for i in range(len(out)):
        out[i] = rows.weights[i] * (rows.response[i] - out[i])
    return out


@kernel
def moments(columns: Columns, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `sums` and `curvature` of `Rows`."""
    shift, total = columns.shift, total_of(weights)
    sums, curvature = np.empty(len(shift)), np.empty(len(shift))
    for j in range(len(shift)):
        sums[j], squares = weighted_sums(columns, j, weights)
        curvature[j] = squares - shift[j] * (2 * sums[j] - shift[j] * total)
    return sums, curvature
