"""Values for the hyperparameters that a user leaves unset."""

from itertools import product

import numpy as np

from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.mixtures import SpikeSlabLasso


def dial(penalty: Penalty) -> str | None:
    """The hyperparameter that a path turns: a penalty's `lam`, or a prior's first scale if it has one."""
    if not isinstance(penalty, Prior):
        return "lam"
    return next((name for name in penalty.hyperparameters() if name.endswith("scale")), None)


def shape_candidates(penalty: Penalty, size: float) -> list[Penalty]:
    """`penalty` with its unset hyperparameters other than the dial filled in, the likeliest guess first.

    `size` is that of a large coefficient. A positive parameter is taken to be a fraction of that.
    """

    def guesses(name: str) -> tuple[float, ...]:
        low, high = penalty.ranges.get(name, (0.0, np.inf))
        if high < np.inf:
            return tuple(low + share * (high - low) for share in (0.5, 0.25, 0.75))
        if low > 0 or name == "shape":
            return low + 2, low + 0.7, low + 7
        return 0.1 * size, 0.03 * size, 0.3 * size

    names = [name for name in penalty.unset() if name != dial(penalty)]
    return [
        penalty.replace(**dict(zip(names, values, strict=True))) for values in product(*map(guesses, names))
    ]


def slab_update(
    prior: SpikeSlabLasso, stated: SpikeSlabLasso, coef: np.ndarray
) -> tuple[SpikeSlabLasso, float]:
    """EM's step for `slab_prob`, if `stated` leaves it unset, and its hyperprior's negative log-density.

    The hyperprior is a beta distribution whose mode is the expected share of coefficients in the slab.
    """
    if stated.slab_prob is not None:
        return prior, 0.0
    for_slab = 1.0
    for_spike = max(len(coef) / (stated.expected_size or 1.0) - 1, 1.0)
    prob = (prior.inclusion_prob(coef).sum() + for_slab) / (len(coef) + for_slab + for_spike)
    return prior.replace(slab_prob=float(prob)), float(-for_slab * np.log(prob) - for_spike * np.log1p(-prob))
