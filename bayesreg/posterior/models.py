"""The regressions as PyMC models, with the density that the Gibbs sampler draws from.

`coef` and `intercept` are in the user's units, as in a fit's `idata_`. The prior applies to the standardised
columns, and samplers move on that scale too.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy import sparse

from bayesreg import inputs
from bayesreg.design import Design
from bayesreg.posterior import outcomes
from bayesreg.posterior.hyperpriors import hyperpriors
from bayesreg.posterior.requirements import check_model
from bayesreg.posterior.symbolic import as_tensor, symbolic
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso
from bayesreg.problem import Problem, make_problem
from bayesreg.runtime import require_memory


def linear_model(X: Any, y: Any, prior: Prior | None = None, **options: Any) -> pm.Model:
    """The PyMC model ``y ~ Normal(offset + intercept + X @ coef, sigma)``, with `prior` on `coef`.

    The options are `form`, as in `Prior.to_pymc`, and `sigma`, `sample_weight`, `offset`, `penalty_factor`,
    `standardize` and `fit_intercept`, as in `PosteriorRegressor`.
    """
    return _from_data("gaussian", X, y, prior, **options)


def logistic_model(X: Any, y: Any, prior: Prior | None = None, **options: Any) -> pm.Model:
    """The PyMC model ``y ~ Bernoulli(expit(offset + intercept + X @ coef))``. See `linear_model`."""
    return _from_data("binomial", X, y, prior, **options)


def poisson_model(X: Any, y: Any, prior: Prior | None = None, **options: Any) -> pm.Model:
    """The PyMC model ``y ~ Poisson(exp(offset + intercept + X @ coef))``. See `linear_model`."""
    return _from_data("poisson", X, y, prior, **options)


def build(
    problem: Problem, prior: Prior, sigma: float | None, names: np.ndarray, form: str = "marginal"
) -> pm.Model:
    """The model of a validated problem. Its observed variable is `y`."""
    design, hyper = problem.design, hyperpriors(problem, prior, sigma)
    # A column that does not vary is all zeros in the design, so any prior will do for it.
    spread = 1 / np.where(design.inverse_scale > 0, design.inverse_scale, 1.0)
    # Samplers start within about 1 of 0, which should be a modest coefficient whatever the units.
    unit = hyper.error * (_outcome_sd(problem) if problem.is_gaussian else 1.0) / spread
    options = {} if form == "noncentered" else {"default_transform": _InUnitsOf(unit)}

    with pm.Model(coords={"feature": names, "row": np.arange(len(problem.y))}) as model:
        learned = hyper.to_pymc()
        prior = prior.replace(**{name: learned[name] for name in prior.unset()})
        factor = np.where(problem.unshrunk, 0.0, spread)
        coef = prior.to_pymc("coef", dims="feature", form=form, penalty_factor=factor, **options)
        eta = problem.offset + _product(design, coef * spread)
        if problem.fit_intercept:
            eta += learned["intercept"]
            center = np.where(design.inverse_scale > 0, design.center, 0.0)
            pm.Deterministic("intercept", learned["intercept"] - pt.dot(center, coef))
        _observe(problem, eta, learned.get("sigma", sigma or 1.0))
    return model


def _from_data(
    family: str,
    X: Any,
    y: Any,
    prior: Any,
    *,
    sigma: float | None = None,
    form: str = "marginal",
    **options: Any,
) -> pm.Model:
    prior = SpikeSlabLasso() if prior is None else prior
    problem = make_problem(X, y, prior, family=family, **options)
    check_model(problem, prior, sigma)
    names = inputs.column_names(X)
    if names is None:
        names = inputs.default_names(problem.n_features)
    return build(problem, prior, sigma, names, form)


def _outcome_sd(problem: Problem) -> float:
    return float(np.std((problem.y - problem.offset)[problem.weights > 0])) or 1.0


def _product(design: Design, coef: Any) -> Any:
    """``Z @ coef``, with a sparse Z kept sparse."""
    every = np.arange(design.shape[1])
    if not design.is_sparse:
        require_memory(16 * np.prod(design.shape), "The PyMC model's copy of X", "Use idata_ without model_.")
        return pt.dot(design.block(every).T, coef)
    columns = design.columns(every)
    stored = sparse.csc_matrix((columns.values, columns.rows, columns.starts), design.shape)
    return pytensor.sparse.structured_dot(stored.tocsr(), coef[:, None])[:, 0] - pt.dot(columns.shift, coef)


def _observe(problem: Problem, eta: Any, sigma: Any) -> None:
    likelihood, y, weights = problem.likelihood, problem.y, problem.weights

    def law(eta: Any, sigma: Any, size: Any = None) -> Any:
        mean = symbolic(outcomes.mean, likelihood, eta)
        if likelihood.name == "gaussian":
            return pm.Normal.dist(mean, sigma, size=size)
        counts = pm.Bernoulli if likelihood.name == "binomial" else pm.Poisson
        return counts.dist(mean, size=size).astype(float)

    def logp(y: Any, eta: Any, sigma: Any) -> Any:
        return weights * symbolic(outcomes.log_density, likelihood, eta, y, sigma)

    # PyMC's own distributions take neither weights nor the fractional counts that rates give.
    name = likelihood.name.capitalize()
    pm.CustomDist("y", eta, as_tensor(sigma), dist=law, logp=logp, observed=y, dims="row", class_name=name)


class _InUnitsOf(Transform):
    """Has samplers move ``coef / unit``."""

    name = "scaled"
    ndim_supp = 0

    def __init__(self, unit: np.ndarray) -> None:
        self.unit = unit

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / self.unit

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * self.unit

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.zeros_like(value) + np.log(self.unit)
