"""Each solver against optimality conditions, brute force and independent optimisers."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesreg as br
from tests.cases import FAMILIES, PENALTIES, PRIORS, gradient, mode, name, simulate, standardized, violation

PAIRS = [
    pytest.param(penalty, solver, id=f"{name(penalty)}-{solver}")
    for penalty in PENALTIES + PRIORS[:4]
    for solver in (["cd", "foba"] if isinstance(penalty, br.L0) else ["cd", "em", "composite"])
]


def slope_of(fit, n):
    strength = getattr(fit, "sigma_", 1.0) ** 2 / n if isinstance(fit.prior_, br.Prior) else 1.0
    return strength * fit.prior_.slope(fit.coef_)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("penalty", "solver"), PAIRS)
def test_every_solver_descends_to_a_stationary_point(penalty, solver, family):
    X, y, _ = simulate(family=family, signal=(2.0, -1.5, 1.0))
    X = standardized(X)
    fit = mode(family, penalty, solver=solver).fit(X, y)
    assert fit.result_.converged and fit.result_.solver == solver and fit.support_[0]
    assert violation(X, y, fit.coef_, fit.intercept_, slope_of(fit, len(y)), family) < 1e-7
    assert fit.result_.optimality_residual < 1e-7
    assert np.all(np.diff(fit.result_.objective_history) < 1e-9)


@pytest.mark.parametrize("penalty", PENALTIES + PRIORS, ids=name)
def test_an_orthogonal_design_gives_the_thresholding_rule(penalty):
    rng = np.random.default_rng(0)
    X = np.linalg.qr(rng.normal(size=(50, 30)))[0] * np.sqrt(50)
    z = np.linspace(-1.5, 1.5, 30)
    fit = br.MAPRegressor(penalty, sigma=1.0, standardize=False, fit_intercept=False).fit(X, X @ z)
    np.testing.assert_allclose(fit.coef_, br.normal_means(penalty, n=50)(z), atol=1e-7)


@pytest.mark.parametrize(
    ("penalty", "options", "remedy"),
    [
        (br.L0(0.1), {"solver": "em"}, "foba"),
        (br.L0(0.1), {"solver": "composite"}, "foba"),
        (br.MCP(0.1), {"solver": "foba"}, "'cd'"),
        (br.MCP(0.1), {"solver": "cd", "radius": 1.0}, "composite"),
        (br.MCP(0.1), {"n_stages": 2}, "'em'"),
        (br.MCP(0.1), {"solver": "newton"}, "'auto'"),
        (br.MCP(0.1), {"radius": -1}, "radius"),
        (br.MCP(0.1), {"start": "zero"}, "'lasso'"),
        (br.MCP(), {"selection": "aic"}, "ebic"),
    ],
)
def test_unsuitable_options_name_a_remedy(penalty, options, remedy):
    with pytest.raises(ValueError, match=remedy):
        br.MAPRegressor(penalty, **options).fit(*simulate()[:2])


def test_two_stages_of_em_are_the_lasso_and_the_adaptive_lasso():
    X, y, _ = simulate()
    X, penalty = standardized(X), br.LogShift(0.03, 0.3)
    fit = br.MAPRegressor(penalty, solver="em", n_stages=2).fit(X, y)
    first = Lasso(0.1, tol=1e-12).fit(X, y).coef_
    weights = penalty.slope(first)
    second = Lasso(1.0, tol=1e-12).fit(X / weights, y).coef_ / weights
    np.testing.assert_allclose(fit.stages_.coefs, [first, second], atol=1e-7)
    np.testing.assert_allclose(fit.coef_, second, atol=1e-7)


def test_em_learns_the_slab_probability_and_a_noise_that_does_not_collapse():
    X, y, coef = simulate(n=100, p=400, signal=[2.0] * 8)
    fit = br.MAPRegressor(br.SpikeSlabLasso(0.02, 2.0), solver="em").fit(X, y)
    assert np.all(np.diff(fit.result_.objective_history) < 1e-8)
    np.testing.assert_array_equal(fit.support_, coef != 0)
    expected = (fit.prior_.inclusion_prob(fit.coef_ * X.std(0)).sum() + 1) / 800
    assert fit.prior_.slab_prob == pytest.approx(expected, rel=1e-5)
    assert 0.75 < fit.sigma_ < 1.2
    assert br.MAPRegressor(br.Laplace(10.0), solver="em").fit(X, y).sigma_ > 0.5


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("solver", ["auto", "composite"])
@pytest.mark.parametrize("penalty", [br.L1(0.01), br.MCP(0.05), br.DoublePareto(0.5)], ids=name)
def test_a_binding_radius_is_met_exactly_at_a_stationary_point(penalty, solver, family):
    X, y, _ = simulate(family=family)
    X = standardized(X)
    fit = mode(family, penalty, solver=solver, radius=0.5).fit(X, y)
    assert fit.result_.constraint_active and np.abs(fit.coef_).sum() == pytest.approx(0.5, abs=1e-12)
    slope = slope_of(fit, len(y))
    multiplier = np.max(np.abs(gradient(X, y, fit.coef_, fit.intercept_, family)[:-1]) - slope)
    assert multiplier == pytest.approx(fit.result_.multiplier, abs=1e-7) and multiplier > 0
    assert violation(X, y, fit.coef_, fit.intercept_, slope + multiplier, family) < 1e-7


def test_the_constrained_lasso_matches_a_general_optimiser():
    X, y, _ = simulate(p=6)
    X, y = standardized(X), y - y.mean()
    found = optimize.minimize(
        lambda v: np.mean((y - X @ (v[:6] - v[6:])) ** 2) / 2 + 0.02 * v.sum(),
        np.zeros(12),
        bounds=[(0, None)] * 12,
        constraints={"type": "ineq", "fun": lambda v: 1.2 - v.sum()},
        tol=1e-14,
    ).x
    fit = br.MAPRegressor(br.L1(0.02), radius=1.2).fit(X, y)
    np.testing.assert_allclose(fit.coef_, found[:6] - found[6:], atol=1e-5)


def test_a_slack_radius_changes_nothing():
    X, y, _ = simulate()
    fit = br.MAPRegressor(br.L1(0.05), solver="composite", radius=100).fit(X, y)
    assert not fit.result_.constraint_active
    np.testing.assert_allclose(fit.coef_, br.MAPRegressor(br.L1(0.05)).fit(X, y).coef_, atol=1e-7)


@pytest.mark.parametrize("seed", range(5))
def test_forward_backward_drops_a_decoy_and_finds_the_best_subset(seed):
    X, y, _ = simulate(seed, n=60, p=8, signal=(1.0, 1.0), rho=0, noise=0.2)
    X[:, 7] = X[:, 0] + X[:, 1] + 0.5 * X[:, 7]  # forward selection takes this first

    def objective(subset):
        design = np.column_stack([np.ones(60), X[:, subset]])
        return np.linalg.lstsq(design, y)[1][0] / 120 + 0.005 * len(subset)

    best = min((list(subset) for size in range(9) for subset in combinations(range(8), size)), key=objective)
    fit = br.MAPRegressor(br.L0(0.005), solver="foba").fit(X, y)
    assert list(np.flatnonzero(fit.support_)) == best
    assert fit.result_.objective_history[-1] == pytest.approx(objective(best))


def test_a_start_decides_between_local_modes_and_the_path_finds_the_better():
    X, y, _ = simulate(n=80, p=4, signal=(2.0,), rho=0, noise=0.1)
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    fits = [br.MAPRegressor(br.MCP(0.2), start=start).fit(X, y) for start in ([0, 2, 0, 0], "lasso", None)]
    assert [list(np.flatnonzero(fit.support_)) for fit in fits] == [[1], [0], [0]]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_oracle_and_zero_penalty_factors_are_maximum_likelihood(family):
    X, y, _ = simulate(family=family)
    root = optimize.root(lambda b: gradient(X[:, :5], y, b[:5], b[5], family), np.zeros(6), tol=1e-12).x
    coef, intercept = br.oracle(X, y, np.arange(40) < 5, family=family)
    expected = root[:5]
    np.testing.assert_allclose(coef, np.append(expected, np.zeros(35)), atol=1e-7)
    assert intercept == pytest.approx(root[5], abs=1e-7)
    for prior in None, br.MCP(), br.Lp(1.0), br.L0(1.0), br.Laplace(0.01):
        fit = mode(family, prior, penalty_factor=np.zeros(5)).fit(X[:, :5], y)
        np.testing.assert_allclose(fit.coef_, expected, atol=1e-6)


@pytest.mark.parametrize("solver", ["cd", "em", "composite"])
def test_the_iteration_limit_gives_a_warning_and_a_flag(solver):
    X, y, _ = simulate(rho=0.9)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fit = br.MAPRegressor(br.LogShift(0.003, 0.3), solver=solver, max_iter=1).fit(X, y)
    assert not fit.result_.converged


@parametrize_with_checks(
    [br.MAPRegressor(), br.MAPClassifier(), br.MAPRegressor(family="poisson"), br.MAPRegressor(br.L1())]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_a_newton_step_that_overflows_is_rejected():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.arange(3000) < 2, rng.normal(size=3000)])
    y = rng.poisson(np.where(X[:, 0] > 0, 1000, 0.3))
    coef = br.MAPRegressor(br.L1(0.1), family="poisson", penalty_factor=[0, 1]).fit(X, y).coef_
    np.testing.assert_allclose(coef, [np.log(y[:2].mean() / y[2:].mean()), 0])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_wild_start_still_reaches_the_lasso(family):
    X, y, _ = simulate(family=family, p=12)
    near, far = (mode(family, br.L1(0.05), start=start).fit(100 * X, y) for start in (None, np.ones(12)))
    np.testing.assert_allclose(far.coef_, near.coef_, atol=1e-9)


@pytest.mark.parametrize(("family", "rows"), [("binomial", 10), ("binomial", None), ("poisson", 10)])
def test_a_coefficient_with_no_finite_optimum_is_reported(family, rows):
    X, y, _ = simulate(family=family, p=4)
    X[:, 3] = np.isin(np.arange(150), np.flatnonzero(y == 0)[:rows])
    with pytest.warns(ConvergenceWarning, match="separates"):
        assert mode(family, br.L1(0.05), penalty_factor=[1, 1, 1, 0]).fit(X, y).result_.saturated
    with pytest.raises(ValueError, match="separates"):
        br.oracle(X, y, [3], family=family)


def test_a_convex_penalty_is_refused():
    class Ridge(br.L1):
        @staticmethod
        def formula(t, params):
            return params[0] * t * t / 2, params[0] * t, params[0]

    with pytest.raises(ValueError, match="concave"):
        br.MAPRegressor(Ridge(0.1)).fit(*simulate()[:2])
