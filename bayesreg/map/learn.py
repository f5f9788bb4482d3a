"""The default rule: learning the spike-and-slab's hyperparameters, and the noise, for the mode.

The prior has two ends. With a vanishing spike it selects a subset, and the search here finds the most
probable one. With a wide spike it shrinks many small effects, as the lasso does, and leave-one-out error
sets the width. The narrow end stands unless the data clearly favour the wide one.
"""

from dataclasses import dataclass

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.evidence import SparseEvidence, left_out_deviance, spike_evidences
from bayesreg.map.grids import ROUGH, follow, is_saturated, largest_gradient
from bayesreg.map.ladder import Ladder, Solution, Track
from bayesreg.map.narrow import best_subset, fit_slab, typical_square
from bayesreg.map.objective import gradient_at
from bayesreg.priors.mixtures import SpikeSlabLasso

_MAX_EIGEN_WORK = 3e10  # multiplications that the spike's marginal likelihood may cost
# The support for a wide spike is its log Bayes factor, plus this much for each standard error by which it
# lowers the leave-one-out deviance. The second sees middling effects that the first, being Gaussian, misses.
_PER_STANDARD_ERROR = 1.5
# A wrong turn to the wide end costs dozens of false selections. Under a sparse truth, simulations pass
# these bars about once in fifty.
_SUPPORT_TO_REPLACE, _SUPPORT_TO_ADD = 2.0, 7.0


@dataclass(frozen=True)
class Learned:
    prior: SpikeSlabLasso
    sigma: float  # 1 for likelihoods with no noise parameter
    start: Solution  # in the basin of the mode
    lams: np.ndarray  # the ladder of spikes, as lasso penalties
    track: Track


@dataclass(frozen=True)
class _Wide:
    """A ladder of widening spikes, and its rung of least leave-one-out deviance."""

    track: Track
    best: int
    deviance: float
    leverage: float

    @property
    def solution(self) -> Solution:
        return self.track.solution(self.best)


def learn(climber: Climber, stated: SpikeSlabLasso, sigma: float | None) -> Learned:
    """Fill in what `stated` leaves unset, and `sigma` if it is None."""
    problem = climber.problem
    n_obs, p = problem.n_obs, int(problem.shrunk.sum())
    free = n_obs - problem.fit_intercept - np.count_nonzero(problem.unshrunk)
    dispersion = 1.0 if not problem.is_gaussian else None if sigma is None else sigma**2
    lams = largest_gradient(climber) * np.geomspace(1, 1e-6, 100)

    wide = _widen(climber, lams, None)
    slab, odds = np.empty(0, np.intp), 0.0
    if climber.null_gradient[problem.shrunk].any():
        evidence = SparseEvidence(free, p, n_obs, climber.null_loss, dispersion, stated)
        slab, odds = best_subset(climber, evidence, lams, wide.track)
    fit = fit_slab(climber, slab, dispersion)

    replacing, lam = -np.inf, None
    beside = _widen(climber, lams, slab) if len(slab) else wide
    adding = _predictive_support(climber, beside, fit)
    if 0 < p * len(problem.y) * min(p, len(problem.y)) <= _MAX_EIGEN_WORK:
        evidences = spike_evidences(
            problem, [(fit.solution(0), beside.solution), (climber.null, wide.solution)]
        )
        adding += next(evidences)
        if len(slab):
            replacing = next(evidences) - odds + _predictive_support(climber, wide, fit)
    if replacing > _SUPPORT_TO_REPLACE and (replacing > adding or adding <= _SUPPORT_TO_ADD):
        fit, lam, slab = wide.track[wide.best :], lams[wide.best], slab[:0]
    elif adding > _SUPPORT_TO_ADD:
        wide, fit, lam = beside, beside.track[beside.best :], lams[beside.best]

    start = fit.solution(0)
    if dispersion is None:
        squares = 2 * n_obs * max(fit.losses[0], 1e-20 * climber.null_loss)
        dispersion = squares / max(free - fit.count(problem.shrunk)[0], 1)
    lam = lam or _excluding_penalty(climber, start, dispersion)
    spike_scale = stated.spike_scale or min(
        dispersion / (n_obs * lam) if dispersion else 1.0, stated.slab_scale or np.inf
    )
    slab_scale = stated.slab_scale or max(np.abs(start.coef[slab]).mean() if len(slab) else 0.0, spike_scale)
    slab_prob = stated.slab_prob or max(len(slab), 1) / (p + 2)
    prior = stated.replace(
        spike_scale=float(spike_scale), slab_scale=float(slab_scale), slab_prob=float(slab_prob)
    )
    return Learned(prior, float(np.sqrt(dispersion)), start, lams[: len(wide.track)], wide.track)


def _widen(climber: Climber, lams: np.ndarray, slab: np.ndarray | None) -> _Wide:
    """Widen the spike, sparing `slab`, until leave-one-out error has clearly turned up."""
    problem = climber.problem
    deviance, leverage, sizes, best = np.empty(0), np.empty(0), np.empty(0), 0

    # With fewer columns than rows, least squares is a safe end to the ladder.
    limit = 1.0 if problem.is_gaussian and problem.n_features < problem.n_obs - 3 else 0.8
    caution = 0.4 if problem.likelihood.name == "binomial" else 0.15  # labels carry less than numbers

    def enough(part: Track) -> bool:
        nonlocal deviance, leverage, sizes, best
        deviance, leverage = np.hstack([(deviance, leverage), left_out_deviance(problem, part)])
        sizes = np.append(sizes, part.sizes)
        # The estimate grows noisy as the model fills the rows, and its minimum would chase that noise.
        scores = np.log(np.maximum(deviance, 1e-300)) + caution * leverage / (1 - leverage)
        best = int(np.argmin(np.where(leverage <= limit, scores, np.inf)))
        stalled = scores[:-8].min(initial=np.inf) < scores.min() + 0.01 / problem.n_obs
        turned = sizes[-1] > 2 * sizes[best] + 100 or (stalled and sizes[-1] >= 0.8 * problem.shrunk.sum())
        return turned or leverage.max() > limit or bool(is_saturated(climber, part.losses).any())

    factor = None
    if slab is not None:
        factor = problem.penalty_factor.copy()
        factor[slab] = 0.0 if problem.is_gaussian else 0.1  # unshrunk columns could separate the classes
    climber.restart()
    track = follow(climber, Ladder.lasso(lams), ROUGH, enough, factor, "spike ladder")
    return _Wide(track, best, deviance[best], leverage[best])


def _predictive_support(climber: Climber, wide: _Wide, narrow: Track) -> float:
    """The support that `wide` gets from having the lower leave-one-out deviance."""
    size = wide.track.sizes[wide.best]
    rows = (size + 1) / max(wide.leverage, 1e-12)  # that shape the fit: for least squares, all of them
    error = np.sqrt(2 * (abs(size - narrow.sizes[0]) + 4) / (1 - wide.leverage)) / rows
    floor = 1e-13 * abs(climber.null_loss) + 1e-300  # two exact fits differ only by rounding
    ratio = max(left_out_deviance(climber.problem, narrow)[0][0], floor) / max(wide.deviance, floor)
    return float(_PER_STANDARD_ERROR * max(np.log(ratio), 0.0) / error)


def _excluding_penalty(climber: Climber, solution: Solution, dispersion: float) -> float:
    """A spike's slope that holds at zero every column that `solution` leaves out, and would hold noise."""
    problem = climber.problem
    gradient = gradient_at(problem, solution)
    largest = np.abs(gradient[problem.shrunk & (solution.coef == 0)]).max(initial=0.0)
    error = np.sqrt(dispersion * typical_square(problem) * climber.null_curvature / problem.n_obs)
    return float(max(1.05 * largest, error * max(np.sqrt(2 * np.log(problem.n_features)), 4)))
