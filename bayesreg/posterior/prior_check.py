"""What a prior implies before any outcome is seen: how many columns matter, and how much they explain."""

import numpy as np
import pandas as pd

from bayesreg.posterior.hyperpriors import SIGMA, SLOTS, hyperpriors
from bayesreg.posterior.inclusion import included
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem
from bayesreg.runtime import progress


def simulate(
    problem: Problem, prior: Prior, sigma: float | None, draws: int, rng: np.random.Generator
) -> pd.DataFrame:
    """One row for each draw from the prior. Unshrunk columns have no prior to draw from, and are left out."""
    hyper, shrunk = hyperpriors(problem, prior, sigma), np.flatnonzero(problem.shrunk)
    rows = []
    with progress(draws, "Drawing from the prior") as bar:
        for _ in range(draws):
            values = hyper.quantiles(rng.uniform(1e-6, 1 - 1e-6, len(hyper.given)))
            drawn = prior.replace(**{name: values[SLOTS[name]] for name in prior.unset()})
            coef = drawn.rvs(len(shrunk), rng)
            intercept = rng.normal(*hyper.intercept) if hyper.intercept else 0.0
            eta = problem.offset + intercept + problem.design.apply(coef, shrunk)
            size = np.sum(rng.random(len(coef)) < included(drawn, coef, {}, hyper.error * values[SIGMA]))
            row = {"size": size, "explained_variance": _explained(problem, eta, values[SIGMA])}
            rows.append(row | {name: values[SLOTS[name]] for name in hyper.names})
            bar.update()
    return pd.DataFrame(rows).rename_axis("draw")


def _explained(problem: Problem, eta: np.ndarray, sigma: float) -> float:
    """The variance of the mean over that of the outcome (Gelman et al. 2019)."""
    weights = problem.design.weights
    eta = eta if problem.is_gaussian else np.clip(eta, -300, 300)
    mean = problem.likelihood.mean(eta)
    signal = weights @ (mean - weights @ mean) ** 2
    noise = sigma**2 * weights @ problem.likelihood.formula(eta, (problem.y,))[2]
    return float(signal / (signal + noise))
