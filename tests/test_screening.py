"""The shortcuts that a large X takes, forced on a small one, against arithmetic on the whole matrix."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bayesreg as br
from bayesreg.design import make_design
from bayesreg.map import climber, scout, screening
from tests.cases import FAMILIES, mode, name, simulate, standardized, violation

STORES = [np.ascontiguousarray, np.asfortranarray, sparse.csc_array]


@contextmanager
def nothing_fits_in_cache():
    with ExitStack() as stack:
        for module in climber, scout, screening:
            stack.enter_context(patch.object(module, "CACHED_ENTRIES", 0))
        yield


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    family=st.sampled_from(FAMILIES),
    store=st.sampled_from(STORES),
    depth=st.sampled_from([0.5, 0.1, 0.01]),
    tol=st.sampled_from([1e-2, 1e-9]),
    seed=st.integers(0, 10**6),
)
def test_a_single_lasso_is_as_near_optimal_as_it_reports(family, store, depth, tol, seed):
    rng = np.random.default_rng(seed)
    X, y, _ = simulate(seed, 50, 900, family, rho=rng.uniform(0, 0.8))
    X = X * (rng.random(X.shape) < 0.6) * 10.0 ** rng.uniform(-0.5, 0.5, 900)
    factor, weights = rng.uniform(0.5, 2, 900), rng.integers(0, 3, 50)
    lam = depth * np.abs((y - y.mean()) @ X / factor).max() / 50
    model = mode(family, br.L1(lam), penalty_factor=factor, standardize=False, tol=tol)
    with nothing_fits_in_cache():
        model.fit(store(X), y, sample_weight=weights)
    X, y = np.repeat(X, weights, axis=0), np.repeat(y, weights)
    center = X.mean(axis=0)
    gap = violation(X - center, y, model.coef_, model.intercept_ + center @ model.coef_, lam * factor, family)
    assert gap < 30 * tol * lam  # tol is for a column of typical size and factor
    assert model.result_.optimality_residual == pytest.approx(gap, abs=1e-11)


@pytest.mark.parametrize("store", STORES[1:])
@pytest.mark.parametrize("penalty", [br.L1(0.15), br.MCP(0.25), br.LogShift(0.08, 0.3)], ids=name)
def test_a_working_set_finds_the_mode_of_the_whole_matrix(penalty, store):
    X, y, _ = simulate(n=100, p=1500, noise=0.7)
    X = store(standardized(X))
    whole = br.MAPRegressor(penalty).fit(X, y)
    with nothing_fits_in_cache():
        screened = br.MAPRegressor(penalty).fit(X, y)
    np.testing.assert_allclose(screened.coef_, whole.coef_, atol=1e-7)


@pytest.mark.parametrize("store", STORES[:2])
def test_the_gradient_that_comes_with_the_moments_serves_only_its_own_outcome(store):
    X, y, _ = simulate()
    weights = np.linspace(0, 2, len(y))
    design = make_design(store(X + 1e6), weights, centered=True, standardize=True, outcome=y)
    design, every = design.rescaled(np.linspace(1, 2, 40)), np.arange(40)
    for outcome in y, y + 1e-6 * X[:, 0]:
        score = design.weights * (outcome - design.weights @ outcome)
        np.testing.assert_allclose(design.correlate(score), design.block(every) @ score, atol=1e-12)
