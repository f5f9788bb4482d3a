"""Cross-validation folds from a covariance matrix alone.

Given their sums of products, Gaussian rows are a uniformly random rotation of any other rows with those
sums. So the sums can be shared out among folds just as rows would have shared them (Dharamshi, Neufeld,
Gao, Bien and Witten call this data thinning). The folds then depend on nothing but the covariance and the
sample size: not on the order of the rows, nor on whether they came as weights or as a matrix.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from bayesreg.graph.lasso import Solution
from bayesreg.graph.problem import GraphProblem

N_FOLDS = 5


class Fold(NamedTuple):
    train: GraphProblem
    held_out: np.ndarray  # sums of products
    n_held_out: float

    def loss(self, solution: Solution) -> float:
        """The negative log-likelihood of the held-out part, up to a constant."""
        return (np.vdot(self.held_out, solution.precision) - self.n_held_out * solution.log_det) / 2


def make_folds(problem: GraphProblem, count: int, seed: int = 0) -> list[Fold]:
    """The first `count` of five folds."""
    rng = np.random.default_rng(seed)
    root = _root(problem.covariance)
    rows = max(round(problem.dof), len(root))
    sizes = [(rows + fold) // N_FOLDS for fold in range(N_FOLDS)]
    parts = [_noise(rng, size, len(root)) for size in sizes]
    noise_root = np.linalg.cholesky(sum(part.T @ part for part in parts))
    rotation = solve_triangular(noise_root, root, trans="T", lower=True)
    folds = []
    for size, part in zip(sizes[:count], parts, strict=False):
        share = size / rows
        rotated = part @ rotation
        held_out = rotated.T @ rotated
        train = problem.with_data((problem.covariance - held_out) / (1 - share), problem.dof * (1 - share))
        folds.append(Fold(train, problem.dof * held_out, problem.dof * share))
    return folds


def _root(covariance: np.ndarray) -> np.ndarray:
    """Rows whose sums of products are `covariance`, and which follow a reordering or negation of columns."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-12 * values[-1]
    signs = np.copysign(1.0, vectors[:, -1] ** 3 @ vectors[:, kept])
    return (vectors[:, kept] * signs * np.sqrt(values[kept])).T


def _noise(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Standard normal rows; or, if that is fewer, Bartlett's triangle with the same sums of products."""
    if rows <= columns:
        return rng.standard_normal((rows, columns))
    diagonal = np.sqrt(rng.chisquare(rows - np.arange(columns)))
    return np.triu(rng.standard_normal((columns, columns)), 1) + np.diag(diagonal)
