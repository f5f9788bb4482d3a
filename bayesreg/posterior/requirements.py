"""What a posterior needs beyond what a mode needs."""

from typing import Any

import numpy as np

from bayesreg.inputs import require_count
from bayesreg.priors.base import Penalty, Prior
from bayesreg.problem import Problem

_NEAREST_PRIOR = {"L1": "Laplace", "LogShift": "DoublePareto", "Lp": "DoublePareto", "SICA": "DoublePareto"}


def require_prior(prior: Penalty) -> Prior:
    """Refuse a penalty, which has no density to sample from."""
    if not isinstance(prior, Prior):
        name = type(prior).__name__
        raise TypeError(
            f"prior={name}() is a penalty, not a proper density, so it has a mode but no posterior. "
            f"The nearest prior is br.{_NEAREST_PRIOR.get(name, 'SpikeSlabLasso')}()."
        )
    return prior


def require_run_length(draws: Any, tune: Any, chains: Any) -> None:
    require_count("chains", chains, 1)
    if draws is not None:
        require_count("draws", draws, 1)
    if tune is not None:
        require_count("tune", tune, 0)


def check_model(problem: Problem, prior: Penalty, sigma: Any) -> None:
    """Refuse a model that has no posterior."""
    require_prior(prior)
    if sigma is not None and not problem.is_gaussian:
        raise ValueError(f"sigma has no meaning for family={problem.likelihood.name!r}. Leave it at None.")
    if sigma is not None and not (isinstance(sigma, int | float | np.number) and 0 < sigma < np.inf):
        raise ValueError(f"sigma must be a positive number, or None to learn it, not {sigma!r}.")
    flat = np.flatnonzero(problem.unshrunk)[: len(problem.y) + 1]  # more than that are dependent anyway
    if len(flat):
        size = np.sqrt(problem.design.mean_square[flat])
        values, vectors = np.linalg.eigh(problem.design.gram(flat) / np.outer(size, size))
        if values[0] < 1e-12:
            raise ValueError(
                f"Column {flat[np.abs(vectors[:, 0]).argmax()]} is a combination of other columns whose "
                "penalty_factor is 0, so under their flat prior there is no posterior. Drop it, or give it "
                "a positive penalty_factor."
            )
