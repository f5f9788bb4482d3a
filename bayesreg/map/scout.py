"""Choosing the working set along one ladder, when X is too large to be its own."""

import numpy as np

from bayesreg.map.rungs import Features, Rungs
from bayesreg.map.screening import CACHED_ENTRIES, Screen
from bayesreg.map.working_set import WorkingSet

# The share of its gate that a column's gradient must be expected to reach for it to join the working set,
# to stay there, and to be worth a new copy of that set.
_JOIN, _STAY, _RENEW = 0.7, 0.5, 0.95


class Scout:
    """Before a batch of rungs it recruits the columns that look likely to matter. After, it checks the rest.

    The gradients that those checks give predict the next ones.
    """

    def __init__(
        self,
        members: WorkingSet,
        screen: Screen,
        rungs: Rungs,
        features: Features,
        eligible: np.ndarray,
        gradient: np.ndarray,
    ) -> None:
        """`eligible` lists the columns that may be used, in the order in which to consider them."""
        self._members, self._screen, self._rungs, self._features = members, screen, rungs, features
        self._eligible, self._allowed = eligible, np.zeros(len(gradient), bool)
        self._allowed[eligible] = True
        self._seen = [(-1, gradient)]
        self._urgent = np.empty(0, np.intp)

    @property
    def gradient(self) -> np.ndarray:
        """Of every column, at the latest solution."""
        return self._seen[-1][1]

    def recruit(self, rung: int, coef: np.ndarray, shed: bool) -> None:
        """Make the working set the columns in use, and those that will be nearest to their gates."""
        members, index = self._members, self._members.index
        if 2 * len(index) > len(self._eligible):  # screening the rest would save too little
            return members.become(self._eligible)
        needed, nearness = self._allowed & ((coef != 0) | (self._features.factor == 0)), self._nearness(rung)
        in_cache = CACHED_ENTRIES / members.problem.design.entries_per_column
        room = int(max(in_cache, 64) + 3 * np.count_nonzero(needed))
        urgent = self._urgent[:room]
        nearness[urgent] = 1e300 / np.arange(1, len(urgent) + 1)
        nearness[needed] = np.inf
        # After a miss the forecast comes from a wrong turn, and cannot say which columns to let go.
        staying = index[nearness[index] >= (_STAY if shed and len(urgent) == 0 else 0)]
        nearness[index] = 0.0
        if len(index) and self._allowed[index].all() and nearness.max() < _RENEW:
            return
        new = self._eligible[nearness[self._eligible] > _JOIN]
        new = new[np.argsort(-nearness[new], kind="stable")[: room + np.count_nonzero(needed[new])]]
        members.become(np.concatenate([staying, new]))

    def certify(self, first: int, scores: np.ndarray) -> int:
        """How many rungs, from `first` on, leave out no column that they need. Each has a row of `scores`."""
        outside, last = self._allowed.copy(), first + len(scores) - 1
        outside[self._members.index] = False
        if not outside.any():
            return len(scores)
        run = self._rungs.between(first, last + 1)
        passed, self._urgent, gradient = self._screen.judge(scores, run, self._features, outside)
        earlier = [seen for seen in self._seen if seen[0] < last]
        self._seen = [*earlier[-1:], (last, gradient)]
        return passed

    def _nearness(self, rung: int) -> np.ndarray:
        """Each column's predicted gradient over its gate; or -1, if it may not be used."""
        (before, earlier), (last, gradient) = self._seen[0], self._seen[-1]
        level, (factor, kind, _, _) = self._rungs.gates[:, 0], self._features
        if last >= 0 and (span := level[last] - level[max(before, 0)]) < 0:
            # The lasso's gradients are piecewise linear in its penalty.
            gradient = gradient + (gradient - earlier) * min((level[rung] - level[last]) / span, 2.0)
        gates = np.maximum(self._rungs.gates[rung], 1e-100).take(kind) * factor
        return np.where(self._allowed, np.abs(gradient) / np.maximum(gates, 1e-200), -1.0)
