"""From a prior to its mode: settle the hyperparameters and find a start, for a solver to finish."""

from functools import partial

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.grids import ROUGH, approach, at_lam, default_lams, ladder_over
from bayesreg.map.hyper import dial
from bayesreg.map.ladder import Solution, Track
from bayesreg.map.learn import learn
from bayesreg.map.objective import Objective
from bayesreg.map.paths import prepare, trace
from bayesreg.map.selection import Fold, condense_folds, cross_validate, extended_bic
from bayesreg.map.solvers import Mode, Plan, Settings, solve
from bayesreg.moments import condensed
from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.priors.penalties import L1
from bayesreg.problem import Problem


def find_mode(
    problem: Problem, stated: Penalty, settings: Settings, folds: list[Fold] | None
) -> tuple[Plan, Mode]:
    """The mode, with everything unset learned. `folds` are given if cross-validation is to do that."""
    if folds is not None:
        problem, folds = condense_folds(problem, folds)
    one_fit = not (stated.unset() or isinstance(stated, Prior)) and settings.solver in ("auto", "cd")
    climber = Climber(condensed(problem, one_fit=one_fit), settings.max_iter)
    if isinstance(stated, SpikeSlabLasso) and learns_by_rule(stated, settings.selection):
        plan = _learn(climber, stated, settings.sigma)
    elif stated.unset():
        plan = _select(climber, problem, stated, settings, folds)
    else:
        objective = Objective(climber.problem, stated, prepare(climber, stated, settings.sigma)[1])
        own_start = settings.start is not None or settings.solver == "em"
        two_routes = isinstance(stated, SpikeSlabLasso) and not own_start
        plan = Plan(objective, _best_of(climber, objective, []) if two_routes else None)
    return plan, solve(climber, plan, stated, settings)


def learns_by_rule(stated: Penalty, selection: str) -> bool:
    return isinstance(stated, SpikeSlabLasso) and bool(stated.unset()) and selection == "auto"


def _learn(climber: Climber, stated: SpikeSlabLasso, sigma: float | None) -> Plan:
    learned = learn(climber, stated, sigma)
    objective = Objective(climber.problem, learned.prior, learned.sigma)
    if len(stated.unset()) == 3:
        return Plan(objective, learned.start, learned.lams, learned.track, in_basin=True)
    return Plan(objective, _best_of(climber, objective, [learned.start]), learned.lams, learned.track)


def _select(
    climber: Climber, problem: Problem, stated: Penalty, settings: Settings, folds: list[Fold] | None
) -> Plan:
    """Run a path for each candidate shape, and take the best rung of any."""
    candidates, sigma = prepare(climber, stated, settings.sigma)
    strength, scored = sigma**2 / problem.n_obs, []
    for penalty in candidates:
        turning = dial(penalty) in stated.unset()
        if not turning:
            fixed = penalty.hyperparameters().get(dial(penalty) or "", 1.0)
            lams = np.array([strength / fixed if isinstance(penalty, Prior) else fixed])
        elif settings.lams is not None:
            lams = np.unique(settings.lams)[::-1]
        else:
            lams = default_lams(climber, penalty, strength)
        if folds is None:
            track = trace(climber, penalty, lams, strength, ROUGH)
            choice = extended_bic(climber.problem, track, lams[: len(track)], settings.sigma)
        else:
            rule = "cv" if settings.selection == "auto" else settings.selection
            route = partial(_trace_quietly, penalty, lams, strength, settings.max_iter)
            track, choice = cross_validate(problem, route, lams, folds, rule, settings.n_jobs)
        chosen = at_lam(penalty, lams[choice.best], strength) if turning else penalty
        plan = Plan(
            Objective(climber.problem, chosen, sigma), track.solution(choice.best), lams, track, choice
        )
        scored.append((choice.scores.min(), plan))
    return min(scored, key=lambda pair: pair[0])[1]


def _trace_quietly(
    penalty: Penalty, lams: np.ndarray, strength: float, max_iter: int, rows: Problem
) -> Track:
    return trace(Climber(rows, max_iter), penalty, lams, strength, ROUGH, description=None)


def _best_of(climber: Climber, objective: Objective, starts: list[Solution]) -> Solution:
    """The lowest of a spike-and-slab's modes, as reached by several routes.

    They are a path, narrowing a wide spike (Ročková and George 2018), and descent from each of `starts`.
    """
    prior, strength = objective.penalty, objective.strength
    found = [approach(climber, objective).solution(-1)]
    target = strength / prior.params()[0]
    wide = np.sqrt(strength * climber.null_curvature)  # one standard error of a gradient
    if wide < target:
        trace(climber, L1(), np.array([wide]), strength, ROUGH)
        spikes = ladder_over(prior, np.geomspace(wide, target, 20), strength)
        found.append(climber.climb(spikes, ROUGH).solution(-1))
    for start in starts:
        climber.go_to(start)
        found.append(climber.climb(objective.ladder).solution(0))
    return min(found, key=objective.value)
