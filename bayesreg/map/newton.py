"""Solving one penalty on a core of columns, for any likelihood: descent on quadratic approximations."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.columns import add
from bayesreg.compiled import evaluate, inner_kernel, leaf_kernel
from bayesreg.map.cores import Core
from bayesreg.map.descent import Shrinkage, charge, descend
from bayesreg.map.quadratic import Gram, WeightedColumns, describe, extend_gram, pull

_FORCING = 0.05  # the share of the present violation that a step may leave: the model is no better than that


class NewtonCore(NamedTuple):
    """`model` approximates the loss, and may be out of date."""

    formula: int
    y: np.ndarray
    fit_intercept: bool
    eta: np.ndarray
    curvature: np.ndarray
    loss: np.ndarray  # one number, infinite until the first guess is taken
    model: WeightedColumns
    hessian: np.ndarray | None  # of the model, if X is dense
    counts: np.ndarray  # members in the Hessian, steps that its age has cost, and members in the model


def settle_newton(kind: NewtonCore, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    """A step that fails is retaken with the curvature exaggerated."""
    size, trial, model = len(core.members), core.guess, kind.model
    state = np.empty(len(kind.y) + 1)
    damping, steps, sweeps, renewed = 1.0, 0, 0, False
    while True:
        taken = _try_guess(kind, core, shrinkage, state[:-1])
        damping = max(damping / 2, 1.0) if taken else damping * (4 if renewed else 1)
        if sweeps >= budget:
            return kind.loss[0], sweeps, False

        kind.counts[1] += steps > 1
        renewed = (steps > 0 and not taken) or kind.counts[1] >= _renewal_cost(kind.hessian, size)
        if renewed:
            kind.counts[:] = 0
            for i in range(len(kind.y)):
                model.weights[i] = damping * kind.curvature[i]
        mass, total = 1e-300, 0.0
        for i in range(len(kind.y)):
            state[i], total, mass = core.score[i], total + core.score[i], mass + model.weights[i]
        state[-1], imbalance = total, total * kind.fit_intercept
        describe(model, kind.counts[2], size, kind.fit_intercept / mass)
        known, kind.counts[0], kind.counts[2] = kind.counts[0], size, size

        allowed = min(budget - sweeps, 50 << steps)
        used = _step(model, kind.hessian, known, state, trial[:size], shrinkage, allowed)
        if used == 0 and abs(imbalance) <= tolerance:
            return kind.loss[0], sweeps, True
        trial[-1] += imbalance / mass
        for a in range(size):
            trial[-1] += (trial[a] - core.coef[a]) * (core.columns.shift[core.members[a]] - model.means[a])
        sweeps, steps = sweeps + used + 1, min(steps + 1, 20)


@leaf_kernel
def _try_guess(kind: NewtonCore, core: Core, shrinkage: Shrinkage, eta: np.ndarray) -> bool:
    """Move to the guess if it lowers the objective, and else withdraw it. `eta` is scratch."""
    rise, moved = _advance(core, shrinkage, kind.eta, eta)
    first = kind.loss[0] == np.inf
    if not (moved or first):
        return True
    loss = _expand(kind, core, eta)
    taken = first or rise + loss - kind.loss[0] <= 1e-13 * (abs(kind.loss[0]) + abs(kind.eta[0]))
    source, target = (core.guess, core.coef) if taken else (core.coef, core.guess)
    for a in range(len(source)):
        target[a] = source[a]
    if taken:
        kind.loss[0] = loss
        for i in range(len(eta)):
            kind.eta[i] = eta[i]
    else:
        _expand(kind, core, kind.eta)
    return taken


@leaf_kernel
def _renewal_cost(hessian: np.ndarray | None, size: int) -> float:
    """In steps. A Hessian is kept until its age has cost as much as a new one would."""
    return 0.0 if hessian is None else 1 + size / 25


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
    """Move `coef` towards the model's minimum. Returns the cost, in sweeps over the rows."""
    size, gradient = len(coef), np.empty(len(coef))
    for a in range(size):
        gradient[a] = pull(model, state, a)
    shrinkage = _loosened(shrinkage, gradient, coef)
    if hessian is None:
        return descend(model, state, coef, shrinkage, max_sweeps)[0]
    else:  # numba compiles only the branch that the type of `hessian` allows
        extend_gram(hessian, model.columns, model.members[:size], known, model.weights)
        for a in range(known, size):
            for b in range(a):
                hessian[a, b] = hessian[b, a] = hessian[a, b] - model.totals[a] * model.means[b]
            hessian[a, a] = model.diagonal[a]
        max_sweeps *= 1 + len(state) // (size + 1)
        sweeps = descend(Gram(hessian, model.diagonal), gradient, coef, shrinkage, max_sweeps)[0]
        return -(-sweeps * size // len(state))


@inner_kernel
def _loosened(shrinkage: Shrinkage, gradient: np.ndarray, coef: np.ndarray) -> Shrinkage:
    formula, params, concavity, weight, gate, tolerance, stiffness = shrinkage
    worst, looser = 0.0, np.empty(len(coef))
    for a in range(len(coef)):
        if coef[a] != 0:
            gap = abs(gradient[a] - np.copysign(charge(shrinkage, a, coef[a])[1], coef[a]))
        else:
            gap = abs(gradient[a]) - gate[a] if concavity == 0 else 0.0  # or it may not be able to enter
        worst = max(worst, gap / tolerance[a])
    for a in range(len(coef)):
        looser[a] = tolerance[a] * max(_FORCING * worst, 1.0)
    return Shrinkage(formula, params, concavity, weight, gate, looser, stiffness)


@leaf_kernel
def _expand(kind: NewtonCore, core: Core, eta: np.ndarray) -> float:
    """The mean loss at `eta`. Its negative gradient and its curvature are left in their arrays."""
    loss = 0.0
    for i in range(len(eta)):
        weight = core.weights[i]
        value, slope, bend = evaluate(kind.formula, eta[i] if weight > 0 else 0.0, kind.y[i : i + 1])
        loss, core.score[i], kind.curvature[i] = loss + weight * value, -weight * slope, weight * bend
    return loss


@leaf_kernel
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
