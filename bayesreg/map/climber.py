"""Following a ladder with a working set.

A batch of rungs is solved on the columns that look likely to matter, then checked against all the
others in one pass. The rungs up to the first that fails are kept, and the columns that failed it join.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bayesreg.compiled import address
from bayesreg.map.descent import ABSOLUTE_VALUE
from bayesreg.map.ladder import Ladder, Solution, Track
from bayesreg.map.rungs import Features, Rungs
from bayesreg.map.scout import Scout
from bayesreg.map.screening import CACHED_ENTRIES, Screen
from bayesreg.map.working_set import WorkingSet
from bayesreg.priors.prox import thresholds
from bayesreg.problem import Problem

PATH_TOLERANCE = 4e-4  # violation of optimality, relative to the penalty
MAX_SWEEPS = 100_000  # for one rung
_BATCH_ENTRIES = 2**23  # of the scores held at once
_BATCH_RUNGS = 30  # between checks of all the columns: more would leave the check too many to doubt


class Climber:
    """Holds a solution, and moves it along ladders. It begins at the fit of the unshrunk columns alone.

    Attributes
    ----------
    null, null_gradient, null_loss, null_curvature
        That first solution, and the negative gradient, the mean loss and a row's mean curvature there.
    spread
        The root mean square of that solution's residuals.
    screen
        What passes over X have shown of the gradients.
    sweeps
        The work done so far.
    """

    def __init__(self, problem: Problem, max_sweeps: int = MAX_SWEEPS) -> None:
        self.problem, self.max_sweeps, self.sweeps = problem, max_sweeps, 0
        self._members = WorkingSet(problem)
        self.screen = Screen(problem.design, self._members.inverse_weights)
        self._size, self._rounding = np.sqrt(problem.design.mean_square), 1e-300
        self._gradient, self._order = np.zeros(problem.n_features), np.arange(problem.n_features)
        self.go_to(Solution(np.zeros(problem.n_features), self._members.level))
        score = self._measure_rows()
        if problem.unshrunk.any() or (problem.offset.any() and not problem.is_gaussian):
            self.fit_support(np.flatnonzero(problem.unshrunk))
            score = self._measure_rows()
        self.null = self.solution
        self.null_gradient = self._gradient = self.screen.gradient(score)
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
        self._gradient = self.null_gradient

    def fit_support(self, support: np.ndarray, lam: float = 0.0, tol: float = 1e-7) -> Track:
        """The lasso on the unshrunk columns and `support` alone; by default, maximum likelihood."""
        factor = np.where(self.problem.penalty_factor == 0, 0.0, np.inf)
        factor[support] = self.problem.penalty_factor[support] * (lam > 0)
        return self.climb(Ladder.lasso(lam), tol, factor)

    def climb(self, ladder: Ladder, tol: Any = PATH_TOLERANCE, factor: np.ndarray | None = None) -> Track:
        """Solve every rung, to one `tol` or to its own.

        `factor` overrides the penalty factors. An infinite one excludes its column.
        """
        return Track.join(list(self.steps(ladder, tol, factor, patient=True)))

    def steps(
        self,
        ladder: Ladder,
        tol: Any = PATH_TOLERANCE,
        factor: np.ndarray | None = None,
        patient: bool = False,
    ) -> Iterator[Track]:
        """`climb` in pieces, for callers that may stop early. A `patient` one may get a single piece."""
        features, kinds = self._plain if factor is None else self._features(factor)
        rungs = self._rungs(ladder, kinds, tol)
        scout, longest = self._set_out(rungs, features, patient)
        at, length, spent, retries = 0, longest, 0, 0
        while at < len(ladder):
            stop = min(at + min(length, longest), len(ladder))
            if scout:
                # A far tighter rung waits until those before it have shown that no column is missing.
                tighter = np.flatnonzero(rungs.tolerance[at:stop] < rungs.tolerance[at] / 100)
                stop = at + int(tighter.min(initial=stop - at))
                scout.recruit(stop - 1, self._coef, shed=retries == 0)
            run = rungs.between(at, stop)
            batch = self._members.solve(self._coef, self._intercept, run, features, self.max_sweeps - spent)
            self.sweeps += batch.sweeps
            good = count = len(batch.coefs)
            if scout:
                good = scout.certify(at, batch.scores)
                self._gradient = scout.gradient

            finished = min(good, batch.solved)
            spent = 0 if finished else spent + max(batch.sweeps, 1)
            kept = finished or int(spent >= self.max_sweeps)
            retries = 0 if kept else retries + 1
            # A nonconvex rung that missed a column is redone from the last good one, lest the miss stick.
            redo = good < count and run.concavity[0] > 0 and retries < 2
            if (resume := min(kept - redo, count - 1)) >= 0:
                self._coef[batch.columns] = batch.coefs[resume]
                self._intercept = float(batch.intercepts[resume])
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

    def _set_out(self, rungs: Rungs, features: Features, patient: bool) -> tuple[Scout | None, int]:
        """A scout, unless every usable column fits in the working set; and the most rungs for a batch."""
        usable = (self._size > 0) & (features.factor < np.inf)
        self._coef[~usable] = 0.0
        eligible = self._order[usable[self._order]]
        entries = len(eligible) * self.problem.design.entries_per_column
        most = max(_BATCH_ENTRIES // len(self.problem.y), 1)
        if entries > CACHED_ENTRIES:
            scout = Scout(self._members, self.screen, rungs, features, eligible, self._gradient)
            return scout, min(_BATCH_RUNGS, most)
        self._members.become(eligible)
        # A batch then costs no pass, only a fixed overhead, to set against climbing too far.
        return None, most if patient else min(max(int(1e6 / (entries + 2e4)), 8), most)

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
        self._rounding = max(self._rounding, 1e-13 * float(scale))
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

    def _rungs(self, ladder: Ladder, kinds: np.ndarray, tol: Any) -> Rungs:
        if ladder.formula is None:
            formula, gates = ABSOLUTE_VALUE, ladder.strength[:, None].repeat(len(kinds), axis=1)
        else:
            formula, steps = address(ladder.formula), np.outer(ladder.strength, kinds[:, 0])
            gates = thresholds(formula, ladder.params, ladder.concavity, steps) / kinds[:, 0]
        level = np.maximum((gates * kinds[:, 1]).min(axis=1, initial=self.spread), 1e-6 * self.spread)
        tolerance = tol * level + self._rounding
        return Rungs(formula, ladder.params, ladder.concavity, ladder.strength, gates, tolerance)
