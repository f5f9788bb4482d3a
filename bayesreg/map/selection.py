"""Choosing a rung of a ladder: cross-validation, or the extended BIC."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from scipy.special import gammaln

from bayesreg.map.ladder import Track
from bayesreg.moments import Moments, condensed, is_tall, rows_by_fold, with_rows
from bayesreg.problem import Problem
from bayesreg.runtime import parallel_map

RULES = ("cv", "cv1se", "ebic")
Fold = tuple[np.ndarray, np.ndarray]  # the rows' weights in training and in testing
Route = Callable[[Problem], Track]  # follows the penalties that are to be compared
_MAX_REPEATED_ROWS = 10**7
_THREADED_SIZE = 300_000  # entries of X below which starting threads costs more than it saves


@dataclass(frozen=True)
class Selection:
    """A criterion along a path. For cross-validation it is the mean deviance on held-out rows."""

    rule: str
    lams: np.ndarray
    scores: np.ndarray
    standard_errors: np.ndarray  # zero for the extended BIC
    best: int


def make_folds(problem: Problem, cv: Any, groups: Any, random_state: Any) -> list[Fold]:
    """Folds from a number or any scikit-learn splitter. A number treats integer weights as repeats."""
    from sklearn.model_selection import KFold, PredefinedSplit, StratifiedKFold, check_cv  # slow to load

    weights, rows = problem.weights, np.arange(len(problem.y))
    units, classes = weights, problem.likelihood.name == "binomial"
    if problem.shares is not None:
        if not isinstance(cv, Integral):
            raise ValueError("A Dask X is split as it is read, so cv must be a number of folds.")
        cv = PredefinedSplit(problem.shares)
    elif isinstance(cv, Integral):
        if groups is not None:
            raise ValueError("groups needs a splitter that uses them, such as cv=GroupKFold(5).")
        rows = np.flatnonzero(weights)
        if np.all(weights % 1 == 0) and problem.n_obs <= _MAX_REPEATED_ROWS:
            rows, units = np.repeat(rows, weights[rows].astype(int)), np.ones(len(weights))
        fewest = np.bincount(problem.y[rows].astype(int)).min() if classes else len(rows)
        if fewest < 2:
            raise ValueError("Cross-validation needs two rows of each class. Use selection='ebic'.")
        seed = 0 if random_state is None else np.random.default_rng(random_state).integers(2**31)
        cv = (StratifiedKFold if classes else KFold)(min(int(cv), fewest), shuffle=True, random_state=seed)
    splits = check_cv(cv).split(rows[:, None], problem.y[rows], groups)
    folds = [
        (
            units * np.bincount(rows[train], minlength=len(units)),
            units * np.bincount(rows[test], minlength=len(units)),
        )
        for train, test in splits
    ]
    if not (folds := [(train, test) for train, test in folds if train.any() and test.any()]):
        raise ValueError(
            "cv gave no folds with both training and test rows. Give a number above 1, or a splitter."
        )
    return folds


def condense_folds(problem: Problem, folds: list[Fold]) -> tuple[Problem, list[Fold]]:
    """For tall least squares whose test sets partition the rows: few rows for each, from one pass in all."""
    n, p = problem.design.shape
    if not (is_tall(problem) and n > 4 * len(folds) * p):
        return problem, folds
    totals = [sum(test for _, test in folds), *(train + test for train, test in folds)]
    if not np.allclose(np.array(totals), problem.weights):
        return problem, folds
    X, y = problem.design.X, problem.y - problem.offset
    parts = [Moments.of_rows(X[test > 0], y[test > 0], test[test > 0]) for _, test in folds]
    X, y, weights, labels = rows_by_fold(parts)
    return with_rows(problem, X, y, weights), [
        (weights * (labels != k), weights * (labels == k)) for k in range(len(parts))
    ]


def cross_validate(
    problem: Problem, route: Route, lams: np.ndarray, folds: list[Fold], rule: str, n_jobs: int | None
) -> tuple[Track, Selection]:
    """The track on all the rows, and its rung of least held-out deviance.

    For "cv1se" that is the first rung within a standard error of the least.
    """
    if n_jobs is None and problem.design.X.size < _THREADED_SIZE:
        n_jobs = 1
    # All the rows are one more task, which gives five folds an even number to share between two cores.
    tasks = [(problem.weights, None), *folds]
    track, *paths = parallel_map(partial(_fit, problem, route), tasks, n_jobs, "folds")
    # A fold that saturates early repeats its last rung.
    deviances = np.array([path[np.minimum(np.arange(len(track)), len(path) - 1)] for path in paths])
    sizes = [test.sum() for _, test in folds]
    scores = np.average(deviances, axis=0, weights=sizes)
    errors = np.sqrt(np.average((deviances - scores) ** 2, axis=0, weights=sizes) / max(len(folds) - 1, 1))
    best = int(np.argmin(scores))
    if rule == "cv1se":
        best = int(np.argmax(scores <= scores[best] + errors[best]))
    return track, Selection(rule, lams[: len(track)], scores, errors, best)


def extended_bic(problem: Problem, track: Track, lams: np.ndarray, sigma: float | None) -> Selection:
    """``-2 log-likelihood + k log n + 2 log C(p, k)`` (Chen and Chen 2008)."""
    n, p = problem.n_obs, np.count_nonzero(problem.shrunk)
    k = track.count(problem.shrunk)
    if problem.is_gaussian and sigma is None:
        misfit = n * np.log(np.maximum(2 * track.losses, 1e-13 * track.losses[0]) + 1e-300)
    else:
        misfit = 2 * n * track.losses / (sigma or 1.0) ** 2
    # C(p, k) falls again past p / 2, which would reward the full model for being alone.
    half = np.minimum(k, p / 2)
    scores = misfit + k * np.log(n) + 2 * (gammaln(p + 1) - gammaln(half + 1) - gammaln(p - half + 1))
    # With more columns than rows, a large subset can be found to fit anything.
    largest = n / 2 if p < n else n / max(np.log(n), 2)
    best = int(np.argmin(np.where(k <= max(largest, k.min()), scores, np.inf)))
    return Selection("ebic", lams, scores, np.zeros(len(scores)), best)


def _fit(problem: Problem, route: Route, fold: tuple[np.ndarray, np.ndarray | None]) -> Any:
    """Each rung's mean deviance on the test rows; or the track itself, if there are none."""
    train, test = fold
    try:
        problem.likelihood.check(problem.y[train > 0])
    except ValueError as error:
        raise ValueError(f"In one training fold, {error} Or use other folds, or selection='ebic'.") from None
    design = problem.design.reweighted(train, threads=1, outcome=problem.y - problem.offset)
    track = route(condensed(replace(problem, design=design, weights=train)))
    if test is None:
        return track
    rows = np.flatnonzero(test)
    eta = (
        design.apply(track.values, track.columns)[:, rows] + track.intercepts[:, None] + problem.offset[rows]
    )
    limit = np.inf if problem.is_gaussian else 200.0  # keeps a wild Poisson prediction finite
    return problem.likelihood.deviance(np.minimum(eta, limit), problem.y[rows]) @ test[rows] / test.sum()
