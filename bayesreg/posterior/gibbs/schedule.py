"""How often to make the expensive moves.

Costs come from counting operations, never from a clock, so that a seed gives the same draws on any run.
The constants are seconds on a recent core, and need only be right to a factor of two or so.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.posterior.gibbs.rows import Rows, is_reducible
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Law

_CALL = 5e-5  # Python's share of a move
_COLUMN = 3e-8  # for each column, in a step of scalar arithmetic
_PASS = 1.7e-10  # for each stored entry, in a pass over the columns
_BLAS = 5e-11  # for each multiplication in a matrix product
_EIGEN = 2.5e-10, 6e-8  # for the cube and the square of the side, in an eigendecomposition
_MAX_ROTATED = 2**25  # entries in a chain's own copy of the columns
_MANY_ROWS = 400  # from which a whitening costs too many sweeps to be made often
_WHITENED = 4  # steps on one decomposition; more would be held back by the variances that it fixes


class Schedule(NamedTuple):
    """A cycle is `plain` iterations that sweep, then `whitened` ones on one decomposition."""

    plain: int
    whitened: int
    select_every: int  # plain iterations for each one that also moves the slab
    swaps: int
    reflections: int
    seconds: float  # for an average iteration


def wants_exchanges(rows: Rows, law: Law) -> bool:
    """Whether each plain iteration on these Gaussian rows should begin with an `Exchange`.

    That does part of whitening's work, where whitening is dear.
    """
    height, size = rows.shape
    suited = rows.is_dense and law.n_narrow == 1 and law.learned[SCALE]
    return suited and size > 2 * height and (height >= _MANY_ROWS or size * height > _MAX_ROTATED)


def observe(rows: Rows, state: State) -> np.ndarray:
    """What `plan` goes by, to be averaged over states.

    The number of slab parts; the dense parts' signal over the noise, in each column; and whether
    together they rival the noise, from 0 to 1.
    """
    signal = rows.curvature @ state.dense**2 / state.hyper[SIGMA] ** 2
    height, size = np.maximum(rows.shape, 1)
    return np.array([np.count_nonzero(state.slab), signal / size, min(signal / min(height, size), 1.0)])


def plan(
    rows: Rows, components: int, overhead: float, members: float, coupling: float, denseness: float
) -> Schedule:
    """The schedule for a chain of which `observe` has given the last three arguments."""
    height, size = rows.shape
    one_pass, side = _PASS * len(rows.columns.values), min(height, size)
    reflections, swaps = min(round(1.5 * np.sqrt(coupling)), 3), 1 + int(members / 3)
    sweep = overhead + _CALL + 5 * one_pass + _COLUMN * size * (3 + components / 2)
    sweep += 4 * reflections * (one_pass + _COLUMN * size)

    def selection(column_products: float) -> float:
        return 2 * _COLUMN * size + (1.5 * members + 2) * (column_products + 3 * _PASS * members * size)

    select = selection(0.0 if len(rows.gram) else one_pass)
    select_every = 1 + int(select / (2 * sweep))
    each = sweep + select / select_every
    if not (rows.is_dense or is_reducible(rows)) or side * size > _MAX_ROTATED:
        return Schedule(1, 0, select_every, swaps, reflections, each)

    # Whitening earns its time when the chain is torn between a dense and a sparse explanation, and when
    # the dense parts are so tightly coupled that sweeps crawl.
    share = np.clip(6 * denseness * (1 - denseness) + coupling / 16, 0.15, 3.0)
    rotation = _BLAS * side * size * (side + height / 2) + (_EIGEN[0] * side + _EIGEN[1]) * side**2
    step = overhead / 2 + 3 * _CALL + selection(_PASS * side * size)
    plain = max(2, int((rotation + _WHITENED * max(step - each, 0.0)) / (share * each)))
    seconds = (plain * each + rotation + _WHITENED * step) / (plain + _WHITENED)
    return Schedule(plain, _WHITENED, select_every, swaps, reflections, seconds)
