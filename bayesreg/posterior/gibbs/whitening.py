"""Moves with the dense parts integrated out.

Given their normal variances, the dense parts add a covariance ``scale**2 * X D X'`` to the noise. Rotated
onto its eigenvectors, the rows are independent again at every scale and sigma. So one decomposition lets
the slab and the hyperparameters move freely several times, and a dense explanation give way to a sparse one.
"""

import numpy as np
from numpy.random import Generator

from bayesreg.columns import combine, correlate
from bayesreg.compiled import kernel
from bayesreg.posterior.gibbs.moves import RESCALE, SELECT, make_moves
from bayesreg.posterior.gibbs.rows import Rows, is_reducible, reduced
from bayesreg.posterior.gibbs.scalars import draw_variance
from bayesreg.posterior.gibbs.state import State, mixture_at
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Law


def whiten(rng: Generator, law: Law, rows: Rows, state: State) -> tuple[Rows, np.ndarray]:
    """Rotated rows, and the dense parts' variances over ``scale**2``. `rows` must be dense, or tall.

    Both hold until some other move changes the dense parts.
    """
    if is_reducible(rows):
        rows = reduced(rows)
    scales = mixture_at(law, state.hyper).scales
    variances, roots = (
        _draw_variances(rng, state.dense, scales[state.narrow]) / state.hyper[SCALE] ** 2,
        np.sqrt(rows.weights),
    )
    scaled = rows.stored * np.sqrt(variances)[:, None]
    spectrum, rotation = np.linalg.eigh(scaled.T @ scaled * np.outer(roots, roots))
    rotation *= roots[:, None]
    rotated = rows.rotated(np.matmul(rows.stored, rotation, out=scaled), rows.response @ rotation)
    return rotated._replace(spectrum=np.maximum(spectrum, 0.0)), variances


def whitened_step(
    rng: Generator, law: Law, rows: Rows, state: State, variances: np.ndarray, swaps: int
) -> None:
    """Update the hyperparameters and the slab, in either order, and then draw the dense parts."""
    hyper, height = state.hyper, len(rows.response)

    def noise_shares() -> np.ndarray:
        """How much of each row's variance is noise, which is the row's weight."""
        return 1 / (1 + hyper[SCALE] ** 2 / (rows.variance * hyper[SIGMA] ** 2) * rows.spectrum)

    state.dense[:] = 0.0
    for move in (SELECT, RESCALE) if rng.random() < 0.5 else (RESCALE, SELECT):
        seen = rows.reweighted(rows.response, noise_shares()) if move == SELECT else rows
        make_moves(rng, law, seen, state, np.array([move]), 0, swaps)

    # A draw from the prior, corrected towards the data (Bhattacharya, Chakraborty and Mallick 2016).
    variances, noise = hyper[SCALE] ** 2 * variances, rows.variance * hyper[SIGMA] ** 2
    state.dense[:] = np.sqrt(variances) * rng.standard_normal(len(variances))
    imitation = combine(rows.columns, state.coef, height) + rng.normal(0.0, np.sqrt(noise), height)
    state.dense[:] += (
        variances / noise * correlate(rows.columns, noise_shares() * (rows.response - imitation))
    )


@kernel
def _draw_variances(rng: Generator, dense: np.ndarray, scales: np.ndarray) -> np.ndarray:
    variances = np.zeros(len(dense))
    for j in range(len(scales)):
        variances[j] = draw_variance(rng, dense[j], scales[j])
    return variances
