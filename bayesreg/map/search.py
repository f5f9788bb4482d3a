"""Searches over subsets of the columns, for L0 and for a vanishing spike."""

from collections.abc import Callable, Iterable

import numpy as np

from bayesreg.map.climber import Climber
from bayesreg.map.objective import Objective, local_least_squares
from bayesreg.map.subset import Subset

_SMALLEST_GAIN = 1e-6  # relative to the error; less is a tie, which could cycle


def forward_backward(climber: Climber, objective: Objective, max_steps: int) -> tuple[list[float], bool]:
    """Adaptive forward-backward greedy search under L0 (Zhang 2011), from the climber's solution.

    The best column joins while it saves more than its price. After each, members leave if they cost less
    than half of what it saved, and at the end if they cost less than their price. Other likelihoods
    repeat this on their quadratic approximation. Returns the objective's history, and whether it ended.
    """
    problem = objective.problem
    price = 2 * objective.penalty.params()[0] * problem.penalty_factor
    history = [objective.value(climber.solution)]
    while True:
        before = climber.solution
        local, curvature, _ = local_least_squares(problem, before)
        subset = Subset(local.design, local.y - local.offset, np.flatnonzero(problem.unshrunk))
        subset.become(np.flatnonzero(before.coef))
        supports = _greedy_steps(subset, price / curvature, max_steps)
        taken = len(supports)
        # The approximation may fail far from where it was made, so fall back to the earlier steps.
        while supports:
            climber.fit_support(supports[-1], tol=1e-9)
            if (value := objective.value(climber.solution)) < history[-1] - 1e-12 * abs(history[-1]):
                break
            supports = supports[: len(supports) // 2]
            climber.go_to(before)
        if not supports:
            climber.fit_support(np.flatnonzero(before.coef), tol=1e-9)
            return history, True
        history.append(value)
        if (max_steps := max_steps - len(supports)) <= 0 or (problem.is_gaussian and len(supports) == taken):
            return history, max_steps > 0


def _greedy_steps(subset: Subset, price: np.ndarray, max_steps: int) -> list[np.ndarray]:
    supports: list[np.ndarray] = []
    allowance = 0.0
    while len(supports) < max_steps:
        leaving, joining = subset.costs() - price[subset.members], subset.gains() - price
        cheapest, best = leaving.min(initial=np.inf), int(joining.argmax())
        if cheapest < allowance:
            subset.drop(int(leaving.argmin()))
            allowance = max(allowance - max(cheapest, 0.0), 0.0)
        elif joining[best] > subset.rounding:
            subset.add(best)
            allowance = max(joining[best] - price[best], 0.0) / 2  # half the saving, net of a price
        else:
            break
        supports.append(np.array(subset.members, np.intp))
    return supports


class SwapSearch:
    """Looks for the subset with the highest ``score(size, error)`` by additions, removals and swaps."""

    def __init__(self, subset: Subset, score: Callable[[int, float], float], largest: int) -> None:
        self.subset, self.score, self.largest = subset, score, largest

    def from_each(self, starts: Iterable[np.ndarray]) -> list[int]:
        """The best subset reached from any of `starts`."""
        found: list[tuple[float, list[int]]] = []
        for start in starts:
            self._best: tuple[float, list[int]] = (0.0, [])
            self.subset.become(start)
            while len(self.subset.chosen) > max(len(self._best[1]) - 10, 0):
                self._record()
                self.subset.drop(int(self.subset.costs().argmin()))
            # Signals can mask each other, so each round looks several sizes beyond the best, then back.
            while not any(set(self._best[1]) == set(members) for _, members in found):
                found.append(self._best)
                self.subset.become(self._best[1])
                self._swap()
                while len(self.subset.chosen) < self._reach() and (gains := self.subset.gains()).max() > 0:
                    self.subset.add(int(gains.argmax()))
                    self._swap()
                while len(self.subset.chosen) > max(len(self._best[1]) - 2, 0):
                    self.subset.drop(int(self.subset.costs().argmin()))
                    self._swap()
        return max(found, key=lambda pair: pair[0])[1]

    def _reach(self) -> int:
        size = len(self._best[1])
        return min(self.largest, size + 4 + min(size // 2, 12))

    def _swap(self) -> None:
        subset = self.subset
        for _ in range(4 * len(subset.chosen)):
            gain, position, column = subset.best_swap()
            if gain <= _SMALLEST_GAIN * subset.error + subset.rounding:
                break
            subset.drop(position)
            subset.add(column)
        self._record()

    def _record(self) -> None:
        if (score := self.score(len(self.subset.chosen), self.subset.error)) > self._best[0] + 1e-6:
            self._best = score, self.subset.chosen
