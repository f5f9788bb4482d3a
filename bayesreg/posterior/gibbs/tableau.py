"""A small ridge regression, kept solved while columns come and go.

The tableau holds the solution and what every other column would add to it. So a change is judged in
constant time, and paid for only when it is made (the sweep operator; Tipping and Faul 2003).
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.columns import add_weighted, correlate, dot
from bayesreg.compiled import inner_kernel, leaf_kernel
from bayesreg.posterior.gibbs.rows import Rows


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


@inner_kernel
def empty_tableau(rows: Rows, weighted_target: np.ndarray, precision: float, seats: int) -> Tableau:
    gradient, width = correlate(rows.columns, weighted_target), len(rows.curvature)
    seat, curvature = np.empty(width, np.int64), np.empty(width)
    for j in range(width):
        seat[j], gradient[j], curvature[j] = -1, precision * gradient[j], precision * rows.curvature[j]
    members, ridge, mean = np.empty(seats, np.int64), np.empty(seats), np.empty(seats)
    return Tableau(
        members, ridge, mean, np.empty((seats, seats)), np.empty((seats, width)), seat, gradient, curvature
    )


@inner_kernel
def load(rows: Rows, tableau: Tableau, first: int, which: np.ndarray, precision: float) -> None:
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


@leaf_kernel
def admit(tableau: Tableau, size: int, j: int, ridge: float) -> int:
    """Seat column `j`, whose products `load` has put in the next seat. Returns the new size."""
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


@leaf_kernel
def dismiss(tableau: Tableau, size: int, seat: int) -> int:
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
def draw_members(rng: Generator, tableau: Tableau, size: int, coef: np.ndarray) -> None:
    """Draw the members' values into `coef`, each given those after it. This uses up the tableau."""
    for seat in range(size - 1, -1, -1):
        spread = np.sqrt(max(tableau.covariance[seat, seat], 0.0))
        coef[tableau.members[seat]] = value = tableau.mean[seat] + spread * rng.standard_normal()
        if spread > 0:
            _condition(tableau, seat + 1, seat, value)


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
