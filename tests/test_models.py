"""The PyMC models: the density of the mode and of the Gibbs sampler, usable with PyMC's own tools."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, special, stats

import bayesreg as br
from bayesreg.map.ladder import Solution
from bayesreg.map.objective import Objective
from bayesreg.problem import make_problem
from tests.cases import FAMILIES, PRIORS, mode, name, posterior, simulate

pytestmark = pytest.mark.usefixtures("uncompiled")
BUILDERS = {"gaussian": br.linear_model, "binomial": br.logistic_model, "poisson": br.poisson_model}


def log_likelihood(family, eta, y, sigma):
    if family == "gaussian":
        return stats.norm(eta, sigma).logpdf(y)
    return (
        stats.bernoulli(special.expit(eta)) if family == "binomial" else stats.poisson(np.exp(eta))
    ).logpmf(y)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("family", FAMILIES)
def test_density_is_the_weighted_likelihood_times_the_prior_on_standardised_columns(family, storage):
    rng = np.random.default_rng(0)
    X, y, _ = simulate(n=30, p=4, family=family)
    X = np.maximum(X, 0) * [1e-3, 1, 50, 1]
    weights, offset, factor = rng.integers(0, 3, 30), rng.normal(size=30), np.array([1, 2, 0.5, 0])
    prior, sigma = br.SpikeSlabLasso(0.1, 1.0, 0.3), 0.8 if family == "gaussian" else None
    model = BUILDERS[family](
        storage(X), y, prior, sigma=sigma, sample_weight=weights, offset=offset, penalty_factor=factor
    )
    model = remove_value_transforms(model)
    center = np.average(X, 0, weights)
    spread = np.sqrt(np.average((X - center) ** 2, 0, weights))
    coef = rng.normal(size=4) / spread
    found = model.compile_logp([model["coef"], model["y"]], sum=False)(
        {"coef": coef, "centered_intercept": 0.3}
    )
    rate = (factor * spread)[:3]
    np.testing.assert_allclose(found[0], [*(prior.logpdf(coef[:3] * rate) + np.log(rate)), 0.0])
    eta = offset + 0.3 + (X - center) @ coef
    np.testing.assert_allclose(found[1], weights * log_likelihood(family, eta, y, sigma))


@pytest.mark.parametrize(
    ("family", "prior"),
    [("gaussian", prior) for prior in PRIORS] + [("binomial", PRIORS[1]), ("poisson", PRIORS[2])],
    ids=lambda case: case if isinstance(case, str) else name(case),
)
def test_map_objective_and_log_density_differ_by_a_constant(family, prior):
    X, y, _ = simulate(n=60, p=8, family=family)
    noise = {"sigma": 0.8} if family == "gaussian" else {}
    options = {"fit_intercept": False, "penalty_factor": [0, 2, 0.5, 1, 1, 1, 1, 1]}
    logp = remove_value_transforms(BUILDERS[family](X, y, prior, **noise, **options)).compile_logp()
    problem = make_problem(X, y, prior, family=family, **options)
    points = np.random.default_rng(0).laplace(0, 0.3, (5, 8)) * (np.arange(8) < 6)
    objectives = [
        Objective(problem, prior, **noise).value(Solution(problem.design.to_standard_units(coef), 0.0))
        for coef in points
    ]
    assert np.ptp(objectives) > 1
    assert np.ptp(np.add(objectives, [logp({"coef": coef}) for coef in points])) < 1e-9
    best = mode(family, prior, **noise, **options).fit(X, y).coef_
    nearby = best + 1e-3 * np.vstack([np.eye(8), -np.eye(8)])
    assert logp({"coef": best}) > max(logp({"coef": coef}) for coef in nearby)


@pytest.mark.parametrize("family", FAMILIES)
def test_idata_works_with_pymcs_own_tools(family):
    X, y, _ = simulate(n=40, p=5, family=family)
    X = pd.DataFrame(X * 10 + 100, columns=list("abcde"))
    post = posterior(family, sampler="variational", draws=60, random_state=0).fit(
        X, y, offset=np.full(40, 0.2)
    )
    assert isinstance(post.model_, pm.Model) and post.model_ is post.model_
    assert {rv.name for rv in post.model_.free_RVs} <= set(post.idata_.posterior)  # or PyMC uses their prior
    assert post.model_.coords["feature"] == tuple("abcde")
    options = {"model": post.model_, "progressbar": False}
    found = pm.compute_log_likelihood(post.idata_, extend_inferencedata=False, **options)
    np.testing.assert_allclose(found["y"], post.with_log_likelihood().log_likelihood["y"], rtol=1e-9)
    new = pm.sample_posterior_predictive(post.idata_, random_seed=0, **options).posterior_predictive["y"]
    means = post.sample_predictive(X, offset=np.full(40, 0.2), noise=False)
    errors = new.to_numpy()[0] - means
    for projection in (errors, errors * (means - means.mean())):
        assert abs(projection.mean()) < 4 * stats.sem(projection, axis=None)


def test_model_follows_a_refit_and_is_not_built_by_display_or_pickling():
    X, y, _ = simulate(n=30, p=4)
    post = br.PosteriorRegressor(br.Laplace(1.0), sampler="variational").fit(X, y)
    post._repr_html_()
    assert "model_" not in vars(post)
    assert len(post.model_.coords["feature"]) == 4
    assert "model_" not in vars(pickle.loads(pickle.dumps(post)))
    assert len(post.fit(X[:, :3], y).model_.coords["feature"]) == 3
