"""Cross-validation, the extended BIC, and the default rule."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit

import bayesreg as br
from bayesreg.map.evidence import spike_evidences
from bayesreg.map.ladder import Solution
from bayesreg.map.subset import Subset
from bayesreg.problem import make_problem
from tests.cases import FAMILIES, PENALTIES, mode, name, simulate, standardized, violation

UNSET = [type(penalty)() for penalty in PENALTIES] + [br.Laplace(), br.DoublePareto(), br.SpikeSlabLasso()]


@pytest.mark.parametrize("n", [80, 2000])
@pytest.mark.parametrize("cv", [KFold(4), ShuffleSplit(3, test_size=0.3, random_state=0)], ids=name)
def test_cross_validation_matches_scikit_learn(cv, n):
    X, y, _ = simulate(n=n)
    lams = np.geomspace(1, 0.005, 30)
    reference = LassoCV(alphas=lams, cv=cv, tol=1e-10, max_iter=10**5).fit(X, y)
    fit = br.MAPRegressor(br.L1(), cv=cv, lams=lams, standardize=False).fit(X, y)
    np.testing.assert_allclose(fit.selection_.scores, reference.mse_path_.mean(1), rtol=2e-3)
    np.testing.assert_allclose(
        fit.selection_.standard_errors, stats.sem(reference.mse_path_, axis=1), rtol=0.02
    )
    assert fit.prior_.lam == reference.alpha_
    np.testing.assert_allclose(fit.coef_, reference.coef_, atol=1e-6)


def test_one_standard_error_takes_the_sparsest_model_within_it():
    X, y, _ = simulate()
    fit = br.MAPRegressor(br.L1(), selection="cv1se", cv=GroupKFold(3)).fit(X, y, groups=np.arange(150) // 10)
    scores, best, least = fit.selection_.scores, fit.selection_.best, fit.selection_.scores.argmin()
    assert (
        best < least
        and scores[best] <= scores[least] + fit.selection_.standard_errors[least] < scores[:best].min()
    )


def test_extended_bic_is_its_formula():
    X, y, _ = simulate(p=300)
    fit = br.MAPRegressor(br.MCP(), selection="ebic").fit(X, y)
    k, squares = fit.support_.sum(), np.sum((y - fit.predict(X)) ** 2)
    expected = 150 * np.log(squares / 150) + k * np.log(150) + 2 * np.log(special.comb(300, k))
    assert fit.selection_.scores[fit.selection_.best] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("selection", ["cv", "ebic"])
@pytest.mark.parametrize("penalty", UNSET, ids=name)
def test_selection_finds_strong_signals_with_every_penalty_and_family(penalty, selection, family):
    X, y, _ = simulate(n=200, p=12, family=family, signal=(1.5, -1.5), rho=0)
    fit = mode(family, penalty, selection=selection, cv=3).fit(X, y)
    assert fit.support_[:2].all() and not fit.prior_.unset() and penalty.unset()
    assert fit.support_.sum() <= (5 if selection == "ebic" else 12)
    assert np.abs(fit.coef_[2:]).max() < np.abs(fit.coef_[:2]).min() / 2


@pytest.mark.parametrize("family", FAMILIES)
def test_the_default_selects_nothing_from_noise(family):
    fits = [mode(family).fit(*simulate(seed, 60, 150, family, signal=())[:2]) for seed in range(40)]
    assert np.mean([not fit.support_.any() for fit in fits]) >= 0.9


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("signal", [(2.0, -2.0, 1.5), (0.35, -0.35) * 30], ids=["sparse", "dense"])
def test_the_default_is_a_mode_at_the_right_end_whatever_the_units_and_order(signal, family):
    X, y, coef = simulate(1, n=250, p=100, family=family, signal=signal)
    X = standardized(X)
    fit = mode(family).fit(X, y)
    if len(signal) == 3:
        np.testing.assert_array_equal(fit.support_, coef != 0)
    else:
        assert fit.support_.sum() > 20 and fit.prior_.spike_scale > fit.prior_.slab_scale / 10
    slope = fit.prior_.slope(fit.coef_) * getattr(fit, "sigma_", 1) ** 2 / 250
    assert violation(X, y, fit.coef_, fit.intercept_, slope, family) < 1e-7

    rng = np.random.default_rng(0)
    order, units, unit = (
        rng.permutation(100),
        10.0 ** rng.uniform(-5, 5, 100),
        1e6 if family == "gaussian" else 1,
    )
    other = mode(family).fit(X[:, order] * units, y * unit)
    np.testing.assert_allclose(other.coef_ * units / unit, fit.coef_[order], atol=1e-6)


@pytest.mark.parametrize("noise", [1e-6, 1e-2, 1.0])
@pytest.mark.parametrize(("n", "p"), [(80, 500), (5000, 20)])
def test_the_default_estimates_the_noise_at_any_level(n, p, noise):
    X, y, coef = simulate(n=n, p=p, signal=(3, -2, 2, 1.5, -1.5), noise=noise)
    fit = br.MAPRegressor().fit(X, y)
    np.testing.assert_array_equal(fit.support_, coef != 0)
    assert fit.sigma_ == pytest.approx(noise, rel=3 / np.sqrt(2 * n))


def test_stated_beliefs_are_kept_and_heeded():
    X, y, _ = simulate(n=100, p=300, signal=[1.5, 1.5, 0.4], rho=0)
    few, many = (br.MAPRegressor(br.SpikeSlabLasso(expected_size=size)).fit(X, y) for size in (1e-4, 60))
    assert few.support_.sum() < many.support_.sum()
    fit = br.MAPRegressor(br.SpikeSlabLasso(slab_scale=3.0, slab_prob=0.05), sigma=1.1).fit(X, y)
    assert (fit.prior_.slab_scale, fit.prior_.slab_prob, fit.sigma_) == (3.0, 0.05, 1.1)


@pytest.mark.parametrize("p", [10, 60])
def test_the_spikes_evidence_is_a_restricted_likelihood_ratio(p):
    X, y, _ = simulate(n=30, p=p)
    X, coef = standardized(X), np.eye(p)[0]
    contrasts = np.linalg.qr(np.column_stack([np.ones(30), X[:, 0]]), mode="complete")[0][:, 2:].T
    kernel, z = contrasts @ X @ X.T @ contrasts.T, contrasts @ y
    ratios = []
    for share in (np.arange(24) + 0.5) / 24:
        covariance = np.eye(28) + share / (1 - share) * kernel / kernel.diagonal().mean()
        ratios.append(
            np.linalg.det(covariance) ** -0.5 * (z @ np.linalg.solve(covariance, z) / (z @ z)) ** -14
        )
    (found,) = spike_evidences(make_problem(X, y, br.L1()), [(Solution(coef, 0.0), None)])
    assert found == pytest.approx(np.log(np.mean(ratios)))


def test_a_subset_predicts_the_effect_of_each_move():
    X, y, _ = simulate(n=30, p=9, rho=0.7)

    def error(columns):
        return np.linalg.lstsq(np.column_stack([np.ones(30), X[:, columns]]), y)[1][0] / 30

    subset = Subset(make_problem(X, y, br.L1()).design, y, np.array([8]))
    subset.become([1, 5, 3])
    subset.become([3, 1, 0])
    now = error([8, 1, 3, 0])
    assert subset.members == [8, 1, 3, 0] and subset.error == pytest.approx(now)
    assert subset.gains()[4] == pytest.approx(now - error([8, 1, 3, 0, 4]))
    assert subset.costs()[2] == pytest.approx(error([8, 1, 0]) - now)
    swaps = [
        (now - error([8, *{1, 3, 0} - {out}, j]), a + 1, j)
        for a, out in enumerate([1, 3, 0])
        for j in (2, 4, 5, 6, 7)
    ]
    assert subset.best_swap() == pytest.approx(max(swaps))


@pytest.mark.parametrize(
    ("penalty", "options"),
    [(br.MCP(), {"selection": "ebic"}), (br.L0(), {"selection": "ebic"}), (br.SICA(), {"solver": "em"})],
)
def test_selection_neither_interpolates_nor_loses_signals_when_columns_outnumber_rows(penalty, options):
    for seed in range(4):
        X, y, _ = simulate(seed, n=100, p=400, signal=(2, -2, 1.5, -1.5, 1.5), rho=0)
        fit = br.MAPRegressor(penalty, **options).fit(X, y)
        assert fit.support_[:5].all() and fit.sigma_ > 0.6
