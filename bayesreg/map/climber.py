"""Following a ladder with a working set.

A batch of rungs is solved on the columns that look likely to matter, then checked against all the
others in one pass. The rungs up to the first that fails are kept, and the columns that failed it join.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg.compiled import address
from bayesreg.map.descent import ABSOLUTE_VALUE
from bayesreg.map.ladder import Ladder, Solution, Track
from bayesreg.map.rungs import Features, Rungs
from bayesreg.map.screening import Forecast, screen
from bayesreg.map.working_set import WorkingSet
from bayesreg.priors.prox import thresholds
from bayesreg.problem import Problem

PATH_TOLERANCE = 4e-4  # violation of optimality, relative to the penalty
MAX_SWEEPS = 100_000  # for one rung
_BATCH_ENTRIES = 2**23  # of the scores held at once
_BATCH_RUNGS = 30  # between checks of all the columns: more would leave the check too many to doubt
CACHED_ENTRIES = 400_000  # of X that join the working set at once. An X this small is its own working set
_JOIN, _STAY = 0.7, 0.5  # the share of its gate that a column's gradient must be expected to reach


class Climber:
    """Holds a solution, and moves it along ladders. It begins at the fit of the unshrunk columns alone.

    Attributes
    ----------
    null, null_gradient, null_loss, null_curvature
        That first solution, and the negative gradient, the mean loss and a row's mean curvature there.
    spread
        The root mean square of that solution's residuals.
    sweeps
        The work done so far.
    """

    def __init__(self, problem: Problem, max_sweeps: int = MAX_SWEEPS) -> None:
        self.problem, self.max_sweeps, self.sweeps = problem, max_sweeps, 0
        self._members = WorkingSet(problem)
        self._size = np.sqrt(problem.design.mean_square)
        self.go_to(Solution(np.zeros(problem.n_features), self._members.level))
        score = self._measure_rows()
        if problem.unshrunk.any() or (problem.offset.any() and not problem.is_gaussian):
            self._known, self._order = (
                (0 * score, np.zeros(problem.n_features)),
                np.arange(problem.n_features),
            )
            self.fit_support(np.flatnonzero(problem.unshrunk))
            score = self._measure_rows()
        self.null, self.null_gradient = self.solution, problem.design.correlate(score)
        self._known = self._null_known = score, self.null_gradient
        # Columns are always considered in this order, so the order of X's columns does not matter.
        self._order = np.argsort(-np.abs(self.null_gradient))
        self._plain = self._features(problem.penalty_factor)

    @property
    def solution(self) -> Solution:
        """The present solution, on the standardised scale."""
        return Solution(self._coef.copy(), self._intercept)

    def go_to(self, solution: Solution) -> None:
        self._coef, self._intercept = solution.coef.copy(), float(solution.intercept)

    def restart(self) -> None:
        self.go_to(self.null)
        self._known = self._null_known

    def fit_support(self, support: np.ndarray, lam: float = 0.0, tol: float = 1e-7) -> Track:
        """The lasso on the unshrunk columns and `support` alone; by default, maximum likelihood."""
        factor = np.where(self.problem.penalty_factor == 0, 0.0, np.inf)
        factor[support] = self.problem.penalty_factor[support] * (lam > 0)
        return self.climb(Ladder.lasso(lam), tol, factor)

    def climb(self, ladder: Ladder, tol: float = PATH_TOLERANCE, factor: np.ndarray | None = None) -> Track:
        """Solve every rung. `factor` overrides the penalty factors; an infinite one excludes its column."""
        return Track.join(list(self.steps(ladder, tol, factor, patient=True)))

    def steps(
        self,
        ladder: Ladder,
        tol: float = PATH_TOLERANCE,
        factor: np.ndarray | None = None,
        patient: bool = False,
    ) -> Iterator[Track]:
        """`climb` in pieces, for callers that may stop early. A `patient` one may get a single piece."""
        features, kinds = self._plain if factor is None else self._features(factor)
        rungs = self._rungs(ladder, kinds, tol)
        members, design = self._members, self.problem.design
        eligible = (self._size > 0) & (features.factor < np.inf)
        self._coef[~eligible] = 0.0
        forecast = Forecast(self._known[1], rungs.gates, features, eligible)
        n_eligible = np.count_nonzero(eligible)
        whole = n_eligible * design.entries_per_column <= CACHED_ENTRIES
        if whole:
            members.become(self._order[eligible[self._order]])
        longest = _BATCH_RUNGS
        if whole:  # a batch then costs no pass, only a fixed overhead, to set against climbing too far
            longest = (
                len(ladder) if patient else max(int(1e6 / (n_eligible * design.entries_per_column + 2e4)), 8)
            )
        longest = min(longest, max(_BATCH_ENTRIES // design.shape[0], 1))
        at, length, spent, retries = 0, longest, 0, 0
        while at < len(ladder):
            stop = min(at + min(length, longest), len(ladder))
            run = Rungs(rungs.formula, *(field[at:stop] for field in rungs[1:]))
            if not whole:
                needed = eligible & ((self._coef != 0) | (features.factor == 0))
                members.become(
                    self._choose(forecast.nearness(stop - 1), forecast.urgent, needed, retries == 0)
                )
            batch = members.solve(self._coef, self._intercept, run, features, self.max_sweeps - spent)
            self.sweeps += batch.sweeps

            good = count = len(batch.coefs)
            if len(members.index) < n_eligible:
                outside = eligible.copy()
                outside[members.index] = False
                gradient, good, urgent = screen(
                    design, batch.scores, self._known, run, features, outside, members.inverse_weights
                )
                self._known = batch.scores[-1], gradient
                forecast.observe(at + count - 1, gradient, urgent)

            finished = min(good, batch.solved)
            spent = 0 if finished else spent + max(batch.sweeps, 1)
            kept = finished or int(spent >= self.max_sweeps)
            retries = 0 if kept else retries + 1
            # A nonconvex rung that missed a column is redone from the last good one, lest the miss stick.
            redo = good < count and run.concavity[0] > 0 and retries < 2
            if (resume := min(kept - redo, count - 1)) >= 0:
                self._coef[batch.columns], self._intercept = (
                    batch.coefs[resume],
                    float(batch.intercepts[resume]),
                )
            if kept:
                pieces = batch.coefs[:kept], batch.intercepts[:kept], batch.losses[:kept]
                yield Track(len(self._coef), batch.columns, *pieces, np.full(kept, finished > 0))
                at, spent = at + kept, 0
            length = 1 if retries > 1 else 2 * count + 8 if good == count else max(count - good // 2, 4)

    def headroom(self, ladder: Ladder) -> np.ndarray:
        """For each rung, how many times over it holds every shrunk column of `null` at zero."""
        (features, kinds), shrunk = self._plain, self.problem.shrunk
        pressure = np.full(len(kinds), 1e-300)
        np.maximum.at(
            pressure, features.kind[shrunk], np.abs(self.null_gradient[shrunk]) / features.factor[shrunk]
        )
        return (self._rungs(ladder, kinds, 0.0).gates / pressure).min(axis=1)

    def _measure_rows(self) -> np.ndarray:
        problem, weights = self.problem, self.problem.design.weights
        eta = problem.offset + self._intercept
        if self._coef.any():
            eta = problem.predictor(self._coef, self._intercept)
        loss, slope, curvature = problem.likelihood.formula(eta * (weights > 0), (problem.y,))
        self.null_loss, self.spread = float(weights @ loss), float(np.sqrt(weights @ slope**2))
        self.null_curvature = 1.0 if problem.is_gaussian else max(float(weights @ curvature), 1e-12)
        # Gradients cannot be more exact than this. Least squares centres y first.
        scale = self.spread if problem.is_gaussian else np.abs(problem.y).max()
        self._rounding = max(getattr(self, "_rounding", 1e-300), 1e-13 * float(scale))
        return -weights * slope

    def _features(self, factor: np.ndarray) -> tuple[Features, np.ndarray]:
        """The features; and for each kind, its largest factor over curvature and a typical one over size."""
        stiffness = self.null_curvature * self.problem.design.mean_square
        kind, kinds = np.zeros(len(factor), np.uint32), np.array([[1.0, 0.0]])
        shrunk = (stiffness > 0) & (factor > 0) & (factor < np.inf)
        if shrunk.any():
            ratio, per_size = factor[shrunk] / stiffness[shrunk], factor[shrunk] / self._size[shrunk]
            steps, typical = ratio.max(keepdims=True), per_size[0]
            if ratio.min() < steps[0] * (1 - 1e-9):  # eight kinds to each doubling
                levels, kind[shrunk] = np.unique(
                    np.floor(8 * np.log2(steps / ratio) + 1e-6), return_inverse=True
                )
                steps, typical = steps / 2 ** (levels / 8), np.median(per_size)
            kinds = np.column_stack([steps, np.full(len(steps), typical)])
        return Features(factor, kind, self._size, stiffness), kinds

    def _rungs(self, ladder: Ladder, kinds: np.ndarray, tol: float) -> Rungs:
        if ladder.formula is None:
            formula, gates = ABSOLUTE_VALUE, np.outer(ladder.strength, np.ones(len(kinds)))
        else:
            formula, steps = address(ladder.formula), np.outer(ladder.strength, kinds[:, 0])
            gates = thresholds(formula, ladder.params, ladder.concavity, steps) / kinds[:, 0]
        level = np.clip((gates * kinds[:, 1]).min(axis=1), 1e-6 * self.spread, self.spread)
        tolerance = tol * level + self._rounding
        return Rungs(formula, ladder.params, ladder.concavity, ladder.strength, gates, tolerance)

    def _choose(self, nearness: np.ndarray, urgent: np.ndarray, needed: np.ndarray, shed: bool) -> np.ndarray:
        """The next working set: the columns in use, and those nearest to their gates, the nearest first."""
        index, design = self._members.index, self.problem.design
        room = int(max(CACHED_ENTRIES / design.entries_per_column, 64) + np.count_nonzero(needed))
        urgent = urgent[:room]
        nearness[urgent] = 1e300 / np.arange(1, len(urgent) + 1)
        nearness[needed] = np.inf
        index = index[nearness[index] >= (_STAY if shed else 0)]
        nearness[index] = 0.0
        new = self._order[nearness[self._order] > _JOIN]
        new = new[np.argsort(-nearness[new], kind="stable")[: room + np.count_nonzero(needed[new])]]
        return np.concatenate([index, new])
