"""The posterior estimators: what they report, and what is read off their draws."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import signal, sparse, stats
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesreg as br
from bayesreg.posterior.convergence import check
from bayesreg.posterior.idata import diagnose
from bayesreg.posterior.inclusion import select_at
from bayesreg.posterior.nuts import _finished
from tests.cases import FAMILIES, posterior, simulate

BRIEF = {"prior": br.Laplace(1.0), "draws": 20, "tune": 10, "chains": 1, "n_jobs": 1}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [br.PosteriorRegressor(**BRIEF), br.PosteriorClassifier(**BRIEF)],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{storage}_data": "equal only up to Monte Carlo error"
        for storage in ("dense", "sparse")
    },
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def flat():
    """Under flat priors and a known noise the posterior is least squares' normal distribution."""
    X, y, _ = simulate(n=200, p=3)
    X = pd.DataFrame(X * [1e-4, 1, 300] + [0, 50, -2000], columns=["a", "b", "c"])
    post = br.PosteriorRegressor(
        br.Laplace(1.0), sigma=1.0, penalty_factor=[0, 0, 0], draws=1500, random_state=0
    )
    ones = np.c_[X, np.ones(200)]
    inverse = np.linalg.pinv(ones)
    return post.fit(X, y), X, y, inverse @ y, inverse


def test_idata_is_labelled_and_in_the_users_units(flat):
    post, _, _, estimate, inverse = flat
    table = az.summary(post.idata_, var_names=["coef", "intercept"], round_to=12)
    assert table.index.tolist() == ["coef[a]", "coef[b]", "coef[c]", "intercept"]
    assert np.all(np.abs(table["mean"] - estimate) < 4 * table["mcse_mean"])
    assert np.all(np.abs(table["sd"] - np.linalg.norm(inverse, axis=1)) < 4 * table["mcse_sd"])
    np.testing.assert_allclose([*post.coef_, post.intercept_], table["mean"], rtol=1e-6)


def test_intervals_are_the_normal_ones(flat):
    post, X, _, estimate, inverse = flat
    new = X.iloc[:30] + 8 * X.std()
    ones = np.c_[new, np.ones(30)]
    for noise in (False, True):
        sd = np.sqrt(noise + np.sum((ones @ inverse) ** 2, axis=1))[:, None]
        scores = (post.predict_interval(new, 0.8, noise=noise) - (ones @ estimate)[:, None]) / sd
        np.testing.assert_allclose(scores, np.tile(stats.norm.interval(0.8), (30, 1)), atol=0.12)
    assert post.sample_predictive(new).shape == (6000, 30)
    assert np.array_equal(post.predict_interval(new), post.predict_interval(new))


def test_loo_is_the_exact_leave_one_out_density(flat):
    post, X, y, estimate, inverse = flat
    ones = np.c_[X, np.ones(200)]
    kept = 1 - np.einsum("ij,ji->i", ones, inverse)
    exact = stats.norm.logpdf((y - ones @ estimate) / kept, scale=kept**-0.5).sum()
    worse = br.PosteriorRegressor(br.Laplace(0.002), sigma=1.0, random_state=0).fit(X, y)
    ranks = az.compare({"worse": worse.with_log_likelihood(), "flat": post.with_log_likelihood()})
    assert ranks.index[0] == "flat"
    loo = az.loo(post.with_log_likelihood())
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(exact, abs=0.2)
    assert "log_likelihood" not in post.idata_


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_predictions_average_over_the_posterior(family):
    X, y, _ = simulate(n=50, p=3, family=family)
    offset = np.linspace(-1, 1, 50)
    post = posterior(family, br.Laplace(1.0), random_state=0).fit(sparse.csr_array(X), y, offset=offset)
    draws = post.idata_.posterior
    eta = draws["coef"].to_numpy() @ X.T + draws["intercept"].to_numpy()[..., None] + offset
    if family == "poisson":
        np.testing.assert_allclose(post.predict(sparse.csc_array(X), offset), np.exp(eta).mean(axis=(0, 1)))
        assert np.all(post.predict_interval(X, offset=offset) % 1 == 0)
    else:
        chances = stats.logistic.cdf(eta)
        np.testing.assert_allclose(post.predict_proba(X, offset)[:, 1], chances.mean(axis=(0, 1)))
        expected = np.quantile(chances, [0.05, 0.95], axis=(0, 1)).T
        np.testing.assert_allclose(post.predict_interval(X, offset=offset), expected)
    with pytest.raises(ValueError, match="offset"):
        post.predict_interval(X)


def test_credible_sets_find_a_signal_that_copies_share():
    X, y, _ = simulate(n=150, p=12, signal=(1.0, 1.0), rho=0.0)
    X[:, [5, 9]] = X[:, [0]] * [1, -3]
    post = br.PosteriorRegressor(br.SpikeSlabLasso(0.005, 1.0, 0.02), random_state=0).fit(X, y)
    assert post.select(0.1).index.tolist() == ["x1"]
    sets = post.credible_sets()
    assert [sorted(names) for names in sets["features"]] == [["x1"], ["x0", "x5", "x9"]]
    np.testing.assert_allclose(sets[["prob", "min_correlation"]], 1.0, atol=1e-3)


def test_selection_is_the_largest_set_within_the_rate():
    chances = np.array([0.2, 0.99, 0.7, 0.95, 0.5])
    sizes = [select_at(chances, fdr).sum() for fdr in (0.005, 0.02, 0.1, 0.13, 0.22, 0.5)]
    assert sizes == [0, 1, 2, 3, 4, 5]
    assert select_at(chances, 0.1).nonzero()[0].tolist() == [1, 3]


def test_prior_predictive_shows_size_and_explained_variance():
    X, y, _ = simulate(n=400, p=100, rho=0.0)
    estimator = br.PosteriorRegressor(br.SpikeSlabLasso(1e-4, 1.0, 0.1), sigma=3.0, random_state=0)
    draws = estimator.prior_predictive(X, y, draws=400)
    assert draws["size"].mean() == pytest.approx(10, abs=4 * stats.sem(draws["size"]))
    signal = 9 * draws["explained_variance"] / (1 - draws["explained_variance"])
    assert signal.mean() == pytest.approx(10 * 2, abs=4 * stats.sem(signal))  # a Laplace has variance 2
    with pytest.raises(NotFittedError):
        estimator.summary()
    believer = br.PosteriorClassifier(br.SpikeSlabLasso(expected_size=20), random_state=0)
    draws = believer.prior_predictive(X, y > 0, draws=300)
    assert draws["size"].mean() == pytest.approx(20, abs=4 * stats.sem(draws["size"]))
    assert draws["explained_variance"].between(0, 1).all() and "slab_scale" in draws


def test_diagnostics_equal_arvizs_own():
    draws = np.random.default_rng(0).standard_t(2, (3, 101, 4))
    draws[..., 1], draws[0, :, 2], draws[..., 3] = draws[..., 1].round(), 3 * draws[0, :, 2], 0.0
    data = xr.Dataset({"x": (("chain", "draw", "j"), draws[..., :3])})
    found = diagnose(draws)
    np.testing.assert_allclose(found[:3], np.c_[az.ess(data)["x"], az.rhat(data)["x"]], rtol=1e-10)
    assert found.iloc[3].isna().all()


@pytest.mark.parametrize("fault", ["none", "slow", "shifted", "wider"])
def test_one_bad_variable_among_many_is_found(fault):
    draws = np.random.default_rng(0).standard_normal((4, 500, 1500))
    if fault == "slow":
        draws[..., 777] = signal.lfilter([1], [1, -0.9], draws[..., 777])
    draws[0, :, 777] = draws[0, :, 777] * (2 if fault == "wider" else 1) + (2 if fault == "shifted" else 0)
    verdict = check({"coef": draws})
    assert verdict.converged == (fault == "none")
    assert ("coef[777]" in str(verdict)) == (fault != "none")


def test_interrupted_nuts_keeps_its_finished_draws():
    coef = np.where(np.arange(10)[:, None] < np.array([7, 0, 6, 1])[:, None, None], 1.0, np.nan)
    group = xr.Dataset({"coef": (("chain", "draw", "feature"), coef)})
    assert _finished({"posterior": group, "sample_stats": group})["posterior"]["coef"].shape == (2, 6, 1)
    with pytest.raises(KeyboardInterrupt):
        _finished({"posterior": group * np.nan})


def test_a_short_run_warns_and_is_flagged():
    with pytest.warns(ConvergenceWarning, match="Raise .*draws") as caught:
        post = br.PosteriorRegressor(draws=20, tune=5, random_state=0).fit(*simulate()[:2])
    assert not post.converged_ and caught[0].filename == __file__
    assert "Raise" in repr(post.summary())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"prior": br.L1(0.1)}, TypeError, "br.Laplace"),
        ({"prior": br.MCP()}, TypeError, "br.SpikeSlabLasso"),
        ({"sampler": "hmc"}, ValueError, "sampler must be"),
        ({"draws": 0}, ValueError, "draws"),
        ({"chains": 1.5}, ValueError, "chains"),
        ({"tune": -1}, ValueError, "tune"),
        ({"sigma": 0.0}, ValueError, "sigma"),
        ({"sigma": 1.0, "family": "poisson"}, ValueError, "sigma"),
        ({"penalty_factor": [0, 1, 0]}, ValueError, "Column [02] is a combination"),
        ({"draws": 10**12, "sampler": "variational"}, ValueError, "GB of memory"),
        ({"draws": 10**12, "sampler": "nuts"}, ValueError, "GB of memory"),
    ],
)
def test_refusals(options, error, message):
    X, y, _ = simulate(n=20, p=3, family="poisson")
    X[:, 2] = 2 * X[:, 0]
    with pytest.raises(error, match=message):
        br.PosteriorRegressor(**options).fit(X, y)
