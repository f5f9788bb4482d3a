"""Running the solver that the user asked for, from a settled objective to its mode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.inputs import require_choice
from bayesreg.map.climber import Climber
from bayesreg.map.composite import composite_descent
from bayesreg.map.grids import approach
from bayesreg.map.ladder import Solution, Track
from bayesreg.map.objective import Objective, rows_at, runs_away, tamed, violation
from bayesreg.map.paths import trace
from bayesreg.map.search import forward_backward
from bayesreg.map.selection import Selection
from bayesreg.map.stages import Stages, lasso_penalty, run_em
from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.priors.penalties import L0, L1

SOLVERS = ("auto", "cd", "em", "composite", "foba")


@dataclass(frozen=True)
class Settings:
    solver: str
    radius: float | None
    sigma: float | None
    selection: str
    lams: np.ndarray | None
    start: Any  # None, "lasso", or coefficients on the standardised scale
    n_stages: int | None
    tol: float
    max_iter: int
    n_jobs: int | None


@dataclass(frozen=True)
class Result:
    """How the search for a mode went.

    Attributes
    ----------
    iterations
        Sweeps of coordinate descent, stages of EM, gradient steps, or rounds of forward-backward search.
    objective_history
        The objective after each stage, step or round; for coordinate descent, before and after.
    optimality_residual
        The largest violation of the first-order conditions on any column, as a gradient of ``loss / n``.
    constraint_active, multiplier
        Whether `radius` binds, and its Lagrange multiplier: the extra lasso penalty that it amounts to.
    saturated
        Whether a coefficient that the penalty leaves free has no finite optimum, as when classes separate.
    """

    solver: str
    converged: bool
    iterations: int
    objective_history: np.ndarray
    optimality_residual: float
    constraint_active: bool
    multiplier: float
    saturated: bool


@dataclass(frozen=True)
class Plan:
    """An objective with its hyperparameters settled, how they were, and a solution to begin from."""

    objective: Objective
    solution: Solution | None  # None for the end of a path, which is yet to be climbed
    lams: np.ndarray | None = None
    track: Track | None = None
    selection: Selection | None = None
    in_basin: bool = False  # the solution was chosen by more than its objective, and must not jump away


@dataclass(frozen=True)
class Mode:
    objective: Objective
    solution: Solution
    loss: float
    result: Result
    stages: Track | None


def check_solver(penalty: Penalty, solver: str, radius: float | None, n_stages: int | None) -> None:
    """Refuse a solver that does not suit, and name one that does."""
    name = type(penalty).__name__
    require_choice("solver", solver, SOLVERS)
    if radius is not None and solver not in ("auto", "composite"):
        raise ValueError(f"solver={solver!r} cannot keep to a radius. Use solver='composite' or 'auto'.")
    if n_stages is not None and solver != "em":
        raise ValueError("n_stages counts the stages of EM. Use solver='em'.")
    if solver == "foba" and not isinstance(penalty, L0):
        raise ValueError(f"solver='foba' searches subsets under L0. For {name}, use solver='cd' or 'em'.")
    if solver in ("em", "composite") and isinstance(penalty, L0):
        raise ValueError(f"L0 has no slope for solver={solver!r} to follow. Use solver='foba' or 'cd'.")


def solve(climber: Climber, plan: Plan, stated: Penalty, settings: Settings) -> Mode:
    """Whatever the solver, a solution outside the radius is brought inside by composite descent."""
    objective, problem, solver = plan.objective, climber.problem, settings.solver
    if solver == "auto":
        solver = "foba" if isinstance(stated, L0) else "em" if plan.in_basin else "cd"
    by_path = solver == "cd" and plan.solution is None and settings.start is None
    weights = None if by_path else _go_to_start(climber, plan, settings)

    stages = None
    if solver == "em":
        stages = _em(climber, plan, stated, settings, weights)
        objective, history, iterations = stages.objective, stages.history, len(stages.history)
        converged = stages.converged or iterations == settings.n_stages
    elif solver == "foba":
        history, converged = forward_backward(climber, objective, settings.max_iter)
        iterations = len(history)
    elif solver == "cd":
        history, converged = _coordinate_descent(climber, objective, settings.tol, by_path)
        iterations = max(climber.sweeps, 1)

    solution, radius, multiplier = climber.solution, settings.radius or np.inf, 0.0
    if solver == "composite" or np.abs(solution.coef).sum() > radius:
        found = composite_descent(
            objective, solution, radius, settings.tol * climber.spread, settings.max_iter
        )
        solver, solution, multiplier = "composite", found.solution, found.multiplier
        history, converged, iterations = found.history, found.converged, len(found.history) - 1

    loss, score = rows_at(problem, solution)
    slopes = objective.weights(solution.coef) + multiplier
    residual = violation(problem, solution, score, slopes, climber.screen)
    saturated = runs_away(problem, solution, np.flatnonzero((slopes < 1e-12) & (solution.coef != 0)))
    result = Result(
        solver, converged, iterations, np.array(history), residual, multiplier > 0, multiplier, saturated
    )
    return Mode(objective, solution, loss, result, stages.track if stages else None)


def _go_to_start(climber: Climber, plan: Plan, settings: Settings) -> np.ndarray | None:
    """Move to the solver's start. If that is a lasso, return its weights."""
    problem, start = climber.problem, settings.start
    if isinstance(start, np.ndarray):
        climber.go_to(
            tamed(problem, Solution(start * (problem.design.mean_square > 0), climber.null.intercept))
        )
    elif start == "lasso" or (settings.solver == "em" and not plan.in_basin):
        lam = lasso_penalty(plan.objective, climber.null_curvature, selected=plan.selection is not None)
        trace(climber, L1(), np.array([lam]), 1.0, settings.tol)
        return lam * problem.penalty_factor
    elif plan.solution is not None:
        climber.go_to(plan.solution)
    elif settings.solver == "foba":
        climber.restart()
    else:
        approach(climber, plan.objective)
    return None


def _coordinate_descent(
    climber: Climber, objective: Objective, tol: float, by_path: bool
) -> tuple[list[float], bool]:
    """The objective before and after, and whether descent converged."""
    if by_path:
        before = objective.value(climber.null, climber.null_loss)
        track = approach(climber, objective, tol)
    else:
        before = objective.value(climber.solution)
        track = climber.climb(objective.ladder, tol)
    return [before, objective.value(climber.solution, track.losses[-1])], bool(track.converged[-1])


def _em(
    climber: Climber, plan: Plan, stated: Penalty, settings: Settings, weights: np.ndarray | None
) -> Stages:
    """EM updates what the user left unset, unless the default rule has chosen all of it."""
    updating = isinstance(stated, Prior) and not plan.in_basin
    return run_em(
        climber,
        plan.objective,
        plan.objective.weights(climber.solution.coef) if weights is None else weights,
        settings.tol,
        settings.n_stages or settings.max_iter,
        stated=stated if updating and isinstance(stated, SpikeSlabLasso) else None,
        learn_sigma=updating and climber.problem.is_gaussian and settings.sigma is None,
    )
