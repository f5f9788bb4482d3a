"""The distribution of an outcome given its linear predictor: its full log-density, and draws."""

from typing import Any

import numpy as np
from scipy import special

from bayesreg.likelihoods import Likelihood
from bayesreg.problem import Problem

_LARGEST_LOG_RATE = 42.0  # NumPy draws no Poisson count beyond the range of int64


def log_density(likelihood: Likelihood, eta: Any, y: Any, sigma: Any = 1.0) -> Any:
    """The likelihood's loss with its constants restored. It is made of ufuncs, so PyMC can trace it."""
    if likelihood.name == "gaussian":
        return -likelihood.formula(eta, (y,))[0] / sigma**2 - np.log(np.sqrt(2 * np.pi) * sigma)
    return -likelihood.formula(eta, (y,))[0] - special.gammaln(y + 1)  # 0! and 1! are both 1


def mean(likelihood: Likelihood, eta: np.ndarray) -> np.ndarray:
    """The expected outcome, kept finite."""
    return likelihood.mean(np.minimum(eta, _LARGEST_LOG_RATE) if likelihood.name == "poisson" else eta)


def draw(likelihood: Likelihood, eta: np.ndarray, sigma: Any, rng: np.random.Generator) -> np.ndarray:
    """One outcome for each entry of `eta`."""
    if likelihood.name == "gaussian":
        return rng.normal(eta, sigma)
    if likelihood.name == "binomial":
        return rng.binomial(1, mean(likelihood, eta))
    return rng.poisson(mean(likelihood, eta))


def dispersion(problem: Problem, eta: np.ndarray, size: float) -> float:
    """Pearson's estimate of the counts' variance over the Poisson's, after fitting `size` coefficients."""
    expected = np.maximum(mean(problem.likelihood, eta), 1e-100)
    # Weights below 1 already allow for that much dispersion, so each row counts at least once.
    n_rows = max(problem.n_obs, int(np.count_nonzero(problem.weights)))
    freedom = max(n_rows - size - problem.fit_intercept, 1.0)
    return float(problem.weights @ ((problem.y - expected) ** 2 / expected) / freedom)
