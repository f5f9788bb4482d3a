"""The mode under a prior or penalty whose hyperparameters all have values: EM on graphical lassos."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayesreg.compiled import address, evaluate, kernel
from bayesreg.graph.bounded import BoundedLasso
from bayesreg.graph.lasso import Solution, empty_graph, graphical_lasso, violation
from bayesreg.graph.neighbours import neighbourhoods
from bayesreg.graph.problem import GraphProblem, to_matrix, to_pairs
from bayesreg.map.em import expectation_maximization
from bayesreg.map.solvers import Result
from bayesreg.priors.base import Penalty, Prior


@dataclass(frozen=True)
class Mode:
    solution: Solution
    result: Result  # its objective is over `dof`, and its residual on the scale of a correlation

    @property
    def sizes(self) -> np.ndarray:
        return np.abs(to_pairs(self.solution.precision))


def find_mode(problem: GraphProblem, prior: Penalty, tol: float, max_iter: int) -> Mode:
    """The best of the local modes that a few starts lead to."""
    starts = [np.zeros(len(problem.factor))]  # from which the first stage is the lasso
    if prior.concavity() > 0:
        starts.append(first_guess(problem))
        if is_sharp(problem, prior):
            starts.append(first_guess(problem, max(problem.dof * threshold(problem, prior) ** 2, 4.0)))
    empty = empty_graph(problem.sample)
    modes = (climb(problem, prior, sizes, empty, tol, max_iter) for sizes in starts)
    return min(modes, key=lambda mode: mode.result.objective_history[-1])


def climb(
    problem: GraphProblem, prior: Penalty, sizes: np.ndarray, solution: Solution, tol: float, max_iter: int
) -> Mode:
    """EM, with its first E-step at the given `sizes` of the pairs and its first M-step from `solution`."""
    sample = problem.sample
    tol = min(tol, 0.02 * problem.noise_level)
    bounded = None if problem.radius is None else BoundedLasso(problem.spread, problem.radius)
    penalty = address(prior.formula), prior.params(), strength(problem, prior)
    tangent = partial(_tangent, *penalty, problem.factor, problem.stretch)
    latest, _ = tangent(sizes)
    failures = 0

    def maximize(weights: np.ndarray) -> None:
        nonlocal solution, failures
        solution = (bounded or graphical_lasso)(sample, to_matrix(weights), solution, tol / 2)
        failures = 0 if solution.converged else failures + 1

    def expect() -> tuple[np.ndarray, float]:
        nonlocal latest
        previous = latest
        latest, total_penalty = tangent(to_pairs(solution.precision))
        loss = (np.vdot(sample, solution.precision) - solution.log_det) / 2
        # Unchanged weights end the loop, as is best once the M-step has stalled three times running.
        return (previous if failures == 3 else latest), loss + total_penalty

    objectives, converged = expectation_maximization(latest, maximize, expect, tol / 2, max_iter)
    pressure = 0.0 if bounded is None else bounded.multiplier
    result = Result(
        solver="em",
        converged=converged and solution.converged,
        iterations=len(objectives),
        objective_history=np.array(objectives),
        optimality_residual=violation(sample + pressure, to_matrix(latest), *solution[:2]),
        constraint_active=bool(np.any(pressure)),
        multiplier=0.0 if bounded is None else float(np.diag(bounded.multiplier) @ problem.spread**2 / 2),
        saturated=False,
    )
    return Mode(solution, result)


def first_guess(problem: GraphProblem, bar: float | None = None) -> np.ndarray:
    """The size of each pair, from whichever of its ends thinks more of it."""
    rows = np.abs(neighbourhoods(problem, bar))
    return to_pairs(np.maximum(rows, rows.T))


def strength(problem: GraphProblem, prior: Penalty) -> float:
    """The weight of the prior's value against the mean loss."""
    return 1 / problem.dof if isinstance(prior, Prior) else 1.0


def threshold(problem: GraphProblem, prior: Penalty) -> float:
    """The correlation from which two otherwise isolated nodes get an edge, roughly."""
    stretch = problem.typical_stretch
    return float(prior.threshold(strength(problem, prior) * stretch**2)) / stretch


def is_sharp(problem: GraphProblem, prior: Penalty) -> bool:
    """Whether edges enter by a jump, which EM cannot make. They must then be there from the start."""
    slope_at_zero = strength(problem, prior) * prior.slope(0.0) * problem.typical_stretch
    return threshold(problem, prior) < 0.9 * slope_at_zero


@kernel
def _tangent(
    formula: int,
    params: np.ndarray,
    scale: float,
    factor: np.ndarray,
    stretch: np.ndarray,
    entries: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The lasso weight of each pair, and the total penalty."""
    at_zero = evaluate(formula, 0.0, params)
    weights, total = np.zeros(len(entries)), 0.0
    for pair in range(len(entries)):
        if factor[pair] > 0:
            size = abs(entries[pair]) * stretch[pair]
            value, slope, _ = evaluate(formula, size, params) if size else at_zero
            weights[pair] = scale * factor[pair] * stretch[pair] * slope
            total += factor[pair] * value
    return weights, scale * total
