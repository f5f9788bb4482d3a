"""Slice updates of the noise and the prior's hyperparameters (Neal 2003).

With thousands of dense parts, their scale is pinned by their values, however little the data say. So it
is also updated with those parts stretching along (Yu and Meng 2011), and with them integrated out.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, kernel
from bayesreg.posterior.gibbs.rows import Rows, combine
from bayesreg.posterior.gibbs.scalars import shuffled
from bayesreg.posterior.gibbs.state import State, mixture_at, slab_odds
from bayesreg.posterior.hyperpriors import PROB, SCALE, SIGMA, Law, log_hyperprior

_NOTHING = np.zeros(0)
_WIDTH = 2.0  # of a slice's first bracket, in logarithms


class Evidence(NamedTuple):
    """``residual ~ Normal(scale * fit, variance * sigma**2 + scale**2 * spectrum)``, row by row."""

    residual: np.ndarray = _NOTHING
    fit: np.ndarray = _NOTHING
    spectrum: np.ndarray = _NOTHING
    leftover: float = 0.0  # the sum of squares of further rows that hold only noise
    n_obs: float = 0.0
    variance: float = 1.0


def recentre(rng: Generator, law: Law, state: State, rows: Rows | None = None) -> None:
    """Update the hyperparameters given the coefficients. `rows` is needed only to learn the noise."""
    evidence = Evidence()
    if rows is not None:
        residual = rows.response - combine(rows.columns, state.coef, len(rows.response))
        evidence = Evidence(leftover=rows.leftover + rows.weights @ residual**2, n_obs=rows.n_obs)
    update(rng, law, state, evidence, True, 0.0)


def rescale(rng: Generator, law: Law, rows: Rows, state: State) -> None:
    """Update the hyperparameters while the dense parts keep their proportion to the scale."""
    height, before = len(rows.response), state.hyper[SCALE]
    residual = rows.response - combine(rows.columns, state.slab, height)
    fit = combine(rows.columns, state.dense, height) / before
    # Only the residual's part along the fit can be changed, so one row is enough.
    norm = np.sqrt(rows.weights @ fit**2) or 1.0
    along = rows.weights @ (fit * residual) / norm
    leftover = rows.leftover + rows.weights @ (residual - along / norm * fit) ** 2
    evidence = Evidence(
        np.array([along]), np.array([norm * fit.any()]), np.zeros(1), leftover, rows.n_obs, rows.variance
    )
    update(rng, law, state, evidence, False, 0.0)
    state.dense[:] *= state.hyper[SCALE] / before


@kernel
def update(rng: Generator, law: Law, state: State, evidence: Evidence, centred: bool, balance: float) -> None:
    """One slice update of each learned slot. The dense parts' values count only if `centred`.

    The scale moves against sigma so as to keep ``sigma**2 + balance * scale**2``, which may be all that
    the data can tell.
    """
    counts, sizes = _tally(law, state)
    hyper, trial = state.hyper, np.empty(len(state.hyper))
    for slot in shuffled(rng, len(hyper)):
        if not law.learned[slot]:
            continue
        line = law, hyper, slot, balance, trial, counts, sizes, evidence, centred
        level = _log_target(0.0, *line) - rng.standard_exponential()
        left = -_WIDTH * rng.random()
        right = left + _WIDTH
        while _log_target(left, *line) > level:
            left -= _WIDTH
        while _log_target(right, *line) > level:
            right += _WIDTH
        while right - left > 1e-12:
            step = left + (right - left) * rng.random()
            if _log_target(step, *line) > level:
                for i in range(len(hyper)):
                    hyper[i] = trial[i]
                break
            left, right = (step, right) if step < 0 else (left, step)


@kernel
def log_prior(law: Law, state: State) -> float:
    """The log-density of the hyperparameters and the shrunk columns' parts, up to a constant."""
    counts, sizes = _tally(law, state)
    return _log_parts(law, state.hyper, counts, sizes, np.bool_(True))


@inner_kernel
def _tally(law: Law, state: State) -> tuple[np.ndarray, np.ndarray]:
    """How many columns have each pair of components, and the total size of each component's parts."""
    counts, sizes = np.zeros((law.n_narrow, len(law.nodes))), np.zeros(len(law.nodes))
    for j in range(len(state.narrow)):
        counts[state.narrow[j], state.wide[j]] += 1
        sizes[state.narrow[j]] += abs(state.dense[j])
        if state.wide[j]:
            sizes[state.wide[j]] += abs(state.slab[j])
    return counts, sizes


@inner_kernel
def _log_target(
    step: float,
    law: Law,
    hyper: np.ndarray,
    slot: int,
    balance: float,
    trial: np.ndarray,
    counts: np.ndarray,
    sizes: np.ndarray,
    evidence: Evidence,
    centred: bool,
) -> float:
    """The log-density at `trial`, which is set to `hyper` with one slot moved by `step`."""
    for i in range(len(hyper)):
        trial[i] = hyper[i]
    trial[slot] *= np.exp(step)
    if slot == PROB:
        trial[PROB] /= 1 - hyper[PROB] + trial[PROB]
    if slot == SCALE and law.learned[SIGMA]:
        noise = hyper[SIGMA] ** 2
        factor = np.sqrt((noise + balance * hyper[SCALE] ** 2) / (noise + balance * trial[SCALE] ** 2))
        trial[SIGMA], trial[SCALE] = factor * trial[SIGMA], factor * trial[SCALE]
    return _log_parts(law, trial, counts, sizes, centred) + _log_evidence(
        evidence, trial[SIGMA], trial[SCALE]
    )


@inner_kernel
def _log_parts(law: Law, hyper: np.ndarray, counts: np.ndarray, sizes: np.ndarray, centred: bool) -> float:
    total, mixture = log_hyperprior(law, hyper), mixture_at(law, hyper)
    scales = mixture.scales
    for narrow in range(law.n_narrow):
        count = counts[narrow, 0]
        for wide in range(law.n_narrow, len(scales)):
            if counts[narrow, wide]:
                count += counts[narrow, wide]
                total += counts[narrow, wide] * np.log(slab_odds(mixture, narrow, wide) / scales[wide])
        if count:
            share = mixture.weights[narrow] / mixture.bulk * mixture.idle[narrow]
            total += count * np.log(share / scales[narrow] if centred else share)
    for k in range(0 if centred else law.n_narrow, len(scales)):
        total -= sizes[k] / scales[k]
    return total


@inner_kernel
def _log_evidence(evidence: Evidence, sigma: float, scale: float) -> float:
    noise = evidence.variance * sigma**2
    squares, log_determinant, product = evidence.leftover, evidence.n_obs * np.log(noise), 1.0
    for i in range(len(evidence.residual)):
        inflation = 1 + scale**2 / noise * evidence.spectrum[i]
        squares += (evidence.residual[i] - scale * evidence.fit[i]) ** 2 / inflation
        product *= inflation
        if product > 1e200:  # one logarithm serves many rows
            log_determinant, product = log_determinant + np.log(product), 1.0
    return -(squares / noise + log_determinant + np.log(product)) / 2
