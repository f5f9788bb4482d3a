"""The graph as a PyMC model, with the density that the Gibbs sampler draws from."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesreg import inputs
from bayesreg.graph.chain import hyperpriors, with_spike
from bayesreg.graph.correlations import from_rows
from bayesreg.graph.problem import GraphProblem, make_problem, pair_names, to_pairs
from bayesreg.posterior.requirements import require_prior
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso


def graph_model(
    X: Any,
    prior: Prior | None = None,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    **options: Any,
) -> pm.Model:
    """The PyMC model ``X ~ MvNormal(mean, inv(matrix))``, with `prior` off the diagonal of `matrix`.

    Its variables are `precision`, over the dimension `edge`, and `diagonal`, over `node`, both in the units
    of X. The mean is integrated out. The options are `penalty_factor`, `standardize` and `diagonal_rate`,
    as in `PosteriorGraph`.
    """
    prior = require_prior(SpikeSlabLasso() if prior is None else prior)
    data, names = from_rows(X, sample_weight, fit_intercept), inputs.column_names(X)
    if names is None:
        names = inputs.default_names(len(data.sd))
    problem = make_problem(data, prior, **options)
    return build(problem, with_spike(problem, prior), data.sd[data.varies], names[data.varies])


def build(problem: GraphProblem, prior: Prior, sd: np.ndarray, names: np.ndarray) -> pm.Model:
    """The model of a validated problem, whose nodes have these standard deviations and names."""
    pair_units = to_pairs(np.outer(sd, sd))
    with pm.Model(coords={"node": names, "edge": pair_names(names)}) as model:
        prior = prior.replace(**hyperpriors(problem, prior).to_pymc())
        factor = problem.factor * problem.stretch * pair_units
        pairs = prior.to_pymc("precision", dims="edge", penalty_factor=factor)
        diagonal = pm.Exponential("diagonal", problem.diagonal_rate * sd**2, dims="node", initval=1 / sd**2)

        upper = pt.zeros((len(sd), len(sd)))[np.triu_indices(len(sd), 1)].set(pairs * pair_units)
        standardized = upper + upper.T + pt.diag(diagonal * sd**2)
        values: Any = pt.linalg.eigh(standardized)[0]
        fit = pt.log(abs(values)).sum() - (problem.covariance * standardized).sum()
        pm.Potential("likelihood", pt.switch(values.min() > 0, problem.dof / 2 * fit, -np.inf))
    return model
