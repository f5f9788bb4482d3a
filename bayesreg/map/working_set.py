"""The columns that are copied out of X for the kernels, and what is kept of them from call to call."""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.columns import Columns
from bayesreg.compiled import address
from bayesreg.map.cores import Core, GramCore, SparseCore
from bayesreg.map.newton import NewtonCore
from bayesreg.map.quadratic import Gram, WeightedColumns
from bayesreg.map.rungs import Features, Rungs, climb
from bayesreg.problem import Problem
from bayesreg.runtime import require_memory

_OUTDATED = 2**31  # an age at which any Hessian is renewed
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


class _Hessian(NamedTuple):
    """Of some `columns` of a dense X, under some row `weights`. Its `age` is as `NewtonCore` counts it."""

    columns: np.ndarray
    matrix: np.ndarray
    weights: np.ndarray
    age: int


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
        self.level, self._y, self._origin = 0.0, problem.y, 0.0
        if problem.is_gaussian:  # centred here, so that a large mean costs no precision
            y = problem.y - problem.offset
            if problem.fit_intercept:
                typical = y[weights.argmax()]  # a constant y then leaves exact zeros
                self.level = self._origin = typical + weights @ (y - typical)
            self._y = y - self.level
        elif problem.fit_intercept:
            offsets = problem.offset[weights > 0]
            typical = offsets.max() if problem.likelihood.name == "poisson" else np.median(offsets)
            self.level = problem.likelihood.link(weights @ problem.y) - typical
        self.index = np.empty(0, np.intp)
        self._kept = _Hessian(self.index, np.empty((0, 0)), weights, 0)
        self._columns: Columns | None = None

    def become(self, index: np.ndarray) -> None:
        if self._columns is None or not np.array_equal(index, self.index):
            self.index, self._columns = index, None  # frees the old copy first
            self._columns = self.problem.design.columns(index)

    def solve(
        self, coef: np.ndarray, intercept: float, rungs: Rungs, features: Features, max_sweeps: int
    ) -> Batch:
        """Climb from `coef`. It and `features` cover all of X's columns."""
        columns, index, weights = self._columns, self.index, self.problem.design.weights
        assert columns is not None
        active, count = coef[index].nonzero()[0], len(rungs.strength)
        size, room = len(active), min(len(index), 2 * len(active) + 200)
        members, guess = np.empty(room, np.intp), np.zeros(room + 1)
        members[:size], guess[:size] = active, coef[index[active]]
        guess[-1] = 0.0 if self.problem.is_gaussian else intercept  # least squares has profiled it out
        score = weights * self._y
        core = Core(columns, members, np.zeros(room + 1), guess, score, weights, self.inverse_weights)
        kind, work = self._kind_of(core, size)
        budget = max(min(int(_WORK_PER_CALL / (work + 1)), max_sweeps), 1)
        out = np.empty((count, room + 1)), np.empty((count, len(score))), np.empty(count)
        local = Features(*(field[index] for field in features))
        solved, sweeps, size = climb(kind, core, size, rungs, local, budget, *out)

        used, (coefs, scores, losses) = index[members[:size]], (rows[: solved + 1] for rows in out)
        if isinstance(kind, GramCore):
            self._kept = _Hessian(used[: kind.known[0]], kind.gram.matrix, weights, 0)
        elif isinstance(kind, NewtonCore) and kind.hessian is not None:
            self._kept = _Hessian(used[: kind.counts[0]], kind.hessian, kind.model.weights, kind.counts[1])
        return Batch(used, coefs[:, :size], coefs[:, -1] + self._origin, scores, losses, solved, sweeps)

    def _kind_of(self, core: Core, size: int) -> tuple[Any, float]:
        """What settles `core`, whose first `size` members are in use, and the multiplications in a sweep."""
        problem, room, n = self.problem, len(core.members), len(core.score)
        in_use = self.index[core.members[:size]]
        matrix, inherited = (None, False) if problem.design.is_sparse else self._inherit(in_use, room)
        if problem.is_gaussian and matrix is not None:
            if size and not inherited:
                matrix[:size, :size] = problem.design.gram(in_use)
            gram, work = Gram(matrix, np.empty(room)), room * room / 4
            return GramCore(gram, np.empty(room), np.array([size, 0])), work
        weights = self._kept.weights if inherited else core.weights
        model = WeightedColumns(core.columns, core.members, weights.copy(), *np.empty((3, room)))
        work = 3 * len(core.columns.values) * room / (len(self.index) + 1) + 10 * n
        if problem.is_gaussian:
            state = np.append(core.score, core.score.sum())
            return SparseCore(model, state, np.zeros(1, int), problem.fit_intercept), work
        likelihood = address(problem.likelihood.formula), problem.y, problem.fit_intercept
        rows = problem.offset.copy(), np.empty(n), np.array([np.inf])
        counts = np.array([size, self._kept.age, 0] if inherited else [0, _OUTDATED, 0])
        return NewtonCore(*likelihood, *rows, model, matrix, counts), work

    def _inherit(self, columns: np.ndarray, room: int) -> tuple[np.ndarray, bool]:
        """Room for a Hessian, and whether the last call has left its entries for `columns`."""
        if room > 5000:
            require_memory(16.0 * room**2, f"A model of {room // 2:,} columns", "Use a stronger penalty.")
        matrix, size = np.empty((room, room)), len(columns)
        if size == 0:
            return matrix, False
        position = np.full(self.problem.n_features, -1)
        position[self._kept.columns] = np.arange(len(self._kept.columns))
        if inherited := bool((found := position[columns]).min() >= 0):
            matrix[:size, :size] = self._kept.matrix[found].take(found, 1)
        return matrix, inherited
