"""A graph problem, validated: everything that the solver and the sampler know about the data.

Both work on the precision of the standardised columns, whatever scale the prior sees. They minimise, or
sample from the exponential of minus,

    dof / 2 * (trace(sample @ precision) - log det(precision)) + sum over pairs of the prior's value,

in which each pair of nodes counts once. Vectors over pairs follow the order of ``np.triu_indices``.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial.distance import squareform

from bayesreg import inputs
from bayesreg.graph.correlations import Correlations, as_square, is_definite
from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.penalties import L1

# A standardised diagonal entry is 1 / (1 - R**2). A prior mean of 20 allows a tight fit, and still keeps
# an exact one finite.
DIAGONAL_RATE = 0.05
_LEAST_RIDGE = 1e-3  # for a singular covariance, whose precision would otherwise grow with the rows
PAIR_SEPARATOR = " – "


@dataclass(frozen=True)
class GraphProblem:
    """A pair with entry `x` costs ``factor * value(stretch * |x|)``. Under a prior, factors are 1 or 0."""

    covariance: np.ndarray  # the sums of products of the standardised columns, over `dof`
    dof: float
    diagonal_rate: float  # of the exponential prior on each diagonal entry
    factor: np.ndarray
    stretch: np.ndarray
    spread: np.ndarray  # each column's standard deviation, as the prior sees it
    radius: float | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.covariance)

    @property
    def n_shrunk(self) -> int:
        return int(np.count_nonzero(self.factor))

    @property
    def sample(self) -> np.ndarray:
        """The covariance with the prior on the diagonal folded in, where it acts as a ridge."""
        if not self.diagonal_rate:
            return self.covariance
        return self.covariance + np.diag(np.full(self.n_nodes, 2 * self.diagonal_rate / self.dof))

    @property
    def noise_level(self) -> float:
        """``sqrt(log(p) / n)``: the rate at which the largest of the sample's errors falls."""
        return float(np.sqrt(np.log(max(self.n_nodes, 2)) / self.dof))

    @property
    def typical_stretch(self) -> float:
        """Converts a size on the standardised scale to the prior's, for a typical pair."""
        shrunk = self.stretch[self.factor > 0]
        return float(np.exp(np.log(shrunk).mean())) if len(shrunk) else 1.0

    def with_data(self, covariance: np.ndarray, dof: float) -> "GraphProblem":
        return replace(self, covariance=covariance, dof=dof)


def make_problem(
    data: Correlations,
    prior: Penalty,
    *,
    penalty_factor: Any = None,
    standardize: bool = True,
    diagonal_rate: float | None = None,
    radius: float | None = None,
) -> GraphProblem:
    """Check the options, and state them on the standardised scale."""
    if not isinstance(prior, Penalty):
        raise TypeError(f"prior must be a prior or a penalty, such as br.SpikeSlabLasso(), not {prior!r}.")
    prior.check()
    inputs.require_positive(diagonal_rate=diagonal_rate, radius=radius)

    factor = _pair_factors(penalty_factor, data.varies)
    spread = np.ones(len(data.correlation)) if standardize else data.sd[data.varies]
    stretch = 1 / to_pairs(np.outer(spread, spread))
    dof = data.n_obs
    if isinstance(prior, Prior):
        stretch *= np.where(factor > 0, factor, 1)  # the density is f * prior(f * x)
        factor = np.sign(factor)
        dof -= data.centered  # the mean is integrated out, as it is for the posterior
    if diagonal_rate is None:
        diagonal_rate = _default_diagonal_rate(data, prior, factor, dof)
    covariance = data.correlation * (data.n_obs / dof)
    return GraphProblem(covariance, dof, float(diagonal_rate), factor, stretch, spread, radius)


def to_pairs(matrix: np.ndarray) -> np.ndarray:
    """The entries above the diagonal."""
    return squareform(matrix, "tovector", checks=False)


def to_matrix(pairs: np.ndarray, diagonal: Any = 0) -> np.ndarray:
    """The symmetric matrix with these entries above its diagonal."""
    matrix = squareform(pairs, "tomatrix", checks=False)
    np.fill_diagonal(matrix, diagonal)
    return matrix


def pair_names(names: np.ndarray) -> np.ndarray:
    """A label for each pair of nodes."""
    rows, columns = np.triu_indices(len(names), 1)
    return names[rows] + PAIR_SEPARATOR + names[columns]


def _default_diagonal_rate(data: Correlations, prior: Penalty, factor: np.ndarray, dof: float) -> float:
    """A density needs one. A penalty does only if the precision could otherwise grow without bound."""
    if isinstance(prior, L1) and prior.lam != 0 and factor.all():
        return 0.0
    if not is_definite(data.correlation):
        return max(DIAGONAL_RATE, _LEAST_RIDGE * dof / 2)
    return DIAGONAL_RATE if isinstance(prior, Prior) else 0.0


def _pair_factors(penalty_factor: Any, varies: np.ndarray) -> np.ndarray:
    if penalty_factor is None:
        return np.ones(varies.sum() * (varies.sum() - 1) // 2)
    matrix = as_square(penalty_factor, "penalty_factor")
    if len(matrix) != len(varies):
        raise ValueError(
            f"penalty_factor has shape {matrix.shape}, but X has {len(varies)} columns. Make it square."
        )
    if not np.allclose(matrix, matrix.T, atol=0):
        raise ValueError("penalty_factor is not symmetric. An edge has one factor: give it on both sides.")
    if matrix.min() < 0:
        raise ValueError("penalty_factor has negative values. Use 0 to leave an edge unshrunk.")
    return to_pairs(matrix[np.ix_(varies, varies)])
