"""What the sampler's moves share. Each keeps the precision positive definite, and its inverse up to date.

The density is ``det(precision)**(dof / 2) * exp(-trace(scatter @ precision) / 2)`` times the prior of each
pair, which is ``sum(heights * exp(-rates * stretch * |entry|))``.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, leaf_kernel
from bayesreg.posterior.gibbs.scalars import draw_coefficient
from bayesreg.posterior.gibbs.state import mixture_at
from bayesreg.posterior.hyperpriors import Law


class Target(NamedTuple):
    """The data, as the moves read them."""

    scatter: np.ndarray
    dof: float
    stretch: np.ndarray  # the prior sees ``stretch * precision``; 0 is a flat prior
    twins: np.ndarray  # (pair, 2): nodes so alike that a third may be joined to either


@inner_kernel
def mixture_terms(law: Law, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The prior's rates and heights, and scratch space for drawing from it."""
    mixture = mixture_at(law, hyper)
    rates, heights = np.empty(len(mixture.scales)), np.empty(len(mixture.scales))
    for k in range(len(rates)):
        rates[k], heights[k] = 1 / mixture.scales[k], mixture.weights[k] / mixture.scales[k]
    return rates, heights, np.empty(2 * len(rates))


@leaf_kernel
def draw_entry(
    rng: Generator,
    gradient: float,
    curvature: float,
    stretch: float,
    rates: np.ndarray,
    heights: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """An entry whose log-likelihood is quadratic, and its probability of not being in the spike."""
    if stretch == 0:
        return gradient / curvature + rng.standard_normal() / np.sqrt(curvature), 1.0
    value, prob = draw_coefficient(rng, gradient / stretch, curvature / stretch**2, rates, heights, scratch)
    return value / stretch, prob


@leaf_kernel
def log_density(t: float, rates: np.ndarray, heights: np.ndarray) -> float:
    """Up to a constant. The last rate is the slowest, and its term cannot underflow."""
    total = 0.0
    for k in range(len(rates)):
        total += heights[k] * np.exp((rates[-1] - rates[k]) * t)
    return np.log(total) - rates[-1] * t


@leaf_kernel
def add_outer(matrix: np.ndarray, vector: np.ndarray, weight: float) -> None:
    for i in range(len(vector)):
        factor = weight * vector[i]
        for k in range(len(vector)):
            matrix[i, k] += factor * vector[k]
