"""Adding, dropping and swapping slab parts, with the values of all of them integrated out.

Given their normal variances, the slab parts are a small ridge regression. A tableau holds its solution
and what every other column would add to it, so a move is judged in constant time and paid for only when
it is accepted (Goodnight's sweep operator; Tipping and Faul 2003).
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.columns import add_weighted, dot
from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.posterior.gibbs.rows import Rows, combine, correlate
from bayesreg.posterior.gibbs.scalars import draw_index, draw_variance, shuffled
from bayesreg.posterior.gibbs.state import Mixture, State, mixture_at, slab_odds
from bayesreg.posterior.hyperpriors import SIGMA, Law


class Tableau(NamedTuple):
    """The first `size` seats are taken, and free columns hold the first of those."""

    members: np.ndarray  # by seat: the column,
    ridge: np.ndarray  # its prior precision,
    mean: np.ndarray  # its posterior mean,
    covariance: np.ndarray  # its posterior covariance with other seats,
    coupling: np.ndarray  # and how far its mean falls for a unit of each column
    seat: np.ndarray  # by column: the seat, or -1,
    gradient: np.ndarray  # and the log-likelihood's derivatives with the members integrated out
    curvature: np.ndarray


def capacity(n_shrunk: int) -> int:
    """The most slab parts that a tableau holds. A state with more is left to the sweep."""
    return min(n_shrunk, 512, max(2**24 // (n_shrunk + 1), 16))


def reselect(rng: Generator, law: Law, rows: Rows, state: State, swaps: int) -> None:
    """Move the slab parts, given the dense ones."""
    residual = rows.response - combine(rows.columns, state.dense, len(rows.response))
    select(rng, law, rows, state, residual, 1 / (rows.variance * state.hyper[SIGMA] ** 2), swaps)


def select(
    rng: Generator, law: Law, rows: Rows, state: State, target: np.ndarray, precision: float, swaps: int
) -> None:
    """Fit the slab parts to `target`: offer each column a flip, try `swaps` swaps, and draw the values."""
    n_shrunk, n_columns = len(state.wide), len(state.slab)
    members = np.concatenate([np.arange(n_shrunk, n_columns), state.wide.nonzero()[0]])
    seats = len(rows.ridge) + capacity(n_shrunk)
    if len(members) > seats:
        return
    gradient = correlate(rows.columns, precision * rows.weights * target)
    by_seat = np.empty(seats, np.int64), np.empty(seats), np.empty(seats), np.empty((seats, seats))
    by_column = np.full(n_columns, -1), gradient, precision * rows.curvature
    tableau = Tableau(*by_seat, np.empty((seats, n_columns)), *by_column)
    _select(rng, law, rows, state, tableau, members, precision, swaps)


@kernel
def _select(
    rng: Generator,
    law: Law,
    rows: Rows,
    state: State,
    tableau: Tableau,
    members: np.ndarray,
    precision: float,
    swaps: int,
) -> None:
    mixture, n_shrunk, n_free = mixture_at(law, state.hyper), len(state.wide), len(rows.ridge)
    size = np.int64(0)
    _load(rows, tableau, size, members, precision)
    for j in members:
        if j < n_shrunk:
            size = _admit(
                tableau, size, j, 1 / draw_variance(rng, state.slab[j], mixture.scales[state.wide[j]])
            )
        else:
            size = _admit(tableau, size, j, rows.ridge[j - n_shrunk])
        state.slab[j] = 0.0

    n_wide, scratch, newcomer = len(mixture.scales) - law.n_narrow, np.empty(n_shrunk), np.empty(1, np.int64)
    for task in shuffled(rng, n_shrunk + swaps if n_wide else 0):
        leaving = entering = -1
        if task < n_shrunk:
            accepted, wide, ridge = _judge_flip(rng, mixture, state, tableau, task)
            if accepted and state.wide[task]:
                leaving = task
            elif accepted and size < len(tableau.members):
                entering = task
        elif size > n_free:
            seat = n_free + int(rng.random() * (size - n_free))
            member = tableau.members[seat]
            wide, ridge = state.wide[member], tableau.ridge[seat]
            successor = _draw_successor(rng, mixture, state, tableau, seat, scratch)
            if successor != member:
                leaving, entering = member, successor
        if leaving >= 0:
            size, state.wide[leaving] = _dismiss(tableau, size, tableau.seat[leaving]), 0
        if entering >= 0:
            newcomer[0] = entering
            _load(rows, tableau, size, newcomer, precision)
            size, state.wide[entering] = _admit(tableau, size, entering, ridge), wide

    for seat in range(size - 1, -1, -1):  # each value given those after it
        spread = np.sqrt(max(tableau.covariance[seat, seat], 0.0))
        state.slab[tableau.members[seat]] = value = tableau.mean[seat] + spread * rng.standard_normal()
        if spread > 0:
            _condition(tableau, seat + 1, seat, value)


@leaf_kernel
def _judge_flip(
    rng: Generator, mixture: Mixture, state: State, tableau: Tableau, j: int
) -> tuple[bool, int, float]:
    """Whether column `j` enters or leaves, and with what component and prior precision it would enter."""
    n_narrow, n_wide = len(mixture.idle), len(mixture.scales) - len(mixture.idle)
    seat, wide = tableau.seat[j], state.wide[j]
    if seat < 0:
        wide = n_narrow + (int(rng.random() * n_wide) if n_wide > 1 else 0)
        ridge = 1 / (2 * mixture.scales[wide] ** 2 * rng.standard_exponential())
        variance = 1 / (max(tableau.curvature[j], 0.0) + ridge)
        square = tableau.gradient[j] ** 2 * variance
    else:
        ridge, variance = tableau.ridge[seat], tableau.covariance[seat, seat]
        square = tableau.mean[seat] ** 2 / variance
    prior = n_wide * slab_odds(mixture, state.narrow[j], wide)
    odds = prior * np.sqrt(variance * ridge) * np.exp(min(square / 2, 600.0))
    state.inclusion[j] = 1 - mixture.bulk / (mixture.idle[state.narrow[j]] * (1 + odds))
    return (rng.random() < odds if seat < 0 else rng.random() * odds < 1), wide, ridge


@inner_kernel
def _draw_successor(
    rng: Generator, mixture: Mixture, state: State, tableau: Tableau, seat: int, scratch: np.ndarray
) -> int:
    """The column to hold a seat, drawn from its full conditional: the member, or any outsider."""
    member, ridge, coupling = tableau.members[seat], tableau.ridge[seat], tableau.coupling[seat]
    gradient, curvature, seats = tableau.gradient, tableau.curvature, tableau.seat
    tightness, mean = 1 / tableau.covariance[seat, seat], tableau.mean[seat]
    for j in range(len(scratch)):  # the squared z-score of each column, were the seat empty
        pull = coupling[j] * tightness
        scratch[j] = (gradient[j] + pull * mean) ** 2 / (max(curvature[j], 0.0) + pull * coupling[j] + ridge)
    best = total = 0.0
    for j in range(len(scratch)):
        if scratch[j] > best and (seats[j] < 0 or j == member):
            best = scratch[j]
    for j in range(len(scratch)):
        if scratch[j] > best - 80 and (seats[j] < 0 or j == member):  # the rest are lost in rounding
            spread = 1 / np.sqrt(max(curvature[j], 0.0) + coupling[j] ** 2 * tightness + ridge)
            total += (
                slab_odds(mixture, state.narrow[j], state.wide[member])
                * spread
                * np.exp((scratch[j] - best) / 2)
            )
        scratch[j] = total
    return draw_index(rng, scratch, len(scratch)) if total > 0 else member


@inner_kernel
def _load(rows: Rows, tableau: Tableau, first: int, which: np.ndarray, precision: float) -> None:
    """Put some columns' products with all the others into `coupling`, from seat `first` on."""
    columns, weights, out = rows.columns, rows.weights, tableau.coupling
    if len(rows.gram):
        for m in range(len(which)):
            for j in range(out.shape[1]):
                out[first + m, j] = precision * rows.gram[which[m], j]
        return
    batch = max(1, min(len(which), 2**16 // len(weights)))  # as many vectors as stay in cache
    for start in range(0, len(which), batch):
        count = min(batch, len(which) - start)
        vectors, totals = np.empty((count, len(weights))), np.zeros(count)
        for m in range(count):
            for i in range(len(weights)):
                vectors[m, i] = -columns.shift[which[start + m]] * weights[i]
            add_weighted(columns, which[start + m], 1.0, weights, vectors[m])
            for i in range(len(weights)):
                totals[m] += vectors[m, i]
        for j in range(out.shape[1]):
            for m in range(count):
                out[first + start + m, j] = precision * (
                    dot(columns, j, vectors[m]) - columns.shift[j] * totals[m]
                )


@inner_kernel
def _admit(tableau: Tableau, size: int, j: int, ridge: float) -> int:
    """Seat column `j`, whose products `_load` has put in the next seat. Returns the new size."""
    members, ridges, mean, covariance, coupling, seats, gradient, curvature = tableau
    variance = 1 / (max(curvature[j], 0.0) + ridge)
    members[size], ridges[size], seats[j] = j, ridge, size
    mean[size], covariance[size, size] = variance * gradient[j], variance
    for m in range(size):
        covariance[size, m] = coupling[size, members[m]]  # kept here while the row changes
    for m in range(size):
        _subtract(coupling, size, covariance[size, m], m, len(seats))
    for m in range(size):
        covariance[size, m] = covariance[m, size] = -variance * coupling[m, j]
    for i in range(len(seats)):
        gradient[i] -= mean[size] * coupling[size, i]
        curvature[i] -= variance * coupling[size, i] ** 2
        coupling[size, i] *= variance
    for m in range(size):
        overlap = coupling[m, j]
        mean[m] -= overlap * mean[size]
        _subtract(covariance, m, overlap, size, size)
        _subtract(coupling, m, overlap, size, len(seats))
    return size + 1


@inner_kernel
def _dismiss(tableau: Tableau, size: int, seat: int) -> int:
    """Empty a seat, and move the last member into it. Returns the new size."""
    members, ridges, mean, covariance, coupling, seats, gradient, curvature = tableau
    tightness, last = 1 / covariance[seat, seat], size - 1
    for i in range(len(seats)):
        gradient[i] += tightness * coupling[seat, i] * mean[seat]
        curvature[i] += tightness * coupling[seat, i] ** 2
    for m in range(size):
        if m != seat:
            _subtract(coupling, m, tightness * covariance[seat, m], seat, len(seats))
    _condition(tableau, size, seat, 0.0)

    seats[members[last]] = seat
    seats[members[seat]] = -1
    members[seat], ridges[seat], mean[seat] = members[last], ridges[last], mean[last]
    for i in range(len(seats)):
        coupling[seat, i] = coupling[last, i]
    for m in range(size):
        covariance[m, seat] = covariance[m, last]
    for m in range(size):
        covariance[seat, m] = covariance[last, m]
    return last


@leaf_kernel
def _condition(tableau: Tableau, size: int, seat: int, value: float) -> None:
    """Update the other seats' means and covariance for a known value in `seat`."""
    for m in range(size):
        if m != seat:
            slope = tableau.covariance[seat, m] / tableau.covariance[seat, seat]
            tableau.mean[m] += slope * (value - tableau.mean[seat])
            _subtract(tableau.covariance, m, slope, seat, size)


@leaf_kernel
def _subtract(matrix: np.ndarray, row: int, amount: float, other: int, width: int) -> None:
    """``matrix[row, :width] -= amount * matrix[other, :width]``."""
    target, source = matrix[row], matrix[other]
    for i in range(width):
        target[i] -= amount * source[i]
