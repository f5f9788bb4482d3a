"""The columns that are copied out of X for the kernels, and what is kept of them from call to call."""

from typing import NamedTuple

import numpy as np

from bayesreg.columns import Columns
from bayesreg.compiled import address
from bayesreg.map.cores import Core, GramCore, NewtonCore
from bayesreg.map.quadratic import Gram, WeightedColumns
from bayesreg.map.rungs import Features, Rungs, climb
from bayesreg.problem import Problem
from bayesreg.runtime import require_memory

_WORK_PER_CALL = 1e9  # multiplications in one compiled call, after which Python can see Ctrl-C


class Batch(NamedTuple):
    """Solutions on some `columns` of X. The last is unfinished if there are more than `solved`."""

    columns: np.ndarray
    coefs: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    solved: int
    sweeps: int


class WorkingSet:
    """`index` lists the columns, in the order in which they are considered.

    Attributes
    ----------
    level
        The intercept of a model with no columns, or a safe start for finding it.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, weights = problem, problem.design.weights
        self.inverse_weights = np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 0)
        self.level, self._y, self._offset, self._origin = 0.0, problem.y, problem.offset, 0.0
        if problem.is_gaussian:  # centred here, so that a large mean costs no precision
            y = problem.y - problem.offset
            if problem.fit_intercept:
                typical = y[weights.argmax()]  # a constant y then leaves exact zeros
                self.level = self._origin = typical + weights @ (y - typical)
            self._y, self._offset = y - self.level, np.zeros(len(y))
        elif problem.fit_intercept:
            offsets = problem.offset[weights > 0]
            typical = offsets.max() if problem.likelihood.name == "poisson" else np.median(offsets)
            self.level = problem.likelihood.link(weights @ problem.y) - typical
        self.index = self._gram_columns = np.empty(0, np.intp)
        self._gram = np.empty((0, 0))
        self._columns: Columns | None = None

    def become(self, index: np.ndarray) -> None:
        if self._columns is None or not np.array_equal(index, self.index):
            self.index, self._columns = index, None  # frees the old copy first
            self._columns = self.problem.design.columns(index)

    def solve(
        self, coef: np.ndarray, intercept: float, rungs: Rungs, features: Features, max_sweeps: int
    ) -> Batch:
        """Climb from `coef`. It and `features` cover all of X's columns."""
        problem, columns, index = self.problem, self._columns, self.index
        assert columns is not None
        n, count, weights = len(problem.y), len(rungs.strength), problem.design.weights
        active = coef[index].nonzero()[0]
        size, room = len(active), min(len(index), 2 * len(active) + 200)
        members, guess = np.empty(room, np.intp), np.zeros(room + 1)
        members[:size], guess[:size] = active, coef[index[active]]
        kind: GramCore | NewtonCore
        if problem.is_gaussian and not problem.design.is_sparse:
            gram = self._gram_for(index[active], room)
            kind = GramCore(gram, np.empty(room), np.array([size, 0]), weights, self.inverse_weights)
            work = room * room / 4
        else:
            formula, guess[-1] = address(problem.likelihood.formula), intercept - self._origin
            rows = self._offset.copy(), np.empty(n), np.array([np.inf])
            model = WeightedColumns(columns, members, np.empty(n), *np.empty((3, room)))
            hessian = None if problem.design.is_sparse else _square(room)
            kind = NewtonCore(
                formula, self._y, weights, problem.fit_intercept, *rows, model, hessian, np.zeros(2, int)
            )
            work = 3 * len(columns.values) * room / (len(index) + 1) + 10 * n
        core = Core(columns, members, np.zeros(room + 1), guess, weights * self._y)
        coefs, scores, losses = np.empty((count, room + 1)), np.empty((count, n)), np.empty(count)
        local = Features(*(field[index] for field in features))
        budget = max(min(int(_WORK_PER_CALL / (work + 1)), max_sweeps), 1)
        solved, sweeps, size = climb(
            kind, core, size, self.inverse_weights, rungs, local, budget, coefs, scores, losses
        )
        used, done = index[members[:size]], slice(solved + 1)
        if isinstance(kind, GramCore):
            self._gram_columns, self._gram = used[: kind.known[0]], kind.gram.matrix
        return Batch(
            used,
            coefs[done, :size],
            coefs[done, -1] + self._origin,
            scores[done],
            losses[done],
            solved,
            sweeps,
        )

    def _gram_for(self, columns: np.ndarray, room: int) -> Gram:
        """The Gram matrix of `columns`, with room to grow. Usually the last call has left its entries."""
        matrix, size = _square(room), len(columns)
        if size:
            position = dict(zip(self._gram_columns.tolist(), range(len(self._gram)), strict=False))
            found = np.array([position.get(j, -1) for j in columns.tolist()])
            known = found.min() >= 0
            matrix[:size, :size] = (
                self._gram[found].take(found, 1) if known else self.problem.design.gram(columns)
            )
        return Gram(matrix, np.empty(room))


def _square(room: int) -> np.ndarray:
    if room > 5000:
        require_memory(16.0 * room**2, f"A model of {room // 2:,} columns", "Use a stronger penalty.")
    return np.empty((room, room))
