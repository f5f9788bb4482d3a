"""From a problem to chains that are ready to run."""

import numpy as np

from bayesreg.columns import Columns
from bayesreg.posterior.gibbs.chain import Chain
from bayesreg.posterior.gibbs.families import make_family
from bayesreg.posterior.gibbs.rows import make_rows
from bayesreg.posterior.gibbs.state import make_state, mixture_at
from bayesreg.posterior.hyperpriors import SIGMA, Hyperpriors
from bayesreg.problem import Problem


def sampled_columns(problem: Problem) -> np.ndarray:
    """The features in the order that chains hold them. Any intercept follows, and constants are left out."""
    return np.concatenate([np.flatnonzero(problem.shrunk), np.flatnonzero(problem.unshrunk)])


def start_chains(
    problem: Problem, hyperpriors: Hyperpriors, seeds: list[np.random.SeedSequence]
) -> list[Chain]:
    """Chains that start apart, each from its own draw of the hyperparameters and coefficients."""
    ridge, offset = np.zeros(problem.unshrunk.sum()), problem.offset
    if hyperpriors.intercept is not None:
        center, spread = hyperpriors.intercept
        ridge, offset = np.append(ridge, spread**-2), offset + center
    data = make_rows(_columns(problem), problem.y, problem.weights, ridge, problem.n_obs, 0.0)
    family, law = make_family(data, offset, problem.likelihood), hyperpriors.law
    n_shrunk, chains = int(problem.shrunk.sum()), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        levels = rng.uniform(0.1, 0.9, len(hyperpriors.given))
        levels[SIGMA] = rng.uniform(0.5, 0.8)  # from too little noise, a chain interpolates y and sticks
        hyper = hyperpriors.quantiles(levels)
        scales, weights, _, _ = mixture_at(law, hyper)
        coef = np.append(rng.laplace(0.0, rng.choice(scales, n_shrunk, p=weights)), np.zeros(len(ridge)))
        if not problem.is_gaussian:  # a vague prior must not start a chain where the likelihood overflows
            coef /= max(1.0, np.sqrt(data.curvature @ coef**2 / problem.n_obs))
        chains.append(Chain(rng, law, family, make_state(rng, law, hyper, coef, n_shrunk)))
    return chains


def _columns(problem: Problem) -> Columns:
    which, height = sampled_columns(problem), len(problem.y)
    if not problem.fit_intercept:
        return problem.design.columns(which)
    if not problem.design.is_sparse:  # overwriting a spare column saves copying all the others
        columns = problem.design.columns(np.append(which, 0))
        columns.values[-height:] = 1.0
        return columns
    values, rows, starts, shift = problem.design.columns(which)
    return Columns(values, rows, np.append(starts, starts[-1]), np.append(shift, -1.0))
