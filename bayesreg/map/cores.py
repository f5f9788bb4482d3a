"""Solving one penalty on a core of columns, for least squares. `newton` does it for other likelihoods.

Each way keeps every row's `score`, the negative gradient in its linear predictor, from which any other
column's gradient is one product away. Each returns the mean loss, the sweeps used, and if they sufficed.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.columns import Columns, add_weighted, dot
from bayesreg.compiled import leaf_kernel
from bayesreg.map.descent import Shrinkage, descend
from bayesreg.map.quadratic import Gram, WeightedColumns, describe, extend_gram, move


class Core(NamedTuple):
    """The columns that descent runs on, and the solution. `coef` and `guess` end with the intercept."""

    columns: Columns
    members: np.ndarray
    coef: np.ndarray
    guess: np.ndarray  # where to start
    score: np.ndarray
    weights: np.ndarray
    inverse_weights: np.ndarray


class GramCore(NamedTuple):
    """For a dense X. `known` counts the members entered in `gram`, and those in `gradient`."""

    gram: Gram
    gradient: np.ndarray
    known: np.ndarray


class SparseCore(NamedTuple):
    """For a sparse X, whose columns are shorter than a Gram matrix's rows."""

    model: WeightedColumns
    state: np.ndarray
    known: np.ndarray  # one number: the members that the model covers
    fit_intercept: bool


def settle_gram(kind: GramCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    size, trial = len(core.members), core.guess
    extend_gram(kind.gram.matrix, core.columns, core.members, kind.known[0], core.weights)
    gradient = kind.gradient[:size]
    for a in range(kind.known[1], size):
        gradient[a] = dot(core.columns, core.members[a], core.score)
        kind.gram.diagonal[a] = kind.gram.matrix[a, a]
    kind.known[0] = kind.known[1] = size
    _move_to_guess(kind.gram, gradient, core)
    sweeps, at_rest = descend(kind.gram, gradient, trial[:size], shrinkage, budget)
    for a in range(size):
        if trial[a] != core.coef[a]:
            add_weighted(core.columns, core.members[a], core.coef[a] - trial[a], core.weights, core.score)
            core.coef[a] = trial[a]
    return _half_mean_square(core), sweeps, at_rest


def settle_sparse(kind: SparseCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    size, trial, state = len(core.members), core.guess, kind.state
    describe(kind.model, kind.known[0], size, 1.0 * kind.fit_intercept)
    kind.known[0] = size
    _move_to_guess(kind.model, state, core)
    sweeps, at_rest = descend(kind.model, state, trial[:size], shrinkage, budget)
    for a in range(size):
        core.coef[a] = trial[a]
    uncentred = state[-1] * kind.fit_intercept  # the model moves stored values, without their shifts
    for i in range(len(core.score)):
        core.score[i] = state[i] - uncentred * core.weights[i]
    return _half_mean_square(core), sweeps, at_rest


@leaf_kernel
def _move_to_guess(quadratic: Any, state: np.ndarray, core: Core) -> None:
    for a in range(len(core.members)):
        if core.guess[a] != core.coef[a]:
            move(quadratic, state, a, core.guess[a] - core.coef[a])


@leaf_kernel
def _half_mean_square(core: Core) -> float:
    total = 0.0
    for i in range(len(core.score)):
        total += core.score[i] ** 2 * core.inverse_weights[i]
    return total / 2
