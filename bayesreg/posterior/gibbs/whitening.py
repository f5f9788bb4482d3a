"""Moves with the dense parts integrated out.

Given their normal variances, the dense parts add a covariance ``scale**2 * X D X'`` to the noise. Rotated
onto its eigenvectors, the rows are independent again at every scale and sigma. So one decomposition lets
the slab and the hyperparameters move freely many times, and a dense explanation give way to a sparse one.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import kernel
from bayesreg.posterior.gibbs.rows import Rows, combine, correlate, is_tall, reduced, weighted_residual
from bayesreg.posterior.gibbs.scalars import draw_variance
from bayesreg.posterior.gibbs.scales import MARGINAL, Evidence, update
from bayesreg.posterior.gibbs.selection import select
from bayesreg.posterior.gibbs.state import State, mixture_at
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Law


class Basis(NamedTuple):
    """It holds until some other move changes the dense parts."""

    variances: np.ndarray  # of the dense parts, over scale**2
    spectrum: np.ndarray  # the variance that they add to each rotated row, over scale**2
    balance: float  # a typical entry of the spectrum


def whiten(rng: Generator, law: Law, rows: Rows, state: State) -> tuple[Rows, Basis]:
    """Draw the dense parts' variances, and rotate the rows to suit. They must be dense, or tall."""
    if is_tall(rows):
        rows = reduced(rows)
    variances, roots = _draw_variances(rng, law, state), np.sqrt(rows.weights)
    scaled = rows.stored * np.sqrt(variances)[:, None]
    spectrum, rotation = np.linalg.eigh(scaled.T @ scaled * np.outer(roots, roots))
    rotation *= roots[:, None]
    spectrum = np.maximum(spectrum, 0.0)
    rotated = rows.rotated(np.matmul(rows.stored, rotation, out=scaled), rows.response @ rotation)
    return rotated, Basis(variances, spectrum, spectrum[len(spectrum) // 2])


def whitened_step(rng: Generator, law: Law, rows: Rows, state: State, basis: Basis, swaps: int) -> None:
    """Update the hyperparameters and the slab, in either order, and then draw the dense parts."""
    state.dense[:] = 0.0
    for slab_turn in (True, False) if rng.random() < 0.5 else (False, True):
        if slab_turn:
            weights = _noise_shares(basis.spectrum, rows.variance, state.hyper)
            select(rng, law, rows.reweighted(rows.response, weights), state, swaps)
        else:
            residual = rows.response - combine(rows.columns, state.slab, len(rows.response))
            evidence = Evidence(
                residual, basis.spectrum, basis.balance, 0.0, rows.leftover, rows.n_obs, rows.variance
            )
            update(rng, law, state, evidence, MARGINAL)
    _draw_dense(rows, state, basis, rng.standard_normal(len(state.dense) + len(rows.response)))


@kernel
def _noise_shares(spectrum: np.ndarray, variance: float, hyper: np.ndarray) -> np.ndarray:
    """How much of each rotated row's variance is noise, which is the row's weight."""
    shares, ratio = np.empty(len(spectrum)), hyper[SCALE] ** 2 / (variance * hyper[SIGMA] ** 2)
    for i in range(len(spectrum)):
        shares[i] = 1 / (1 + ratio * spectrum[i])
    return shares


@kernel
def _draw_dense(rows: Rows, state: State, basis: Basis, normals: np.ndarray) -> None:
    """A draw from the prior, corrected towards the data (Bhattacharya, Chakraborty and Mallick 2016)."""
    scale, noise = state.hyper[SCALE], np.sqrt(rows.variance) * state.hyper[SIGMA]
    coef, shares = np.empty(len(state.dense)), _noise_shares(basis.spectrum, rows.variance, state.hyper)
    for j in range(len(coef)):
        state.dense[j] = scale * np.sqrt(basis.variances[j]) * normals[j]
        coef[j] = state.dense[j] + state.slab[j]
    miss = weighted_residual(rows, coef)
    for i in range(len(miss)):
        miss[i] = shares[i] * (miss[i] - noise * normals[len(coef) + i])
    correction = correlate(rows.columns, miss)
    for j in range(len(coef)):
        state.dense[j] += (scale / noise) ** 2 * basis.variances[j] * correction[j]


@kernel
def _draw_variances(rng: Generator, law: Law, state: State) -> np.ndarray:
    scales, variances = mixture_at(law, state.hyper).scales, np.zeros(len(state.dense))
    for j in range(len(state.narrow)):
        variances[j] = draw_variance(rng, state.dense[j], scales[state.narrow[j]]) / state.hyper[SCALE] ** 2
    return variances
