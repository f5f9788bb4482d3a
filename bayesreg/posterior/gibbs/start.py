"""From a problem to chains that are ready to run."""

import numpy as np

from bayesreg.columns import Columns
from bayesreg.likelihoods import Likelihood
from bayesreg.map.climber import Climber
from bayesreg.map.learn import learn
from bayesreg.moments import condensed
from bayesreg.posterior.gibbs.chain import Chain
from bayesreg.posterior.gibbs.corrected import LowCounts, Quadratic
from bayesreg.posterior.gibbs.exchange import Exchange
from bayesreg.posterior.gibbs.families import Family, Outcomes, PolyaGamma, WideGaussian
from bayesreg.posterior.gibbs.rows import Rows, make_rows, prepared
from bayesreg.posterior.gibbs.schedule import wants_exchanges
from bayesreg.posterior.gibbs.state import State, make_state, mixture_at
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Hyperpriors
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.problem import Problem


def sampled_columns(problem: Problem) -> np.ndarray:
    """The features in the order that chains hold them. Any intercept follows, and constants are left out."""
    return np.concatenate([np.flatnonzero(problem.shrunk), np.flatnonzero(problem.unshrunk)])


def start_chains(
    problem: Problem, hyperpriors: Hyperpriors, seeds: list[np.random.SeedSequence]
) -> list[Chain]:
    """Chains that start apart, each from its own draw of the hyperparameters and coefficients."""
    problem = condensed(problem)
    ridge, offset = np.zeros(problem.unshrunk.sum()), problem.offset
    if hyperpriors.intercept is not None:
        center, spread = hyperpriors.intercept
        ridge, offset = np.append(ridge, spread**-2), offset + center
    data = make_rows(_columns(problem), problem.y, problem.weights, ridge, problem.n_obs, 0.0)
    family, law = make_family(data, offset, problem.likelihood), hyperpriors.law
    if problem.is_gaussian and wants_exchanges(family.rows, law):
        family = WideGaussian(family.rows, Exchange.of(family.rows))
    n_shrunk, lead, chains = int(problem.shrunk.sum()), _lead(problem, hyperpriors), []
    for rng in map(np.random.default_rng, seeds):
        levels = rng.uniform(0.3, 0.95, len(hyperpriors.given))
        levels[SIGMA] = rng.uniform(0.5, 0.8)  # from too little noise, a chain interpolates y and sticks
        levels[SCALE] *= 1e-3 if law.spike_and_slab else 1.0  # see Chain.warm_up
        hyper = hyperpriors.quantiles(levels)
        scales, weights, _, _ = mixture_at(law, hyper)
        coef = np.append(rng.laplace(0.0, rng.choice(scales, n_shrunk, p=weights)), np.zeros(len(ridge)))
        if not problem.is_gaussian:  # a vague prior must not start a chain where the likelihood overflows
            coef /= max(1.0, np.sqrt(data.curvature @ coef**2 / problem.n_obs))
        chains.append(Chain(rng, law, family, make_state(rng, law, hyper, coef, n_shrunk), lead))
    return chains


def make_family(data: Rows, offset: np.ndarray, likelihood: Likelihood) -> Family:
    """With many observations for each column a quadratic is close, and Pólya-Gamma draws only slow things."""
    if likelihood.name == "gaussian":
        return Family(prepared(data._replace(response=data.response - offset)))
    outcomes, (height, size) = Outcomes(data, offset, likelihood), data.shape
    if likelihood.name == "binomial":
        return (PolyaGamma if data.n_obs < 30 * min(height, size) else Quadratic)(data, outcomes)
    return (LowCounts if height < 5 * size else Quadratic)(data, outcomes)


def _lead(problem: Problem, hyperpriors: Hyperpriors) -> State | None:
    """The default mode, where a close fit by few columns of many could be a needle in a haystack."""
    law, n_shrunk = hyperpriors.law, int(problem.shrunk.sum())
    if not (law.learned[SIGMA] and law.spike_and_slab and 2 * n_shrunk > problem.n_obs):
        return None
    mode = learn(Climber(problem), SpikeSlabLasso(), None)
    coef = np.append(mode.start.coef[sampled_columns(problem)], np.zeros(int(problem.fit_intercept)))
    if 2 * np.count_nonzero(coef) > problem.n_obs:
        return None
    hyper = hyperpriors.quantiles(np.full(len(law.learned), 0.5), max(mode.sigma, 2 * law.table[SIGMA, 2]))
    return make_state(np.random.default_rng(0), law, hyper, coef, n_shrunk)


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
