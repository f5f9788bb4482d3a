"""Standardised columns as kernels see them, dense or sparse behind the same few operations."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from bayesreg.compiled import LEAF_OPTIONS, kernel, leaf_kernel


class Columns(NamedTuple):
    """Column `j` is the vector of its stored values, minus ``shift[j]`` in every row.

    Dense columns are stored centred, with no shift. Centring would fill a sparse column, so the
    operations on one column act on its stored values, and leave the shift to their caller.
    """

    values: np.ndarray  # the columns end to end
    rows: np.ndarray | None  # the row of each value, or None when dense
    starts: np.ndarray  # column j is values[starts[j] : starts[j + 1]]
    shift: np.ndarray


def row_of(rows: Any, position: Any, start: Any) -> Any:
    """In a kernel: the row of ``values[position]``, in the column that begins at `start`."""
    raise NotImplementedError


@overload(row_of, jit_options=LEAF_OPTIONS, strict=False)
def _row_of(rows: Any, position: Any, start: Any) -> Any:
    if isinstance(rows, types.NoneType):
        return lambda rows, position, start: position - start
    return lambda rows, position, start: np.uint64(rows[position])


@leaf_kernel
def extent(columns: Columns, j: int) -> tuple[Any, Any]:
    """Where column `j` is stored. Unsigned indices need no check for negatives, so loops vectorise."""
    return np.uint64(columns.starts[j]), np.uint64(columns.starts[np.uint64(j) + np.uint64(1)])


@leaf_kernel
def dot(columns: Columns, j: int, vector: np.ndarray) -> float:
    """``x_j @ vector``."""
    start, stop = extent(columns, j)
    total = 0.0
    for position in range(start, stop):
        total += columns.values[position] * vector[row_of(columns.rows, position, start)]
    return total


@leaf_kernel
def add(columns: Columns, j: int, amount: float, vector: np.ndarray) -> None:
    """``vector += amount * x_j``."""
    start, stop = extent(columns, j)
    for position in range(start, stop):
        vector[row_of(columns.rows, position, start)] += amount * columns.values[position]


@leaf_kernel
def add_weighted(columns: Columns, j: int, amount: float, weights: np.ndarray, vector: np.ndarray) -> None:
    """``vector += amount * weights * x_j``."""
    start, stop = extent(columns, j)
    for position in range(start, stop):
        i = row_of(columns.rows, position, start)
        vector[i] += amount * weights[i] * columns.values[position]


@leaf_kernel
def weighted_sums(columns: Columns, j: int, weights: np.ndarray) -> tuple[float, float]:
    """``weights @ x_j`` and ``weights @ x_j**2``."""
    start, stop = extent(columns, j)
    first = second = 0.0
    for position in range(start, stop):
        term = weights[row_of(columns.rows, position, start)] * columns.values[position]
        first += term
        second += term * columns.values[position]
    return first, second


@kernel
def combine(columns: Columns, coef: np.ndarray, height: int) -> np.ndarray:
    """``X @ coef``, at the cost of the nonzero coefficients."""
    out, shift = np.zeros(height), 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            add(columns, j, coef[j], out)
            shift += coef[j] * columns.shift[j]
    for i in range(height):
        out[i] -= shift
    return out


@kernel
def correlate(columns: Columns, vector: np.ndarray) -> np.ndarray:
    """``vector @ X``."""
    out, total = np.empty(len(columns.shift)), total_of(vector)
    for j in range(len(out)):
        out[j] = dot(columns, j, vector) - columns.shift[j] * total
    return out


@leaf_kernel
def total_of(vector: np.ndarray) -> float:
    """``vector.sum()``, which numba neither vectorises nor compiles quickly."""
    total = 0.0
    for i in range(len(vector)):
        total += vector[i]
    return total
