"""The narrow end of the spike-and-slab: the most probable subset, when the spike is a point mass."""

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.evidence import SparseEvidence
from bayesreg.map.grids import ROUGH, follow, is_saturated
from bayesreg.map.ladder import Ladder, Solution, Track
from bayesreg.map.objective import gradient_at, local_least_squares
from bayesreg.map.search import SwapSearch
from bayesreg.map.subset import Subset
from bayesreg.priors.penalties import MCP
from bayesreg.problem import Problem

_POOL = 1000  # columns among which subsets are searched
_MAX_SEARCHED = 200  # members; a larger subset is taken from its ladder as it is
_LOGIT_SLAB = 2.0  # a Laplace scale. Without it, any subset that separates the classes would look perfect


def best_subset(
    climber: Climber, evidence: SparseEvidence, lams: np.ndarray, lasso: Track
) -> tuple[np.ndarray, float]:
    """The most probable subset that can be found, and its log odds against the empty one.

    The search starts from both ends: from a nonconvex ladder that adds columns one by one, and from a
    large `lasso` fit, which can hold signals that mask each other.
    """
    problem = climber.problem
    solution, odds = _greedy_start(climber, evidence, lams)
    best = np.flatnonzero((solution.coef != 0) & problem.shrunk)
    if len(best) > _MAX_SEARCHED:
        return best, odds
    roomy = np.flatnonzero(lasso.count(problem.shrunk) <= np.clip(0.7 * evidence.n, 0, _MAX_SEARCHED))[-1]
    starts = [solution.coef, lasso.solution(roomy).coef]
    for _ in range(1 if problem.is_gaussian else 5):  # each round refreshes the quadratic approximation
        found = _search_near(climber, evidence, solution, starts)
        climber.go_to(solution)
        fit = climber.fit_support(found, _restraint(problem), 1e-5)
        if (found_odds := evidence(len(found), _restrained_losses(problem, fit)[0])) <= odds:
            break
        best, odds, solution = found, found_odds, fit.solution(0)
        starts = [solution.coef]
    return best, odds


def fit_slab(climber: Climber, slab: np.ndarray, dispersion: float | None) -> Track:
    """The fit on `slab` alone, shrunk by a Laplace prior whose scale is the coefficients' mean size."""
    problem = climber.problem
    climber.restart()
    track = climber.fit_support(slab, _restraint(problem), 1e-5)
    if len(slab) and (scale := np.abs(climber.solution.coef[slab]).mean()) > 0:
        variance = 2 * track.losses[0] if dispersion is None else dispersion
        track = climber.fit_support(slab, variance / (problem.n_obs * scale), 1e-5)
    return track


def _greedy_start(climber: Climber, evidence: SparseEvidence, lams: np.ndarray) -> tuple[Solution, float]:
    """The most probable rung of an MCP ladder, as concave as it can be while each coordinate is convex."""
    problem = climber.problem
    scores: list[float] = []
    sizes: list[int] = []

    def enough(part: Track) -> bool:
        sizes.extend(part.count(problem.shrunk))
        scores.extend(map(evidence, sizes[-len(part) :], _restrained_losses(problem, part)))
        passed = sizes[-1] > min(1.5 * sizes[int(np.argmax(scores))] + 15, evidence.largest - 1)
        return passed or bool(is_saturated(climber, part.losses).any())

    climber.restart()
    ladder = Ladder.over_lam(MCP(), lams)
    curvature = climber.null_curvature * typical_square(problem)
    ladder.params[:, 1], ladder.concavity[:] = 3 / curvature, curvature / 3
    track = follow(climber, ladder, ROUGH, enough, description="subset ladder")
    return track.solution(int(np.argmax(scores))), max(scores)


def _search_near(
    climber: Climber, evidence: SparseEvidence, solution: Solution, starts: list[np.ndarray]
) -> np.ndarray:
    """Swap search on the quadratic approximation at `solution`, among the likeliest columns."""
    problem = climber.problem
    needed, pool = problem.unshrunk | np.any(starts, axis=0), np.arange(problem.n_features)
    if len(pool) > _POOL:
        sizes = np.abs([gradient_at(problem, solution), climber.null_gradient])
        sizes /= np.sqrt(problem.design.mean_square + 1e-300)
        promise = np.where(
            needed, np.inf, np.max(sizes / (sizes.mean(axis=1, keepdims=True) + 1e-300), axis=0)
        )
        pool = np.sort(np.argsort(-promise, kind="stable")[: max(_POOL, 2 * np.count_nonzero(needed))])

    local, curvature, base = local_least_squares(problem, solution)
    design = local.design.restricted(pool)
    subset = Subset(design, local.y - local.offset, np.flatnonzero(problem.unshrunk[pool]))
    search = SwapSearch(
        subset, lambda size, error: evidence(size, base + curvature * error / 2), evidence.largest
    )
    supports = [np.argsort(-np.abs(start[pool]))[: np.count_nonzero(start)] for start in starts]
    return pool[search.from_each(supports)]


def typical_square(problem: Problem) -> float:
    """The mean square of a typical shrunk column: 1 if they are standardised."""
    squares = problem.design.mean_square[problem.shrunk]
    return float(np.median(squares)) if len(squares) else 1.0


def _restraint(problem: Problem) -> float:
    """The lasso penalty under which subsets are compared."""
    binomial = problem.likelihood.name == "binomial"
    return np.sqrt(typical_square(problem)) / (_LOGIT_SLAB * problem.n_obs) if binomial else 0.0


def _restrained_losses(problem: Problem, track: Track) -> np.ndarray:
    return track.losses + _restraint(problem) * (np.abs(track.values) @ problem.shrunk[track.columns])
