"""Slice updates of the noise and the prior's hyperparameters (Neal 2003).

Thousands of dense parts pin their scale, however little the data say. So besides a move for each slot
there is a stretch, which takes the dense parts along with their scale (Yu and Meng 2011). A slab part
makes up for the change in its column.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator

from bayesreg.compiled import FASTMATH, inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.rows import Rows, combine
from bayesreg.posterior.gibbs.scalars import shuffled
from bayesreg.posterior.gibbs.state import Mixture, State, fill_mixture, mixture_at, slab_odds
from bayesreg.posterior.hyperpriors import PROB, SCALE, SHAPE, SIGMA, SLAB, Law, log_hyperprior

STRETCH = 5  # one past the slots: the factor by which the dense parts have been multiplied
CENTRED = np.array([SIGMA, SCALE, SLAB, PROB, SHAPE])  # the moves that leave every coefficient alone
MARGINAL = np.array([SIGMA, STRETCH, SLAB, PROB, SHAPE])  # those that suit dense parts integrated out
_EVERY = np.append(CENTRED, STRETCH)
_WIDTH = 2.0  # of a slice's first bracket, in logarithms


class Evidence(NamedTuple):
    """``residual ~ Normal(stretch * fit, variance * sigma**2 + scale**2 * spectrum)``, row by row."""

    residual: np.ndarray = np.zeros(0)
    spectrum: np.ndarray = np.zeros(0)
    balance: float = 0.0  # a typical entry of the spectrum
    fit: float = 0.0
    leftover: float = 0.0  # the sum of squares of further rows, which hold only noise
    n_obs: float = 0.0
    variance: float = 1.0


class _Target(NamedTuple):
    """All that the density of the hyperparameters depends on."""

    law: Law
    evidence: Evidence
    mixture: Mixture  # scratch
    state: State
    members: np.ndarray  # the shrunk columns that have a slab part
    counts: np.ndarray  # of the columns with each narrow and wide component
    sizes: np.ndarray  # the total size of each narrow component's parts


def recentre(rng: Generator, law: Law, state: State) -> None:
    """Update the prior's hyperparameters given the coefficients, which needs no data."""
    update(rng, law, state, Evidence(), CENTRED)


def rescale(rng: Generator, law: Law, rows: Rows, state: State) -> None:
    """Update everything that is learned, and stretch the dense parts."""
    along, norm, across = _project(rows, state)
    evidence = Evidence(
        np.array([along]), np.zeros(1), 0.0, norm, rows.leftover + across, rows.n_obs, rows.variance
    )
    update(rng, law, state, evidence, _EVERY)


@kernel
def update(rng: Generator, law: Law, state: State, evidence: Evidence, moves: np.ndarray) -> None:
    """One slice update along each of `moves` that changes something learned."""
    target, point, trial = _target(law, state, evidence), np.empty(STRETCH + 1), np.empty(STRETCH + 1)
    for slot in range(STRETCH + 1):
        point[slot] = state.hyper[slot] if slot < STRETCH else 1.0
    for index in shuffled(rng, len(moves)):
        if law.learned[SCALE if moves[index] == STRETCH else moves[index]]:
            _slice(rng, target, point, moves[index], trial)
            point, trial = trial, point
    for slot in range(STRETCH):
        state.hyper[slot] = point[slot]
    for j in target.members:
        state.slab[j] += (1 - point[STRETCH]) * state.dense[j]
    for j in range(len(state.dense)):
        state.dense[j] *= point[STRETCH]


@kernel
def log_prior(law: Law, state: State) -> float:
    """The log-density of the hyperparameters and the shrunk columns' parts, up to a constant."""
    nothing = np.empty(0)
    return _log_parts(
        _target(law, state, Evidence(nothing, nothing, 0.0, 0.0, 0.0, 0.0, 1.0)), state.hyper, 1.0
    )


@kernel
def _project(rows: Rows, state: State) -> tuple[float, float, float]:
    """A stretch changes the residual only along the dense parts' fit, so one row can stand for all.

    Returns the other columns' residual along that fit, the fit's length, and the sum of squares across it.
    """
    height, moving, held = len(rows.response), np.zeros(len(state.slab)), np.zeros(len(state.slab))
    for j in range(len(held)):
        (held if state.slab[j] else moving)[j] = state.dense[j] + state.slab[j]
    fit, held_fit = combine(rows.columns, moving, height), combine(rows.columns, held, height)
    square = product = across = 0.0
    for i in range(height):
        square += rows.weights[i] * fit[i] ** 2
        product += rows.weights[i] * fit[i] * (rows.response[i] - held_fit[i])
    slope = product / square if square > 0 else 0.0
    for i in range(height):
        across += rows.weights[i] * (rows.response[i] - held_fit[i] - slope * fit[i]) ** 2
    return slope * np.sqrt(square), np.sqrt(square), across


@inner_kernel
def _target(law: Law, state: State, evidence: Evidence) -> _Target:
    counts, sizes = np.zeros((law.n_narrow, len(law.nodes))), np.zeros(law.n_narrow)
    members, size = np.empty(len(state.wide), np.int64), 0
    for j in range(len(state.narrow)):
        counts[state.narrow[j], state.wide[j]] += 1
        sizes[state.narrow[j]] += abs(state.dense[j])
        if state.wide[j]:
            members[size], size = j, size + 1
    return _Target(law, evidence, mixture_at(law, state.hyper), state, members[:size], counts, sizes)


@leaf_kernel
def _slice(rng: Generator, target: _Target, point: np.ndarray, move: int, trial: np.ndarray) -> None:
    """Leave in `trial` a slice sample along a line through `point`: step out, then shrink."""
    level = _log_density(target, point, move, 0.0, trial) - rng.standard_exponential()
    left = -_WIDTH * rng.random()
    right = left + _WIDTH
    while _log_density(target, point, move, left, trial) > level:
        left -= _WIDTH
    while _log_density(target, point, move, right, trial) > level:
        right += _WIDTH
    while True:
        step = left + (right - left) * rng.random() if right - left > 1e-12 else 0.0
        if _log_density(target, point, move, step, trial) > level or step == 0:
            return
        left, right = (step, right) if step < 0 else (left, step)


@register_jitable(_nrt=False, error_model="numpy", fastmath=FASTMATH)
def _log_density(target: _Target, point: np.ndarray, move: int, step: float, trial: np.ndarray) -> float:
    """Set `trial` to `point` moved by `step`, and give its log-density up to what the move cannot change."""
    for slot in range(len(point)):
        trial[slot] = point[slot]
    trial[move] *= np.exp(step)
    if move == PROB:
        trial[PROB] /= 1 - point[PROB] + trial[PROB]
    if move == STRETCH:
        trial[SCALE] *= np.exp(step)
        if target.law.learned[SIGMA]:  # keep sigma**2 + balance * scale**2, which may be all the data tell
            noise, balance = point[SIGMA] ** 2, target.evidence.balance
            factor = np.sqrt((noise + balance * point[SCALE] ** 2) / (noise + balance * trial[SCALE] ** 2))
            trial[SIGMA] *= factor
            trial[SCALE] *= factor
            trial[STRETCH] *= factor
    total = _log_parts(target, trial[:STRETCH], trial[STRETCH])
    return total + _log_evidence(target.evidence, trial) if move in (SIGMA, STRETCH) else total


@leaf_kernel
def _log_parts(target: _Target, hyper: np.ndarray, stretch: float) -> float:
    """The log prior, with the Jacobian of the stretch."""
    law, _, mixture, state, members, counts, sizes = target
    fill_mixture(law, hyper, mixture)
    total, scales = log_hyperprior(law, hyper), mixture.scales
    for narrow in range(law.n_narrow):
        count = counts[narrow, 0]
        for wide in range(law.n_narrow, len(scales)):
            if counts[narrow, wide]:
                count += counts[narrow, wide]
                total += counts[narrow, wide] * np.log(slab_odds(mixture, narrow, wide) / scales[wide])
        if count:
            share = mixture.weights[narrow] / mixture.bulk[-1] * mixture.idle[narrow]
            total += (
                count * np.log(share * stretch / scales[narrow]) - stretch * sizes[narrow] / scales[narrow]
            )
    for j in members:
        total -= abs(state.slab[j] + (1 - stretch) * state.dense[j]) / scales[state.wide[j]]
    return total


@leaf_kernel
def _log_evidence(evidence: Evidence, point: np.ndarray) -> float:
    noise = evidence.variance * point[SIGMA] ** 2
    squares, log_determinant, product = evidence.leftover, evidence.n_obs * np.log(noise), 1.0
    for i in range(len(evidence.residual)):
        inflation = 1 + point[SCALE] ** 2 / noise * evidence.spectrum[i]
        squares += (evidence.residual[i] - point[STRETCH] * evidence.fit) ** 2 / inflation
        product *= inflation
        if product > 1e200:  # one logarithm serves many rows
            log_determinant, product = log_determinant + np.log(product), 1.0
    return -(squares / noise + log_determinant + np.log(product)) / 2
