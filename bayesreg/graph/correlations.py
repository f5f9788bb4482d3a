"""All that a graph needs of the data: means, standard deviations, correlations and the number of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg import inputs
from bayesreg.design import make_design
from bayesreg.runtime import require_memory

_MATRICES = 40  # how many arrays the size of the covariance a tuned fit holds at its peak
_ROUNDING = 1e-4  # how far a correlation matrix that was stored in single precision may be from a valid one


@dataclass(frozen=True)
class Correlations:
    """`correlation` covers only the columns that vary. The others have an `sd` of 0 and no edges."""

    mean: np.ndarray
    sd: np.ndarray
    correlation: np.ndarray
    n_obs: float
    centered: bool  # whether the mean was estimated, which costs a degree of freedom

    @property
    def varies(self) -> np.ndarray:
        return self.sd > 0

    def embed(self, matrix: np.ndarray, diagonal: float) -> np.ndarray:
        """A matrix over the columns that vary, as one over all columns."""
        if self.varies.all():
            return matrix
        full = np.diag(np.full(len(self.sd), diagonal))
        full[np.ix_(self.varies, self.varies)] = matrix
        return full


def from_rows(X: Any, sample_weight: Any, centered: bool) -> Correlations:
    """One row for each observation, dense or sparse, counted by its weight."""
    names, X = inputs.column_names(X), inputs.as_matrix(X, min_rows=2)
    _require_memory(X.shape[1])
    weights = inputs.as_weights(sample_weight, X.shape[0])
    design = make_design(X, weights, centered=centered, standardize=True)
    inputs.refuse_non_finite(design.finite, names)
    varies = design.inverse_scale > 0
    _require_variation(varies)
    size = np.sqrt(design.mean_square)  # 1, unless the mean is taken to be zero
    sd = np.divide(size, design.inverse_scale, out=np.zeros(len(varies)), where=varies)
    correlation = _symmetrized(design.rescaled(1 / np.where(varies, size, 1.0)).gram(np.flatnonzero(varies)))
    return Correlations(design.center, sd, correlation, float(weights.sum()), centered)


def from_covariance(covariance: Any, n_obs: float, mean: Any, centered: bool) -> Correlations:
    """A covariance matrix of `n_obs` rows, with divisor `n_obs`."""
    if not (isinstance(n_obs, int | float | np.number) and 2 <= n_obs < np.inf):
        raise ValueError(f"n_obs must be the number of rows behind the covariance, 2 or more, not {n_obs!r}.")
    matrix = as_square(covariance, "covariance")
    _require_memory(len(matrix))
    variance = np.diag(matrix)
    if variance.min() < 0:
        raise ValueError(f"covariance has a negative variance in column {variance.argmin()}. Recompute it.")
    sd, varies = np.sqrt(variance), variance > 0
    _require_variation(varies)
    correlation = (matrix if varies.all() else matrix[np.ix_(varies, varies)]) / sd[varies]
    correlation /= sd[varies, None]
    if np.abs(correlation - correlation.T).max() > _ROUNDING:
        raise ValueError("covariance is not symmetric. To fit rows of data, call fit.")
    mean = np.zeros(len(sd)) if mean is None else inputs.as_vector(mean, "mean", len(sd), of="columns")
    return Correlations(mean, sd, _semidefinite(_symmetrized(correlation)), float(n_obs), centered)


def as_square(values: Any, name: str) -> np.ndarray:
    """A square float64 matrix with finite entries."""
    try:
        matrix = np.asarray(values.toarray() if hasattr(values, "toarray") else values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from None
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ValueError(
            f"{name} has shape {matrix.shape}. Give a square matrix, with a row for each column."
        )
    if not np.isfinite(matrix).all():
        column = int(np.argmin(np.isfinite(matrix).all(axis=0)))
        raise ValueError(
            f"{name} contains NaN or infinity in column {column}. Replace it or drop the column."
        )
    return matrix


def is_definite(matrix: np.ndarray) -> bool:
    """Whether every column of a correlation matrix keeps some variance given those before it."""
    try:
        return bool(np.diag(np.linalg.cholesky(matrix)).min() > 1e-4)
    except np.linalg.LinAlgError:
        return False


def _semidefinite(correlation: np.ndarray) -> np.ndarray:
    if is_definite(correlation + 1e-7 * np.eye(len(correlation))):  # far quicker than eigenvalues
        return correlation
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -_ROUNDING * values[-1]:
        raise ValueError(
            f"covariance is not positive semidefinite: its correlations have eigenvalue {values[0]:.3g}. "
            "Compute every entry from the same rows, or set its negative eigenvalues to zero."
        )
    repaired = (vectors * np.maximum(values, 0)) @ vectors.T
    return _symmetrized(repaired / np.sqrt(np.outer(np.diag(repaired), np.diag(repaired))))


def _symmetrized(correlation: np.ndarray) -> np.ndarray:
    """Exactly symmetric, with a diagonal of exactly 1."""
    symmetric = np.add(correlation, correlation.T, order="C")
    symmetric /= 2
    np.fill_diagonal(symmetric, 1.0)
    return symmetric


def _require_variation(varies: np.ndarray) -> None:
    if not varies.any():
        raise ValueError("Every column of X is constant, so it has no graph. Give rows that differ.")


def _require_memory(n_columns: int) -> None:
    remedy = "Keep fewer columns of X, such as those that vary most."
    require_memory(8.0 * _MATRICES * n_columns**2, f"A graph on {n_columns:,} columns", remedy)
