"""Sampling the PyMC model by NUTS: a check on the Gibbs sampler where the posterior is easy."""

from importlib.util import find_spec

import numpy as np
import pymc as pm
import xarray as xr

from bayesreg.posterior.distributions import has_noncentered_form
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.hyperpriors import hyperpriors
from bayesreg.posterior.idata import to_groups
from bayesreg.posterior.inclusion import included
from bayesreg.posterior.models import build
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem
from bayesreg.runtime import cores, is_interactive, require_memory


def sample(
    problem: Problem,
    prior: Prior,
    *,
    sigma: float | None,
    draws: int | None,
    tune: int | None,
    chains: int,
    n_jobs: int | None,
    seed: int,
) -> tuple[Draws, dict[str, np.ndarray]]:
    """The draws, and NUTS's own statistics of each. nutpie does the work where it is installed."""
    draws = draws or 1000
    tune = 1000 if tune is None else tune
    p = problem.n_features
    require_memory(32.0 * chains * (draws + tune) * p, "NUTS's draws", "Use sampler='gibbs', or fewer draws.")
    weakly_informed = p > problem.n_obs and not problem.unshrunk.any()
    form = "noncentered" if weakly_informed and has_noncentered_form(prior) else "marginal"
    idata = pm.sample(
        draws,
        tune=tune,
        chains=chains,
        cores=min(cores(n_jobs), chains),
        target_accept=0.9,
        random_seed=seed,
        model=build(problem, prior, sigma, np.arange(p), form),
        nuts_sampler="nutpie" if find_spec("nutpie") else "pymc",
        compute_convergence_checks=False,
        quiet=not is_interactive(),
    )
    groups = _finished(to_groups(idata))
    found = {str(name): values.to_numpy() for name, values in groups["posterior"].items()}
    stats = {str(name): stat.to_numpy() for name, stat in groups["sample_stats"].items() if stat.ndim == 2}
    interrupted = found["coef"].shape[:2] != (chains, draws)
    return _as_draws(problem, prior, sigma, found, interrupted), stats


def _as_draws(
    problem: Problem, prior: Prior, sigma: float | None, found: dict[str, np.ndarray], interrupted: bool
) -> Draws:
    coef = problem.design.to_standard_units(found["coef"])
    learned = {name: found[name] for name in prior.unset()}
    error = hyperpriors(problem, prior, sigma).error * found.get("sigma", sigma or 1.0)
    chances = included(prior, coef, learned, error).mean(axis=(0, 1))
    chances = np.where(problem.shrunk, chances, problem.unshrunk)
    mean, sd = coef.mean(axis=(0, 1)), coef.std(axis=(0, 1))
    intercept = found.get("centered_intercept")
    return Draws(coef, intercept, found.get("sigma"), learned, mean, sd, chances, interrupted)


def _finished(groups: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """After Ctrl-C nutpie pads its chains with NaN. Keep the rectangle with the most finished draws."""
    if "posterior" not in groups or not groups["posterior"]["coef"].notnull().any():
        raise KeyboardInterrupt
    lengths = groups["posterior"]["coef"][..., 0].notnull().sum("draw").to_numpy()
    length = max(lengths, key=lambda length: length * np.sum(lengths >= length))
    kept = {"chain": lengths >= length, "draw": slice(length)}
    return {name: groups[name].isel(kept) for name in ("posterior", "sample_stats")}
