"""Following a ladder with a working set.

A batch of rungs is solved on the columns that look likely to matter, then checked against all the
others in one pass. The rungs up to the first that fails are kept, and the columns that failed it join.
"""

from collections.abc import Iterator

import numpy as np

from bayesreg.compiled import address
from bayesreg.map.descent import ABSOLUTE_VALUE
from bayesreg.map.ladder import Ladder, Track
from bayesreg.map.rungs import Features, Rungs
from bayesreg.map.screening import screen
from bayesreg.map.working_set import working_set
from bayesreg.priors.prox import thresholds
from bayesreg.problem import Problem

PATH_TOLERANCE = 1e-4  # violation of optimality, relative to the penalty
MAX_SWEEPS = 100_000  # for one rung
_WORK_PER_CALL = 5e8  # multiplications in one compiled call, after which Python can see Ctrl-C
_BATCH_ENTRIES = 2**23  # of the scores held at once
P = dict(first=16, most=40, base=64, grow=1.0, near=0.8, keep=0.6)


class Climber:
    """Holds a solution, and moves it along ladders. It begins at the fit of the unshrunk columns alone.

    Attributes
    ----------
    coef, intercept, loss
        The present solution on the standardised scale, and its mean loss.
    null_gradient, null_loss, null_curvature
        The negative gradient, the loss and the mean curvature of a row where it began.
    """

    def __init__(self, problem: Problem, max_sweeps: int = MAX_SWEEPS) -> None:
        self.problem, self.max_sweeps, self.sweeps = problem, max_sweeps, 0
        self.members = working_set(problem)
        self.coef, self.intercept = np.zeros(problem.n_features), self.members.intercept
        self.size = np.sqrt(problem.design.mean_square)
        self._measure_rows()
        if problem.unshrunk.any() or (problem.offset.any() and not problem.is_gaussian):
            self.score, self.gradient = np.zeros(len(problem.y)), np.zeros(problem.n_features)
            self.climb(Ladder.lasso(1.0), 1e-9, factor=np.where(problem.unshrunk, 0.0, np.inf))
            self._measure_rows()
        self.gradient = self.null_gradient = problem.design.correlate(self.score)
        self.null_loss, self._null = self.loss, (self.coef.copy(), self.intercept, self.score)

    def restart(self, coef: np.ndarray | None = None, intercept: float | None = None) -> None:
        """Go to the given solution, or back to the beginning."""
        if coef is None:
            coef, self.intercept, self.score = self._null
            self.gradient, self.loss = self.null_gradient, self.null_loss
        self.coef = np.where(self.size > 0, coef, 0.0)
        if intercept is not None:
            self.intercept = intercept

    def climb(self, ladder: Ladder, tol: float = PATH_TOLERANCE, factor: np.ndarray | None = None) -> Track:
        """Solve every rung. `factor` overrides the penalty factors; an infinite one excludes its column."""
        return Track.join(list(self.steps(ladder, tol, factor)))

    def steps(
        self, ladder: Ladder, tol: float = PATH_TOLERANCE, factor: np.ndarray | None = None
    ) -> Iterator[Track]:
        """`climb` in pieces, for callers that may stop early."""
        features, kinds = self._features(factor)
        rungs = self._rungs(ladder, kinds, tol)
        members, design = self.members, self.problem.design
        eligible = (self.size > 0) & (features.factor < np.inf)
        self.coef[~eligible] = 0.0
        at, spent, retries, urgent = 0, 0, 0, np.empty(0, np.intp)
        length, longest = P["first"], min(P["most"], max(_BATCH_ENTRIES // design.shape[0], 1))
        while at < len(ladder):
            run = Rungs(rungs.formula, *(field[at : at + min(length, longest)] for field in rungs[1:]))
            self._choose_members(run.gates[-1], features, eligible, urgent, shed=retries == 0)
            index = members.index
            budget = max(min(int(_WORK_PER_CALL / (members.sweep_cost + 1)), self.max_sweeps - spent), 1)
            local = Features(*(field[index] for field in features))
            batch = members.solve(self.coef[index], self.intercept, run, local, budget)
            self.sweeps += batch.sweeps

            outside = eligible.copy()
            outside[index] = False
            count = good = len(batch.coefs)
            known = self.score, self.gradient
            self.gradient, suspects, excess = screen(design, batch.scores, known, run, features, outside)
            self.score, urgent = batch.scores[-1], suspects[:0]
            if len(failed := np.flatnonzero((excess > 0).any(axis=1))):
                good = failed[0]
                urgency = np.where(excess[good] > 0, 1e6 * (1 + excess[good]), excess.max(axis=0))
                urgent = suspects[np.argsort(-urgency, kind="stable")[: np.count_nonzero(urgency > 0)]]

            spent = spent + batch.sweeps if min(good, batch.solved) == 0 else 0
            saturated = good == count and batch.losses[-1] <= members.saturated_loss
            if not (saturated or spent >= self.max_sweeps):
                kept = min(good, batch.solved)
            else:
                kept, spent = max(good, 1), 0
            retries = 0 if kept else retries + 1
            # A nonconvex rung that missed a column is redone from the last good one, lest the miss stick.
            last = (
                kept - 1 if kept < count and good < count and run.concavity[0] > 0 and retries < 2 else kept
            )
            if (last := min(last, count - 1)) >= 0:
                self.coef[index], self.intercept = batch.coefs[last], batch.intercepts[last]
                self.loss = batch.losses[last]
            if kept:
                converged = np.arange(kept) < (kept if saturated else min(good, batch.solved))
                pieces = batch.coefs[:kept], batch.intercepts[:kept], batch.losses[:kept]
                yield Track(len(self.coef), index, *pieces, converged, bool(saturated))
            if saturated:
                return
            at += kept
            length = 2 * length if good == count else max(count - good, length // 2, 4) if retries < 2 else 1

    def gates(self, ladder: Ladder) -> tuple[np.ndarray, np.ndarray]:
        """For each rung and kind of column, the gradient at which it enters; and where it is now."""
        features, kinds = self._features(None)
        shrunk = self.problem.shrunk
        pressure = np.zeros(len(kinds))
        np.maximum.at(
            pressure, features.kind[shrunk], np.abs(self.null_gradient[shrunk]) / features.factor[shrunk]
        )
        return self._rungs(ladder, kinds, 0.0).gates, pressure

    def _measure_rows(self) -> None:
        problem, weights = self.problem, self.problem.design.weights
        eta = np.where(weights > 0, problem.predictor(self.coef, self.intercept), 0.0)
        loss, slope, curvature = problem.likelihood.formula(eta, (problem.y,))
        self.loss, self.score = float(weights @ loss), -weights * slope
        self.null_curvature = 1.0 if problem.is_gaussian else max(float(weights @ curvature), 1e-12)
        self.spread = float(np.sqrt(weights @ slope**2))
        self._rounding = 1e-14 * float(np.sqrt(weights @ problem.y**2)) + 1e-300

    def _features(self, factor: np.ndarray | None) -> tuple[Features, np.ndarray]:
        """The features, and for each kind its largest ratio of factor to curvature and least to size."""
        factor = self.problem.penalty_factor if factor is None else factor
        stiffness = self.null_curvature * self.problem.design.mean_square
        kind, kinds = np.zeros(len(factor), np.intp), np.array([[1.0, 0.0]])
        shrunk = (stiffness > 0) & (factor > 0) & (factor < np.inf)
        if shrunk.any():
            ratio = factor[shrunk] / stiffness[shrunk]
            steps = ratio.max(keepdims=True)
            if ratio.min() < steps[0] * (1 - 1e-9):
                levels, kind[shrunk] = np.unique(
                    np.floor(8 * np.log2(steps / ratio) + 1e-6), return_inverse=True
                )
                steps = steps / 2 ** (levels / 8)
            kinds = np.column_stack(
                [steps, np.full(len(steps), np.median(factor[shrunk] / self.size[shrunk]))]
            )
        return Features(factor, kind, self.size, stiffness), kinds

    def _rungs(self, ladder: Ladder, kinds: np.ndarray, tol: float) -> Rungs:
        if ladder.formula is None:
            formula, gates = ABSOLUTE_VALUE, np.outer(ladder.strength, np.ones(len(kinds)))
        else:
            formula, steps = address(ladder.formula), np.outer(ladder.strength, kinds[:, 0])
            gates = thresholds(formula, ladder.params, ladder.concavity, steps) / kinds[:, 0]
        level = np.clip((gates * kinds[:, 1]).min(axis=1), 1e-4 * self.spread, self.spread)
        return Rungs(
            formula, ladder.params, ladder.concavity, ladder.strength, gates, tol * level + self._rounding
        )

    def _choose_members(
        self, gates: np.ndarray, features: Features, eligible: np.ndarray, urgent: np.ndarray, shed: bool
    ) -> None:
        """Keep the columns in use, and add those nearest to their gates."""
        index = self.members.index
        with np.errstate(divide="ignore", invalid="ignore"):
            nearness = np.abs(self.gradient) / (gates[features.kind] * features.factor)
        needed = eligible & ((self.coef != 0) | (features.factor == 0))
        nearness[~(eligible & (nearness > 0))] = 0.0
        room = P["base"] + int(P["grow"] * np.count_nonzero(needed))
        nearness[urgent[:room]] = 1e300 / np.arange(1, len(urgent[:room]) + 1)
        nearness[needed] = np.inf
        keep = eligible[index]
        if shed and len(stale := np.flatnonzero(nearness[index] < P["keep"])) > len(index) // 4:
            keep[stale] = False
        nearness[index] = 0.0
        new = np.flatnonzero(nearness > P["near"])
        new = new[np.argsort(-nearness[new], kind="stable")[: room + np.count_nonzero(needed[new])]]
        self.members.update(keep, new)
