"""How often to make the expensive moves.

Costs come from counting operations, never from a clock, so that a seed gives the same draws on any run.
The constants are seconds on a recent core, and need only be right to a factor of two or so.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.posterior.gibbs.rows import Rows, is_tall

_CALLS = 1e-4  # Python's share of a move
_PASS = 1.5e-10  # for each stored entry, in a pass over the columns
_BLAS = 5e-11  # for each multiplication in a matrix product
_EIGEN = 4e-10  # for each entry of the cube, in an eigendecomposition
_MAX_WHITENED = 2**25  # entries in a chain's rotated copy of the columns


class Schedule(NamedTuple):
    """A cycle is `plain` iterations that sweep, then `whitened` ones on one decomposition."""

    plain: int
    whitened: int
    select_every: int  # plain iterations for each one that also moves the slab
    swaps: int
    seconds: float  # for an average iteration


def plan(rows: Rows, components: int, members: float, coupling: float, reweighted: bool) -> Schedule:
    """The schedule for a chain that has about `members` slab parts.

    `coupling` is the dense parts' signal over the noise. When it is small, sweeps alone mix well.
    Rows that are `reweighted` at every sweep should not be held for long.
    """
    height, size = rows.shape
    one_pass, side = _PASS * len(rows.columns.values), min(height, size)
    sweep = 2 * _CALLS + 5 * one_pass + size * 3e-8 * (components + 2)

    def selection(column_products: float) -> float:
        return _CALLS + 3e-8 * size + (1.5 * members + 3) * (column_products + 3 * _PASS * members * size)

    select = selection(0.0 if len(rows.gram) else one_pass)
    select_every = int(np.ceil(select / (2 * sweep)))
    plain_cost, swaps = sweep + select / select_every, int(members) + 1
    if not (rows.is_dense or is_tall(rows)) or side * size > _MAX_WHITENED:
        return Schedule(1, 0, select_every, swaps, plain_cost)

    whitened = 3 if reweighted else 8
    rotation = _BLAS * side * size * (side + max(side, height) / 2) + _EIGEN * side**3 + 5e-8 * side**2
    whitened_cost = rotation + whitened * (2 * _CALLS + selection(_PASS * side * size))
    share = np.clip(4 * coupling, 0.15, 2.0)  # time spent whitened, over time spent plain
    plain = max(whitened, int(whitened_cost / (share * plain_cost)))
    return Schedule(
        plain, whitened, select_every, swaps, (plain * plain_cost + whitened_cost) / (plain + whitened)
    )
