"""Scores for the two ends of the spike-and-slab: marginal likelihoods and leave-one-out error."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import lgamma, log, log1p

import numpy as np

from bayesreg.map.ladder import Solution, Track
from bayesreg.map.objective import local_least_squares, loss_at
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.problem import Problem

_BELIEF_WEIGHT = 4.0  # pseudo-coefficients in the slab behind a user's expected_size
_SPIKE_SHARES = (np.arange(24) + 0.5) / 24  # of the variance that the slab leaves, equally likely a priori


@dataclass(frozen=True)
class SparseEvidence:
    """The log posterior odds of a subset against the empty one, when the spike is a point mass.

    The slab is Zellner's g-prior, with `g` at its best value but no smaller than one standard deviation of
    noise would give (George and Foster 2000). The share of columns in the slab has a Beta(1, p + 1) prior.
    """

    n: float  # observations, less the intercept and the unshrunk columns
    p: int
    n_obs: float
    null_loss: float
    dispersion: float | None  # None if the noise is unknown
    stated: SpikeSlabLasso

    @cached_property
    def largest(self) -> int:
        """The most columns that a subset may have: all of them, if that leaves some noise to measure."""
        return self.p if self.p <= self.n - 2 else int(max(min(self.p, 0.6 * self.n, self.n - 1), 0))

    def __call__(self, size: int, loss: float) -> float:
        size, loss = int(size), float(loss)  # several times faster than NumPy's scalars
        if size == 0 or size > self.largest:
            return 0.0 if size == 0 else -np.inf
        if self.dispersion is None:
            left = min(max(loss / self.null_loss, 1e-13), 1.0)
            g = max((1 - left) / left * (self.n - size) / size - 1, self.n / size)
            fit = -self.n / 2 * log(left + (1 - left) / (1 + g))
        else:
            deviance = 2 * self.n_obs * (self.null_loss - loss) / self.dispersion
            g = max(deviance / size - 1, self.n / size)
            fit = deviance / 2 * g / (1 + g)
        return fit - size / 2 * log1p(g) + self._log_prior_odds(size)

    def _log_prior_odds(self, size: int) -> float:
        if (prob := self.stated.slab_prob) is not None:
            return size * log(prob / (1 - prob))
        a, b = 1.0, self.p + 1.0
        if (expected := self.stated.expected_size) is not None:
            a, b = _BELIEF_WEIGHT, _BELIEF_WEIGHT * max(self.p - expected, 0.5) / expected
        return lgamma(a + size) - lgamma(a) + lgamma(b + self.p - size) - lgamma(b + self.p)


class _Spectrum:
    """The eigendecomposition of the shrunk columns' weighted covariance, from whichever side is smaller."""

    def __init__(self, problem: Problem) -> None:
        self._design, self._shrunk = problem.design, np.flatnonzero(problem.shrunk)
        self._root = np.sqrt(problem.design.weights)
        self._by_columns = len(self._shrunk) < len(self._root)
        if self._by_columns:
            values, vectors = np.linalg.eigh(self._design.gram(self._shrunk))
            real = values > 1e-10 * values[-1]
            self.values, self._vectors = values[real], vectors[:, real] / np.sqrt(values[real])
        else:
            parts = np.array_split(self._shrunk, 1 + len(self._shrunk) // 2000)
            products = sum(block.T @ block for block in map(self._design.block, parts))
            self.values, self._vectors = np.linalg.eigh(products * np.outer(self._root, self._root))

    def project(self, targets: np.ndarray) -> np.ndarray:
        """The coordinates of some vectors, with an entry for each row, along the eigenvectors."""
        if self._by_columns:
            targets = self._design.correlate(targets * self._root, self._shrunk)
        return targets @ self._vectors


def spike_evidences(problem: Problem, cases: list[tuple[Solution, Solution]]) -> Iterator[float]:
    """For each ``(solution, around)``, the log Bayes factor for adding many small effects to `solution`.

    Its own columns stay unshrunk. A sum of many small Laplace effects is nearly Gaussian, so this is a
    variance component, and its restricted likelihood follows from one eigendecomposition. A Poisson
    likelihood is approximated `around` a fit that has such effects. A logistic one is approximated at
    `solution`, because a fit that nearly separates the classes has no curvature left to judge by.
    """
    shared = _Spectrum(problem) if problem.is_gaussian else None
    for solution, around in cases:
        approximation = local_least_squares(
            problem, around if problem.likelihood.name == "poisson" else solution
        )
        yield _spike_evidence(problem, solution, *approximation, shared or _Spectrum(approximation[0]))


def _spike_evidence(
    problem: Problem, solution: Solution, local: Problem, curvature: float, base: float, spectrum: _Spectrum
) -> float:
    design, root = local.design, np.sqrt(local.design.weights)
    fixed = design.block(np.flatnonzero((solution.coef != 0) | local.unshrunk)) * root
    basis, sizes, _ = np.linalg.svd(fixed.T, full_matrices=False)
    basis = basis[:, sizes > 1e-7 * sizes.max(initial=0.0)]
    residual = local.y - local.predictor(*solution)
    residual = root * (residual - local.fit_intercept * (design.weights @ residual))
    least = 1e-8 * np.linalg.norm(residual)
    residual -= basis @ (basis.T @ residual)
    freedom = problem.n_obs - problem.fit_intercept - basis.shape[1]
    if freedom < 2 or np.linalg.norm(residual) <= least:
        return -np.inf
    targets = np.vstack([basis.T, residual / np.linalg.norm(residual)])  # orthonormal
    eigenvalues, projections = spectrum.values, spectrum.project(targets)

    # Scaled so that a share is of the variance that the fixed columns leave.
    left = eigenvalues.sum() - eigenvalues @ np.square(projections[:-1]).sum(axis=0)
    if left < 1e-8 * eigenvalues.sum():
        return -np.inf
    inflation = 1 + np.outer(_SPIKE_SHARES / (1 - _SPIKE_SHARES), np.maximum(eigenvalues, 0) * freedom / left)
    whitened = np.eye(len(targets)) - (projections * (1 - 1 / inflation)[:, None]) @ projections.T
    pivots = np.log(np.linalg.cholesky(whitened).diagonal(axis1=1, axis2=2))
    on_labels = problem.likelihood.name == "binomial" and not solution.coef.any()  # least squares will do
    if problem.is_gaussian or on_labels:
        fit = -freedom * pivots[:, -1]
    else:
        loss = loss_at(problem, solution)
        fit = problem.n_obs * (
            loss - base - curvature * (residual @ residual) * np.exp(2 * pivots[:, -1]) / 2
        )
    log_ratio = fit - np.log(inflation).sum(axis=1) / 2 - pivots[:, :-1].sum(axis=1)
    return float(np.logaddexp.reduce(log_ratio) - np.log(len(log_ratio)))


def left_out_deviance(problem: Problem, track: Track) -> tuple[np.ndarray, np.ndarray]:
    """Each rung's approximate leave-one-out deviance, and the mean leverage of the rows that shape it.

    All rows are taken to be equally far from the centre. For least squares that is generalised
    cross-validation. Otherwise leaving a row out moves its linear predictor by ``tau`` times its gradient
    (Rad and Maleki 2020), with one `tau` that gives the fit its degrees of freedom.
    """
    share = np.minimum((track.sizes + problem.fit_intercept) / problem.n_obs, 0.99)
    if problem.is_gaussian:
        return 2 * track.losses / (1 - share) ** 2, share
    weights, used = problem.design.weights, problem.weights > 0
    eta = (
        problem.design.apply(track.values, track.columns) + track.intercepts[:, None] + problem.offset
    ) * used
    _, slope, curvature = problem.likelihood.formula(eta, (problem.y,))
    tau = np.zeros((len(track), 1))
    for _ in range(60):  # Newton's method, rising to the root of a concave function
        kept = 1 / (1 + tau * curvature)
        if np.max(shortfall := share - (1 - kept) @ weights) < 1e-6:
            break
        tau = np.minimum(tau + (shortfall / ((curvature * kept**2) @ weights + 1e-100))[:, None], 1e100)
    deviance = problem.likelihood.deviance(eta + np.clip(tau * slope, -50, 50), problem.y) @ weights
    return deviance, np.minimum((curvature * (1 - kept)) @ weights / (curvature @ weights + 1e-300), 0.99)
