"""Solving one penalty on a core of columns: least squares through their Gram matrix, all else by Newton.

Both keep each row's `score`, the negative gradient in its linear predictor, from which any other column's
gradient is one product away.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bayesreg.columns import Columns, add, add_weighted, dot, weighted_sums
from bayesreg.compiled import OPTIONS, evaluate, inner_kernel
from bayesreg.map.descent import Shrinkage, charge, descend
from bayesreg.map.quadratic import Gram, WeightedColumns, move, pull


class Core(NamedTuple):
    """The columns that descent runs on, and the solution. `coef` and `guess` end with the intercept."""

    columns: Columns
    members: np.ndarray
    coef: np.ndarray
    guess: np.ndarray  # where to start
    score: np.ndarray


class GramCore(NamedTuple):
    """For dense least squares. `known` counts the members entered in `gram`, and those in `gradient`."""

    gram: Gram
    gradient: np.ndarray
    known: np.ndarray
    weights: np.ndarray
    inverse_weights: np.ndarray


class NewtonCore(NamedTuple):
    """For sparse X, and for other likelihoods. `model` approximates the loss, and may be out of date."""

    formula: int
    y: np.ndarray
    weights: np.ndarray
    fit_intercept: bool
    eta: np.ndarray
    curvature: np.ndarray
    loss: np.ndarray  # one number, infinite until the first guess is taken
    model: WeightedColumns
    hessian: np.ndarray | None  # of the model, if X is dense
    counts: np.ndarray  # the members that the model covers, and the steps that its age has cost


def settle(
    kind: Any, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int
) -> tuple[float, int, bool]:
    """In a kernel: bring `core` to rest. Returns the mean loss, the sweeps used, and if they sufficed."""
    raise NotImplementedError


@overload(settle, jit_options=OPTIONS, strict=False)
def _settle(kind: Any, core: Any, shrinkage: Any, tolerance: Any, budget: Any) -> Any:
    return _settle_gram if kind.instance_class is GramCore else _settle_newton


def _settle_gram(kind: GramCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    size, trial = len(core.members), core.guess
    _extend_gram(kind.gram.matrix, core.columns, core.members, kind.known[0], kind.weights)
    gradient = kind.gradient[:size]
    for a in range(kind.known[1], size):
        gradient[a] = dot(core.columns, core.members[a], core.score)
        kind.gram.diagonal[a] = kind.gram.matrix[a, a]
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
def _extend_gram(
    matrix: np.ndarray, columns: Columns, members: np.ndarray, known: int, weights: np.ndarray
) -> None:
    """Fill in the entries of the members from `known` on, three to each reading of the others."""
    n, last = len(weights), len(members) - 1
    weighted = np.empty((3, n * (known <= last)))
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
                matrix[member, other] = matrix[other, member] = product


def _settle_newton(kind: NewtonCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    """Descend on quadratic approximations. A step that fails is retaken with the curvature exaggerated.

    Renewing a Hessian costs about a step for every ten members, so it waits until its age has cost that.
    """
    n, size, trial, coef, model = len(kind.y), len(core.members), core.guess, core.coef, kind.model
    trial_eta, state = np.empty(n), np.empty(n + 1)
    damping, steps, sweeps, renewed = 1.0, 0, 0, False
    while True:
        rise, moved = _advance(core, shrinkage, kind.eta, trial_eta)
        first, failed = kind.loss[0] == np.inf, False
        if moved or first:
            loss = _expand(kind, trial_eta, core.score)
            if first or rise + loss - kind.loss[0] <= 1e-13 * (abs(kind.loss[0]) + abs(kind.eta[0])):
                kind.loss[0], coef[-1], damping = loss, trial[-1], max(damping / 2, 1.0)
                for a in range(size):
                    coef[a] = trial[a]
                for i in range(n):
                    kind.eta[i] = trial_eta[i]
            else:
                _expand(kind, kind.eta, core.score)
                failed, damping = steps > 0, damping * (4 if renewed else 1)
        for a in range(len(coef)):
            trial[a] = coef[a]
        if sweeps >= budget:
            return kind.loss[0], sweeps, False

        kind.counts[1] += steps > 1
        renewed = first or failed or 10 * kind.counts[1] > _renewal_cost(kind.hessian, size)
        if renewed:
            kind.counts[0] = kind.counts[1] = 0
        mass, state[n] = 1e-300, 0.0
        for i in range(n):
            if renewed:
                model.weights[i] = damping * kind.curvature[i]
            state[i], mass = core.score[i], mass + model.weights[i]
            state[n] += core.score[i]
        known, kind.counts[0], imbalance = kind.counts[0], size, state[n] * kind.fit_intercept
        for a in range(known, size):
            total, square = weighted_sums(core.columns, core.members[a], model.weights)
            model.totals[a], model.means[a] = total, kind.fit_intercept * total / mass
            model.diagonal[a] = max(square - total * model.means[a], 1e-12 * square)
        used = _step(
            model, kind.hessian, known, state, trial[:size], shrinkage, min(budget - sweeps, 50 << steps)
        )
        if used == 0 and abs(imbalance) <= tolerance:
            return kind.loss[0], sweeps, True
        trial[-1] += imbalance / mass
        for a in range(size):
            trial[-1] += (trial[a] - coef[a]) * (core.columns.shift[core.members[a]] - model.means[a])
        sweeps, steps = sweeps + used + 1, min(steps + 1, 20)


@inner_kernel
def _renewal_cost(hessian: np.ndarray | None, size: int) -> int:
    return 0 if hessian is None else size


@inner_kernel
def _step(
    model: WeightedColumns,
    hessian: np.ndarray | None,
    known: int,
    state: np.ndarray,
    coef: np.ndarray,
    shrinkage: Shrinkage,
    max_sweeps: int,
) -> int:
    """Move `coef` to the model's minimum. Returns the cost, in sweeps over the rows."""
    if hessian is None:
        return descend(model, state, coef, shrinkage, max_sweeps)[0]
    else:  # numba compiles only the branch that the type of `hessian` allows
        size, gradient, gram = len(coef), np.empty(len(coef)), Gram(hessian, model.diagonal)
        _extend_gram(hessian, model.columns, model.members[:size], known, model.weights)
        for a in range(known, size):
            for b in range(a):
                hessian[a, b] = hessian[b, a] = hessian[a, b] - model.totals[a] * model.means[b]
            hessian[a, a] = model.diagonal[a]
        for a in range(size):
            gradient[a] = pull(model, state, a)
        sweeps = descend(gram, gradient, coef, shrinkage, max_sweeps * (1 + len(state) // (size + 1)))[0]
        return -(-sweeps * size // len(state))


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
