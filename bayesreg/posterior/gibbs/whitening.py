"""Moves with the dense parts integrated out.

Given their normal variances, the dense parts add a covariance ``scale**2 * X D X'`` to the noise. Rotated
onto its eigenvectors, the rows are independent again at every scale and sigma. So one decomposition lets
the slab and the hyperparameters move freely many times, and a dense explanation give way to a sparse one.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import kernel
from bayesreg.posterior.gibbs.rows import Rows, combine, correlate, is_tall, reduced
from bayesreg.posterior.gibbs.scalars import draw_variance
from bayesreg.posterior.gibbs.scales import Evidence, update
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
    height, hyper = len(rows.response), state.hyper

    def residual() -> np.ndarray:
        return rows.response - combine(rows.columns, state.slab, height)

    def weights() -> np.ndarray:
        return 1 / (rows.variance * hyper[SIGMA] ** 2 + hyper[SCALE] ** 2 * basis.spectrum)

    for slab_turn in (True, False) if rng.random() < 0.5 else (False, True):
        if slab_turn:
            select(rng, law, rows.reweighted(rows.response, weights()), state, rows.response, 1.0, swaps)
        else:
            evidence = Evidence(
                residual(), np.zeros(height), basis.spectrum, rows.leftover, rows.n_obs, rows.variance
            )
            update(rng, law, state, evidence, False, basis.balance)

    # A draw from the prior, corrected towards the data (Bhattacharya, Chakraborty and Mallick 2016).
    variances = hyper[SCALE] ** 2 * basis.variances
    dense = np.sqrt(variances) * rng.standard_normal(len(variances))
    imitation = combine(rows.columns, dense, height) + rng.normal(
        0, np.sqrt(rows.variance) * hyper[SIGMA], height
    )
    state.dense[:] = dense + variances * correlate(rows.columns, weights() * (residual() - imitation))


@kernel
def _draw_variances(rng: Generator, law: Law, state: State) -> np.ndarray:
    scales, variances = mixture_at(law, state.hyper).scales, np.zeros(len(state.dense))
    for j in range(len(state.narrow)):
        variances[j] = draw_variance(rng, state.dense[j], scales[state.narrow[j]]) / state.hyper[SCALE] ** 2
    return variances
