"""Paths against scikit-learn and against their own optimality conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

import bayesreg as br
from tests.cases import FAMILIES, PENALTIES, PRIORS, name, simulate, standardized, violation


def assert_optimal(X, y, penalty, path, family="gaussian"):
    for lam, coef, intercept in zip(path.lams, path.coefs, path.intercepts, strict=True):
        scale = min(penalty.replace(lam=lam).threshold(), np.std(y))
        assert violation(X, y, coef, intercept, penalty.replace(lam=lam).slope(coef), family) < 1e-3 * scale


@pytest.mark.parametrize(("n", "p", "rho"), [(60, 400, 0.3), (80, 30, 0.99), (3000, 120, 0.5)])
def test_lasso_path_matches_scikit_learn(n, p, rho):
    X, y, _ = simulate(n=n, p=p, rho=rho)
    X = standardized(X)
    path = br.path(X, y, br.L1(), tol=1e-8)
    expected = lasso_path(X, y - y.mean(), alphas=path.lams[:60], tol=1e-12, max_iter=10**6)[1]
    np.testing.assert_allclose(path.coefs[:60], expected.T, atol=1e-5)
    assert_optimal(X, y, br.L1(), br.path(X, y, br.L1()))


@pytest.mark.filterwarnings("ignore:The path stops")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("penalty", PENALTIES, ids=name)
def test_every_penalty_is_optimal_on_every_column_and_starts_empty(penalty, family):
    X, y, _ = simulate(n=120, p=200, family=family)
    X = standardized(X)
    path = br.path(X, y, penalty, family=family)
    assert_optimal(X, y, penalty, path, family)
    assert not path.coefs[0].any() and path.coefs[:5].any()


@pytest.mark.parametrize(
    "prior", [br.Laplace(), br.DoublePareto(), br.SpikeSlabLasso(None, 1.0, 0.1)], ids=name
)
def test_a_priors_path_turns_its_first_scale(prior):
    X, y, _ = simulate()
    X, (dial,) = standardized(X), prior.unset()
    path = br.path(X, y, prior, lams=[0.3, 0.1, 0.03], sigma=2.0)
    for lam, coef, intercept in zip(path.lams, path.coefs, path.intercepts, strict=True):
        slope = prior.replace(**{dial: 4 / (150 * lam)}).slope(coef) * 4 / 150
        assert violation(X, y, coef, intercept, slope) < 1e-3 * lam


@pytest.mark.parametrize("prior", [br.SpikeSlabLasso(), br.CappedL1(), *PRIORS[3:]], ids=name)
def test_a_path_needs_no_hyperparameters_and_finds_the_signals(prior):
    X, y, coef = simulate(noise=0.3)
    assert any(np.array_equal(row != 0, coef != 0) for row in br.path(X, y, prior).coefs)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    n=st.integers(12, 60),
    p=st.integers(3, 150),
    family=st.sampled_from(["gaussian", "poisson"]),
    store=st.sampled_from([np.ascontiguousarray, np.asfortranarray, sparse.csc_array]),
    seed=st.integers(0, 10**6),
)
def test_unscaled_weighted_lasso_is_optimal(n, p, family, store, seed):
    rng = np.random.default_rng(seed)
    X, y, _ = simulate(seed, n, p, family)
    X = X * (rng.random((n, p)) < 0.5) * 10.0 ** rng.uniform(-1, 1, p)
    factor, weights = rng.uniform(0.5, 2, p), rng.integers(1, 4, n)
    options = {"family": family, "penalty_factor": factor, "sample_weight": weights, "standardize": False}
    path = br.path(store(X), y, br.L1(), lams=[0.5, 0.1], tol=1e-8, **options)
    X, y = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    for lam, coef, intercept in zip(path.lams, path.coefs, path.intercepts, strict=True):
        assert violation(X, y, coef, intercept, lam * factor, family) < 1e-6


def test_grids_may_ascend_repeat_or_hold_one_value():
    X, y, _ = simulate()
    down = br.path(X, y, br.L1(), lams=[0.5, 0.1, 0.01, 0.0], tol=1e-8)
    up = br.path(X, y, br.L1(), lams=[0.0, 0.01, 0.1, 0.1, 0.5], tol=1e-8)
    np.testing.assert_array_equal(up.lams, [0.0, 0.01, 0.1, 0.1, 0.5])
    np.testing.assert_allclose(up.coefs, down.coefs[[3, 2, 1, 1, 0]])
    np.testing.assert_allclose(br.path(X, y, br.L1(), lams=0.01, tol=1e-8).coefs[0], down.coefs[2], atol=1e-7)
    np.testing.assert_allclose(down.coefs[3], br.oracle(X, y, np.arange(40)).coef, atol=1e-7)


@pytest.mark.parametrize("lams", [[], [-1.0], [np.nan], [[1.0, 2.0]]])
def test_bad_grids_are_refused(lams):
    with pytest.raises(ValueError, match="lams"):
        br.path(*simulate()[:2], br.L1(), lams=lams)


def test_a_path_stops_where_classes_separate_and_says_so():
    X, _, _ = simulate()
    with pytest.warns(ConvergenceWarning, match="separates the classes"):
        path = br.path(X, X[:, 0] > 0, br.MCP(), family="binomial")
    assert path.saturated and len(path.lams) < 100 and np.isfinite(path.coefs).all()


def test_the_iteration_limit_is_reported():
    X, y, _ = simulate(rho=0.95)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not br.path(X, y, br.L1(), lams=[1e-4], max_iter=1).converged.any()


def test_single_precision_is_not_trusted_on_a_tall_problem_with_little_noise():
    X, y, _ = simulate(n=2500, p=110, noise=1e-7)
    X = standardized(X)
    assert_optimal(X, y, br.L1(), br.path(X, y, br.L1(), lams=np.geomspace(1, 1e-6, 7)))
