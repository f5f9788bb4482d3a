"""Moves for tightly bound nodes, whose entries can change only if the diagonal changes with them."""

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.graph.target import Target, add_outer, draw_entry, log_density, mixture_terms
from bayesreg.posterior.hyperpriors import Law


@kernel
def update_blocks(
    rng: Generator,
    law: Law,
    hyper: np.ndarray,
    target: Target,
    focus: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    contrasts: np.ndarray,
) -> None:
    """Update every pair in `focus`, then every contrast: a sparse combination of nodes that hardly varies."""
    rates, heights, scratch = mixture_terms(law, hyper)
    lines = np.empty((2, len(precision)))
    for j in range(len(precision)):
        for k in range(j):
            if focus[j, k]:
                _recorrelate(rng, target, j, k, rates, heights, scratch, precision, covariance, lines)
    for contrast in contrasts:
        _tighten(rng, target, contrast, rates, heights, precision, covariance, lines[0])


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
    trace = scatter[j, j] / covariance[j, j] + scatter[k, k] / covariance[k, k]
    cross = scatter[j, k] * unit
    old_rho, rho = covariance[j, k] * unit, 2 * cross / trace
    old, center = -old_rho / (1 - old_rho**2), -rho / (1 - rho**2)
    center_d, _ = _pair_density(center, dof, trace, cross)
    slope = center / (2 * center_d - 1) * (dof / center_d - trace) - cross
    curvature = dof / (center_d * (2 * center_d - 1))

    at_center = precision[j, k] + (center - old) * unit
    gradient = (slope + curvature * at_center / unit) / unit
    entry, _ = draw_entry(rng, gradient, curvature / unit**2, target.stretch[j, k], rates, heights, scratch)
    new = old + (entry - precision[j, k]) / unit
    old_d, old_density = _pair_density(old, dof, trace, cross)
    new_d, new_density = _pair_density(new, dof, trace, cross)
    approximate = (new - old) * (slope - curvature * ((new + old) / 2 - center))
    if not rng.standard_exponential() > approximate - new_density + old_density:
        return

    precision[j, k] = precision[k, j] = entry
    precision[j, j] += (new_d - old_d) / covariance[j, j]
    precision[k, k] += (new_d - old_d) / covariance[k, k]
    # Every node keeps its regression on the pair, whose covariance alone has changed.
    change = (-new / new_d - old_rho) / unit
    on_j, on_k = lines[0], lines[1]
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
    """Offer ``precision + step * outer(contrast, contrast)``, drawn from the likelihood and the slab.

    Among tightly bound nodes, the diagonal and the entries between them can only grow or shrink together.
    """
    nodes = np.nonzero(contrast)[0]
    variance = observed = pull = 0.0
    for a in nodes:
        for b in nodes:
            variance += contrast[a] * contrast[b] * covariance[a, b]
            observed += contrast[a] * contrast[b] * target.scatter[a, b]
            pull += abs(contrast[a] * contrast[b]) * target.stretch[a, b] * rates[-1]
    step = rng.standard_gamma(target.dof / 2 + 1) * 2 / (observed + pull) - 1 / variance

    log_ratio = pull * step / 2
    for a in nodes:
        for b in nodes:
            if a < b:
                old, new = precision[a, b], precision[a, b] + step * contrast[a] * contrast[b]
                log_ratio += log_density(abs(new) * target.stretch[a, b], rates, heights)
                log_ratio -= log_density(abs(old) * target.stretch[a, b], rates, heights)
    if rng.standard_exponential() > -log_ratio:
        for i in range(len(product)):
            product[i] = 0.0
        for a in nodes:
            for i in range(len(product)):
                product[i] += contrast[a] * covariance[a, i]
            for b in nodes:
                if a <= b:
                    precision[a, b] = precision[b, a] = precision[a, b] + step * contrast[a] * contrast[b]
        add_outer(covariance, product, -step / (1 + step * variance))
