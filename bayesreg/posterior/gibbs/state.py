"""The chain's state: each coefficient as a small part that all have, plus a large part that few have.

A Laplace variable of scale `wide` is one of scale `narrow` plus, with probability
``1 - (narrow / wide)**2``, an independent one of scale `wide`. So under any Laplace mixture a coefficient
is exactly ``dense + slab``, where `dense` comes from the narrow components and `slab` is usually zero.
The dense parts can then be integrated out as correlated noise, and the slab parts moved between columns
as if the spike were a point mass.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.scalars import draw_index, draw_variance
from bayesreg.posterior.hyperpriors import PROB, SCALE, SHAPE, SLAB, Law


class State(NamedTuple):
    """Moves change it in place. Shrunk columns come first; the free ones after them are all slab."""

    dense: np.ndarray
    slab: np.ndarray
    narrow: np.ndarray  # for each shrunk column, the component of its dense part
    wide: np.ndarray  # and that of its slab part, or 0 for none
    inclusion: np.ndarray  # and its latest conditional probability of not being in the spike
    hyper: np.ndarray  # by slot

    @property
    def coef(self) -> np.ndarray:
        return self.dense + self.slab

    def copy(self) -> "State":
        return State(*(array.copy() for array in self))


class Mixture(NamedTuple):
    scales: np.ndarray  # ascending
    weights: np.ndarray
    idle: np.ndarray  # for each narrow component, the probability of having no slab part
    bulk: np.ndarray  # and the running total of their weights


def make_state(rng: Generator, law: Law, hyper: np.ndarray, coef: np.ndarray, n_shrunk: int) -> State:
    """A state with the given coefficients, split at random."""
    labels = np.zeros(n_shrunk, np.int64)
    state = State(
        np.zeros(len(coef)), np.array(coef, float), labels, labels.copy(), np.zeros(n_shrunk), hyper
    )
    split(rng, law, state)
    return state


@inner_kernel
def mixture_at(law: Law, hyper: np.ndarray) -> Mixture:
    size = len(law.nodes)
    mixture = Mixture(np.empty(size), np.empty(size), np.empty(law.n_narrow), np.empty(law.n_narrow))
    fill_mixture(law, hyper, mixture)
    return mixture


@leaf_kernel
def fill_mixture(law: Law, hyper: np.ndarray, mixture: Mixture) -> None:
    scales, weights, idle, bulk = mixture
    total = narrow = overlap = 0.0
    for k in range(len(scales)):
        if law.spike_and_slab:
            scales[k], weights[k] = (hyper[SLAB], hyper[PROB]) if k else (hyper[SCALE], 1 - hyper[PROB])
        else:
            scales[k] = hyper[SCALE] * law.nodes[k]
            weights[k] = law.masses[k] * (law.nodes[k] ** (1 - hyper[SHAPE]) if law.learned[SHAPE] else 1.0)
        total += weights[k]
    for k in range(len(scales)):
        weights[k] /= total
        if k < law.n_narrow:
            bulk[k] = narrow = narrow + weights[k]
        else:
            overlap += weights[k] / scales[k] ** 2
    for k in range(law.n_narrow):
        idle[k] = narrow + overlap * scales[k] ** 2


@leaf_kernel
def slab_odds(mixture: Mixture, narrow: int, wide: int) -> float:
    """The prior odds of a slab part from component `wide`, against none."""
    ratio = mixture.scales[narrow] / mixture.scales[wide]
    return mixture.weights[wide] * (1 - ratio * ratio) / mixture.idle[narrow]


@kernel
def split(rng: Generator, law: Law, state: State) -> None:
    """Draw the two parts and their components afresh, given their sums."""
    scales, weights, _, bulk = mixture_at(law, state.hyper)
    size, dense, slab, posterior = len(scales), state.dense, state.slab, np.empty(len(scales))
    for j in range(len(state.narrow)):
        coef = dense[j] + slab[j]
        total = 0.0
        for k in range(size - 1):  # relative to the widest component, whose term cannot underflow
            total += weights[k] / scales[k] * np.exp(abs(coef) * (1 / scales[-1] - 1 / scales[k]))
            posterior[k] = total
        posterior[-1] = total + weights[-1] / scales[-1]
        label = draw_index(rng, posterior, size)
        dense[j], slab[j], state.narrow[j], state.wide[j] = coef, 0.0, label, 0
        if label < law.n_narrow:
            continue
        # Share out the normal variance: the dense part's is exponential, and may leave nothing over.
        state.narrow[j] = narrow = draw_index(rng, bulk, law.n_narrow)
        variance = draw_variance(rng, coef, scales[label])
        share = 2 * rng.standard_exponential() / (1 / scales[narrow] ** 2 - 1 / scales[label] ** 2) / variance
        if share < 1:
            dense[j] = share * coef + np.sqrt(variance * share * (1 - share)) * rng.standard_normal()
            slab[j], state.wide[j] = coef - dense[j], label
