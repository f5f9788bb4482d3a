"""Variational EM, against quadrature where it is exact and against the sampler where it is close."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import bayesreg as br
from bayesreg.posterior import variational
from tests.cases import FAMILIES, PRIORS, name, posterior, simulate


def approximate(family, prior=None, **options):
    return posterior(family, prior, **{"sampler": "variational", "random_state": 0} | options)


@pytest.mark.parametrize("prior", [*PRIORS, br.SpikeSlabLasso(1e-4, 1.0, 0.3)], ids=name)
def test_exact_for_orthogonal_columns(prior):
    X = np.linalg.qr(np.c_[np.ones(25), np.random.default_rng(0).normal(size=(25, 4))])[0][:, 1:] * 5
    estimates = np.array([0.0, 0.3, -0.7, 12.0])  # each with a standard error of 0.2
    post = approximate("gaussian", prior, sigma=1.0, draws=4000).fit(X, X @ estimates)
    half = np.geomspace(1e-9, 16, 200_000)
    grid = np.r_[-half[::-1], half]
    log_density = prior.logpdf(grid) - 12.5 * (grid - estimates[:, None]) ** 2
    mass = np.exp(log_density - log_density.max(axis=1, keepdims=True)) * np.gradient(grid)
    mass /= mass.sum(axis=1, keepdims=True)
    mean = mass @ grid
    sd = np.sqrt(mass @ grid**2 - mean**2)
    np.testing.assert_allclose(post.coef_, mean, rtol=1e-5, atol=1e-9)
    np.testing.assert_allclose(post.coef_sd_, sd, rtol=1e-4)
    assert np.all(
        np.abs(post.idata_.posterior["coef"].mean(("chain", "draw")) - mean) < 4 * sd / np.sqrt(4000)
    )
    if isinstance(prior, br.SpikeSlabLasso):
        np.testing.assert_allclose(post.inclusion_prob_, mass @ prior.inclusion_prob(grid), rtol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_close_to_the_sampler_on_independent_columns(family):
    X, y, coef = simulate(n=400, p=12, family=family, rho=0.0)
    prior = br.SpikeSlabLasso(0.01, 1.0, 0.2)
    exact, close = (
        posterior(family, prior, chains=2, random_state=0).fit(X, y),
        approximate(family, prior).fit(X, y),
    )
    assert np.abs((close.coef_ - exact.coef_) / exact.coef_sd_).max() < 0.3
    np.testing.assert_allclose(close.coef_sd_[:3], exact.coef_sd_[:3], rtol=0.2)
    np.testing.assert_allclose(close.inclusion_prob_, exact.inclusion_prob_, atol=0.06)
    intercepts = [post.idata_.posterior["intercept"] for post in (exact, close)]
    assert close.intercept_ == pytest.approx(exact.intercept_, abs=0.3 * float(intercepts[0].std()))
    assert float(intercepts[1].std() / intercepts[0].std()) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    "prior", [br.SpikeSlabLasso(), br.DoublePareto(), br.DoublePareto(shape=None)], ids=name
)
def test_learns_noise_and_support_when_p_exceeds_n(prior):
    X, y, coef = simulate(n=120, p=200, signal=(2.0, -1.5, 1.0), noise=0.5)
    post = approximate("gaussian", prior, draws=100).fit(X, y)
    assert post.support_.tolist() == (coef != 0).tolist()
    assert post.sigma_ == pytest.approx(np.std(y - X @ coef), rel=0.15)
    assert not post.prior_.unset()


def test_learns_the_scale_that_drew_the_coefficients():
    signal = br.Laplace(0.5).rvs(100, random_state=0)
    X, y, _ = simulate(n=600, p=100, signal=signal, rho=0.0)
    assert approximate("gaussian", br.Laplace()).fit(X, y).prior_.scale == pytest.approx(
        np.abs(signal).mean(), rel=0.05
    )


def test_settles_on_collinear_counts():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1)) + 0.05 * rng.normal(size=(500, 8))
    truth = np.array([3.0, -3.0, 2.0, -1.7, 0, 0, 0, 0])
    post = approximate("poisson", br.Laplace(2.0)).fit(X, rng.poisson(np.exp(4 + X @ truth)))
    assert post.convergence_.iterations < 100
    np.testing.assert_allclose(post.coef_, truth, atol=0.4)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from(FAMILIES), st.integers(1, 30), st.booleans(), st.integers(-9, 9))
def test_weights_storage_and_units_change_nothing(seed, family, p, fit_intercept, exponent):
    X, y, _ = simulate(seed, n=60, p=p, family=family, signal=(1.5,), rho=0.0)
    X, weights = X * (X > -0.3), np.random.default_rng(seed).integers(0, 3, 60)
    plain = approximate(family, br.Laplace(0.3), fit_intercept=fit_intercept, draws=5)
    other = approximate(family, br.Laplace(0.3), fit_intercept=fit_intercept, draws=5)
    plain.fit(X.repeat(weights, axis=0), y.repeat(weights))
    other.fit(sparse.csr_array(X * 10.0**exponent), y, sample_weight=weights)
    assert np.all(np.abs(other.coef_ * 10.0**exponent - plain.coef_) <= 0.02 * plain.coef_sd_)
    np.testing.assert_allclose(other.coef_sd_ * 10.0**exponent, plain.coef_sd_, rtol=0.01)


@pytest.mark.parametrize("slope", [0.0, 2.0])
def test_noiseless_outcome_with_constant_and_unshrunk_columns(slope):
    X, _, _ = simulate(n=30, p=6)
    X[:, 5] = 7.0
    post = approximate("gaussian", penalty_factor=[1, 0, 1, 1, 1, 1]).fit(X, 3 + slope * X[:, 0])
    np.testing.assert_allclose(post.coef_, [slope, 0, 0, 0, 0, 0], atol=1e-5)
    assert post.support_.tolist() == [slope != 0, True, False, False, False, False]


def test_marked_as_approximate_and_warns_at_the_limit(monkeypatch):
    X, y, _ = simulate()
    post = approximate("gaussian").fit(X, y)
    assert "Approximate" in repr(post.summary()) and "approximate" in post.idata_.posterior.attrs["sampler"]
    assert br.compare(post.to_mode(), post)["ess_bulk"].isna().all()
    monkeypatch.setattr(variational, "MAX_ITERATIONS", 1)
    with pytest.warns(ConvergenceWarning, match="sampler='gibbs'"):
        assert not post.fit(X, y).converged_
