"""Single-site sweeps: every coefficient drawn exactly given the others, its component summed out.

Where columns compete, such draws wander in small steps. Passes that instead reflect each dense part
across its conditional distribution go twice as far, for a third of the cost (Neal 2003, section 6).
"""

import numpy as np
from numpy.random import Generator

from bayesreg.columns import add_weighted, dot, total_of
from bayesreg.compiled import inner_kernel
from bayesreg.posterior.gibbs.rows import Rows, weighted_residual
from bayesreg.posterior.gibbs.scalars import draw_coefficient, reflect, shuffled
from bayesreg.posterior.gibbs.state import State, mixture_at, split
from bayesreg.posterior.hyperpriors import SIGMA, Law


@inner_kernel
def sweep(rng: Generator, law: Law, rows: Rows, state: State, reflections: int) -> None:
    """One pass of exact draws, with `reflections` passes on each side of it, which keeps it reversible."""
    scales, weights, _, _ = mixture_at(law, state.hyper)
    rates, heights, scratch = np.empty(len(scales)), np.empty(len(scales)), np.empty(2 * len(scales))
    for k in range(len(scales)):
        rates[k], heights[k] = 1 / scales[k], weights[k] / scales[k]
    dense, slab, narrow, _, inclusion, hyper = state
    coef, columns, precision = np.empty(len(dense)), rows.columns, 1 / (rows.variance * hyper[SIGMA] ** 2)
    for j in range(len(coef)):
        coef[j] = dense[j] + slab[j]

    # The weighted residual is `weighted + lift * weights`, so that a sparse column touches only its rows.
    weighted, lift = weighted_residual(rows, coef), 0.0
    total, total_weight = total_of(weighted), total_of(rows.weights)
    for turn in range(-reflections, reflections + 1):
        # A fixed order would crawl through columns that share a factor.
        for j in shuffled(rng, len(narrow) if turn else len(dense)):
            shift, curvature = columns.shift[j], rows.curvature[j] * precision
            gradient = (dot(columns, j, weighted) + lift * rows.sums[j] - shift * total) * precision
            if turn:
                change = (
                    reflect(rng, dense[j], gradient + curvature * dense[j], curvature, rates[narrow[j]])
                    - dense[j]
                )
                dense[j] += change
            else:
                old = dense[j] + slab[j]
                gradient += curvature * old
                if j < len(narrow):
                    new, inclusion[j] = draw_coefficient(rng, gradient, curvature, rates, heights, scratch)
                else:
                    curvature += rows.ridge[j - len(narrow)]
                    new = gradient / curvature + rng.standard_normal() / np.sqrt(curvature)
                dense[j], slab[j], change = 0.0, new, new - old
            add_weighted(columns, j, -change, rows.weights, weighted)
            lift += change * shift
            total -= change * (rows.sums[j] - shift * total_weight)
        if not turn:
            split(rng, law, state)
