"""Regularisation paths, in the user's units."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesreg import inputs, lazy
from bayesreg.design import Design
from bayesreg.map.climber import MAX_SWEEPS, PATH_TOLERANCE, Climber
from bayesreg.map.grids import (
    default_lams,
    emptying_value,
    follow,
    ladder_over,
    largest_gradient,
    lead_in,
)
from bayesreg.map.hyper import dial, shape_candidates
from bayesreg.map.ladder import Solution, Track
from bayesreg.map.learn import learn
from bayesreg.map.objective import gradient_at, runs_away
from bayesreg.moments import condensed, is_tall
from bayesreg.priors.base import Penalty, Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.priors.penalties import L1
from bayesreg.problem import Problem, make_problem
from bayesreg.runtime import require_memory


@dataclass(frozen=True)
class Path:
    """Solutions along a sequence of penalties, or of EM stages.

    Attributes
    ----------
    lams
        The penalties. For a prior, `lam` stands for the scale ``sigma**2 / (n * lam)``.
    intercepts, converged
        One for each penalty.
    columns, values
        The columns that any solution uses, and their coefficients: `coefs` without its zero columns.
    saturated
        Whether the path ends early, at a fit that separates the classes.
    """

    lams: np.ndarray
    intercepts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    n_features: int
    converged: np.ndarray
    saturated: bool

    @property
    def coefs(self) -> np.ndarray:
        """The coefficients, a row for each penalty."""
        shape = len(self.lams), self.n_features
        require_memory(8.0 * shape[0] * shape[1], "The path as a dense array", "Use its columns and values.")
        coefs = np.zeros(shape)
        coefs[:, self.columns] = self.values
        return coefs

    @classmethod
    def of(cls, design: Design, lams: np.ndarray, track: Track) -> "Path":
        values = track.values * design.inverse_scale[track.columns]
        intercepts = track.intercepts - values @ design.center[track.columns]
        count = len(track)
        return cls(
            lams[:count],
            intercepts,
            track.columns,
            values,
            track.n_features,
            track.converged,
            count < len(lams),
        )


def path(
    X: Any,
    y: Any,
    prior: Penalty,
    *,
    family: str = "gaussian",
    lams: Any = None,
    sigma: float | None = None,
    tol: float = PATH_TOLERANCE,
    max_iter: int = MAX_SWEEPS,
    **options: Any,
) -> Path:
    """The mode at each of a sequence of penalties, each started from the one before.

    Parameters
    ----------
    prior
        A penalty, whose `lam` the path varies, or a prior, whose first scale it varies.
    family
        "gaussian", "binomial" (y is 0 or 1) or "poisson".
    lams
        The penalties, in any order; results keep it. By default 100, from the empty model down.
    sigma
        The noise, for a prior. By default it is estimated.
    tol
        The violation of optimality allowed on any column, relative to the penalty.
    max_iter
        The most sweeps of coordinate descent at one penalty.
    **options
        `sample_weight`, `offset`, `penalty_factor`, `standardize`, `fit_intercept` and `n_jobs`, as in
        `MAPRegressor`.
    """
    if lazy.is_lazy(X) and family == "gaussian":
        X, y, options["sample_weight"], _ = lazy.condense(
            X, y, options.get("sample_weight"), options.pop("offset", None)
        )
    problem = make_problem(X, y, prior, family=family, **options)
    inputs.require_positive(sigma=sigma, tol=tol, max_iter=max_iter)
    given = None if lams is None else as_lams(lams, prior)
    wanted = None if given is None else np.unique(given)[::-1]
    # Single precision halves the cost of a tall Gram matrix. The data themselves then judge the result.
    for dtype in (np.float32, float) if is_tall(problem) and problem.n_features > 100 else (float,):
        climber = Climber(condensed(problem, dtype), int(max_iter))
        candidates, noise = prepare(climber, prior, sigma)
        strength = noise**2 / problem.n_obs
        grid = default_lams(climber, candidates[0], strength) if wanted is None else wanted
        track = trace(climber, candidates[0], grid, strength, tol)
        if dtype is float or _gradient_error(problem, climber.problem, track.solution(-1)) <= tol * grid[-1]:
            break
    found = Path.of(problem.design, grid, track)
    warn_about(found)
    if given is None or np.array_equal(given, grid):
        return found
    order = np.searchsorted(-grid, -given)
    order = order[order < len(track)]
    pieces = found.lams[order], found.intercepts[order], found.columns, found.values[order]
    return Path(*pieces, found.n_features, found.converged[order], found.saturated)


def oracle(X: Any, y: Any, support: Any, *, family: str = "gaussian", **options: Any) -> Solution:
    """Maximum likelihood on the columns in `support`, as ``(coef, intercept)``.

    `support` is a mask, positions or names. `options` are as in `path`.
    """
    problem = make_problem(X, y, L1(), family=family, **options)
    columns = inputs.as_positions(support, "support", problem.n_features, inputs.column_names(X))
    if len(columns) + problem.fit_intercept > problem.n_obs:
        raise ValueError(
            f"support has {len(columns)} columns, too many for the rows to determine. Give fewer."
        )
    solution = Climber(problem).fit_support(columns, tol=1e-9).solution(0)
    if runs_away(problem, solution, solution.coef.nonzero()[0]):
        raise ValueError(
            "support separates the classes, or the counts of zero, so no maximum exists. Use a prior."
        )
    return Solution(*problem.design.to_user_units(*solution))


def as_lams(lams: Any, penalty: Penalty) -> np.ndarray:
    lams = np.array(lams, float, ndmin=1)
    least = np.finfo(float).tiny if isinstance(penalty, Prior) else 0.0
    if lams.ndim != 1 or len(lams) == 0 or not np.all((lams >= least) & (lams < np.inf)):
        raise ValueError(
            "lams must be a list of one or more finite penalties: not negative, nor 0 for a prior."
        )
    return lams


def prepare(climber: Climber, penalty: Penalty, sigma: float | None) -> tuple[list[Penalty], float]:
    """Versions of `penalty` that lack at most their dial, and the noise that a prior is weighed against."""
    noise = sigma if sigma is not None and climber.problem.is_gaussian else 1.0
    if isinstance(penalty, SpikeSlabLasso) and set(penalty.unset()) - {"spike_scale"}:
        learned = learn(climber, penalty, sigma)
        slab_scale = penalty.slab_scale or max(learned.prior.params()[1], _large_coefficient(climber) / 2)
        return [learned.prior.replace(slab_scale=slab_scale)], learned.sigma or 1.0
    if isinstance(penalty, Prior) and climber.problem.is_gaussian and sigma is None:
        noise = learn(climber, SpikeSlabLasso(), None).sigma or 1.0
    if set(penalty.unset()) <= {dial(penalty)}:
        return [penalty], noise
    return shape_candidates(penalty, _large_coefficient(climber)), noise


def trace(
    climber: Climber,
    penalty: Penalty,
    lams: np.ndarray,
    strength: float,
    tol: float,
    description: str | None = "path",
) -> Track:
    """The track along descending `lams`, reached through stronger ones if they are nonconvex."""
    climber.restart()
    ladder = ladder_over(penalty, lams, strength)
    if ladder.concavity.any() and climber.headroom(ladder[:1])[0] < 0.8:
        if isinstance(penalty, Prior):
            top = max(largest_gradient(climber), 10 * lams[0])
        else:
            top = emptying_value(climber, lambda values: ladder_over(penalty, values, strength))
        if len(values := lead_in(top, lams[0])):
            climber.climb(ladder_over(penalty, values, strength), 10 * tol)
    return follow(climber, ladder, tol, description=description)


def warn_about(found: Path) -> None:
    if found.saturated:
        warnings.warn(
            f"The path stops at lam={found.lams[-1]:.3g}, where the fit separates the classes. "
            "Smaller penalties would only inflate the coefficients.",
            ConvergenceWarning,
            stacklevel=3,
        )
    if len(stuck := found.lams[~found.converged]):
        warnings.warn(
            f"Coordinate descent reached max_iter at {len(stuck)} penalties, the largest being "
            f"lam={stuck[0]:.3g}. Raise max_iter, or end the path sooner.",
            ConvergenceWarning,
            stacklevel=3,
        )


def _large_coefficient(climber: Climber) -> float:
    """The largest coefficient that one column would get alone."""
    problem = climber.problem
    curvature = climber.null_curvature * problem.design.mean_square[problem.shrunk]
    return float(np.max(np.abs(climber.null_gradient[problem.shrunk]) / curvature, initial=0.0)) or 1.0


def _gradient_error(exact: Problem, rounded: Problem, solution: Solution) -> float:
    return float(np.abs(gradient_at(exact, solution) - gradient_at(rounded, solution)).max())
