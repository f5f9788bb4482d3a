"""Kernels that solve a run of penalties on one working set, each from the solution before it."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.columns import Columns, add, weighted_sums
from bayesreg.compiled import evaluate, inner_kernel, kernel, leaf_kernel
from bayesreg.map.descent import Shrinkage, charge, descend
from bayesreg.map.quadratic import Gram, WeightedColumns, move


class Rungs(NamedTuple):
    """A run of penalties, one to a row."""

    formula: int
    params: np.ndarray
    concavity: np.ndarray
    strength: np.ndarray
    gates: np.ndarray  # a column for each kind of feature
    tolerance: np.ndarray


class Features(NamedTuple):
    """What sets one column's penalty apart from another's."""

    factor: np.ndarray
    kind: np.ndarray  # columns of a kind have nearly the same ratio of factor to curvature
    size: np.ndarray  # root mean square
    stiffness: np.ndarray


class Rows(NamedTuple):
    """The outcome and its likelihood."""

    formula: int
    y: np.ndarray
    weights: np.ndarray
    fit_intercept: bool


@kernel
def climb_gram(
    gram: Gram,
    gradient: np.ndarray,
    start: np.ndarray,
    rungs: Rungs,
    features: Features,
    budget: int,
    coefs: np.ndarray,
) -> tuple[int, int]:
    """Least squares: fill the rows of `coefs` until the `budget` of sweeps is spent.

    Returns how many rows are solved, and the sweeps used. The next row holds the progress on its rung.
    """
    coef, sweeps = start.copy(), 0
    for rung in range(len(coefs)):
        shrinkage = _shrinkage(rungs, features, rung)
        for j in range(len(coef)):
            change = _extrapolate(coefs, rung, j, shrinkage)
            if change != 0:
                coef[j] += change
                move(gram, gradient, j, change)
        used, at_rest = descend(gram, gradient, coef, shrinkage, budget - sweeps)
        sweeps += used
        for j in range(len(coef)):
            coefs[rung, j] = coef[j]
        if not at_rest:
            return rung, sweeps
    return len(coefs), sweeps


@kernel
def climb_newton(
    columns: Columns,
    rows: Rows,
    offset: np.ndarray,
    start: np.ndarray,
    rungs: Rungs,
    features: Features,
    budget: int,
    coefs: np.ndarray,
    scores: np.ndarray,
    losses: np.ndarray,
) -> tuple[int, int]:
    """Any likelihood, as `climb_gram` does, by descending on its quadratic approximations.

    `start` and the rows of `coefs` end with the intercept. `scores` gets the negative gradient in each row.
    A step that fails to lower the objective is retaken with the curvature exaggerated.
    """
    n, size = len(offset), len(start) - 1
    coef, trial, eta, trial_eta = start.copy(), np.zeros(size + 1), np.empty(n), np.empty(n)
    _advance(columns, _shrinkage(rungs, features, n - n), trial, coef, offset, eta)
    score, curvature, state = np.empty(n), np.empty(n), np.empty(n + 1)
    quadratic = WeightedColumns(columns, np.empty(n), np.empty(size), np.empty(size), np.empty(size))
    loss, sweeps, mass = _expand(rows, eta, score, curvature), 0, 0.0
    for rung in range(len(coefs)):
        shrinkage = _shrinkage(rungs, features, rung)
        for j in range(size + 1):
            trial[j] = coef[j] + _extrapolate(coefs, rung, j, shrinkage)
        damping, steps, at_rest = 1.0, 0, False
        while not at_rest and sweeps < budget:
            rise = _advance(columns, shrinkage, coef, trial, eta, trial_eta) - loss
            trial_loss = _expand(rows, trial_eta, score, curvature)
            if rise + trial_loss <= 1e-13 * abs(loss):
                coef, trial, eta, trial_eta, loss = trial, coef, trial_eta, eta, trial_loss
                damping = max(damping / 2, 1.0)
            else:
                _expand(rows, eta, score, curvature)
                damping *= 4 if steps > 0 else 1
            if steps != 1 or damping > 1:  # after a short first step, the old curvature will do
                mass = _reweigh(quadratic, curvature, damping, rows.fit_intercept)
            state[n] = 0.0
            for i in range(n):
                state[i] = score[i]
                state[n] += score[i]
            for j in range(size + 1):
                trial[j] = coef[j]
            centered = not rows.fit_intercept or abs(state[n]) <= rungs.tolerance[rung]
            used, at_rest = descend(
                quadratic, state, trial[:size], shrinkage, min(budget - sweeps, 50 << steps)
            )
            at_rest &= used == 0 and centered
            if rows.fit_intercept:
                trial[size] += state[n] / mass
                for j in range(size):
                    trial[size] += (trial[j] - coef[j]) * columns.shift[j]
            sweeps, steps = sweeps + used + 1, min(steps + 1, 20)
        losses[rung] = loss
        for j in range(size + 1):
            coefs[rung, j] = coef[j]
        for i in range(n):
            scores[rung, i] = score[i]
        if not at_rest:
            return rung, sweeps
    return len(coefs), sweeps


@inner_kernel
def _shrinkage(rungs: Rungs, features: Features, rung: int) -> Shrinkage:
    size = len(features.factor)
    weight, gate, tolerance = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        weight[j] = rungs.strength[rung] * features.factor[j]
        gate[j] = rungs.gates[rung, features.kind[j]] * features.factor[j]
        tolerance[j] = rungs.tolerance[rung] * features.size[j]
    params = rungs.params[rung]
    return Shrinkage(
        rungs.formula, params, rungs.concavity[rung], weight, gate, tolerance, features.stiffness
    )


@leaf_kernel
def _extrapolate(coefs: np.ndarray, rung: int, j: int, shrinkage: Shrinkage) -> float:
    """A guess at coefficient `j`'s next change. Only the lasso's path is smooth enough to guess."""
    if rung < 2 or shrinkage.concavity > 0:
        return 0.0
    last, change = coefs[rung - 1, j], 0.97 * (coefs[rung - 1, j] - coefs[rung - 2, j])
    return change if last * (last + change) > 0 else 0.0


@inner_kernel
def _expand(rows: Rows, eta: np.ndarray, score: np.ndarray, curvature: np.ndarray) -> float:
    """The mean loss at `eta`, with its negative gradient and its curvature."""
    loss = 0.0
    for i in range(len(eta)):
        weight = rows.weights[i]
        value, slope, bend = (
            evaluate(rows.formula, eta[i], rows.y[i : i + 1]) if weight > 0 else (0.0, 0.0, 0.0)
        )
        loss, score[i], curvature[i] = loss + weight * value, -weight * slope, weight * bend
    return loss


@inner_kernel
def _reweigh(quadratic: Any, curvature: np.ndarray, damping: float, fit_intercept: bool) -> float:
    """Give `quadratic` new row weights, and return their sum."""
    mass = 1e-300
    for i in range(len(curvature)):
        quadratic.weights[i] = damping * curvature[i]
        mass += quadratic.weights[i]
    for j in range(len(quadratic.totals)):
        total, square = weighted_sums(quadratic.columns, j, quadratic.weights)
        mean = total / mass if fit_intercept else 0.0
        quadratic.totals[j], quadratic.means[j] = total, mean
        quadratic.diagonal[j] = max(square - total * mean, 1e-12 * square)
    return mass


@inner_kernel
def _advance(
    columns: Columns,
    shrinkage: Shrinkage,
    coef: np.ndarray,
    trial: np.ndarray,
    eta: np.ndarray,
    out: np.ndarray,
) -> float:
    """Put the linear predictor of `trial` in `out`, and return the rise in the penalty."""
    rise, constant = 0.0, trial[-1] - coef[-1]
    for j in range(len(coef) - 1):
        constant -= (trial[j] - coef[j]) * columns.shift[j]
    for i in range(len(eta)):
        out[i] = eta[i] + constant
    for j in range(len(coef) - 1):
        if trial[j] != coef[j]:
            add(columns, j, trial[j] - coef[j], out)
            rise += charge(shrinkage, j, trial[j])[0] - charge(shrinkage, j, coef[j])[0]
    return rise
