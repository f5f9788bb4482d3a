"""Whole runs of the Gibbs sampler: against quadrature and NUTS, and as a user meets them."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import sparse, special, stats

import bayesreg as br
from bayesreg.posterior.gibbs import chain, run, sample, schedule
from bayesreg.posterior.gibbs.scalars import mills
from bayesreg.posterior.hyperpriors import SLOTS, hyperpriors, log_hyperprior
from bayesreg.posterior.idata import diagnose
from bayesreg.problem import make_problem
from tests.cases import FAMILIES, PRIORS, name, simulate

RUN = {"chains": 2, "n_jobs": 1, "seed": 0}


def fit(X, y, prior=None, draws=200, tune=100, sigma=None, **options):
    prior = prior or br.SpikeSlabLasso()
    return sample(make_problem(X, y, prior, **options), prior, sigma=sigma, draws=draws, tune=tune, **RUN)


def standard_error(draws):
    return draws.std(axis=(0, 1)) / np.sqrt(diagnose(draws)["ess_bulk"].to_numpy())


def assert_means(draws, exact):
    assert np.all(np.abs(draws.mean(axis=(0, 1)) - exact) < 4 * standard_error(draws))


@pytest.mark.parametrize("prior", PRIORS, ids=name)
@pytest.mark.parametrize(
    ("family", "n"), [*((family, 9) for family in FAMILIES), ("binomial", 70), ("poisson", 14)]
)
def test_two_correlated_columns_match_quadrature(prior, family, n):
    X, y, _ = simulate(3, n, 2, family, signal=(1.2,), rho=0.8)
    rng, factor = np.random.default_rng(0), np.array([1.0, 0.5])
    weights, offset = rng.uniform(0.3, 2.0, n), rng.normal(0, 0.2, n)
    options = {"sample_weight": weights, "offset": offset, "penalty_factor": factor, "family": family}
    found = fit(X, y, prior, 500, 80, 1.0, standardize=False, fit_intercept=False, **options)

    nodes = 0.02 * np.sinh(np.linspace(-13, 13, 350))  # fine near the kink, and far into the tails
    grid = np.stack(np.meshgrid(nodes, nodes, indexing="ij"), axis=-1)  # of the coefficients times `factor`
    eta = grid / factor @ X.T + offset
    cumulant = {
        "gaussian": lambda: eta**2 / 2,
        "binomial": lambda: np.logaddexp(0, eta),
        "poisson": lambda: np.exp(np.minimum(eta, 500)),
    }
    prior_mass = prior.logpdf(nodes) + np.log(np.gradient(nodes))
    mass = special.softmax((y * eta - cumulant[family]()) @ weights + np.add.outer(prior_mass, prior_mass))
    # Nine labels are separable, so a heavy tail has no variance. A bounded function of it does.
    for function in np.tanh, lambda coef: np.tanh(np.abs(coef)):
        assert_means(function(found.coef), np.tensordot(mass, function(grid), 2))
    if isinstance(prior, br.SpikeSlabLasso):
        error = standard_error(prior.inclusion_prob(found.coef))
        assert np.all(
            np.abs(found.inclusion_prob - np.tensordot(mass, prior.inclusion_prob(grid), 2)) < 4 * error
        )


def test_it_agrees_with_nuts_on_the_pymc_model():
    X, y, _ = simulate(n=25, p=3)
    options = {"penalty_factor": [1, 2, 0], "sample_weight": 1 + np.arange(25) % 3}
    ours = br.PosteriorRegressor(br.Laplace(), draws=1500, chains=2, random_state=0).set_params(
        penalty_factor=options["penalty_factor"]
    )
    ours.fit(X, y, sample_weight=options["sample_weight"])
    theirs = pm.sample(
        1000,
        tune=500,
        chains=2,
        cores=1,
        model=ours.model_,
        random_seed=0,
        target_accept=0.9,
        nuts_sampler="pymc",
        progressbar=False,
        compute_convergence_checks=False,
    )
    for variable in ("coef", "intercept", "sigma", "scale"):
        gibbs, nuts = (np.atleast_3d(idata.posterior[variable].values) for idata in (ours.idata_, theirs))
        error = np.hypot(standard_error(gibbs), standard_error(nuts))
        assert np.all(np.abs(gibbs.mean(axis=(0, 1)) - nuts.mean(axis=(0, 1))) < 4 * error), variable


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize(
    "prior",
    [br.SpikeSlabLasso(), br.SpikeSlabLasso(slab_scale=0.5, expected_size=5), br.DoublePareto(shape=None)],
)
def test_kernels_and_pymc_state_the_same_hyperpriors(prior):
    priors = hyperpriors(make_problem(*simulate()[:2], prior, fit_intercept=False), prior)
    with pm.Model() as model:
        priors.to_pymc()
    logp, gaps = remove_value_transforms(model).compile_logp(), []
    for levels in np.random.default_rng(0).random((5, 5)):
        values = priors.quantiles(levels)
        point = {key: values[SLOTS[key]] for key in priors.names}
        jacobian = np.log(list(point.values())).sum() + np.log1p(-point.get("slab_prob", 0.0))
        gaps.append(logp(point) + jacobian - log_hyperprior(priors.law, values))
    assert np.ptp(gaps) < 1e-6


@settings(derandomize=True, deadline=None)
@given(st.floats(0, 1e12))
def test_mills_ratio(a):
    assert mills(a) == pytest.approx(np.sqrt(np.pi / 2) * special.erfcx(a / np.sqrt(2)), rel=1e-11)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_exchanges_leave_a_wide_posterior_as_it_was(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 90))
    y = X @ rng.normal(0, 0.15, 90) + rng.standard_normal(30)

    def summaries():
        draws = br.PosteriorRegressor(br.Laplace(), draws=2500, random_state=0).fit(X, y).idata_.posterior
        means = np.log([draws["scale"], draws["sigma"]]).reshape(2, 20, -1).mean(axis=2)  # of batches
        return means.mean(axis=1), means.var(axis=1, ddof=1) / 20

    without, first = summaries()
    monkeypatch.setattr(schedule, "_MANY_ROWS", 0)
    exchanged, second = summaries()
    assert np.all(exchanged != without) and np.all(np.abs(exchanged - without) < 4 * np.sqrt(first + second))


def test_units_and_order_do_not_matter():
    X, y, _ = simulate(n=40, p=60)
    plain, other = (
        fit(X, y, draws=500),
        fit(X[:, ::-1] * np.geomspace(1e-9, 1e9, 60), 1e6 * y + 1e9, draws=500),
    )
    assert np.all(
        np.abs(other.mean[::-1] / 1e6 - plain.mean)
        < 6 * np.hypot(standard_error(plain.coef), standard_error(other.coef)[::-1] / 1e6)
    )
    assert other.inclusion_prob[::-1] == pytest.approx(plain.inclusion_prob, abs=0.1)


def test_twins_share_inclusion_and_constants_stay_zero():
    X, y, _ = simulate(n=60, p=20, signal=(3.0,))
    X[:, 1], X[:, 2] = X[:, 0], 7.0
    found = fit(sparse.csr_array(X), y, draws=400)
    assert (
        abs(found.inclusion_prob[0] - found.inclusion_prob[1]) < 0.15 and found.inclusion_prob[:2].sum() > 1
    )
    assert not found.coef[..., 2].any() and found.inclusion_prob[2] == 0


def test_twins_that_fit_y_exactly_do_not_break_the_arithmetic():
    X = simulate(n=40, p=7)[0]
    X[:, 1] = X[:, 0]
    coef = fit(X, X[:, 0], draws=1000, standardize=False).coef
    assert coef[..., :2].sum(axis=-1) == pytest.approx(1, abs=1e-4) and np.abs(coef[..., 2:]).max() < 1e-4


def test_a_model_with_nothing_to_sample_but_the_noise():
    y = simulate()[1]
    found = fit(np.zeros((len(y), 3)), y, fit_intercept=False)
    assert not found.coef.any() and np.median(found.sigma) == pytest.approx(np.sqrt(np.mean(y**2)), rel=0.03)


def test_many_signals_with_almost_no_noise_are_found():
    X, y, coef = simulate(n=60, p=100, signal=np.resize([1.0, -1.0], 16), rho=0.0, noise=1e-4)
    found = fit(X, y, draws=50)
    assert np.array_equal(found.inclusion_prob > 0.5, coef != 0)
    assert 3e-5 < np.median(found.sigma) < 3e-4


@pytest.mark.parametrize("family", FAMILIES)
def test_pure_noise_selects_nothing(family):
    data = (simulate(seed, 40, 60, family, signal=())[:2] for seed in range(10))
    assert sum(fit(X, y, draws=30, tune=70, family=family).inclusion_prob.max() > 0.5 for X, y in data) <= 1


def test_intervals_cover_clear_signals():
    covered = []
    for seed in range(25):
        X, y, coef = simulate(seed, 80, 40, signal=np.resize([1.0, -1.5], 6))
        low, high = np.quantile(
            fit(X, y, draws=100, tune=70, standardize=False).coef, [0.05, 0.95], axis=(0, 1)
        )
        covered += list(((low < coef) & (coef < high))[:6])
    assert stats.binomtest(int(sum(covered)), len(covered), 0.9).pvalue > 0.01


def test_every_sweep_counts_though_few_are_stored(monkeypatch):
    X, y, _ = simulate(p=10)
    monkeypatch.setattr(run, "DRAWS", 300)
    monkeypatch.setattr(run, "MAX_SWEEPS", 300)
    monkeypatch.setattr(run, "MAX_STORED", 2 * 10 * 30)
    few, every = fit(X, y, draws=None), fit(X, y, draws=300)
    assert np.array_equal(few.coef, every.coef[:, 9::10])
    assert few.mean == pytest.approx(every.coef.mean(axis=(0, 1)))
    assert few.sd == pytest.approx(every.coef.std(axis=(0, 1)))


def test_a_short_run_is_lengthened_until_it_converges(monkeypatch):
    monkeypatch.setattr(run, "DRAWS", 200)
    monkeypatch.setattr(run, "FEWEST_SWEEPS", 25)
    monkeypatch.setattr(run, "BUDGET", np.inf)
    verdicts, judge = [], run._judge
    monkeypatch.setattr(run, "_judge", lambda found: verdicts.append(judge(found)) or verdicts[-1])
    found = fit(*simulate(n=30, p=60, rho=0.9)[:2], draws=None)
    assert [verdict.converged for verdict in verdicts] == [False] * (len(verdicts) - 1) + [True]
    assert len(verdicts) > 1 and found.coef.shape == (2, 400, 60)


def test_a_request_too_large_is_refused():
    with pytest.raises(ValueError, match="GB.*fewer draws"):
        fit(*simulate()[:2], draws=10**12)


def test_one_seed_gives_one_result_on_any_number_of_threads():
    prior = br.SpikeSlabLasso()
    problem = make_problem(*simulate(n=30, family="poisson")[:2], prior, family="poisson")
    one, two = (
        sample(problem, prior, draws=20, tune=70, chains=3, n_jobs=jobs, seed=1).coef for jobs in (1, 2)
    )
    assert np.array_equal(one, two) and not np.array_equal(one[0], one[1])


def test_ctrl_c_keeps_the_finished_draws(monkeypatch):
    X, y, _ = simulate(p=10)
    monkeypatch.setattr(run, "_ROUND", 0.003)
    whole, step = fit(X, y, draws=100, tune=10), chain.Chain.step

    def step_until_interrupted(self):
        if self.iteration == 80:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(chain.Chain, "step", step_until_interrupted)
    cut = fit(X, y, draws=100, tune=10)
    kept = cut.coef.shape[1]
    assert cut.interrupted and 30 < kept <= 70 and np.array_equal(cut.coef, whole.coef[:, :kept])
    assert cut.mean == pytest.approx(cut.coef.mean(axis=(0, 1)))
