"""Least squares on a subset of the columns, updated as columns come and go.

Every column's regression on the subset is kept up to date, so the exact effect of each possible addition,
removal and swap can be read off without fitting it.
"""

import numpy as np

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
        self.coef = np.empty(0)
        self.error = float(weights @ target**2)
        self._gradient = design.correlate(weights * target)
        self._unexplained = design.mean_square.copy()  # each column's variance given the members
        self._regressions = np.empty((0, design.shape[1]))  # of each column on the members
        self._inverse = np.empty((0, 0))  # of the members' Gram matrix
        self._gram_rows: dict[int, np.ndarray] = {}
        self._floor = np.where(design.mean_square > 0, _INDEPENDENT * design.mean_square, np.inf)
        self.rounding = 1e-13 * self.error
        for j in fixed:
            self.add(j)
        self._n_fixed = len(self.members)

    @property
    def chosen(self) -> list[int]:
        """The members that are not fixed."""
        return self.members[self._n_fixed :]

    def become(self, columns: np.ndarray) -> None:
        """Make `columns` the chosen ones, as far as they are independent."""
        for j in set(self.chosen).difference(columns):
            self.drop(self.members.index(j))
        for j in columns:
            self.add(j)

    def gains(self) -> np.ndarray:
        """How much adding each column would lower the error."""
        return self._gain(self._gradient, self._unexplained)

    def costs(self) -> np.ndarray:
        """How much dropping each member would raise the error."""
        costs = self.coef**2 / self._inverse.diagonal()
        costs[: self._n_fixed] = np.inf
        return costs

    def swap_gains(self) -> np.ndarray:
        """How much putting each column in the place of each member would lower the error."""
        released = self._regressions / self._inverse.diagonal()[:, None]
        gradient = self._gradient + released * self.coef[:, None]
        return self._gain(gradient, self._unexplained + released * self._regressions) - self.costs()[:, None]

    def add(self, j: int) -> None:
        """Add column `j`, unless the members already span it."""
        pivot, on_members = self._unexplained[j], self._regressions[:, j]
        if pivot <= self._floor[j]:
            return
        if j not in self._gram_rows:
            self._gram_rows[j] = self.design.correlate(
                self.design.weights * self.design.block(np.array([j]))[0]
            )
        row = self._gram_rows[j] - self._gram_rows[j][self.members] @ self._regressions
        direction, step, size = np.append(-on_members, 1.0), self._gradient[j] / pivot, len(self.members)
        regressions, inverse = np.outer(direction / pivot, row), np.outer(direction / pivot, direction)
        regressions[:size] += self._regressions
        inverse[:size, :size] += self._inverse
        self._regressions, self._inverse = regressions, inverse
        self.coef = np.append(self.coef, 0.0) + step * direction
        self.error -= step * step * pivot
        self._gradient -= step * row
        self._unexplained -= row * row / pivot
        self.members.append(int(j))

    def drop(self, position: int) -> None:
        """Remove ``members[position]``."""
        pivot, row = self._inverse[position, position], self._regressions[position]
        others = np.arange(len(self.members)) != position
        direction, step = self._inverse[others, position], self.coef[position] / pivot
        self._regressions = self._regressions[others] - np.outer(direction / pivot, row)
        self._inverse = self._inverse[others][:, others] - np.outer(direction / pivot, direction)
        self.coef = self.coef[others] - step * direction
        self.error += step * step * pivot
        self._gradient += step * row
        self._unexplained += row * row / pivot
        del self.members[position]

    def _gain(self, gradient: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        return (unexplained > self._floor) * gradient**2 / np.maximum(unexplained, self._floor)
