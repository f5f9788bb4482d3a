"""Least squares on a subset of the columns, updated as columns come and go.

Every column's regression on the subset is kept up to date, so the exact effect of each possible addition,
removal and swap can be read off without fitting it.
"""

from collections.abc import Iterable

import numpy as np

from bayesreg.compiled import kernel
from bayesreg.design import Design

_INDEPENDENT = 1e-9  # the share of a column's variance that the subset must leave for it to join


class Subset:
    """Minimises the weighted mean square of ``target - Z[:, members] @ coef``, which is `error`.

    The `fixed` columns are members throughout.
    """

    def __init__(self, design: Design, target: np.ndarray, fixed: np.ndarray) -> None:
        self.design, weights = design, design.weights
        target = target - weights @ target if design.centered else target
        self.members: list[int] = []
        self._correlations = design.correlate(weights * target)
        # The target is carried as one more column, so its entries follow from the same updates.
        self._gradient = np.append(self._correlations, weights @ target**2)
        self._unexplained = design.mean_square.copy()  # each column's variance given the members
        self._regressions = np.empty((0, design.shape[1] + 1))  # of each column on the members
        self._inverse = np.empty((0, 0))  # of the members' Gram matrix
        self._gram_rows: dict[int, np.ndarray] = {}
        self._floor = np.where(design.mean_square > 0, _INDEPENDENT * design.mean_square, np.inf)
        self.rounding, self._n_fixed = 1e-13 * self.error, 0
        self.become(fixed)
        self._n_fixed = len(self.members)

    @property
    def error(self) -> float:
        return self._gradient[-1]

    @property
    def chosen(self) -> list[int]:
        """The members that are not fixed."""
        return self.members[self._n_fixed :]

    def become(self, columns: Iterable[int]) -> None:
        """Make `columns` the chosen ones, as far as they are independent."""
        columns = [int(j) for j in columns]
        for j in set(self.chosen).difference(columns):
            self.drop(self.members.index(j))
        self._fetch(columns)
        for j in columns:
            self.add(j)

    def gains(self) -> np.ndarray:
        """How much adding each column would lower the error."""
        unexplained = self._unexplained
        return (unexplained > self._floor) * self._gradient[:-1] ** 2 / np.maximum(unexplained, self._floor)

    def costs(self) -> np.ndarray:
        """How much dropping each member would raise the error."""
        size = len(self.members)
        costs = self._regressions[:size, -1] ** 2 / self._inverse.diagonal()[:size]
        costs[: self._n_fixed] = np.inf
        return costs

    def best_swap(self) -> tuple[float, int, int]:
        """The most that one swap would lower the error, the member's position, and the column for it."""
        return _best_swap(*self._arrays(), len(self.members), self._n_fixed, self._floor)

    def add(self, j: int) -> None:
        """Add column `j`, unless the members already span it."""
        if self._unexplained[j] <= self._floor[j]:
            return
        size = len(self.members)
        if size == len(self._inverse):
            self._regressions = np.concatenate(
                [self._regressions, np.empty((size + 16, len(self._gradient)))]
            )
            self._inverse, known = np.empty((2 * size + 16,) * 2), self._inverse
            self._inverse[:size, :size] = known
        if j not in self._gram_rows:
            self._fetch([j])
        _add(*self._arrays(), np.array(self.members, np.intp), j, self._gram_rows[j])
        self.members.append(j)

    def drop(self, position: int) -> None:
        """Remove ``members[position]``. The last member takes its place."""
        _drop(*self._arrays(), len(self.members), position)
        self.members[position] = self.members[-1]
        self.members.pop()

    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self._regressions, self._inverse, self._gradient, self._unexplained

    def _fetch(self, columns: list[int]) -> None:
        if missing := [j for j in columns if j not in self._gram_rows]:
            rows = np.empty((len(missing), len(self._gradient)))
            rows[:, :-1], rows[:, -1] = self.design.gram_rows(np.array(missing)), self._correlations[missing]
            self._gram_rows.update(zip(missing, rows, strict=True))


@kernel
def _add(
    regressions: np.ndarray,
    inverse: np.ndarray,
    gradient: np.ndarray,
    unexplained: np.ndarray,
    members: np.ndarray,
    j: int,
    gram_row: np.ndarray,
) -> None:
    size, pivot = len(members), unexplained[j]
    row = gram_row.copy()  # to become column j's covariances with every column, given the members
    for a in range(size):
        overlap = gram_row[members[a]]
        for c in range(len(row)):
            row[c] -= overlap * regressions[a, c]
    for c in range(len(row)):
        regressions[size, c] = row[c] / pivot
        gradient[c] -= row[-1] * row[c] / pivot
    for c in range(len(unexplained)):
        unexplained[c] -= row[c] * row[c] / pivot
    inverse[size, size] = 1 / pivot
    for a in range(size):
        inverse[a, size] = inverse[size, a] = -regressions[a, j] / pivot
    for a in range(size):
        share = inverse[size, a]
        for c in range(len(row)):
            regressions[a, c] += share * row[c]
        for b in range(size):
            inverse[a, b] += share * pivot * inverse[size, b]


@kernel
def _drop(
    regressions: np.ndarray,
    inverse: np.ndarray,
    gradient: np.ndarray,
    unexplained: np.ndarray,
    size: int,
    position: int,
) -> None:
    row, column, last = regressions[position].copy(), inverse[position].copy(), size - 1
    pivot = column[position]
    for c in range(len(row)):
        gradient[c] += row[-1] * row[c] / pivot
    for c in range(len(unexplained)):
        unexplained[c] += row[c] * row[c] / pivot
    for a in range(size):
        share = column[a] / pivot
        for c in range(len(row)):
            regressions[a, c] -= share * row[c]
        for b in range(size):
            inverse[a, b] -= share * column[b]
        inverse[a, position] = inverse[a, last]
    for c in range(len(row)):
        regressions[position, c] = regressions[last, c]
    for b in range(size):
        inverse[position, b] = inverse[last, b]


@kernel
def _best_swap(
    regressions: np.ndarray,
    inverse: np.ndarray,
    gradient: np.ndarray,
    unexplained: np.ndarray,
    size: int,
    n_fixed: int,
    floor: np.ndarray,
) -> tuple[float, int, int]:
    best, position, column = 0.0, 0, 0
    for a in range(n_fixed, size):
        coef, scale = regressions[a, -1], 1 / inverse[a, a]
        cost = coef * coef * scale
        for c in range(len(unexplained)):
            pull = gradient[c] + regressions[a, c] * scale * coef
            variance = unexplained[c] + regressions[a, c] * regressions[a, c] * scale
            if pull * pull > (best + cost) * variance and variance > floor[c]:
                best, position, column = pull * pull / variance - cost, a, c
    return best, position, column
