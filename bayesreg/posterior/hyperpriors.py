"""Priors on everything that a posterior learns, stated once for the Gibbs kernels and for PyMC.

Each scale has a Weibull prior. With a shape near 1/2 it leaves real mass on values a thousand times
smaller than typical, and its tail is still light enough to settle what the data cannot.

- `sigma` is about the standard deviation of y, or any amount less.
- The spike is measured against the noise. Together its coefficients probably explain little, though they
  may explain nearly all; singly, none is much larger than the data can resolve.
- The slab is several times wider than the spike, so that being in it means something.
- `slab_prob` expects about one coefficient in the slab however many there are, which pays for multiplicity.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from bayesreg.compiled import leaf_kernel
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import DoublePareto, SpikeSlabLasso
from bayesreg.problem import Problem

# The slots of a vector of hyperparameters. A prior leaves the ones that it lacks at 1.
SIGMA, SCALE, SLAB, PROB, SHAPE = range(5)
SLOTS = {
    "sigma": SIGMA,
    "scale": SCALE,
    "spike_scale": SCALE,
    "slab_scale": SLAB,
    "slab_prob": PROB,
    "shape": SHAPE,
}

# The spike's whole signal over the noise exceeds 1 with probability 0.1, and is below 0.01 with 0.3.
SPIKE_SHAPE, SPIKE_RATIO = 0.4, 0.12
SPIKE_CAP = 1.5  # in standard errors, when columns outnumber rows; less as rows come to outnumber columns
SLAB_GAP = 5.0  # the least ratio of slab to spike
SLAB_SHARE = 0.4  # a typical slab coefficient, in standard deviations of y
# The slab is empty with probability 0.7; but once it is not, any size is nearly as likely as the last.
SIZE_FIRMNESS, EXPECTED_SIZE = 0.2, 0.8
NOISE_FLOOR = 1e-6  # in standard deviations of y; below it, rounding would pass for signal
SHAPES = 0.5, 5.0  # the double Pareto shapes that one quadrature grid serves
_LINK_SPREAD = {"binomial": 2.0, "poisson": 1.0}  # stands in for the standard deviation of y


class Law(NamedTuple):
    """The hyperpriors, and the mixture that they govern, as kernels read them."""

    learned: np.ndarray  # by slot
    table: np.ndarray  # by slot: shape, scale, lower and upper bound; PROB's row starts with a Beta's a, b
    spike_and_slab: bool  # if not, the mixture is the grid below, stretched by SCALE and tilted by SHAPE
    nodes: np.ndarray  # ascending
    masses: np.ndarray
    n_narrow: int  # how many components hold the bulk of the coefficients


@leaf_kernel
def weibull(law: Law, slot: int, values: Any) -> tuple[Any, Any, Any, Any]:
    """Shape, scale and bounds of a slot's truncated Weibull prior, given the values in earlier slots."""
    shape, scale = law.table[slot, 0], law.table[slot, 1]
    lower, upper = law.table[slot, 2], law.table[slot, 3]
    if slot == SCALE and law.spike_and_slab:
        scale = scale * values[SIGMA]
        upper = upper * values[SIGMA] if law.learned[SLAB] else upper
    if slot == SLAB:
        lower = SLAB_GAP * values[SCALE]
    return shape, scale, lower, upper


@leaf_kernel
def log_hyperprior(law: Law, values: np.ndarray) -> float:
    """The log-density of the learned values' logarithms (for PROB, its logit), up to a constant."""
    total = 0.0
    for slot in range(len(values)):
        if not law.learned[slot]:
            continue
        value = values[slot]
        if slot == PROB:
            total += law.table[PROB, 0] * np.log(value) + law.table[PROB, 1] * np.log1p(-value)
            continue
        shape, scale, lower, upper = weibull(law, slot, values)
        if not lower < value < upper:
            return -np.inf
        hazard, first = (value / scale) ** shape, (lower / scale) ** shape
        total += np.log(hazard) - hazard + first
        if upper < np.inf:
            total -= np.log(-np.expm1(first - (upper / scale) ** shape))
    return total


@dataclass(frozen=True)
class Hyperpriors:
    law: Law
    given: np.ndarray  # by slot; NaN where learned
    names: tuple[str, ...]  # of the learned slots, in order
    error: float  # the standard error of a coefficient when the SIGMA slot is 1
    intercept: tuple[float, float] | None = None  # mean and standard deviation of its normal prior

    @classmethod
    def from_sizes(
        cls, prior: Prior, *, count: int, n_obs: float, spread: float, error: float, sigma: float | None = 1.0
    ) -> "Hyperpriors":
        """Hyperpriors for `count` coefficients, each with standard error ``error * sigma``.

        `spread` is the size of a coefficient that would explain everything. `sigma` is learned if None.
        """
        count = max(count, 1)
        stated = {"sigma": sigma} | slotted(prior)
        given = np.ones(5)
        given[[SLOTS[name] for name in stated]] = np.array(list(stated.values()), float)
        learned = np.isnan(given)

        table = np.zeros((5, 4))
        table[SIGMA] = 0.5, spread, NOISE_FLOOR * spread, np.inf
        table[SCALE] = 0.5, spread / np.sqrt(2 * count), 0.0, np.inf  # a Laplace has variance 2 scale**2
        table[SLAB] = 1.0, SLAB_SHARE * spread, 0.0, np.inf
        table[SHAPE] = 2.0, 2.0, *SHAPES
        if isinstance(prior, SpikeSlabLasso):
            typical = SPIKE_RATIO * error * np.sqrt(n_obs / (2 * (count + n_obs)))
            cap = SPIKE_CAP * error * np.sqrt(count / (count + n_obs))
            table[SCALE] = SPIKE_SHAPE, typical, 0.0, cap if learned[SLAB] else given[SLAB] / SLAB_GAP
            table[PROB, :2] = _size_prior(count, prior.expected_size)

        spike_and_slab = isinstance(prior, SpikeSlabLasso)
        nodes, masses = (np.ones(2), np.ones(2)) if spike_and_slab else _grid(prior)
        # About 16 coefficients are expected beyond the narrow components, and at least one component.
        n_narrow = int(np.searchsorted(np.cumsum(masses), max(1 - 16 / count, 0.5))) + 1
        law = Law(learned, table, spike_and_slab, nodes, masses, max(min(n_narrow, len(nodes) - 1), 1))
        names = sorted((name for name, value in stated.items() if value is None), key=SLOTS.__getitem__)
        return cls(law, given, tuple(names), error)

    def quantiles(self, levels: np.ndarray, sigma: float | None = None) -> np.ndarray:
        """A value for every slot, at its level in its prior. Uniform levels give a draw.

        If `sigma` is given, the rest are conditional on it.
        """
        values = self.given.copy()
        values[SIGMA] = sigma or values[SIGMA]
        for slot in np.flatnonzero(np.isnan(values)):
            level = levels[slot]
            if slot == PROB:
                values[slot] = betaincinv(*self.law.table[PROB, :2], level)
                continue
            shape, scale, lower, upper = weibull(self.law, slot, values)
            first, last = (lower / scale) ** shape, (upper / scale) ** shape
            values[slot] = scale * (first - np.log1p(level * np.expm1(first - last))) ** (1 / shape)
        return values

    def to_pymc(self) -> dict[str, Any]:
        """Everything that is learned, by name, as free variables of the enclosing PyMC model."""
        import pymc as pm

        values, variables = list(self.given), {}
        for name in self.names:
            slot = SLOTS[name]
            if slot == PROB:
                variables[name] = pm.Beta(name, *self.law.table[PROB, :2])
            else:
                shape, scale, lower, upper = weibull(self.law, slot, values)
                bounds = {"lower": lower, "upper": upper if self.law.table[slot, 3] < np.inf else None}
                variables[name] = pm.Truncated(name, pm.Weibull.dist(shape, scale), **bounds)
            values[slot] = variables[name]
        if self.intercept is not None:
            variables["intercept"] = pm.Normal("centered_intercept", *self.intercept)
        return variables


def hyperpriors(problem: Problem, prior: Prior, sigma: float | None = None) -> Hyperpriors:
    """The default priors on `sigma`, the intercept and whatever `prior` leaves unset, in the data's units."""
    likelihood, weights = problem.likelihood, problem.design.weights
    if problem.is_gaussian:
        y = problem.y - problem.offset
        center = float(weights @ y) * problem.fit_intercept
        # A constant y has no spread to go by, and any unit will find that nothing explains it.
        spread = max(float(np.sqrt(weights @ (y - center) ** 2)), 1e-9 * abs(center)) or 1.0
        information = 1.0
    else:
        typical = likelihood.link(weights @ problem.y)
        center = float(typical - weights @ problem.offset)
        spread = _LINK_SPREAD[likelihood.name]
        information = likelihood.formula(typical, (0.0,))[2]
        sigma = 1.0

    # Without standardising, the sizes are those of a typical column.
    squares = problem.design.mean_square[problem.shrunk]
    column = float(np.sqrt(np.median(squares))) if len(squares) else 1.0
    error = 1 / (column * np.sqrt(problem.n_obs * information))
    found = Hyperpriors.from_sizes(
        prior, count=len(squares), n_obs=problem.n_obs, spread=spread / column, error=error, sigma=sigma
    )
    found.law.table[SIGMA, 1:3] *= column  # the noise is in the units of y alone
    return replace(found, intercept=(center, 2.5 * spread) if problem.fit_intercept else None)


def slotted(prior: Prior) -> dict[str, Any]:
    """The prior's hyperparameters that have a slot, by name."""
    return {name: value for name, value in prior.hyperparameters().items() if name in SLOTS}


def _size_prior(count: int, expected_size: float | None) -> tuple[float, float]:
    """The Beta prior on `slab_prob`. A stated belief is held more firmly than the default."""
    firmness, size = (SIZE_FIRMNESS, EXPECTED_SIZE) if expected_size is None else (4.0, expected_size)
    share = min(size / count, 0.5 if expected_size is None else 0.8)
    return firmness, firmness * (1 - share) / share


def _grid(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """The prior's components in ascending order, with its scale, and any unknown shape, at 1."""
    if isinstance(prior, DoublePareto) and prior.shape is None:
        nodes, masses = DoublePareto(1.0, SHAPES[0]).components()  # the heaviest tail needs the longest grid
        masses = masses * nodes ** (SHAPES[0] - 1)
    else:
        unit_prior = prior.replace(scale=1.0) if "scale" in prior.hyperparameters() else prior
        nodes, masses = unit_prior.components()
    order = np.argsort(nodes)
    return nodes[order].astype(float), masses[order] / masses.sum()
