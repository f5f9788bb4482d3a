"""What the theory of nonconvex regularization lets a user check."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from bayesreg import inputs
from bayesreg.design import make_design
from bayesreg.map.climber import Climber
from bayesreg.map.composite import composite_descent
from bayesreg.map.ladder import Solution
from bayesreg.map.objective import Objective, local_least_squares, rows_at, tamed, violation
from bayesreg.priors.base import Penalty, Prior


@dataclass(frozen=True)
class NormalMeans:
    """The mode of one mean, as a function of the sample mean: call it on `z`.

    Attributes
    ----------
    threshold
        The largest ``|z|`` that gives zero. If `unique`, it is ``slope(0) * step``.
    concavity
        The largest ``-curvature``, which for a prior is the largest ``Var[1/v | t]``.
    unique
        Whether ``concavity * step < 1``. Then there is one local mode, and the rule is continuous.
    """

    penalty: Penalty
    step: float
    threshold: float
    concavity: float
    unique: bool

    def __call__(self, z: Any) -> Any:
        return self.penalty.prox(z, self.step)


def normal_means(prior: Penalty, n: float = 1, sigma: float = 1.0) -> NormalMeans:
    """The thresholding rule for the mean of `n` observations with noise `sigma`.

    A penalty's objective is already divided by `n`, so its rule depends on neither.
    """
    inputs.require_positive(n=n, sigma=sigma)
    step = sigma**2 / n if isinstance(prior, Prior) else 1.0
    concavity = _largest_concavity(prior)
    return NormalMeans(prior, step, float(prior.threshold(step)), concavity, concavity * step < 1)


def _largest_concavity(prior: Penalty) -> float:
    t = np.append(0.0, np.geomspace(1e-12, 1e12, 20_001))
    slope = prior.slope(t)
    bend = -np.nan_to_num(prior.curvature(t), nan=-np.inf, neginf=-np.inf)
    # A slope that drops at a kink has infinite concavity there, and shows as a drop beyond any curvature.
    with np.errstate(invalid="ignore"):
        drops = slope[:-1] - slope[1:] - 2 * np.maximum(bend[:-1], bend[1:]) * np.diff(t)
    return np.inf if np.isinf(slope[0]) or np.any(drops > 1e-6 * slope[0]) else float(bend.max()) + 0.0


@dataclass(frozen=True)
class ModeCheck:
    """Evidence that a fit is the mode. All of it is on the scale that the prior sees.

    Attributes
    ----------
    optimality_residual
        The largest violation of the first-order conditions, on any column.
    least_curvature, locally_convex
        The least eigenvalue of the objective's Hessian on the support, and whether it is positive.
    distances, objective_gaps
        For each random start, how far from the fit it ended (largest coefficient difference), and how
        much higher its objective is. A negative gap is a better mode than the fit.
    starts_agree
        Whether every start ended at the fit.
    """

    optimality_residual: float
    least_curvature: float
    locally_convex: bool
    distances: np.ndarray
    objective_gaps: np.ndarray
    starts_agree: bool


def check_mode(
    fit: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    offset: Any = None,
    n_starts: int = 10,
    random_state: Any = 0,
) -> ModeCheck:
    """Examine a fitted `MAPRegressor` or `MAPClassifier` on the data that it was fitted to.

    The starts are random points of the L1 ball of the fit's `radius`, or else of twice its own norm.
    """
    fit._new_rows(X)
    twin = clone(fit)
    problem = twin._problem(X, y, sample_weight, offset)
    fit._require_same_model(twin)
    design = problem.design
    objective = Objective(problem, fit.prior_, getattr(fit, "sigma_", 1.0))
    mode = Solution(design.to_standard_units(fit.coef_), fit.intercept_ + design.center @ fit.coef_)

    climber = Climber(problem)
    radius = fit.radius or 2 * np.abs(mode.coef).sum() or climber.spread
    rng = np.random.default_rng(random_state)
    ends = [_descend(fit, objective, climber, _random_start(climber, radius, rng)) for _ in range(n_starts)]
    distances = np.array([np.abs(end.coef - mode.coef).max() for end in ends])
    gaps = np.array([objective.value(end) for end in ends]) - objective.value(mode)
    slopes = objective.weights(mode.coef) + fit.result_.multiplier
    residual = violation(problem, mode, rows_at(problem, mode)[1], slopes)
    least = _least_curvature(objective, mode)
    return ModeCheck(residual, least, least > 0, distances, gaps, bool(np.all(distances <= 1e-4 * radius)))


def _least_curvature(objective: Objective, mode: Solution) -> float:
    support = np.flatnonzero(mode.coef)
    if not len(support):
        return np.inf
    local, curvature, _ = local_least_squares(objective.problem, mode)
    factor = objective.strength * objective.problem.penalty_factor[support]
    bend = factor * objective.penalty.curvature(mode.coef[support])
    return float(np.linalg.eigvalsh(curvature * local.design.gram(support) + np.diag(bend))[0])


def _random_start(climber: Climber, radius: float, rng: np.random.Generator) -> Solution:
    """A point of the L1 ball, with up to about 200 nonzero coefficients."""
    p = climber.problem.n_features
    direction = rng.laplace(size=p) * (rng.random(p) * p < 200)
    coef = radius * rng.random() * direction / np.abs(direction).sum()
    return tamed(climber.problem, Solution(coef, climber.null.intercept))


def _descend(fit: Any, objective: Objective, climber: Climber, start: Solution) -> Solution:
    if fit.radius is not None:
        return composite_descent(objective, start, fit.radius, 1e-8 * climber.spread, fit.max_iter).solution
    climber.go_to(start)
    return climber.climb(objective.ladder, 1e-7).solution(0)


@dataclass(frozen=True)
class EigenvalueBounds:
    """One-sided bounds from a sample of subsets. The true extremes can only lie further out."""

    size: int
    smallest_at_most: float
    largest_at_least: float


def sparse_eigenvalues(
    X: Any, size: int, *, n_subsets: int = 200, standardize: bool = True, random_state: Any = 0
) -> EigenvalueBounds:
    """Bounds on the extreme eigenvalues of ``X.T @ X / n`` over all subsets of `size` centred columns.

    Finding the extremes is NP-hard. Half of the subsets tried are random; the others are a random column
    with those most correlated with it, which is where extremes tend to be.
    """
    names, X = inputs.column_names(X), inputs.as_matrix(X, min_rows=2)
    design = make_design(X, np.ones(X.shape[0]), centered=True, standardize=standardize)
    inputs.refuse_non_finite(design.finite, names)
    inputs.require_positive(size=size, n_subsets=n_subsets)
    varying = np.flatnonzero(design.mean_square)
    if size > len(varying):
        raise ValueError(f"size is {size}, but X has only {len(varying)} columns that vary.")
    rng = np.random.default_rng(random_state)
    found = []
    for trial in range(n_subsets):
        subset = rng.choice(varying, size, replace=False)
        if trial % 2:
            closeness = np.abs(design.correlate(design.block(subset[:1])[0])[varying])
            subset = varying[np.argsort(-closeness / np.sqrt(design.mean_square[varying]))[:size]]
        found.append(np.linalg.eigvalsh(design.gram(subset)))
    return EigenvalueBounds(size, max(float(np.min(found)), 0.0), float(np.max(found)))
