"""The sampler's moves. Each keeps the precision positive definite and its inverse up to date.

The density is ``det(precision)**(dof / 2) * exp(-trace(scatter @ precision) / 2)`` times the prior. Write a
column as its entries `u` off the diagonal and ``gamma = diagonal - u @ G @ u``, where G inverts the rest of
the matrix (Wang 2012, 2015). Then gamma has a gamma law, any positive value of which keeps the matrix
definite, and `u` is the coefficient vector of a Gaussian regression whose Gram matrix is G.

Wang draws `u` given normal variances, in ``p**3`` steps, and a narrow spike then holds on to its entries.
Here each entry is drawn exactly with its component summed out, so a column takes ``p**2`` steps.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.scalars import draw_coefficient, shuffled
from bayesreg.posterior.gibbs.state import mixture_at
from bayesreg.posterior.hyperpriors import Law


class Target(NamedTuple):
    """The data, and the directions in which they make single entries slow to move."""

    scatter: np.ndarray
    dof: float
    stretch: np.ndarray  # the prior sees ``stretch * precision``; 0 is a flat prior
    twins: np.ndarray  # (pair, 2): nodes so alike that a third may be joined to either
    contrasts: np.ndarray  # (contrast, node): sparse combinations of nodes that have little variance


@kernel
def sweep(
    rng: Generator,
    law: Law,
    hyper: np.ndarray,
    target: Target,
    pairs: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    edge_prob: np.ndarray,
) -> None:
    """Update every column, the given pairs and every contrast.

    `edge_prob` gets each entry's conditional probability of not being in the spike.
    """
    mixture = mixture_at(law, hyper)
    rates, heights = 1 / mixture.scales, mixture.weights / mixture.scales
    p = len(precision)
    product, scratch = np.empty(p), np.empty(2 * len(rates))
    for j in shuffled(rng, p):
        column, scatter, stretch = precision[j], target.scatter[j], target.stretch[j]
        for k in range(p):
            product[k] = -covariance[j, k] / covariance[j, j]  # G @ u
        _add_outer(covariance, product, -covariance[j, j])  # it now holds G
        for k in shuffled(rng, p):
            if k != j:
                curvature = scatter[j] * covariance[k, k]
                gradient = curvature * column[k] - scatter[j] * product[k] - scatter[k]
                new, edge_prob[j, k] = _draw(rng, gradient, curvature, stretch[k], rates, heights, scratch)
                _set_entry(k, new, column, covariance, product)
        _exchange_twins(rng, target, j, column, covariance, product)

        gamma = rng.standard_gamma(target.dof / 2 + 1) * 2 / scatter[j]
        column[j], product[j], diagonal = 0.0, -1.0, gamma
        for k in range(p):
            diagonal += column[k] * product[k]
            precision[k, j] = column[k]
        column[j] = diagonal
        _add_outer(covariance, product, 1 / gamma)

    lines = np.empty((2, p))
    for pair in range(len(pairs)):
        _recorrelate(
            rng, target, pairs[pair, 0], pairs[pair, 1], rates, heights, scratch, precision, covariance, lines
        )
    for contrast in target.contrasts:
        _tighten(rng, target, contrast, rates, heights, precision, covariance, product)


@leaf_kernel
def _draw(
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
def _set_entry(k: int, value: float, column: np.ndarray, gram: np.ndarray, product: np.ndarray) -> None:
    step, column[k] = value - column[k], value
    for i in range(len(product)):
        product[i] += step * gram[k, i]


@inner_kernel
def _exchange_twins(
    rng: Generator, target: Target, j: int, column: np.ndarray, gram: np.ndarray, product: np.ndarray
) -> None:
    """Offer to exchange the column's entries for two similar nodes, which leaves the prior unchanged."""
    scatter, stretch = target.scatter[j], target.stretch[j]
    for twin in range(len(target.twins)):
        a, b = target.twins[twin, 0], target.twins[twin, 1]
        if stretch[a] == 0 or stretch[b] == 0 or rng.random() < 0.5:  # a sure exchange would be periodic
            continue
        ratio = np.copysign(stretch[b] / stretch[a], target.scatter[a, b])
        new_a, new_b = column[b] * ratio, column[a] / ratio
        da, db = new_a - column[a], new_b - column[b]
        square = da * (2 * product[a] + da * gram[a, a] + 2 * db * gram[a, b]) + db * (
            2 * product[b] + db * gram[b, b]
        )
        if rng.standard_exponential() > da * scatter[a] + db * scatter[b] + scatter[j] * square / 2:
            _set_entry(a, new_a, column, gram, product)
            _set_entry(b, new_b, column, gram, product)


@inner_kernel
def _recorrelate(
    rng: Generator,
    target: Target,
    j: int,
    k: int,
    rates: np.ndarray,
    heights: np.ndarray,
    scratch: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    lines: np.ndarray,
) -> None:
    """Redraw one entry while its two diagonal entries follow, so as to keep the two nodes' variances.

    Between tightly bound nodes, an edge can hardly come or go with the diagonal fixed. In units of their
    standard deviations, the pair's marginal precision is ``[[d, x], [x, d]]`` with ``d * (d - 1) = x**2``.
    The proposal is exact for a quadratic approximation in `x`, and Metropolis corrects for the rest.
    """
    scatter, dof = target.scatter, target.dof
    unit = 1 / np.sqrt(covariance[j, j] * covariance[k, k])
    trace, cross = scatter[j, j] / covariance[j, j] + scatter[k, k] / covariance[k, k], scatter[j, k] * unit
    old_rho, rho = covariance[j, k] * unit, 2 * cross / trace
    old, center = -old_rho / (1 - old_rho**2), -rho / (1 - rho**2)
    center_d, _ = _pair_density(center, dof, trace, cross)
    slope = center / (2 * center_d - 1) * (dof / center_d - trace) - cross
    curvature = dof / (center_d * (2 * center_d - 1))

    at_center = precision[j, k] + (center - old) * unit
    gradient = (slope + curvature * at_center / unit) / unit
    entry, _ = _draw(rng, gradient, curvature / unit**2, target.stretch[j, k], rates, heights, scratch)
    new = old + (entry - precision[j, k]) / unit
    (old_d, old_density), (new_d, new_density) = (
        _pair_density(old, dof, trace, cross),
        _pair_density(new, dof, trace, cross),
    )
    approximate = (new - old) * (slope - curvature * ((new + old) / 2 - center))
    if not rng.standard_exponential() > approximate - new_density + old_density:
        return

    precision[j, k] = precision[k, j] = entry
    precision[j, j] += (new_d - old_d) / covariance[j, j]
    precision[k, k] += (new_d - old_d) / covariance[k, k]
    # Every node keeps its regression on the pair, whose covariance alone has changed.
    change, on_j, on_k = (-new / new_d - old_rho) / unit, lines[0], lines[1]
    for i in range(len(covariance)):
        on_j[i] = old_d * covariance[j, i] / covariance[j, j] + old * unit * covariance[k, i]
        on_k[i] = old_d * covariance[k, i] / covariance[k, k] + old * unit * covariance[j, i]
    for i in range(len(covariance)):
        first, second, row = change * on_j[i], change * on_k[i], covariance[i]
        for m in range(len(row)):
            row[m] += first * on_k[m] + second * on_j[m]


@leaf_kernel
def _pair_density(x: float, dof: float, trace: float, cross: float) -> tuple[float, float]:
    """`d`, and the log-likelihood of `x` with the Jacobian of holding the variances."""
    d = 0.5 + np.sqrt(0.25 + x * x)
    return d, (dof / 2 + 2) * np.log(d) - np.log(2 * d - 1) - trace * d / 2 - cross * x


@inner_kernel
def _tighten(
    rng: Generator,
    target: Target,
    contrast: np.ndarray,
    rates: np.ndarray,
    heights: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    product: np.ndarray,
) -> None:
    """Offer ``precision + step * outer(contrast, contrast)``, with the step drawn from the likelihood.

    Among tightly bound nodes, the diagonal and the entries between them can only grow or shrink together.
    """
    nodes = np.nonzero(contrast)[0]
    variance = observed = 0.0
    for a in nodes:
        for b in nodes:
            variance += contrast[a] * contrast[b] * covariance[a, b]
            observed += contrast[a] * contrast[b] * target.scatter[a, b]
    step = rng.standard_gamma(target.dof / 2 + 1) * 2 / observed - 1 / variance

    log_ratio = 0.0
    for a in nodes:
        for b in nodes:
            if a < b:
                old, new = precision[a, b], precision[a, b] + step * contrast[a] * contrast[b]
                log_ratio += _log_density(abs(new) * target.stretch[a, b], rates, heights)
                log_ratio -= _log_density(abs(old) * target.stretch[a, b], rates, heights)
    if rng.standard_exponential() > -log_ratio:
        for i in range(len(product)):
            product[i] = 0.0
        for a in nodes:
            for i in range(len(product)):
                product[i] += contrast[a] * covariance[a, i]
            for b in nodes:
                if a <= b:
                    precision[a, b] = precision[b, a] = precision[a, b] + step * contrast[a] * contrast[b]
        _add_outer(covariance, product, -step / (1 + step * variance))


@leaf_kernel
def _log_density(t: float, rates: np.ndarray, heights: np.ndarray) -> float:
    """Up to a constant. The last rate is the slowest, and its term cannot underflow."""
    total = 0.0
    for k in range(len(rates)):
        total += heights[k] * np.exp((rates[-1] - rates[k]) * t)
    return np.log(total) - rates[-1] * t


@leaf_kernel
def _add_outer(matrix: np.ndarray, vector: np.ndarray, weight: float) -> None:
    for i in range(len(vector)):
        factor = weight * vector[i]
        for k in range(len(vector)):
            matrix[i, k] += factor * vector[k]
