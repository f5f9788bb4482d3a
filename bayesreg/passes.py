"""Compiled passes over the user's own X, which is never copied whole or written to.

A dense X arrives as C-ordered `lines`: its columns if it is in Fortran order, else its rows. Each entry
is centred as it is read and summed in double precision, so a column of mean 1e9 loses nothing.

Both product kernels put ``vectors @ (X - origin)`` in `out`, for the columns from `start` to `stop`. If
`out` has a row to spare, that gets ``vectors[0] @ (X - origin)**2``.
"""

import numpy as np

from bayesreg.compiled import kernel

_TILE = 8192  # columns of a row-major X taken together, so that their sums stay in cache


@kernel
def products_by_column(
    lines: np.ndarray, origin: np.ndarray, vectors: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Three vectors to each reading of a column."""
    last = len(vectors) - 1
    for j in range(start, stop):
        column, center = lines[j], origin[j]
        for a in range(0, last + 1, 3):
            b, c = min(a + 1, last), min(a + 2, last)
            first = second = third = square = 0.0
            for i in range(len(column)):
                deviation = column[i] - center
                term = deviation * vectors[a, i]
                first += term
                square += term * deviation
                second += deviation * vectors[b, i]
                third += deviation * vectors[c, i]
            out[a, j], out[b, j], out[c, j] = first, second, third
            if a == 0 and len(out) > len(vectors):
                out[-1, j] = square


@kernel
def products_by_row(
    lines: np.ndarray, origin: np.ndarray, vectors: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Four rows to each writing of the sums."""
    last = len(lines) - 1
    for left in range(start, stop, _TILE):
        right = min(left + _TILE, stop)
        center = origin[left:right]
        for i in range(0, last + 1, 4):
            i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            x0, x1 = lines[i, left:right], lines[i1, left:right]
            x2, x3 = lines[i2, left:right], lines[i3, left:right]
            for a in range(len(out)):
                squared = a == len(vectors)
                v, sums = vectors[0 if squared else a], out[a, left:right]
                v0, v1, v2, v3 = v[i], v[i1] * (i1 > i), v[i2] * (i2 > i1), v[i3] * (i3 > i2)
                for j in range(len(sums)):
                    d0, d1, d2, d3 = (
                        x0[j] - center[j],
                        x1[j] - center[j],
                        x2[j] - center[j],
                        x3[j] - center[j],
                    )
                    if squared:
                        d0, d1, d2, d3 = d0 * d0, d1 * d1, d2 * d2, d3 * d3
                    sums[j] += v0 * d0 + v1 * d1 + v2 * d2 + v3 * d3


@kernel
def gather(
    X: np.ndarray, which: np.ndarray, center: np.ndarray, scale: np.ndarray, first: int, out: np.ndarray
) -> None:
    """Standardise the columns `which` into the rows of `out`, from row `first` of X on."""
    n_rows = out.shape[1]
    height = n_rows if X.strides[0] < X.strides[1] else 16  # a few rows at a time, if rows are contiguous
    for top in range(0, n_rows, height):
        for k in range(len(which)):
            j = which[k]
            shift, factor = center[j], scale[j]
            for i in range(np.uint64(top), np.uint64(min(top + height, n_rows))):
                out[k, i] = (X[np.uint64(first) + i, j] - shift) * factor
