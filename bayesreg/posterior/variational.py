"""Variational EM: an approximate posterior in which the coefficients are independent.

The E-step is a sweep of `mean_field`, over rows whose precision and residual are the likelihood's expected
curvature and slope. The M-step moves the noise and the hyperparameters, under the sampler's hyperpriors.
Independence understates the uncertainty among correlated columns, and gives one of them all the credit.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from bayesreg.map.climber import Climber
from bayesreg.map.learn import learn
from bayesreg.moments import condensed
from bayesreg.posterior import mean_field
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.gibbs.start import sampled_columns
from bayesreg.posterior.gibbs.state import mixture_at
from bayesreg.posterior.hyperpriors import PROB, SCALE, SHAPE, SIGMA, SLAB, SLOTS, Law, hyperpriors, weibull
from bayesreg.posterior.inclusion import included
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.problem import Problem
from bayesreg.runtime import progress, require_memory

MAX_ITERATIONS = 1000
TOLERANCE = 2e-3  # on a coefficient's step, in standard errors, and on a hyperparameter's relative one
_PATIENCE = 15  # iterations, within which most fits have nearly settled without joint steps
_JOINT = 300  # the most columns in one
_NODES, _MASSES = hermegauss(9)
_MASSES /= _MASSES.sum()


@dataclass(frozen=True)
class Approximation:
    """How variational EM ended."""

    converged: bool
    iterations: int

    def __str__(self) -> str:
        if not self.converged:
            return (
                f"Variational EM had not settled after {self.iterations:,} iterations. Use sampler='gibbs'."
            )
        return (
            f"Approximate: variational EM, settled in {self.iterations} iterations. Among correlated columns "
            "it is overconfident; sampler='gibbs' is exact."
        )


def approximate(
    problem: Problem, prior: Prior, *, sigma: float | None, draws: int | None, seed: int
) -> tuple[Draws, Approximation]:
    """One chain of independent draws from the approximation."""
    draws = draws or int(np.clip(2e7 // problem.n_features, 100, 500))
    require_memory(24.0 * draws * problem.n_features, f"{draws:,} draws", "Ask for fewer draws.")
    problem = condensed(problem)
    # The bound has many local optima, and the default mode's search among subsets finds a good one.
    start = learn(Climber(problem), SpikeSlabLasso(), sigma).start.coef
    fit = _Fit(problem, prior, sigma, start)
    converged = False
    with progress(MAX_ITERATIONS, "Variational EM") as bar:
        while not converged and fit.iterations < MAX_ITERATIONS:
            converged = fit.iterate() < TOLERANCE
            bar.update()
    return fit.draws(draws, np.random.default_rng(seed)), Approximation(converged, fit.iterations)


class _Fit:
    """The factors `q`, the hyperparameters, and each row's predictor with its variance, `spread`.

    `shrinkage` is the ridge, relative to a column's curvature, that would give its present mean.
    """

    def __init__(self, problem: Problem, prior: Prior, sigma: float | None, start: np.ndarray) -> None:
        self.problem, self.prior = problem, prior
        self.priors = hyperpriors(problem, prior, sigma)
        self.features, self.n_shrunk = sampled_columns(problem), int(problem.shrunk.sum())
        self.columns = problem.design.columns(self.features)
        self.q = mean_field.Factors(start[self.features], *np.zeros((5, len(self.features))))
        self.intercept = self.priors.intercept[0] if self.priors.intercept else 0.0
        self.eta, self.spread = problem.predictor(start, self.intercept), np.zeros(len(problem.y))
        self.hyper = self._first_hyperparameters()
        self.iterations = 0
        self.steps, self.gains = np.zeros(len(self.hyper)), np.ones(len(self.hyper))
        self.shrinkage = np.full(len(self.features), np.inf)
        self.change, self.damping = np.zeros(len(problem.y)), 1.0

    def iterate(self) -> float:
        """An E-step and an M-step. Returns the size of the largest change."""
        before = self.q.mean.copy()
        if self.iterations >= _PATIENCE:
            self._joint_step()
        scales, weights = mixture_at(self.priors.law, self.hyper)[:2]
        self.mixture = 1 / scales, weights / scales
        counts = self._sweep()
        self.iterations += 1
        moved = np.abs(self.q.mean - before) * np.sqrt(self.q.curvature) / self.damping
        level = abs(self.problem.design.weights @ self.change) * np.sqrt(self.precision)
        return max(moved.max(initial=level), self._update_hyperparameters(scales, weights, counts))

    def _sweep(self) -> np.ndarray:
        """Update each factor in turn. Returns the components' counts."""
        problem, q = self.problem, self.q
        before = q.mean.copy()
        precision, residual = self._rows()
        self.precision = precision.sum()
        level = residual.sum() / self.precision * problem.fit_intercept
        rows = precision, residual - level * precision, problem.fit_intercept
        change, spread, counts = mean_field.sweep(self.columns, *rows, self.n_shrunk, *self.mixture, q)
        pull, unmoved = q.mean * q.curvature, np.full(len(before), np.inf)
        self.shrinkage = np.divide(q.gradient - pull, pull, out=unmoved, where=pull != 0)
        step = q.mean - before
        q.mean[:] = before  # `_move` takes as much of the step as is safe
        change += level
        if not problem.is_gaussian:  # the rows follow the fit, and the two can chase each other for ever
            turned = precision @ (change * self.change) < 0
            self.damping = max(self.damping / 2, 0.05) if turned else min(1.2 * self.damping, 1.0)
        self.change = change
        self.spread += self.damping * (spread - self.spread)
        self._move(slice(None), step, level - q.center @ step, change)
        return counts

    def _joint_step(self) -> None:
        """Move the least shrunk means together, by ridge regression: singly, collinear ones crawl."""
        which = np.argsort(self.shrinkage, kind="stable")[: min(np.sum(self.shrinkage < 1), _JOINT)]
        if len(which) < 2:
            return
        precision, residual = self._rows()
        block = self.problem.design.block(self.features[which]) - self.q.center[which, None]
        ridge = np.maximum(self.shrinkage[which], 1e-12) * self.q.curvature[which]
        hessian = (block * precision) @ block.T + np.diag(ridge)
        step = np.linalg.solve(hessian, block @ residual - ridge * self.q.mean[which])
        self._move(which, step, -self.q.center[which] @ step, step @ block)

    def _move(self, which: Any, step: np.ndarray, level: float, change: np.ndarray) -> None:
        """Step some means, the intercept and the linear predictor, as far as the rows can be trusted."""
        reach = 1.0 if self.problem.is_gaussian else max(1.0, np.abs(change[self.problem.weights > 0]).max())
        self.q.mean[which] += self.damping / reach * step
        self.intercept += self.damping / reach * level
        self.eta += self.damping / reach * change

    def draws(self, size: int, rng: np.random.Generator) -> Draws:
        q, problem = self.q, self.problem
        sampled = np.empty((size, len(self.features)))
        mean_field.draw(rng, q, self.n_shrunk, *self.mixture, sampled)
        intercept = rng.normal(self.intercept - (sampled - q.mean) @ q.center, self.precision**-0.5)[None]
        coef = np.zeros((1, size, problem.n_features))
        coef[0][:, self.features] = sampled
        mean, sd, chances = moments = np.zeros((3, problem.n_features))
        moments[:, self.features] = q.mean, np.sqrt(q.variance), q.wide
        learned = {name: np.full((1, size), self.hyper[SLOTS[name]]) for name in self.priors.names}
        sigma = learned.pop("sigma", None)
        if len(self.mixture[0]) != 2:  # there is no slab to be in
            chances = included(self.prior, coef[0], {}, self.priors.error * self.hyper[SIGMA]).mean(axis=0)
        chances[problem.unshrunk] = 1.0
        return Draws(coef, intercept if problem.fit_intercept else None, sigma, learned, mean, sd, chances)

    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's expected curvature and downhill slope, taking its predictor as normal."""
        problem, weights = self.problem, self.problem.weights / self.hyper[SIGMA] ** 2
        if problem.is_gaussian:
            return weights, weights * (problem.y - self.eta)
        nodes = np.minimum(self.eta + np.sqrt(self.spread) * _NODES[:, None], 200.0)
        _, slope, curvature = problem.likelihood.formula(nodes, (problem.y,))
        return weights * np.maximum(_MASSES @ curvature, 1e-12), -weights * (_MASSES @ slope)

    def _first_hyperparameters(self) -> np.ndarray:
        """A narrow spike, and a noise and a slab that suit the starting coefficients."""
        law, sizes = self.priors.law, np.abs(self.q.mean[: self.n_shrunk])
        hyper, count = self.priors.quantiles(np.full(len(law.learned), 0.5)), np.count_nonzero(sizes)
        if law.learned[SIGMA]:
            errors = self.problem.weights @ (self.problem.y - self.eta) ** 2
            hyper[SIGMA] = max(np.sqrt(errors / max(self.problem.n_obs - count, 1)), law.table[SIGMA, 2])
        if law.spike_and_slab:
            spike = weibull(law, SCALE, hyper)[1] / 10
            guess = np.array([0, spike, sizes.sum() / max(count, 1), count / (len(sizes) + 1), 0])
            hyper = np.where(law.learned & (guess > 0), guess, hyper)
        return _within_bounds(law, hyper)

    def _update_hyperparameters(self, scales: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> float:
        """EM's step in each logarithm, lengthened for as long as it keeps its direction.

        The data say little about a narrow spike's members, so EM alone would need thousands of steps.
        """
        steps = np.where(self.priors.law.learned, self._em_steps(scales, weights, counts), 0.0)
        onward = steps * self.steps > 0
        self.gains = np.where(onward, np.minimum(1.5 * self.gains, 1e6), np.maximum(self.gains / 4, 1))
        self.gains[SIGMA] = 1.0
        self.steps = steps
        before = self.hyper
        factors = np.exp(np.clip(self.gains * steps, -0.7, 0.7))
        self.hyper = before * factors
        self.hyper[PROB] /= 1 + before[PROB] * (factors[PROB] - 1)  # its factor multiplies the odds
        self.hyper = _within_bounds(self.priors.law, self.hyper)
        return float(np.abs(np.log(self.hyper / before)).max())

    def _em_steps(self, scales: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        law, hyper, problem = self.priors.law, self.hyper, self.problem
        members, sizes = counts[0], counts[1] / scales
        steps = np.zeros(len(hyper))

        def scale_step(slot: int, observed: float, expected: float) -> float:
            shape, scale, _, _ = weibull(law, slot, hyper)
            return np.log((observed + shape) / (expected + shape * (hyper[slot] / scale) ** shape))

        if law.learned[SIGMA]:
            errors = problem.weights @ ((problem.y - self.eta) ** 2 + self.spread) / hyper[SIGMA] ** 2
            steps[SIGMA] = scale_step(SIGMA, errors + problem.fit_intercept, problem.n_obs) / 2
        if law.spike_and_slab:
            steps[SCALE] = scale_step(SCALE, sizes[0], members[0])
            steps[SLAB] = scale_step(SLAB, sizes[1], members[1])
            odds = (members[1] + law.table[PROB, 0]) / (members[0] + law.table[PROB, 1])
            steps[PROB] = np.log(odds * weights[0] / weights[1])
            return steps
        steps[SCALE] = scale_step(SCALE, sizes.sum(), members.sum())
        if law.learned[SHAPE]:  # the grid's weights are an exponential family in the shape
            deviation = np.log(law.nodes) - weights @ np.log(law.nodes)
            information = members.sum() * (weights @ deviation**2) * hyper[SHAPE] ** 2
            slope = -hyper[SHAPE] * (members @ deviation)
            steps[SHAPE] = scale_step(SHAPE, information, information) + slope / (information + 1)
        return steps


def _within_bounds(law: Law, hyper: np.ndarray) -> np.ndarray:
    for slot in np.flatnonzero(law.learned):
        if slot != PROB:
            hyper[slot] = np.clip(hyper[slot], *weibull(law, slot, hyper)[2:])
    return hyper
