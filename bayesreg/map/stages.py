"""EM for regressions, which can also update the slab probability and the noise."""

from dataclasses import dataclass, replace

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.em import expectation_maximization
from bayesreg.map.hyper import slab_update
from bayesreg.map.ladder import Ladder, Track
from bayesreg.map.objective import Objective
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso


@dataclass(frozen=True)
class Stages:
    objective: Objective  # with the last hyperparameters
    track: Track
    history: list[float]
    converged: bool


def lasso_penalty(objective: Objective, curvature: float, selected: bool) -> float:
    """The `lam` of the lasso that begins a local search: the slope at zero, where that means something.

    A narrow spike's slope, or Lp's, would hold every coefficient at zero. Its threshold is used instead,
    as it is for a penalty that was `selected` by where that threshold lies.
    """
    penalty, step = objective.penalty, objective.strength / curvature
    if selected or isinstance(penalty, Prior) or np.isinf(penalty.slope(0.0)):
        return float(penalty.threshold(step)) * curvature
    return float(np.nan_to_num(penalty.slope(0.0)))


def run_em(
    climber: Climber,
    objective: Objective,
    weights: np.ndarray,
    tol: float,
    max_stages: int,
    stated: SpikeSlabLasso | None = None,
    learn_sigma: bool = False,
) -> Stages:
    """EM from the lasso with these `weights`.

    `slab_prob` is updated if `stated` leaves it unset. With `learn_sigma`, the noise has an inverse gamma
    prior worth min(n, p) observations at its starting value, so it cannot collapse when p > n.
    """
    problem, parts = objective.problem, []
    anchor, anchor_count = objective.sigma**2, min(problem.n_obs, problem.n_features)

    def maximize(weights: np.ndarray) -> None:
        parts.append(climber.climb(Ladder.lasso(1.0), tol / 2, weights))

    def expect() -> tuple[np.ndarray, float]:
        nonlocal objective
        solution, hyperprior = climber.solution, 0.0
        if stated is not None:
            assert isinstance(objective.penalty, SpikeSlabLasso)
            prior, hyperprior = slab_update(objective.penalty, stated, solution.coef[problem.shrunk])
            objective = replace(objective, penalty=prior)
        if learn_sigma and anchor > 0:
            squares = 2 * problem.n_obs * parts[-1].losses[0] + anchor_count * anchor
            variance = squares / (problem.n_obs + anchor_count)
            objective = replace(objective, sigma=float(np.sqrt(variance)))
            hyperprior += anchor_count * (np.log(variance / anchor) + anchor / variance - 1) / 2
        return objective.weights(solution.coef), objective.value(solution, parts[-1].losses[0]) + hyperprior

    level = np.minimum(
        climber.spread * np.sqrt(problem.design.mean_square), weights[weights < np.inf].max(initial=0)
    )
    tolerance = np.where(problem.shrunk, tol * level + 1e-13 * climber.spread, np.inf)
    history, converged = expectation_maximization(weights, maximize, expect, tolerance, max_stages)
    track = Track.join(parts)
    return Stages(objective, track, history, converged and bool(track.converged[-1]))
