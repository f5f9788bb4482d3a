"""One contract for every prior and penalty, checked against calculus and brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from sklearn.base import clone

import bayesreg as br
from tests.cases import PENALTIES, PRIORS, name

ALL = PENALTIES + PRIORS
T = np.array([0.013, 0.11, 0.34, 0.93, 1.7, 4.1])  # off every kink

CONTINUOUS = [
    (br.DoublePareto(0.4, 1.5), stats.invgamma(1.5, scale=0.4)),
    *[
        (br.LaplaceMixture(mixing), mixing)
        for mixing in (
            stats.lognorm(1.0),
            stats.lognorm(0.05),
            stats.gamma(5, scale=0.2),
            stats.uniform(0.2, 2),
        )
    ],
]


@pytest.mark.parametrize("penalty", ALL, ids=name)
def test_slope_and_curvature_are_derivatives(penalty):
    h = 1e-6
    for function, derivative in (penalty.value, penalty.slope), (penalty.slope, penalty.curvature):
        difference = (function(T + h) - function(T - h)) / (2 * h)
        np.testing.assert_allclose(derivative(T), difference, rtol=1e-6, atol=1e-8)
    assert np.all(-penalty.curvature(T) <= penalty.concavity() * (1 + 1e-12))


@pytest.mark.parametrize("penalty", ALL, ids=name)
@settings(max_examples=40, derandomize=True, deadline=None)
@given(z=st.floats(-6, 6), step=st.floats(0.01, 8))
def test_prox_is_the_global_minimiser(penalty, z, step):
    def objective(b):
        return (b - z) ** 2 / (2 * step) + penalty.value(b)

    b = penalty.prox(z, step)
    assert objective(b) <= objective(np.linspace(0, z, 4001)).min() + 1e-11
    if abs(b) > 1e-6:
        assert abs(b) + step * penalty.slope(b) == pytest.approx(abs(z), rel=1e-9)


@pytest.mark.parametrize("penalty", ALL, ids=name)
def test_threshold_is_where_prox_leaves_zero(penalty):
    steps = np.geomspace(1e-3, 100, 12)
    threshold = penalty.threshold(steps)
    assert np.all(penalty.prox(threshold * (1 - 1e-5), steps) == 0)
    assert np.all(penalty.prox(threshold * (1 + 1e-3), steps) > 0)


@pytest.mark.parametrize("prior", PRIORS, ids=name)
def test_prior_is_a_density_with_finite_tails_that_its_draws_follow(prior):
    def mass(upper):
        return 2 * integrate.quad(lambda t: np.exp(prior.logpdf(t)), 0, upper, limit=200)[0]

    assert mass(np.inf) == pytest.approx(1, abs=1e-6)
    assert np.isfinite(prior.logpdf([-1e12, 1e200])).all()
    draws, inside = prior.rvs(20_000, random_state=0), mass(0.5)
    assert np.mean(np.abs(draws) < 0.5) == pytest.approx(
        inside, abs=4 * np.sqrt(inside * (1 - inside) / 20_000)
    )


def assert_moments_of_the_rate(prior, expect):
    for t in T:
        mass, first, second = (expect(lambda v: np.exp(-t / v) / (2 * v) / v**k) for k in range(3))  # noqa: B023
        assert prior.logpdf(t) == pytest.approx(np.log(mass), abs=1e-7)
        assert prior.slope(t) == pytest.approx(first / mass, rel=1e-6)
        assert prior.curvature(t) == pytest.approx((first / mass) ** 2 - second / mass, rel=1e-5, abs=1e-12)


@pytest.mark.parametrize(("prior", "mixing"), CONTINUOUS)
def test_slope_and_curvature_are_moments_of_a_continuous_rate(prior, mixing):
    nodes, weights = np.polynomial.legendre.leggauss(600)
    low, high = np.log([mixing.ppf(1e-15), mixing.isf(1e-15)])
    v = np.exp(low + (nodes + 1) * (high - low) / 2)
    assert_moments_of_the_rate(prior, lambda f: weights * (high - low) / 2 @ (f(v) * mixing.pdf(v) * v))


@pytest.mark.parametrize(
    ("prior", "scales", "weights"),
    [
        (br.Laplace(0.7), [0.7], [1]),
        (br.SpikeSlabLasso(0.1, 2.0, 0.2), [0.1, 2.0], [0.8, 0.2]),
        (br.LaplaceMixture(([1.0, 0.05, 9.0, 0.3], [1, 2, 0, 1])), [1.0, 0.05, 0.3], [0.25, 0.5, 0.25]),
        (br.LaplaceMixture(stats.randint(1, 3)), [1.0, 2.0], [0.5, 0.5]),
    ],
)
def test_slope_and_curvature_are_moments_of_a_discrete_rate(prior, scales, weights):
    assert_moments_of_the_rate(prior, lambda f: f(np.array(scales)) @ weights)


@pytest.mark.parametrize(
    ("penalty", "cause"),
    [
        (br.L1(), "no value for lam"),
        (br.L1(-1), "lam"),
        (br.MCP(1, gamma=1), "gamma"),
        (br.Lp(1, q=1.5), "q"),
        (br.Laplace(np.nan), "scale"),
        (br.SpikeSlabLasso(20, 1, 0.5), "scales, not rates"),
        (br.LaplaceMixture(stats.norm()), "positive line"),
        (br.LaplaceMixture(([1, 2], [1])), "equal lengths"),
        (br.LaplaceMixture(([0, 2], [1, 1])), "positive"),
    ],
)
def test_bad_hyperparameters_are_named(penalty, cause):
    with pytest.raises(ValueError, match=cause):
        penalty.value(1.0)


@pytest.mark.parametrize("penalty", ALL, ids=name)
def test_clone_keeps_the_function(penalty):
    np.testing.assert_array_equal(clone(penalty).value(T), penalty.value(T))
