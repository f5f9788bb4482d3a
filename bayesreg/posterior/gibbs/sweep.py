"""The single-site sweep: every coefficient drawn exactly given the others, its component summed out."""

import numpy as np
from numpy.random import Generator

from bayesreg.columns import add_weighted, dot
from bayesreg.compiled import kernel
from bayesreg.posterior.gibbs.rows import Rows, total_of, weighted_residual
from bayesreg.posterior.gibbs.scalars import draw_coefficient, shuffled
from bayesreg.posterior.gibbs.state import State, mixture_at, split
from bayesreg.posterior.hyperpriors import SIGMA, Law


@kernel
def sweep(rng: Generator, law: Law, rows: Rows, state: State) -> None:
    """A fixed order would crawl through columns that share a factor, so the order is random."""
    mixture = mixture_at(law, state.hyper)
    size = len(mixture.scales)
    rates, heights, scratch = np.empty(size), np.empty(size), np.empty(2 * size)
    for k in range(size):
        rates[k], heights[k] = 1 / mixture.scales[k], mixture.weights[k] / mixture.scales[k]
    columns, n_shrunk = rows.columns, len(state.narrow)
    precision = 1 / (rows.variance * state.hyper[SIGMA] ** 2)

    dense, slab, inclusion = state.dense, state.slab, state.inclusion
    for j in range(len(slab)):
        dense[j], slab[j] = 0.0, dense[j] + slab[j]
    weighted = weighted_residual(rows, slab)
    # The weighted residual is `weighted + lift * weights`, so that a sparse column touches only its rows.
    lift, total, total_weight = 0.0, total_of(weighted), total_of(rows.weights)
    for j in shuffled(rng, len(slab)):
        old, curvature, shift = (
            slab[j],
            rows.curvature[j] * precision,
            columns.shift[j],
        )
        gradient = (
            dot(columns, j, weighted) + lift * rows.sums[j] - shift * total
        ) * precision + curvature * old
        if j < n_shrunk:
            new, inclusion[j] = draw_coefficient(rng, gradient, curvature, rates, heights, scratch)
        else:
            curvature += rows.ridge[j - n_shrunk]
            new = gradient / curvature + rng.standard_normal() / np.sqrt(curvature)
        slab[j] = new
        add_weighted(columns, j, old - new, rows.weights, weighted)
        lift += (new - old) * shift
        total -= (new - old) * (rows.sums[j] - shift * total_weight)
    split(rng, law, state)
