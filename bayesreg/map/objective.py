"""The function that a mode minimises, and how far a solution is from minimising it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from bayesreg.likelihoods import FAMILIES
from bayesreg.map.ladder import Ladder, Solution
from bayesreg.map.screening import Screen
from bayesreg.priors.base import Penalty, Prior
from bayesreg.problem import Problem


@dataclass(frozen=True)
class Objective:
    """``loss / n + strength * sum(penalty_factor * penalty.value(|coef|))``, with no hyperparameter unset.

    For a prior that is the negative log posterior times ``sigma**2 / n``, up to a constant.
    """

    problem: Problem
    penalty: Penalty
    sigma: float = 1.0

    @property
    def strength(self) -> float:
        return self.sigma**2 / self.problem.n_obs if isinstance(self.penalty, Prior) else 1.0

    @cached_property
    def ladder(self) -> Ladder:
        return Ladder.of([self.penalty], self.strength)

    @cached_property
    def _params(self) -> np.ndarray:
        return self.penalty.params()

    def _terms(self, coef: np.ndarray, order: int) -> np.ndarray:
        """The penalty's value or slope at each coefficient, evaluated only once for all the zeros."""
        support = coef.nonzero()[0]
        sizes = np.zeros(len(support) + 1)
        sizes[1:] = np.abs(coef[support])
        with np.errstate(all="ignore"):  # some slopes are infinite at zero
            sizes[:] = self.penalty.formula(sizes, self._params)[order]
        terms = np.full(len(coef), sizes[0])
        terms[support] = sizes[1:]
        return terms

    def weights(self, coef: np.ndarray) -> np.ndarray:
        """The penalty's slope at each coefficient: the weights of the lasso that touches it there."""
        factor = (self.ladder.strength[0] > 0) * self.strength * self.problem.penalty_factor
        return np.where(factor > 0, self._terms(coef, 1), 0.0) * factor  # an infinite slope may be unshrunk

    def value(self, solution: Solution, loss: float | None = None) -> float:
        """The objective as users know it: for a prior, ``-log p(y | coef, sigma) - log p(coef)``.

        The mean `loss` there is computed if it is not given.
        """
        problem, penalty = self.problem, self.penalty
        charge = (problem.penalty_factor * problem.shrunk) @ self._terms(solution.coef, 0)
        loss = loss_at(problem, solution) if loss is None else loss
        if not isinstance(penalty, Prior):
            return float(loss + charge)
        if not problem.is_gaussian:
            return float(problem.n_obs * loss + problem.weights @ gammaln(problem.y + 1) + charge)
        variance = max(self.sigma**2, 1e-300)
        return float(problem.n_obs * (loss / variance + np.log(2 * np.pi * variance) / 2) + charge)


def violation(
    problem: Problem, solution: Solution, score: np.ndarray, weights: np.ndarray, screen: Screen | None = None
) -> float:
    """The largest violation of the first-order conditions, over every column and the intercept.

    `score` is from `rows_at`, and `weights` are the penalty's slopes. A `screen` may spare a pass over X.
    """
    used = solution.coef != 0
    gradient = (
        screen.gradient(score, np.where(used, -1.0, weights)) if screen else problem.design.correlate(score)
    )
    gap = np.where(used, np.abs(gradient - np.copysign(weights, solution.coef)), np.abs(gradient) - weights)
    return float(max(gap.max(), problem.fit_intercept * abs(score.sum()), 0.0))


def local_least_squares(problem: Problem, solution: Solution) -> tuple[Problem, float, float]:
    """Near `solution` the loss is ``base + curvature * loss of local``. Returns local, curvature, base."""
    if problem.is_gaussian:
        return problem, 1.0, 0.0
    eta = problem.predictor(*solution) * (problem.weights > 0)
    loss, slope, curvature = problem.likelihood.formula(eta, (problem.y,))
    curvature = np.maximum(curvature, 1e-5 * curvature.max())  # so that the working outcome stays finite
    mean, base = problem.design.weights @ np.transpose([curvature, loss - slope**2 / curvature / 2])
    weights = problem.weights * curvature / mean
    design, y = problem.design.reweighted(weights), eta - slope / curvature
    return replace(problem, design=design, y=y, weights=weights, likelihood=FAMILIES["gaussian"]), mean, base


def rows_at(problem: Problem, solution: Solution) -> tuple[float, np.ndarray]:
    """The mean loss, and each row's share of its negative gradient."""
    weights = problem.design.weights
    loss, slope, _ = problem.likelihood.formula(problem.predictor(*solution) * (weights > 0), (problem.y,))
    return float(weights @ loss), -weights * slope


def loss_at(problem: Problem, solution: Solution) -> float:
    return rows_at(problem, solution)[0]


def gradient_at(problem: Problem, solution: Solution) -> np.ndarray:
    """The negative gradient of the mean loss, for every column."""
    return problem.design.correlate(rows_at(problem, solution)[1])


def tamed(problem: Problem, start: Solution) -> Solution:
    """`start`, scaled down if it is so far out that a logistic or Poisson loss has no usable curvature."""
    reach = 0.0 if problem.is_gaussian else np.abs(problem.design.predictor(start.coef)).max()
    return start if reach <= 20 else Solution(start.coef * 5 / reach, start.intercept)


def runs_away(problem: Problem, solution: Solution, free: np.ndarray) -> bool:
    """Whether any of the `free` columns has pushed the rows on which it varies to the edge of certainty.

    Its coefficient then has no finite optimum: it separates the classes, or picks out counts of zero.
    """
    if problem.is_gaussian or len(free) == 0:
        return False
    eta = problem.predictor(*solution) * (problem.weights > 0)
    curvature = problem.design.weights * problem.likelihood.formula(eta, (problem.y,))[2] + 1e-300
    columns = problem.design.restricted(free)
    information = curvature.sum() * columns.reweighted(curvature).mean_square / columns.mean_square
    return bool(information.min() < 1e-7 * min(problem.design.weights @ problem.y, 1.0))
