"""Solving one penalty on a core of columns: least squares through their Gram matrix, all else by Newton.

Both keep each row's `score`, the negative gradient in its linear predictor, from which any other column's
gradient is one product away.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bayesreg.columns import Columns, add, add_weighted, dot, weighted_sums
from bayesreg.compiled import FASTMATH, evaluate, inner_kernel
from bayesreg.map.descent import Shrinkage, charge, descend
from bayesreg.map.quadratic import Gram, WeightedColumns, move


class Core(NamedTuple):
    """The columns that descent runs on, and the solution. `coef` and `guess` end with the intercept."""

    columns: Columns
    members: np.ndarray
    coef: np.ndarray
    guess: np.ndarray  # where to start
    score: np.ndarray


class GramCore(NamedTuple):
    """For dense least squares. `known` counts the members that have their entries in `gram`, and in `gradient`."""

    gram: Gram
    gradient: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    inverse_weights: np.ndarray


class NewtonCore(NamedTuple):
    """For sparse X, and for other likelihoods."""

    formula: int
    y: np.ndarray
    weights: np.ndarray
    fit_intercept: bool
    eta: np.ndarray
    curvature: np.ndarray
    loss: np.ndarray  # one number, infinite until the first guess is taken


def settle(
    kind: Any, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int
) -> tuple[float, int, bool]:
    """In a kernel: bring `core` to rest. Returns the mean loss, the sweeps used, and whether they sufficed."""
    raise NotImplementedError


@overload(settle, jit_options={"fastmath": FASTMATH, "error_model": "numpy"}, strict=False)
def _settle(kind: Any, core: Any, shrinkage: Any, tolerance: Any, budget: Any) -> Any:
    return _settle_gram if kind.instance_class is GramCore else _settle_newton


def _settle_gram(kind: GramCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    size, trial = len(core.members), core.guess
    if kind.known[0] < size:
        _extend_gram(kind.gram, core.columns, core.members, kind.known[0], kind.weights)
    gradient = kind.gradient[:size]
    for a in range(kind.known[1], size):
        gradient[a] = dot(core.columns, core.members[a], core.score)
    kind.known[0] = kind.known[1] = size
    for a in range(size):
        if trial[a] != core.coef[a]:
            move(kind.gram, gradient, a, trial[a] - core.coef[a])
    sweeps, at_rest = descend(kind.gram, gradient, trial[:size], shrinkage, budget)
    for a in range(size):
        if trial[a] != core.coef[a]:
            add_weighted(core.columns, core.members[a], core.coef[a] - trial[a], kind.weights, core.score)
            core.coef[a] = trial[a]
    squares = 0.0
    for i in range(len(core.score)):
        squares += core.score[i] ** 2 * kind.inverse_weights[i]
    return squares / 2, sweeps, at_rest


@inner_kernel
def _extend_gram(gram: Gram, columns: Columns, members: np.ndarray, known: int, weights: np.ndarray) -> None:
    """Fill in the entries of the members from `known` on, three to each reading of the others."""
    n, last = len(weights), len(members) - 1
    weighted = np.empty((3, n))
    for a in range(known, last + 1, 3):
        b, c = min(a + 1, last), min(a + 2, last)
        for row, member in enumerate((a, b, c)):
            column = columns.values[columns.starts[members[member]] :]
            for i in range(n):
                weighted[row, i] = weights[i] * column[i]
        for other in range(c + 1):
            column = columns.values[columns.starts[members[other]] :]
            first = second = third = 0.0
            for i in range(n):
                first += column[i] * weighted[0, i]
                second += column[i] * weighted[1, i]
                third += column[i] * weighted[2, i]
            for member, product in (a, first), (b, second), (c, third):
                gram.matrix[member, other] = gram.matrix[other, member] = product
            gram.diagonal[other] = gram.matrix[other, other]


def _settle_newton(kind: NewtonCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    """Descend on quadratic approximations. A step that fails is retaken with the curvature exaggerated."""
    n, size, trial, coef = len(kind.y), len(core.members), core.guess, core.coef
    trial_eta, state, sums = np.empty(n), np.empty(n + 1), np.empty((3, size))
    quadratic = WeightedColumns(core.columns, core.members, np.empty(n), sums[0], sums[1], sums[2])
    damping, mass, steps, sweeps = 1.0, 0.0, 0, 0
    while True:
        rise, moved = _advance(core, shrinkage, kind.eta, trial_eta)
        if moved or kind.loss[0] == np.inf:
            loss = _expand(kind, trial_eta, core.score)
            if kind.loss[0] == np.inf or rise + loss - kind.loss[0] <= 1e-13 * (abs(loss) + abs(kind.eta[0])):
                kind.loss[0], coef[-1], damping = loss, trial[-1], max(damping / 2, 1.0)
                for a in range(size):
                    coef[a] = trial[a]
                for i in range(n):
                    kind.eta[i] = trial_eta[i]
            else:
                _expand(kind, kind.eta, core.score)
                damping *= 4 if steps > 0 else 1
        for a in range(len(coef)):
            trial[a] = coef[a]
        if sweeps >= budget:
            return kind.loss[0], sweeps, False
        if steps != 1 or damping > 1:  # after a short first step, the old curvature will do
            mass = _reweigh(quadratic, kind.curvature, damping, kind.fit_intercept)
        state[n] = 0.0
        for i in range(n):
            state[i] = core.score[i]
            state[n] += core.score[i]
        centered = not kind.fit_intercept or abs(state[n]) <= tolerance
        used, _ = descend(quadratic, state, trial[:size], shrinkage, min(budget - sweeps, 50 << steps))
        if used == 0 and centered:
            return kind.loss[0], sweeps, True
        if kind.fit_intercept:
            trial[-1] += state[n] / mass
            for a in range(size):
                trial[-1] += (trial[a] - coef[a]) * core.columns.shift[core.members[a]]
        sweeps, steps = sweeps + used + 1, min(steps + 1, 20)


@inner_kernel
def _expand(kind: NewtonCore, eta: np.ndarray, score: np.ndarray) -> float:
    """The mean loss at `eta`. Its negative gradient and its curvature are left in their arrays."""
    loss = 0.0
    for i in range(len(eta)):
        weight = kind.weights[i]
        value, slope, bend = (
            evaluate(kind.formula, eta[i], kind.y[i : i + 1]) if weight > 0 else (0.0, 0.0, 0.0)
        )
        loss, score[i], kind.curvature[i] = loss + weight * value, -weight * slope, weight * bend
    return loss


@inner_kernel
def _reweigh(quadratic: WeightedColumns, curvature: np.ndarray, damping: float, fit_intercept: bool) -> float:
    """Give `quadratic` new row weights, and return their sum."""
    mass = 1e-300
    for i in range(len(curvature)):
        quadratic.weights[i] = damping * curvature[i]
        mass += quadratic.weights[i]
    for a, j in enumerate(quadratic.members):
        total, square = weighted_sums(quadratic.columns, j, quadratic.weights)
        mean = total / mass if fit_intercept else 0.0
        quadratic.totals[a], quadratic.means[a] = total, mean
        quadratic.diagonal[a] = max(square - total * mean, 1e-12 * square)
    return mass


@inner_kernel
def _advance(core: Core, shrinkage: Shrinkage, eta: np.ndarray, out: np.ndarray) -> tuple[float, bool]:
    """Put the linear predictor of the guess in `out`. Returns the rise in the penalty, and if it differs."""
    trial, coef = core.guess, core.coef
    rise, constant, moved = 0.0, trial[-1] - coef[-1], trial[-1] != coef[-1]
    for a, j in enumerate(core.members):
        constant -= (trial[a] - coef[a]) * core.columns.shift[j]
    for i in range(len(eta)):
        out[i] = eta[i] + constant
    for a, j in enumerate(core.members):
        if trial[a] != coef[a]:
            add(core.columns, j, trial[a] - coef[a], out)
            rise += charge(shrinkage, a, trial[a])[0] - charge(shrinkage, a, coef[a])[0]
            moved = True
    return rise, moved
