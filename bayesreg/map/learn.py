"""The default rule: learning the spike-and-slab's hyperparameters, and the noise, for the mode.

The prior has two ends. With a vanishing spike it selects a subset, and the search here finds the most
probable one. With a wide spike it shrinks many small effects, as the lasso does, and leave-one-out error
sets the width. The narrow end stands unless the data clearly favour the wide one.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.evidence import SparseEvidence, left_out_deviance, spike_evidence
from bayesreg.map.grids import follow, is_saturated, largest_gradient
from bayesreg.map.ladder import Ladder, Solution, Track
from bayesreg.map.objective import Objective, local_least_squares
from bayesreg.map.search import SwapSearch
from bayesreg.map.subset import Subset
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.priors.penalties import L1, MCP

_TOLERANCE = 1e-3  # these ladders only propose; the mode itself is polished afterwards
_POOL = 1000  # columns among which subsets are searched
_MAX_SEARCHED = 200  # members; a larger subset is taken from its ladder as it is
_MAX_EIGEN_WORK = 3e10  # multiplications that the spike's marginal likelihood may cost
# What overturns the narrow end: a Bayes factor, or standard errors of leave-one-out deviance.
_ODDS_FOR_SPIKE_ALONE, _ODDS_FOR_BOTH, _STANDARD_ERRORS = 2.0, 20.0, 3.0


@dataclass(frozen=True)
class Learned:
    prior: SpikeSlabLasso
    sigma: float  # 1 for likelihoods with no noise parameter
    start: Solution  # in the basin of the mode
    lams: np.ndarray  # the ladder of spikes, as lasso penalties
    track: Track


def learn(climber: Climber, stated: SpikeSlabLasso, sigma: float | None) -> Learned:
    """Fill in what `stated` leaves unset, and `sigma` if it is None."""
    problem = climber.problem
    n_obs, p = problem.n_obs, np.count_nonzero(problem.shrunk)
    free = n_obs - problem.fit_intercept - np.count_nonzero(problem.unshrunk)
    dispersion = 1.0 if not problem.is_gaussian else None if sigma is None else sigma**2
    evidence = SparseEvidence(free, p, n_obs, climber.null_loss, dispersion, stated)
    lams = largest_gradient(climber) * np.geomspace(1, 1e-6, 121)

    wide = _widen(climber, lams, None)
    slab, odds = np.empty(0, np.intp), 0.0
    if climber.null_gradient[problem.shrunk].any():
        slab, odds = _best_subset(climber, evidence, lams, wide.track)
    narrow = _fit_slab(climber, slab, dispersion)
    start, loss, lam = narrow.solution(0), narrow.losses[0], None

    alone, both = -np.inf, -np.inf
    rows = len(problem.y)
    if 0 < p * rows * min(rows, p) <= _MAX_EIGEN_WORK:
        alone = spike_evidence(problem, climber.null) - odds
        both = spike_evidence(problem, start) if len(slab) else -np.inf
    if both > max(np.log(_ODDS_FOR_BOTH), alone):
        wide = _widen(climber, lams, slab)
    elif alone > np.log(_ODDS_FOR_SPIKE_ALONE) or _predicts_better(climber, wide, narrow):
        slab = slab[:0]
    else:
        wide = _Wide(wide.track, wide.deviance, None)
    if wide.best is not None:
        start, loss, lam = wide.track.solution(wide.best), wide.track.losses[wide.best], lams[wide.best]

    if dispersion is None:
        dispersion = 2 * n_obs * max(loss, 1e-20 * climber.null_loss) / max(free - _size(climber, start), 1)
    if lam is None:  # a spike that holds back the largest of p noise gradients, and every actual one
        gradient = problem.design.correlate(Objective(problem, L1(0.0)).rows(start)[1])
        outside = np.abs(gradient[problem.shrunk & (start.coef == 0)]).max(initial=0.0)
        size = np.median(problem.design.mean_square[problem.shrunk]) if p else 1.0
        universal = np.sqrt(max(2 * np.log(p + 1), 16) * dispersion * size * climber.null_curvature / n_obs)
        lam = max(1.05 * outside, universal)
    spike_scale = dispersion / (n_obs * lam) if dispersion > 0 else 1.0
    slab_scale = np.abs(start.coef[slab]).mean() if len(slab) else 0.0
    prior = _completed(stated, spike_scale, slab_scale, max(len(slab), 1) / (p + 2))
    return Learned(prior, float(np.sqrt(dispersion)), start, lams[: len(wide.track)], wide.track)


@dataclass(frozen=True)
class _Wide:
    track: Track
    deviance: np.ndarray
    best: int | None


def _size(climber: Climber, solution: Solution) -> int:
    return int(np.count_nonzero(solution.coef[climber.problem.shrunk]))


def _widen(climber: Climber, lams: np.ndarray, slab: np.ndarray | None) -> _Wide:
    """Widen the spike, leaving `slab` unshrunk, until leave-one-out error has clearly turned up."""
    problem, n = climber.problem, climber.problem.n_obs
    deviance, scores, sizes = np.empty(0), np.empty(0), np.empty(0)

    def enough(part: Track) -> bool:
        nonlocal deviance, scores, sizes
        deviance, sizes = np.append(deviance, left_out_deviance(problem, part)), np.append(sizes, part.sizes)
        # The estimate grows noisy as the model fills the rows, and its minimum would chase that noise.
        scores = np.log(deviance + 1e-300) + 0.15 * sizes / np.maximum(n - sizes, 1e-9)
        scores[1:][sizes[1:] > 0.8 * n] = np.inf
        turned = sizes[-1] > 2 * sizes[scores.argmin()] + 100
        return turned or sizes.max() > 0.8 * n or bool(is_saturated(climber, part.losses).any())

    factor = None
    if slab is not None:
        factor = problem.penalty_factor.copy()
        factor[slab] = 0.0 if problem.is_gaussian else 0.1  # unshrunk columns could separate the classes
    climber.restart()
    track = follow(climber, Ladder.lasso(lams), _TOLERANCE, enough, factor, "spike ladder")
    return _Wide(track, deviance, int(scores.argmin()))


def _predicts_better(climber: Climber, wide: _Wide, narrow: Track) -> bool:
    """Whether the wide end's leave-one-out deviance is lower by more than chance explains."""
    n, size = climber.problem.n_obs, wide.track.sizes[wide.best]
    error = np.sqrt(2 * (abs(size - narrow.sizes[0]) + 4) / (n * max(n - size, 1)))
    margin = np.exp(_STANDARD_ERRORS * error)
    return bool(
        wide.deviance[wide.best] * margin + 1e-13 * abs(climber.null_loss)
        < left_out_deviance(climber.problem, narrow)[0]
    )


def _fit_slab(climber: Climber, slab: np.ndarray, dispersion: float | None) -> Track:
    """The fit on `slab` alone, shrunk by a Laplace prior whose scale is the coefficients' mean size."""
    problem = climber.problem
    climber.restart()
    lam = 0.0 if problem.is_gaussian else 0.3 / problem.n_obs  # a first guess that keeps logistic fits finite
    track = climber.fit_support(slab, lam, 1e-5)
    if len(slab) and (scale := np.abs(climber.solution.coef[slab]).mean()) > 0:
        variance = 2 * track.losses[0] if dispersion is None else dispersion
        track = climber.fit_support(slab, variance / (problem.n_obs * scale), 1e-5)
    return track


def _best_subset(
    climber: Climber, evidence: SparseEvidence, lams: np.ndarray, lasso: Track
) -> tuple[np.ndarray, float]:
    """The most probable subset that can be found, and its log odds against the empty one.

    The search starts from both ends: from a nonconvex ladder that adds columns one by one, and from a
    large lasso fit, which can hold signals that mask each other.
    """
    problem, fixed = climber.problem, np.count_nonzero(climber.problem.unshrunk)
    scores, sizes = [], []

    def enough(part: Track) -> bool:
        sizes.extend(np.maximum(part.sizes - fixed, 0))
        scores.extend(map(evidence, sizes[-len(part) :], part.losses))
        passed = sizes[-1] > min(2 * sizes[int(np.argmax(scores))] + 20, evidence.largest - 1)
        return passed or bool(is_saturated(climber, part.losses).any())

    climber.restart()
    ladder = Ladder.over_lam(MCP(gamma=3.0), lams)
    curvature = climber.null_curvature * np.median(problem.design.mean_square[problem.shrunk])
    ladder.params[:, 1], ladder.concavity[:] = 3 / curvature, curvature / 3
    greedy = follow(climber, ladder, _TOLERANCE, enough, description="subset ladder")
    solution, odds = greedy.solution(int(np.argmax(scores))), max(scores)
    best = np.flatnonzero((solution.coef != 0) & problem.shrunk)
    if len(best) > _MAX_SEARCHED:
        return best, odds

    roomy = lasso.solution(
        np.flatnonzero(lasso.sizes - fixed <= max(min(0.7 * evidence.n, _MAX_SEARCHED), 0))[-1]
    )
    starts = [solution.coef, roomy.coef]
    for _ in range(1 if problem.is_gaussian else 5):  # each round refreshes the quadratic approximation
        found = _search_near(climber, evidence, solution, starts)
        climber.go_to(solution)
        fit = climber.fit_support(found, 0.0 if problem.is_gaussian else 0.3 / problem.n_obs, 1e-5)
        if (found_odds := evidence(len(found), fit.losses[0])) <= odds:
            break
        best, odds, solution = found, found_odds, fit.solution(0)
        starts = [solution.coef]
    return best, odds


def _search_near(
    climber: Climber, evidence: SparseEvidence, solution: Solution, starts: list[np.ndarray]
) -> np.ndarray:
    """Swap search on the quadratic approximation at `solution`, among the likeliest columns."""
    problem = climber.problem
    loss, score, _ = Objective(problem, L1(0.0)).rows(solution)
    promise = np.zeros(problem.n_features)
    for gradient in problem.design.correlate(score), climber.null_gradient:
        size = np.abs(gradient) / np.sqrt(problem.design.mean_square + 1e-300)
        promise = np.maximum(promise, size / (np.sqrt(np.mean(size**2)) + 1e-300))
    needed = problem.unshrunk | np.any(starts, axis=0)
    promise[needed] = np.inf
    pool = np.sort(np.argsort(-promise, kind="stable")[: max(_POOL, 2 * np.count_nonzero(needed))])

    local, curvature = local_least_squares(problem, solution)
    design = local.design.restricted(pool)
    subset = Subset(design, local.y - local.offset, np.flatnonzero(problem.unshrunk[pool]))
    base = loss - curvature * float(design.weights @ (local.y - local.predictor(*solution)) ** 2) / 2
    base *= not problem.is_gaussian
    search = SwapSearch(
        subset, lambda size, error: evidence(size, base + curvature * error / 2), evidence.largest
    )
    supports = [np.argsort(-np.abs(start[pool]))[: np.count_nonzero(start)] for start in starts]
    return pool[search.from_each(supports)]


def _completed(
    stated: SpikeSlabLasso, spike_scale: float, slab_scale: float, slab_prob: float
) -> SpikeSlabLasso:
    """`stated`, with these values where it has none, and the spike no wider than the slab."""
    spike_scale = stated.spike_scale or min(spike_scale, stated.slab_scale or np.inf)
    slab_scale = stated.slab_scale or max(slab_scale, spike_scale)
    return stated.replace(
        spike_scale=float(spike_scale), slab_scale=float(slab_scale), slab_prob=stated.slab_prob or slab_prob
    )
