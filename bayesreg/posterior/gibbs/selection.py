"""Adding, dropping and swapping slab parts, with the values of all of them integrated out.

Given their normal variances, the slab parts are a small ridge regression. A column is judged by what it
adds once the others have adjusted to it, which is what carries a chain among collinear columns.
"""

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, leaf_kernel
from bayesreg.posterior.gibbs.rows import Rows, weighted_residual
from bayesreg.posterior.gibbs.scalars import draw_index, draw_variance, shuffled
from bayesreg.posterior.gibbs.state import Mixture, State, mixture_at, slab_odds
from bayesreg.posterior.gibbs.tableau import Tableau, admit, dismiss, draw_members, empty_tableau, load
from bayesreg.posterior.hyperpriors import SIGMA, Law

_COLLINEAR = 1e6  # the variance inflation beyond which removing a member would leave only rounding error


@inner_kernel
def select(rng: Generator, law: Law, rows: Rows, state: State, swaps: int) -> None:
    """Given the dense parts: offer each column a flip, try `swaps` swaps, and draw the slab's values."""
    mixture, n_shrunk, n_free = mixture_at(law, state.hyper), len(state.wide), len(rows.ridge)
    waiting, ridges = np.empty(len(state.slab), np.int64), np.empty(len(state.slab))
    count = _list_members(state, waiting)
    seats = n_free + min(n_shrunk, 512, max(2**24 // (n_shrunk + 1), 16))  # which bounds time and memory
    if count > seats:
        return
    for j in waiting[:count]:
        if j < n_shrunk:
            ridges[j] = 1 / draw_variance(rng, state.slab[j], mixture.scales[state.wide[j]])
        else:
            ridges[j] = rows.ridge[j - n_shrunk]
        state.slab[j] = 0.0

    precision, target = 1 / (rows.variance * state.hyper[SIGMA] ** 2), weighted_residual(rows, state.dense)
    tableau, size = empty_tableau(rows, target, precision, seats), np.int64(0)
    tasks = shuffled(rng, n_shrunk + swaps if len(mixture.scales) > law.n_narrow else 0)
    scratch, position = np.empty(n_shrunk), np.int64(0)
    while True:
        load(rows, tableau, size, waiting[:count], precision)
        for j in waiting[:count]:
            size = admit(tableau, size, j, ridges[j])
        if position == len(tasks):
            break
        position, leaving, entering, wide, ridge = _next_change(
            rng, mixture, state, tableau, size, tasks, position, scratch
        )
        count = 0
        if entering >= 0:
            waiting[0], count, state.wide[entering], ridges[entering] = entering, 1, wide, ridge
        if leaving >= 0:
            seat, state.wide[leaving] = tableau.seat[leaving], 0
            if tableau.covariance[seat, seat] * precision * rows.curvature[leaving] < _COLLINEAR:
                size = dismiss(tableau, size, seat)
            else:
                tableau, size = empty_tableau(rows, target, precision, seats), np.int64(0)
                count = _list_members(state, waiting)
    draw_members(rng, tableau, size, state.slab)


@leaf_kernel
def _list_members(state: State, out: np.ndarray) -> int:
    """Put the columns that have a slab part in `out`, the free ones first, and count them."""
    count = 0
    for j in range(len(state.slab) - 1, -1, -1):
        if j >= len(state.wide) or state.wide[j]:
            out[count], count = j, count + 1
    return count


@leaf_kernel
def _next_change(
    rng: Generator,
    mixture: Mixture,
    state: State,
    tableau: Tableau,
    size: int,
    tasks: np.ndarray,
    first: int,
    scratch: np.ndarray,
) -> tuple[int, int, int, int, float]:
    """Work through `tasks`, which are columns to flip and higher numbers for swaps, until one is accepted.

    Returns where to go on from, who leaves and who enters (or -1), and the latter's component and ridge.
    """
    n_shrunk, n_free = len(state.wide), len(state.slab) - len(state.wide)
    for position in range(first, len(tasks)):
        j = tasks[position]
        if j < n_shrunk:
            accepted, wide, ridge = _judge_flip(rng, mixture, state, tableau, j)
            if accepted and state.wide[j]:
                return position + 1, j, -1, wide, ridge
            if accepted and size < len(tableau.members):
                return position + 1, -1, j, wide, ridge
        elif size > n_free:
            seat = n_free + int(rng.random() * (size - n_free))
            member, successor = (
                tableau.members[seat],
                _draw_successor(rng, mixture, state, tableau, seat, scratch),
            )
            if successor != member:
                return position + 1, member, successor, state.wide[member], tableau.ridge[seat]
    return len(tasks), -1, -1, 0, 0.0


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
    state.inclusion[j] = 1 - mixture.bulk[-1] / (mixture.idle[state.narrow[j]] * (1 + odds))
    return (rng.random() < odds if seat < 0 else rng.random() * odds < 1), wide, ridge


@leaf_kernel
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
