"""Coordinate descent on a quadratic loss plus any concave penalty.

Sweeps find the support. Conjugate gradients on that support then do what sweeps are slow at, which is
trading weight between correlated columns. Every step lowers the objective.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.compiled import evaluate, inner_kernel, kernel, leaf_kernel
from bayesreg.map.quadratic import Gram, move, move_many, pull
from bayesreg.priors.prox import prox

ABSOLUTE_VALUE = 0  # in place of a formula's address: the lasso's penalty, which needs no call
_MAX_CONJUGATE_STEPS = 200


class Shrinkage(NamedTuple):
    """Coefficient `j` pays ``weight[j] * value(|coef[j]|)``."""

    formula: int
    params: np.ndarray
    concavity: float
    weight: np.ndarray
    gate: np.ndarray  # a zero coefficient stays zero while its gradient is within this
    tolerance: np.ndarray  # the violation of optimality that is left alone
    stiffness: np.ndarray  # the least curvature to assume when jumping to another basin


@leaf_kernel
def charge(shrinkage: Shrinkage, j: int, coef: float) -> tuple[float, float, float]:
    """Value, slope and curvature of the penalty on coefficient `j`."""
    weight = shrinkage.weight[j]
    if shrinkage.formula == ABSOLUTE_VALUE or weight == 0:
        return weight * abs(coef) if coef != 0 else 0.0, weight, 0.0
    value, slope, curvature = evaluate(shrinkage.formula, abs(coef), shrinkage.params)
    return weight * value, weight * slope, weight * curvature


@inner_kernel
def descend(
    quadratic: Any, state: np.ndarray, coef: np.ndarray, shrinkage: Shrinkage, max_sweeps: int
) -> tuple[int, bool]:
    """Improve `coef` and `state` in place. Returns the sweeps it took, and whether it came to rest."""
    sweeps = 0
    jumping = max_sweeps < 0  # False, but not a literal, for which numba would compile the sweep twice
    while sweeps < max_sweeps:
        moved, reshaped, two_basins = _sweep(quadratic, state, coef, shrinkage, jumping)
        if not moved and (jumping or not two_basins):
            return sweeps, True
        jumping = not moved  # the search for other basins is dear, so it waits until all else is still
        sweeps += moved
        if moved and sweeps > 1 and (not reshaped or sweeps % 3 == 0):
            sweeps += _settle_support(quadratic, state, coef, shrinkage)
    return sweeps, False


@kernel
def weighted_lasso(
    gram: np.ndarray,
    gradient: np.ndarray,
    coef: np.ndarray,
    weight: np.ndarray,
    tolerance: float,
    max_sweeps: int,
) -> tuple[int, bool]:
    """Minimise ``coef @ gram @ coef / 2 - c @ coef + weight @ |coef|`` in place.

    `gradient` is ``c - gram @ coef``, and is kept so. Returns as `descend` does.
    """
    diagonal, tolerances = np.empty(len(coef)), np.empty(len(coef))
    for j in range(len(coef)):
        diagonal[j], tolerances[j] = gram[j, j], tolerance
    shrinkage = Shrinkage(int(ABSOLUTE_VALUE), weight, 0.0, weight, weight, tolerances, diagonal)
    return descend(Gram(gram, diagonal), gradient, coef, shrinkage, max_sweeps)


@inner_kernel
def _sweep(
    quadratic: Any, state: np.ndarray, coef: np.ndarray, shrinkage: Shrinkage, jumping: bool
) -> tuple[bool, bool, bool]:
    """Visit each coefficient once. Says if any moved, if the signs changed, and if any could jump."""
    moved = reshaped = two_basins = False
    for j in range(len(coef)):
        old, gradient, curvature = coef[j], pull(quadratic, state, j), quadratic.diagonal[j]
        tolerance = shrinkage.tolerance[j]
        if (old == 0 and abs(gradient) <= shrinkage.gate[j] + tolerance) or curvature <= 0:
            continue
        stiffness = max(curvature, shrinkage.stiffness[j])
        convex = not shrinkage.weight[j] * shrinkage.concavity >= stiffness
        two_basins |= not convex and old != 0
        if not convex and (jumping or old == 0):
            z = old + gradient / stiffness
            new = np.copysign(
                prox(shrinkage.formula, shrinkage.params, abs(z), shrinkage.weight[j] / stiffness), z
            )
            saving = charge(shrinkage, j, old)[0] - charge(shrinkage, j, new)[0]
            saving += (gradient - stiffness * (new - old) / 2) * (new - old)
            if abs(new - old) <= 1e-2 * abs(z) * (old != 0) or saving <= 0:  # the same basin, or a tie
                continue
        else:
            _, slope, bend = charge(shrinkage, j, old)
            if old != 0 and abs(gradient - np.copysign(slope, old)) <= tolerance:
                continue
            # Newton's step, kept under twice that of the penalty's tangent so that it must descend.
            curvature = max(curvature + bend, 0.55 * curvature)
            z = old * curvature + gradient
            new = np.copysign(max(abs(z) - slope, 0.0), z) / curvature
        if new != old:
            move(quadratic, state, j, new - old)
            coef[j] = new
            moved = True
            reshaped |= new * old <= 0
    return moved, reshaped, two_basins


@inner_kernel
def _settle_support(quadratic: Any, state: np.ndarray, coef: np.ndarray, shrinkage: Shrinkage) -> int:
    """Newton's step on the nonzero coefficients, by conjugate gradients. Returns its cost in sweeps.

    If the penalty's curvature misleads, the step is retaken with its tangent, which cannot.
    """
    support: Any = np.empty(len(coef), np.uint32)
    size = 0
    for j in range(len(coef)):
        support[size] = j
        size += coef[j] != 0
    support = support[:size]
    trial, residual, bend = np.empty(size), np.empty(size), np.empty(size)
    trial_state, cost = np.empty(len(state)), 0
    for attempt in range(2):
        rise = 0.0
        for a, j in enumerate(support):
            value, slope, curvature = charge(shrinkage, j, coef[j])
            trial[a], bend[a] = coef[j], curvature if attempt == 0 else 0.0
            residual[a] = pull(quadratic, state, j) - np.copysign(slope, coef[j])
            rise -= value
        for i in range(len(state)):
            trial_state[i] = state[i]
        cost += _conjugate_gradients(quadratic, trial_state, support, trial, residual, bend, shrinkage)
        curved = False
        for a, j in enumerate(support):
            mean_gradient = (pull(quadratic, state, j) + pull(quadratic, trial_state, j)) / 2
            rise += charge(shrinkage, j, trial[a])[0] - mean_gradient * (trial[a] - coef[j])
            curved |= bend[a] != 0
        if rise <= 0 or not curved:
            break
    for a, j in enumerate(support):
        coef[j] = trial[a]
    for i in range(len(state)):
        state[i] = trial_state[i]
    return cost


@inner_kernel
def _conjugate_gradients(
    quadratic: Any,
    state: np.ndarray,
    support: np.ndarray,
    coef: np.ndarray,
    residual: np.ndarray,
    bend: np.ndarray,
    shrinkage: Shrinkage,
) -> int:
    """Solve ``(Hessian + bend) @ step = residual``. A coefficient that reaches zero stays there."""
    size, effect, work = len(coef), np.empty(len(state)), np.zeros((5, len(coef)))
    direction, product, inverse, slack, bounded = work[0], work[1], work[2], work[3], work[4]
    for a in range(size):  # gathered once, so that the loops below vectorise
        j = support[a]
        inverse[a], slack[a] = 1 / quadratic.diagonal[j], shrinkage.tolerance[j] / 2
        bounded[a] = shrinkage.weight[j] > 0
    previous = np.inf
    for steps in range(_MAX_CONJUGATE_STEPS):
        norm, unsettled = 0.0, 0
        for a in range(size):
            residual[a] = residual[a] if coef[a] != 0 else 0.0
            norm += residual[a] * residual[a] * inverse[a]
            unsettled += abs(residual[a]) > slack[a]
        if unsettled == 0:
            return steps
        for a in range(size):
            direction[a] = residual[a] * inverse[a] + norm / previous * direction[a]
        for i in range(len(effect)):
            effect[i] = 0.0
        move_many(quadratic, effect, support, direction)
        curvature = 0.0
        for a in range(size):
            product[a] = bend[a] * direction[a] - pull(quadratic, effect, support[a])
            curvature += product[a] * direction[a]
        length, blocker = norm / curvature if curvature > 1e-14 * norm else 1e100, -1
        for a in range(size):
            if bounded[a] * coef[a] * (coef[a] + length * direction[a]) < 0:
                length, blocker = -coef[a] / direction[a], a
        if length == 1e100:  # no minimum along this direction, and nothing in the way
            return steps + 1
        for a in range(size):
            coef[a] += length * direction[a]
            residual[a] -= length * product[a]
        for i in range(len(state)):
            state[i] += length * effect[i]
        previous = norm
        if blocker >= 0:
            coef[blocker], previous = 0.0, np.inf
    return _MAX_CONJUGATE_STEPS
