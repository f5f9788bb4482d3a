"""Two ways to hold a quadratic loss, behind the two operations that coordinate descent needs.

Each pairs with a `state` vector that is linear in the coefficients. `pull` reads one entry of the
negative gradient from it, and `move` updates it when one coefficient changes.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bayesreg.columns import Columns, add_weighted, dot
from bayesreg.compiled import LEAF_OPTIONS


class Gram(NamedTuple):
    """The Hessian itself. The state is the negative gradient, so a step costs nothing in rows."""

    matrix: np.ndarray
    diagonal: np.ndarray


class WeightedColumns(NamedTuple):
    """Weighted least squares with the intercept profiled out.

    The state is the weighted residual of each row, followed by their sum.
    """

    columns: Columns
    members: np.ndarray  # the columns in use
    weights: np.ndarray
    totals: np.ndarray  # weights @ column
    means: np.ndarray  # what the intercept takes from each column
    diagonal: np.ndarray


def pull(quadratic: Any, state: np.ndarray, j: int) -> float:
    """In a kernel: entry `j` of the negative gradient."""
    raise NotImplementedError


def move(quadratic: Any, state: np.ndarray, j: int, change: float) -> None:
    """In a kernel: account for adding `change` to coefficient `j`."""
    raise NotImplementedError


@overload(pull, jit_options=LEAF_OPTIONS, strict=False)
def _pull(quadratic: Any, state: Any, j: Any) -> Any:
    if quadratic.instance_class is Gram:
        return lambda quadratic, state, j: state[j]
    return lambda quadratic, state, j: (
        dot(quadratic.columns, quadratic.members[j], state) - quadratic.means[j] * state[-1]
    )


@overload(move, jit_options=LEAF_OPTIONS, strict=False)
def _move(quadratic: Any, state: Any, j: Any, change: Any) -> Any:
    def move_gradient(quadratic: Any, state: Any, j: Any, change: Any) -> None:
        for k in range(len(state)):
            state[k] -= change * quadratic.matrix[j, k]

    def move_residual(quadratic: Any, state: Any, j: Any, change: Any) -> None:
        add_weighted(quadratic.columns, quadratic.members[j], -change, quadratic.weights, state)
        state[-1] -= change * quadratic.totals[j]

    return move_gradient if quadratic.instance_class is Gram else move_residual
