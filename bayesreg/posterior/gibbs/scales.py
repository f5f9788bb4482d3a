"""Slice updates of the noise and the prior's hyperparameters (Neal 2003).

Thousands of dense parts pin their scale, however little the data say. So besides a move for each slot
there is a stretch, which takes the dense parts along with their scale (Yu and Meng 2011). A slab part
makes up for the change in its column.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.columns import combine
from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.rows import Rows
from bayesreg.posterior.gibbs.scalars import shuffled
from bayesreg.posterior.gibbs.state import Mixture, State, fill_mixture, mixture_at, slab_odds
from bayesreg.posterior.hyperpriors import PROB, SCALE, SIGMA, Law, log_hyperprior

_STRETCH = 5  # one past the slots: the factor by which the dense parts have been multiplied
_WIDTH = 10.0  # of a slice's first bracket, in logarithms


class Evidence(NamedTuple):
    """``residual ~ Normal(stretch * fit, variance * sigma**2 + scale**2 * spectrum)``, row by row."""

    residual: np.ndarray
    spectrum: np.ndarray  # ascending
    fit: float
    leftover: float  # the sum of squares of further rows, which hold only noise
    n_obs: float
    variance: float
    skipped: tuple[int, int]  # moves that this evidence cannot judge


class _Tally(NamedTuple):
    """All that the prior density of the parts depends on."""

    counts: np.ndarray  # of the columns with each narrow and wide component
    sizes: np.ndarray  # the total size of each narrow component's parts
    members: np.ndarray  # a row for each slab part: its component, its value and the dense part's


def recentre(rng: Generator, law: Law, state: State) -> None:
    """Update the prior's hyperparameters given the coefficients, which needs no data."""
    rescale(rng, law, state, Evidence(np.zeros(1), np.zeros(1), 0.0, 0.0, 0.0, 1.0, (SIGMA, _STRETCH)))


@kernel
def log_prior(law: Law, state: State) -> float:
    """The log-density of the hyperparameters and the shrunk columns' parts, up to a constant."""
    return _log_parts(law, _tally(law, state), mixture_at(law, state.hyper), state.hyper, 1.0)


@inner_kernel
def whitened_evidence(rows: Rows, residual: np.ndarray, spectrum: np.ndarray) -> Evidence:
    """The dense parts are integrated out, so their scale cannot move without them."""
    return Evidence(residual, spectrum, 0.0, rows.leftover, rows.n_obs, rows.variance, (SCALE, -1))


@inner_kernel
def gather_evidence(rows: Rows, state: State) -> Evidence:
    """What the data say about sigma, the scale and the stretch."""
    height, moving, held = len(rows.response), np.zeros(len(state.slab)), np.zeros(len(state.slab))
    for j in range(len(held)):
        (held if state.slab[j] else moving)[j] = state.dense[j] + state.slab[j]
    fit, residual = combine(rows.columns, moving, height), combine(rows.columns, held, height)
    for i in range(height):
        residual[i] = rows.response[i] - residual[i]
    if len(rows.spectrum):
        return whitened_evidence(rows, residual, rows.spectrum)

    # A stretch changes the residual only along the fit of what it moves, so one row can stand for all.
    square = product = 0.0
    for i in range(height):
        square += rows.weights[i] * fit[i] ** 2
        product += rows.weights[i] * fit[i] * residual[i]
    slope, leftover = product / square if square > 0 else 0.0, rows.leftover
    for i in range(height):
        leftover += rows.weights[i] * (residual[i] - slope * fit[i]) ** 2
    residual[0] = slope * np.sqrt(square)
    return Evidence(residual[:1], np.zeros(1), np.sqrt(square), leftover, rows.n_obs, rows.variance, (-1, -1))


@kernel
def rescale(rng: Generator, law: Law, state: State, evidence: Evidence) -> None:
    """One slice update for each learned slot, and one stretch."""
    tally, mixture = _tally(law, state), mixture_at(law, state.hyper)
    point, trial = np.empty(_STRETCH + 1), np.empty(_STRETCH + 1)
    for slot in range(len(point)):
        point[slot] = state.hyper[slot] if slot < _STRETCH else 1.0
    for move in shuffled(rng, len(point)):
        if law.learned[SCALE if move == _STRETCH else move] and move not in evidence.skipped:
            _slice(rng, law, tally, mixture, evidence, point, move, trial)
            point, trial = trial, point
    for slot in range(_STRETCH):
        state.hyper[slot] = point[slot]
    for j in range(len(state.wide)):
        state.slab[j] += (1 - point[_STRETCH]) * state.dense[j] if state.wide[j] else 0.0
        state.dense[j] *= point[_STRETCH]


@inner_kernel
def _tally(law: Law, state: State) -> _Tally:
    counts, sizes = np.zeros((law.n_narrow, len(law.nodes))), np.zeros(law.n_narrow)
    members, size = np.empty((len(state.wide), 3)), 0
    for j in range(len(state.wide)):
        counts[state.narrow[j], state.wide[j]] += 1
        sizes[state.narrow[j]] += abs(state.dense[j])
        if state.wide[j]:
            members[size, 0], members[size, 1], members[size, 2] = (
                state.wide[j],
                state.slab[j],
                state.dense[j],
            )
            size += 1
    return _Tally(counts, sizes, members[:size])


@leaf_kernel
def _slice(
    rng: Generator,
    law: Law,
    tally: _Tally,
    mixture: Mixture,
    evidence: Evidence,
    point: np.ndarray,
    move: int,
    trial: np.ndarray,
) -> None:
    """Leave in `trial` a slice sample from the line through `point`. `mixture` is scratch."""
    width = _WIDTH * (3 if move == PROB else 1)  # an empty slab leaves its probability a long left tail
    left = -width * rng.random()
    right, step, level = left + width, 0.0, np.inf
    while True:
        _displace(law, evidence, point, move, step, trial)
        density = _log_parts(law, tally, mixture, trial[:_STRETCH], trial[_STRETCH])
        if move in (SIGMA, _STRETCH):
            density += _log_evidence(evidence, trial)
        if level == np.inf:  # the first visit is to `point` itself
            level = density - rng.standard_exponential()
        elif density > level or step == 0:
            return
        else:
            left, right = (step, right) if step < 0 else (left, step)
        step = left + (right - left) * rng.random() if right - left > 1e-12 else 0.0


@leaf_kernel
def _displace(
    law: Law, evidence: Evidence, point: np.ndarray, move: int, step: float, trial: np.ndarray
) -> None:
    """Set `trial` to `point`, moved by `step` in a logarithm or a logit."""
    for slot in range(len(point)):
        trial[slot] = point[slot]
    trial[move] *= np.exp(step)
    if move == PROB:
        trial[PROB] /= 1 - point[PROB] + trial[PROB]
    if move == _STRETCH:
        trial[SCALE] *= np.exp(step)
        if law.learned[SIGMA]:  # a typical row keeps its total variance, which may be all that the data tell
            noise, typical = point[SIGMA] ** 2, evidence.spectrum[len(evidence.spectrum) // 2]
            factor = np.sqrt((noise + typical * point[SCALE] ** 2) / (noise + typical * trial[SCALE] ** 2))
            for slot in (SIGMA, SCALE, _STRETCH):
                trial[slot] *= factor


@leaf_kernel
def _log_parts(law: Law, tally: _Tally, mixture: Mixture, hyper: np.ndarray, stretch: float) -> float:
    """The log prior, with the Jacobian of the stretch."""
    total = log_hyperprior(law, hyper)
    if total == -np.inf:
        return total
    fill_mixture(law, hyper, mixture)
    (counts, sizes, members), scales = tally, mixture.scales
    for narrow in range(law.n_narrow):
        count = counts[narrow, 0]
        for wide in range(law.n_narrow, len(scales) if len(members) else 0):
            if counts[narrow, wide]:
                count += counts[narrow, wide]
                total += counts[narrow, wide] * np.log(slab_odds(mixture, narrow, wide) / scales[wide])
        if count:
            share, rate = (
                mixture.weights[narrow] / mixture.bulk[-1] * mixture.idle[narrow],
                stretch / scales[narrow],
            )
            total += count * np.log(share * rate) - rate * sizes[narrow]
    for m in range(len(members)):
        total -= abs(members[m, 1] + (1 - stretch) * members[m, 2]) / scales[int(members[m, 0])]
    return total


@leaf_kernel
def _log_evidence(evidence: Evidence, point: np.ndarray) -> float:
    noise = evidence.variance * point[SIGMA] ** 2
    squares, log_determinant, product = evidence.leftover, evidence.n_obs * np.log(noise), 1.0
    for i in range(len(evidence.residual)):
        inflation = 1 + point[SCALE] ** 2 / noise * evidence.spectrum[i]
        squares += (evidence.residual[i] - point[_STRETCH] * evidence.fit) ** 2 / inflation
        product *= inflation
        if product > 1e200:  # one logarithm serves many rows
            log_determinant, product = log_determinant + np.log(product), 1.0
    return -(squares / noise + log_determinant + np.log(product)) / 2
