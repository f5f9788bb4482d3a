"""The compiled core of variational EM: each coefficient's best factor, given the others' means.

The factor is ``exp(gradient * b - curvature * b**2 / 2)`` times the prior, with the latent scale summed
out. That is the Gibbs sampler's full conditional, a mixture of truncated normals. Here it is averaged
over where there it is drawn from.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.columns import Columns, add, add_weighted, dot, extent, row_of, weighted_sums
from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.scalars import draw_coefficient, mills


class Factors(NamedTuple):
    """One entry for each column, the shrunk ones first."""

    mean: np.ndarray
    variance: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    center: np.ndarray  # the column's mean under the rows' precisions, which the intercept absorbs
    wide: np.ndarray  # the probability of the components after the first


@kernel
def sweep(
    columns: Columns,
    precision: np.ndarray,
    residual: np.ndarray,
    centered: bool,
    n_shrunk: int,
    rates: np.ndarray,
    heights: np.ndarray,
    q: Factors,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Update every factor in turn, for rows with a `precision` and a precision-weighted `residual`.

    Returns the change in the linear predictor, its variance, and for each component the expected number
    of coefficients in it and their expected total size.
    """
    change, spread = np.zeros(len(precision)), np.zeros(len(precision))
    counts, pieces = np.zeros((2, len(rates))), np.empty((3, 2 * len(rates)))
    total = precision.sum()
    lift = common = 0.0  # what centring takes from every row's `change`, and adds to its `spread`
    for j in range(len(q.mean)):
        first, second = weighted_sums(columns, j, precision)
        center = first / total if centered else 0.0
        curvature = max(second - center * first, 1e-12 * second, 1e-300)
        gradient = dot(columns, j, residual) + lift * first + curvature * q.mean[j]
        mean, variance = gradient / curvature, 1 / curvature
        if j < n_shrunk:
            mean, variance, q.wide[j] = _moments(gradient, curvature, rates, heights, pieces, counts)
        step = mean - q.mean[j]
        add_weighted(columns, j, -step, precision, residual)
        add(columns, j, step, change)
        _add_spread(columns, j, center, variance, spread)
        lift += step * center
        common += variance * center**2
        q.mean[j], q.variance[j], q.gradient[j], q.curvature[j] = mean, variance, gradient, curvature
        q.center[j] = center - columns.shift[j]
    for i in range(len(change)):
        change[i], spread[i] = change[i] - lift, max(spread[i] + common, 0.0)
    return change, spread, counts


@kernel
def draw(
    rng: Generator, q: Factors, n_shrunk: int, rates: np.ndarray, heights: np.ndarray, out: np.ndarray
) -> None:
    """Fill each row of `out` with an independent draw of the coefficients."""
    scratch = np.empty(2 * len(rates))
    for i in range(len(out)):
        for j in range(n_shrunk):
            out[i, j] = draw_coefficient(rng, q.gradient[j], q.curvature[j], rates, heights, scratch)[0]
        for j in range(n_shrunk, len(q.mean)):
            out[i, j] = q.mean[j] + np.sqrt(q.variance[j]) * rng.standard_normal()


@leaf_kernel
def _add_spread(columns: Columns, j: int, center: float, variance: float, spread: np.ndarray) -> None:
    """``spread += variance * ((x_j - center)**2 - center**2)``, which is 0 wherever x_j is."""
    start, stop = extent(columns, j)
    for position in range(start, stop):
        value = columns.values[position]
        spread[row_of(columns.rows, position, start)] += variance * value * (value - 2 * center)


@leaf_kernel
def _moments(
    gradient: float,
    curvature: float,
    rates: np.ndarray,
    heights: np.ndarray,
    pieces: np.ndarray,
    counts: np.ndarray,
) -> tuple[float, float, float]:
    """A factor's mean, variance and `wide`. Its share of each component is added to `counts`."""
    error = 1 / np.sqrt(curvature)
    z = gradient * error
    deepest, total = min(rates[-1] * error - abs(z), 0.0), 0.0
    damping = np.exp(-(deepest**2) / 2)  # every mass is multiplied by it, so that none overflows
    for piece in range(pieces.shape[1]):
        a = rates[piece >> 1] * error + (z if piece & 1 else -z)
        mass = damping * mills(abs(a))
        if a < 0:
            mass = np.sqrt(2 * np.pi) * np.exp((a - deepest) * (a + deepest) / 2) - mass
        pieces[0, piece] = heights[piece >> 1] * mass
        pieces[1, piece], pieces[2, piece] = _excess(a, damping / mass if mass > 0 else 0.0)
        total += pieces[0, piece]
    mean = square = 0.0
    for piece in range(pieces.shape[1]):
        chance = pieces[0, piece] / total
        mean += chance * (-pieces[1, piece] if piece & 1 else pieces[1, piece])
        square += chance * pieces[2, piece]
        counts[0, piece >> 1] += chance
        counts[1, piece >> 1] += chance * pieces[1, piece] * error
    return mean * error, max(square - mean**2, 0.0) / curvature, 1 - (pieces[0, 0] + pieces[0, 1]) / total


@inner_kernel
def _excess(a: float, hazard: float) -> tuple[float, float]:
    """The first two moments of the amount by which a standard normal exceeds `a`, given that it does."""
    if a < 20:
        return hazard - a, 1 - a * (hazard - a)
    ratio = 2 / (a + 3 / (a + 4 / (a + 5 / a)))  # Laplace's continued fraction, where those would cancel
    return 1 / (a + ratio), ratio / (a + ratio)
