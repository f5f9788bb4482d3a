"""Two ways to hold a quadratic loss, behind the few operations that coordinate descent needs.

Each pairs with a `state` vector that is linear in the coefficients. `pull` reads one entry of the
negative gradient from it, and `move` updates it when one coefficient changes.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bayesreg.columns import Columns, add_weighted, dot, weighted_sums
from bayesreg.compiled import LEAF_OPTIONS, inner_kernel, leaf_kernel

_STRIP = 512  # rows of the columns that are multiplied together while they are in cache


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


def move_many(quadratic: Any, state: np.ndarray, which: np.ndarray, changes: np.ndarray) -> None:
    """In a kernel: `move` for several coefficients."""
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


@overload(move_many, jit_options=LEAF_OPTIONS, strict=False)
def _move_many(quadratic: Any, state: Any, which: Any, changes: Any) -> Any:
    def by_fours(quadratic: Any, state: Any, which: Any, changes: Any) -> None:
        matrix, rest = quadratic.matrix, len(which) % 4
        for a in range(rest):
            move(quadratic, state, which[a], changes[a])
        for a in range(rest, len(which), 4):  # writing the state costs more than reading a row
            x0, x1, x2, x3 = (
                matrix[which[a]],
                matrix[which[a + 1]],
                matrix[which[a + 2]],
                matrix[which[a + 3]],
            )
            c0, c1, c2, c3 = changes[a], changes[a + 1], changes[a + 2], changes[a + 3]
            for k in range(len(state)):
                state[k] -= c0 * x0[k] + c1 * x1[k] + c2 * x2[k] + c3 * x3[k]

    def singly(quadratic: Any, state: Any, which: Any, changes: Any) -> None:
        for a in range(len(which)):
            move(quadratic, state, which[a], changes[a])

    return by_fours if quadratic.instance_class is Gram else singly


@leaf_kernel
def describe(model: WeightedColumns, known: int, size: int, inverse_mass: float) -> None:
    """Fill in `model` for its members from `known` to `size`. `inverse_mass` is 0 with no intercept."""
    for a in range(known, size):
        total, square = weighted_sums(model.columns, model.members[a], model.weights)
        model.totals[a], model.means[a] = total, total * inverse_mass
        model.diagonal[a] = max(square - total * model.means[a], 1e-12 * square)


@inner_kernel
def extend_gram(
    matrix: np.ndarray, columns: Columns, members: np.ndarray, known: int, weights: np.ndarray
) -> None:
    """Fill in the weighted products of dense columns, for the members from `known` on."""
    n, size = len(weights), len(members)
    if known == size:
        return
    weighted = np.zeros((3, min(n, _STRIP)))
    for a in range(known, size):
        for b in range(a + 1):
            matrix[a, b] = 0.0
    for top in range(0, n, _STRIP):
        height, strip = min(_STRIP, n - top), columns.values[top:]
        for a in range(known, size, 3):
            stop = min(a + 3, size)
            for row in range(stop - a):
                column, weight = strip[members[a + row] * n :], weights[top:]
                for i in range(height):
                    weighted[row, i] = weight[i] * column[i]
            for b in range(0, stop, 3):
                x, y = strip[members[b] * n :], strip[members[min(b + 1, stop - 1)] * n :]
                products = _nine_products(weighted, x, y, strip[members[min(b + 2, stop - 1)] * n :], height)
                for row in range(stop - a):
                    for k in range(min(3, a + row + 1 - b)):
                        matrix[a + row, b + k] += products[3 * row + k]
    for a in range(known, size):
        for b in range(a):
            matrix[b, a] = matrix[a, b]


@leaf_kernel
def _nine_products(rows: np.ndarray, x: np.ndarray, y: np.ndarray, z: np.ndarray, height: int) -> Any:
    """Three `rows` times three vectors: as many sums as stay in registers, for only six readings."""
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for i in range(height):
        a, b, c = rows[0, i], rows[1, i], rows[2, i]
        ax, ay, az = ax + a * x[i], ay + a * y[i], az + a * z[i]
        bx, by, bz = bx + b * x[i], by + b * y[i], bz + b * z[i]
        cx, cy, cz = cx + c * x[i], cy + c * y[i], cz + c * z[i]
    return ax, ay, az, bx, by, bz, cx, cy, cz
