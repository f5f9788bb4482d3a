"""Composite gradient descent under ``|coef|_1 <= radius`` (Nesterov 2013; Loh and Wainwright 2015).

Each step minimises a quadratic bound on the loss plus the penalty's tangent, exactly, over the ball.
Steps are taken on a working set, and every other column is checked before the search ends.
"""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.columns import combine, correlate
from bayesreg.map.ladder import Solution
from bayesreg.map.objective import Objective, gradient_at


@dataclass(frozen=True)
class Constrained:
    solution: Solution
    multiplier: float  # of the constraint: 0 unless it binds
    history: list[float]
    converged: bool


def shrink_into_ball(
    z: np.ndarray, step: np.ndarray, weight: np.ndarray, radius: float
) -> tuple[np.ndarray, float]:
    """Minimise ``sum((b - z)**2 / (2 * step) + weight * |b|)`` over the ball. Returns its multiplier too."""
    size, multiplier = np.maximum(np.abs(z) - step * weight, 0.0), 0.0
    if size.sum() > radius:
        order = np.argsort(-size / step)
        multiplier = float(np.max((np.cumsum(size[order]) - radius) / np.cumsum(step[order])))
        size = np.maximum(size - step * multiplier, 0.0)
    return np.copysign(size, z) + 0.0, multiplier


def composite_descent(
    objective: Objective, start: Solution, radius: float, tolerance: float, max_steps: int
) -> Constrained:
    """Descend from `start`, first moved into the ball, until optimality is violated by under `tolerance`."""
    problem = objective.problem
    design, size = problem.design, np.sqrt(problem.design.mean_square)
    ones = np.ones(problem.n_features)
    coef = shrink_into_ball(start.coef * (size > 0), ones, 0 * ones, radius)[0]
    found = Constrained(Solution(coef, start.intercept), 0.0, [], False)
    history, members = [objective.value(found.solution)], np.flatnonzero(coef)
    while len(history) <= max_steps:
        coef = found.solution.coef
        excess = np.abs(gradient_at(problem, found.solution)) - objective.weights(coef)
        excess = np.divide(excess - found.multiplier, size, out=np.zeros(len(size)), where=size > 0)
        excess[members] = 0.0
        joining = np.argsort(-excess)[: min(np.count_nonzero(excess > tolerance), 20 + len(members))]
        if found.converged and len(joining) == 0:
            return replace(found, history=history)
        members = np.concatenate([members, joining])
        part = replace(
            problem, design=design.restricted(members), penalty_factor=problem.penalty_factor[members]
        )
        begin = Solution(coef[members], found.solution.intercept)
        found = _descend(
            replace(objective, problem=part), begin, radius, tolerance, max_steps + 1 - len(history)
        )
        coef = np.zeros(len(coef))
        coef[members] = found.solution.coef
        found = replace(found, solution=Solution(coef, found.solution.intercept))
        # The part's objective lacks the constant that the other columns add under a prior.
        shift = objective.value(found.solution) - found.history[-1]
        history += [value + shift for value in found.history]
    return replace(found, history=history, converged=False)


def _descend(
    objective: Objective, start: Solution, radius: float, tolerance: float, max_steps: int
) -> Constrained:
    """Accelerated steps with a line search. The momentum restarts whenever it would raise the objective."""
    problem, design = objective.problem, objective.problem.design
    metric = np.append(design.mean_square, 1.0)  # the intercept comes last, and is free
    columns, counted = design.columns(np.arange(design.shape[1])), design.weights > 0

    def expand(point: np.ndarray) -> tuple[float, np.ndarray]:
        eta = (problem.offset + point[-1] + combine(columns, point[:-1], len(counted))) * counted
        with np.errstate(over="ignore", invalid="ignore"):  # the line search rejects a step that overflows
            loss, slope, _ = problem.likelihood.formula(eta, (problem.y,))
            score = -design.weights * slope
            gradient = np.empty(len(point))
            gradient[:-1], gradient[-1] = correlate(columns, score), problem.fit_intercept * score.sum()
            return design.weights @ loss, gradient

    point = previous = np.append(*start)
    history, lipschitz, run, multiplier = [objective.value(start)], 1.0, 0, 0.0
    weight, allowed = objective.weights(start.coef), tolerance * np.sqrt(metric)
    for _ in range(max_steps):
        ahead = point + run / (run + 3) * (point - previous)
        gradient = expand(ahead)[1]
        lipschitz /= 1.1
        for _ in range(200):
            step = 1 / (lipschitz * metric)
            trial = ahead + step * gradient
            trial[:-1], multiplier = shrink_into_ball(trial[:-1], step[:-1], weight, radius)
            # Gradients test the bound without the rounding that a difference of losses would bring.
            loss, trial_gradient = expand(trial)
            change, bending = trial - ahead, gradient - trial_gradient
            if bending @ change <= change**2 @ (1 / step):
                break
            lipschitz *= 2
        solution = Solution(trial[:-1], float(trial[-1]))
        value = objective.value(solution, loss)
        if run and (value > history[-1] + 1e-14 * abs(value) or (change / step) @ (trial - point) < 0):
            run = 0
            continue
        previous, point, run = point, trial, run + 1
        history.append(value)
        used, gap = solution.coef.nonzero()[0], change / step - bending
        tangent, weight = weight, objective.weights(solution.coef)
        gap[used] -= np.sign(trial[used]) * (weight[used] - tangent[used])
        if (np.abs(gap) <= allowed).all():
            return Constrained(solution, multiplier, history[1:], True)
    return Constrained(Solution(point[:-1], float(point[-1])), multiplier, history[-max_steps:], False)
