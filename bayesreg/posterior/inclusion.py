"""From inclusion to selection: false discovery rates, and sets of columns that stand in for each other."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import Laplace, LaplaceMixture, SpikeSlabLasso

LEAST_GAIN = 0.005  # the probability that a member must add to its credible set


def included(prior: Prior, coef: np.ndarray, learned: Mapping[str, np.ndarray], error: Any) -> np.ndarray:
    """For each draw, the probability that each standardised coefficient, on the last axis, is included.

    That means being in the slab or, for a prior without one, beyond twice the standard `error`.
    `error` and the `learned` hyperparameters have one value for each draw.
    """
    t = np.abs(coef)
    if isinstance(prior, LaplaceMixture) and len(pairs := sorted(zip(*prior.components(), strict=True))) == 2:
        prior = SpikeSlabLasso(pairs[0][0], *pairs[1])
    if not isinstance(prior, SpikeSlabLasso):
        return (t > 2 * np.expand_dims(error, -1)).astype(float)
    params = [np.expand_dims(value, -1) for value in (prior.hyperparameters() | dict(learned)).values()]
    _, slab_scale, slab_prob = params
    log_ratio = prior.formula(t, params)[0] - Laplace.formula(t, [slab_scale])[0]  # of slab to mixture
    return np.minimum(slab_prob * np.exp(log_ratio), 1.0)


def select_at(inclusion_prob: np.ndarray, fdr: float) -> np.ndarray:
    """A mask of the largest set whose expected share of false discoveries is at most `fdr`.

    That share is the mean of ``1 - inclusion_prob`` over the set (Newton et al. 2004).
    """
    order = np.argsort(-inclusion_prob, kind="stable")
    rates = np.cumsum(1 - inclusion_prob[order]) / np.arange(1, len(order) + 1)
    mask = np.zeros(len(order), bool)
    mask[order[rates <= fdr]] = True
    return mask


def credible_sets(
    chances: np.ndarray, correlation: np.ndarray, prob: float, min_correlation: float
) -> list[tuple[list[int], float]]:
    """Disjoint sets of correlated columns, each with its probability, at least `prob`, of an included member.

    `chances` is `included`, as (draw, column). A set grows from the likeliest free column by the one that
    covers most of the draws that it still misses, so its members are alternatives and not companions.
    """
    chances = np.ascontiguousarray(chances.T)
    related = np.abs(correlation) >= min_correlation
    free, sets = np.ones(len(chances), bool), []
    for seed in np.argsort(-chances.mean(axis=1), kind="stable"):
        if not free[seed]:
            continue
        members, candidates = [int(seed)], np.flatnonzero(free)
        missed = 1 - chances[seed]
        while (shortfall := missed.mean() - (1 - prob)) > 0:
            candidates = candidates[related[members[-1], candidates] & (candidates != members[-1])]
            gains = chances[candidates] @ missed / len(missed)
            # Gains only shrink as the set grows, so what is too little now stays too little.
            candidates, gains = candidates[gains >= LEAST_GAIN], gains[gains >= LEAST_GAIN]
            if gains.sum() < shortfall:
                break
            members.append(int(candidates[gains.argmax()]))
            missed *= 1 - chances[members[-1]]
        else:
            free[members] = False
            sets.append((members, float(1 - missed.mean())))
    return sets
