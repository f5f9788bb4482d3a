"""From a prior to its mode: settle the hyperparameters, find a start, and run the solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg.map.climber import PATH_TOLERANCE, Climber
from bayesreg.map.composite import composite_descent
from bayesreg.map.grids import ROUGH, approach, at_lam, default_lams, is_saturated, ladder_over
from bayesreg.map.hyper import dial
from bayesreg.map.ladder import Solution
from bayesreg.map.learn import learn
from bayesreg.map.objective import Objective, loss_at
from bayesreg.map.paths import Path, prepare, trace
from bayesreg.map.search import forward_backward
from bayesreg.map.selection import Fold, Selection, condense_folds, cross_validate, extended_bic
from bayesreg.map.stages import lasso_penalty, run_em
from bayesreg.moments import condensed
from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.priors.penalties import L0, L1
from bayesreg.problem import Problem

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
        Whether the fit separates the classes with coefficients that the penalty leaves free to grow.
    """

    solver: str
    converged: bool
    iterations: int
    objective_history: np.ndarray
    optimality_residual: float
    constraint_active: bool
    multiplier: float
    saturated: bool


@dataclass
class Mode:
    objective: Objective
    solution: Solution
    result: Result | None = None
    path: Path | None = None
    selection: Selection | None = None
    stages: Path | None = None
    in_basin: bool = False  # the solution was chosen by more than its objective, and must not jump away


def check_solver(penalty: Penalty, solver: str, radius: float | None, n_stages: int | None) -> None:
    """Refuse a solver that does not suit, and name one that does."""
    name = type(penalty).__name__
    if solver not in SOLVERS:
        raise ValueError(f"solver must be one of {', '.join(map(repr, SOLVERS))}, not {solver!r}.")
    if radius is not None and solver not in ("auto", "composite"):
        raise ValueError(f"solver={solver!r} cannot keep to a radius. Use solver='composite' or 'auto'.")
    if n_stages is not None and solver != "em":
        raise ValueError("n_stages counts the stages of EM. Use solver='em'.")
    if solver == "foba" and not isinstance(penalty, L0):
        raise ValueError(f"solver='foba' searches subsets under L0. For {name}, use solver='cd' or 'em'.")
    if solver in ("em", "composite") and isinstance(penalty, L0):
        raise ValueError(f"L0 has no slope for solver={solver!r} to follow. Use solver='foba' or 'cd'.")


def find_mode(problem: Problem, stated: Penalty, settings: Settings, folds: list[Fold] | None) -> Mode:
    """The mode, with everything unset learned. `folds` are given if cross-validation is to do that."""
    design = problem.design
    if folds is not None:
        problem, folds = condense_folds(problem, folds)
    climber = Climber(condensed(problem), settings.max_iter)
    if learns_by_rule(stated, settings.selection):
        assert isinstance(stated, SpikeSlabLasso)
        learned = learn(climber, stated, settings.sigma)
        objective = Objective(climber.problem, learned.prior, learned.sigma)
        ladder = Path.of(design, learned.lams, learned.track)
        mode = Mode(objective, learned.start, path=ladder, in_basin=len(stated.unset()) == 3)
        if not mode.in_basin:
            mode.solution = _best_of(climber, objective, [learned.start])
    elif stated.unset():
        mode = _select(climber, problem, stated, settings, folds)
    else:
        objective = Objective(climber.problem, stated, prepare(climber, stated, settings.sigma)[1])
        mode = Mode(objective, climber.null)
        if settings.start is None and settings.solver not in ("em", "foba"):
            mode.solution = _best_of(climber, objective, [])
    _solve(climber, mode, stated, settings)
    return mode


def learns_by_rule(stated: Penalty, selection: str) -> bool:
    return isinstance(stated, SpikeSlabLasso) and bool(stated.unset()) and selection == "auto"


def _select(
    climber: Climber, problem: Problem, stated: Penalty, settings: Settings, folds: list[Fold] | None
) -> Mode:
    """Run a path for each candidate shape, and take the best rung of any."""
    candidates, sigma = prepare(climber, stated, settings.sigma)
    strength, modes = sigma**2 / problem.n_obs, []
    for penalty in candidates:
        name = dial(penalty)
        if name not in stated.unset():
            fixed = getattr(stated, str(name))
            lams = np.array([strength / fixed if isinstance(penalty, Prior) else fixed])
        elif settings.lams is not None:
            lams = np.unique(settings.lams)[::-1]
        else:
            lams = default_lams(climber, penalty, strength)
        track = trace(climber, penalty, lams, strength, PATH_TOLERANCE)
        found = Path.of(problem.design, lams, track)
        if folds is None:
            choice = extended_bic(climber.problem, track, found.lams, settings.sigma)
        else:
            ladder = ladder_over(penalty, found.lams, strength)
            rule = "cv" if settings.selection == "auto" else settings.selection
            choice = cross_validate(problem, ladder, found.lams, folds, rule, settings.n_jobs)
        chosen = at_lam(penalty, lams[choice.best], strength) if name in stated.unset() else penalty
        modes.append(
            Mode(Objective(climber.problem, chosen, sigma), track.solution(choice.best), None, found, choice)
        )
    return min(modes, key=lambda mode: mode.selection.scores.min())  # type: ignore[union-attr]


def _best_of(climber: Climber, objective: Objective, starts: list[Solution]) -> Solution:
    """The lowest of the modes reached through a path, and by descent from each of `starts`.

    A spike-and-slab is also reached by narrowing its spike from a wide one (Ročková and George 2018).
    """
    prior, strength = objective.penalty, objective.strength
    found = [approach(climber, prior, strength, ROUGH).solution(-1)]
    if isinstance(prior, SpikeSlabLasso) and strength > 0:
        target = strength / prior.params()[0]
        wide = np.sqrt(strength * climber.null_curvature)  # one standard error of a gradient
        if wide < target:
            trace(climber, L1(), np.array([wide]), strength, ROUGH)
            spikes = ladder_over(prior, np.geomspace(wide, target, 20), strength)
            found.append(climber.climb(spikes, ROUGH).solution(-1))
    for start in starts:
        climber.go_to(start)
        found.append(climber.climb(objective.ladder).solution(0))
    return min(found, key=objective.value) if len(found) > 1 else found[0]


def _solve(climber: Climber, mode: Mode, stated: Penalty, settings: Settings) -> None:
    """Run the solver from the chosen start, and record in `mode` where it ends and how."""
    objective, problem, solver = mode.objective, climber.problem, settings.solver
    lam = (
        lasso_penalty(objective, climber.null_curvature)
        if solver == "em" or isinstance(settings.start, str)
        else 0.0
    )
    from_lasso = isinstance(settings.start, str) or (
        solver == "em" and settings.start is None and not mode.in_basin
    )
    if from_lasso:
        trace(climber, L1(), np.array([lam]), 1.0, settings.tol)
    elif settings.start is not None:
        climber.go_to(Solution(settings.start * (problem.design.mean_square > 0), climber.null.intercept))
    else:
        climber.go_to(mode.solution)
    if solver == "auto":
        solver = "foba" if isinstance(stated, L0) else "em" if mode.in_basin else "cd"

    multiplier, history, converged, iterations = 0.0, [], True, 0
    if solver == "em":
        weights = lam * problem.penalty_factor if from_lasso else objective.weights(climber.solution.coef)
        updating = settings.solver == "em" and not mode.in_basin
        stages = run_em(
            climber,
            objective,
            weights,
            settings.tol,
            settings.n_stages or settings.max_iter,
            stated if updating and isinstance(stated, SpikeSlabLasso) else None,
            updating and isinstance(stated, Prior) and problem.is_gaussian and settings.sigma is None,
        )
        objective, history, iterations = stages.objective, stages.history, len(stages.history)
        converged = stages.converged or iterations == settings.n_stages
        mode.stages = Path.of(problem.design, np.arange(1.0, iterations + 1), stages.track)
    elif solver == "foba":
        history, converged = forward_backward(climber, objective, settings.max_iter)
        iterations = len(history)
    elif solver == "cd":
        before = objective.value(climber.solution)
        converged = bool(climber.climb(objective.ladder, settings.tol).converged[0])
        history, iterations = [before, objective.value(climber.solution)], max(climber.sweeps, 1)

    solution, radius = climber.solution, settings.radius or np.inf
    if solver == "composite" or np.abs(solution.coef).sum() > radius:
        tolerance = settings.tol * climber.spread + 1e-300
        found = composite_descent(objective, solution, radius, tolerance, settings.max_iter)
        solver, solution, multiplier = "composite", found.solution, found.multiplier
        history, converged, iterations = found.history, found.converged, len(found.history) - 1

    free = multiplier == 0 and bool(np.any((solution.coef != 0) & (objective.weights(solution.coef) < 1e-12)))
    saturated = free and bool(is_saturated(climber, np.array(loss_at(problem, solution))))
    residual = objective.violation(solution, multiplier)
    mode.objective, mode.solution = objective, solution
    mode.result = Result(
        solver, converged, iterations, np.array(history), residual, multiplier > 0, multiplier, saturated
    )
