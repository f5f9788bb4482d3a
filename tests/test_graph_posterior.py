"""PosteriorGraph against quadrature, its own joint distribution, and its PyMC model."""

import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

import bayesreg as br
from bayesreg.graph import chain
from bayesreg.graph.problem import to_matrix, to_pairs
from bayesreg.graph.target import Target
from bayesreg.posterior.gibbs import run
from bayesreg.posterior.hyperpriors import PROB, SCALE, SLAB, Hyperpriors
from tests.cases import name
from tests.graph_cases import assert_valid, banded, circle, edges, rows, standardized

TRUTH = banded(6, 1.0, 0.45)
X = rows(TRUTH, 300)


def standard_error(series, batches=30):
    """Of the mean along the first axis, by batch means."""
    means = [part.mean(axis=0) for part in np.array_split(series, batches)]
    return np.std(means, axis=0, ddof=1) / np.sqrt(batches)


def all_draws(post):
    posterior = post.idata_.posterior
    pairs, diagonal = (
        posterior[key].to_numpy().reshape(-1, posterior[key].shape[-1]) for key in ("precision", "diagonal")
    )
    return np.array([to_matrix(*draw) for draw in zip(pairs, diagonal, strict=True)])


@pytest.fixture(scope="module")
def post():
    return br.PosteriorGraph(chains=2, random_state=0).fit(X)


@pytest.mark.parametrize(
    "prior, factor",
    [
        (br.SpikeSlabLasso(0.05, 1.0, 0.3), 1.0),
        (br.Laplace(0.5), 2.0),
        (br.DoublePareto(0.3, 1.5), 1.0),
        (br.Laplace(0.5), 0.0),
    ],
    ids=name,
)
def test_two_nodes_match_quadrature(prior, factor):
    X = rows(banded(2, 1.0, 0.5), 12, seed=4) * [3.0, 0.1]
    post = br.PosteriorGraph(
        prior, draws=3000, chains=1, penalty_factor=np.full((2, 2), factor), random_state=0
    ).fit(X)

    # The diagonal entries a and b on a log grid, and the partial correlation on one that is fine near 0.
    grid, knots = np.geomspace(0.02, 30, 70), np.sinh(np.linspace(-5, 5, 402)) / np.sinh(5)
    a, b, rho = np.meshgrid(grid, grid, (knots[1:] + knots[:-1]) / 2, indexing="ij")
    entry = rho * np.sqrt(a * b)
    log_density = 5.5 * np.log(a * b - entry**2) - 6.05 * (a + b) - 12 * np.corrcoef(X.T)[0, 1] * entry
    weights = special.softmax(
        log_density + prior.logpdf(factor * entry) + np.log((a * b) ** 1.5 * np.diff(knots))
    )

    draws = all_draws(post) * np.outer(X.std(axis=0), X.std(axis=0))
    for feature in (lambda a, x: a, lambda a, x: x, lambda a, x: x * x, lambda a, x: a * x):
        found = feature(draws[:, 0, 0], draws[:, 0, 1])
        assert abs(found.mean() - np.vdot(weights, feature(a, entry))) < 4 * standard_error(found)
    if isinstance(prior, br.SpikeSlabLasso):
        error = standard_error(prior.inclusion_prob(draws[:, 0, 1]))
        assert abs(post.edge_prob_[0, 1] - np.vdot(weights, prior.inclusion_prob(entry))) < 4 * error


def test_collinear_nodes_match_importance_sampling():
    """Here the moves for tightly bound nodes do most of the work, and the prior pulls hard against them."""
    X, prior = rows(np.eye(4) - 0.24, 20), br.Laplace(1.5)
    post = br.PosteriorGraph(prior, draws=6000, chains=1, random_state=0).fit(X)
    found = np.log(np.diagonal(all_draws(post), axis1=1, axis2=2) * X.var(axis=0))

    scatter, tilt = (
        20 * np.corrcoef(X.T) + 0.1 * np.eye(4),
        (np.eye(4) - 1) / 1.5,
    )  # as if all entries were < 0
    proposals = stats.wishart(19 + 5, np.linalg.inv(scatter + tilt)).rvs(100_000, random_state=0)
    entries = proposals[:, *np.triu_indices(4, 1)]
    weights = special.softmax((prior.logpdf(entries) - entries / 1.5).sum(axis=1))
    values = np.log(np.diagonal(proposals, axis1=1, axis2=2))
    expected = weights @ values
    error = np.hypot(standard_error(found), np.sqrt(weights**2 @ (values - expected) ** 2))
    assert np.abs((found.mean(axis=0) - expected) / error).max() < 4


def test_five_nodes_keep_the_joint_distribution():
    """Geweke's (2004) test, with p > n, unequal factors, every move and every hyperparameter."""
    rng, p, dof, rate = np.random.default_rng(0), 5, 3, 0.4
    priors = Hyperpriors.from_sizes(
        br.SpikeSlabLasso(expected_size=4), count=10, n_obs=10, spread=2.0, error=1.0
    )
    stretch, upper = rng.uniform(0.5, 2, 10), np.triu_indices(p, 1)

    def features(hyper, precision):
        size, diagonal = np.abs(precision[:, *upper]), np.diagonal(precision, axis1=1, axis2=2)
        scalars = (
            np.log(hyper[:, [SCALE, SLAB, PROB]]),
            np.linalg.slogdet(precision)[1],
            precision[:, 0, 1] * precision[:, 0, 2] * precision[:, 1, 2] > 0,
        )
        return np.column_stack(
            [
                *scalars,
                np.log(diagonal),
                np.log(diagonal).mean(axis=1),
                np.tanh(size),
                np.tanh(size).mean(axis=1),
            ]
        )

    hyper = np.array([priors.quantiles(levels) for levels in rng.random((15_000, 5))])
    scales = np.where(rng.random((len(hyper), 10)) < hyper[:, [PROB]], hyper[:, [SLAB]], hyper[:, [SCALE]])
    precision = rng.exponential(1 / rate, (len(hyper), p, 1)) * np.eye(p)
    precision[:, *upper] = precision[:, *upper[::-1]] = rng.laplace(0, scales) / stretch
    definite = np.linalg.eigvalsh(precision)[:, 0] > 0
    expected = features(hyper[definite], precision[definite])

    target = Target(np.eye(p), float(dof), to_matrix(stretch), np.array([[0, 1], [2, 4]]))
    walker, visited = chain.Chain(rng, priors, hyper[definite][0], target, precision[definite][0]), []
    walker.contrasts = np.array([[1.0, -0.5, 0.3, 0, 0], [0, 0, 1.0, 0, 1.0]])
    for _ in range(8000):
        data = np.linalg.solve(np.linalg.cholesky(walker.precision).T, rng.standard_normal((p, dof)))
        walker.target = target._replace(scatter=data @ data.T + 2 * rate * np.eye(p))
        walker.step()
        visited.append((walker.state.hyper.copy(), walker.precision.copy()))
    found = features(*map(np.array, zip(*visited, strict=True)))

    scores = (found.mean(axis=0) - expected.mean(axis=0)) / np.hypot(
        standard_error(found), standard_error(expected)
    )
    assert np.abs(scores).max() < 4


def test_the_default_converges_on_the_true_graph_with_every_draw_definite(post):
    draws = all_draws(post)
    assert post.converged_ and np.linalg.eigvalsh(draws).min() > 0
    np.testing.assert_array_equal(post.support_, edges(TRUTH))
    np.testing.assert_allclose(post.precision_, draws.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(post.precision_sd_, draws.std(axis=0, ddof=1), rtol=1e-3)
    assert np.all(np.abs(post.precision_ - TRUTH) < 4 * post.precision_sd_)
    assert_valid(post)


def test_tightly_bound_nodes_converge_in_a_short_run():
    post = br.PosteriorGraph(draws=600, chains=2, random_state=0).fit(rows(circle(12), 300))
    assert post.converged_
    np.testing.assert_array_equal(post.support_, edges(circle(12)))


def test_a_column_that_is_the_sum_of_others_converges():
    X = rows(np.eye(6), 300)
    post = br.PosteriorGraph(draws=1000, chains=2, random_state=0).fit(
        np.column_stack([X, X[:, ::2].sum(axis=1)])
    )
    assert post.converged_ and list(np.flatnonzero(post.support_[-1])) == [0, 2, 4]


def test_identical_columns_share_an_edge():
    post = br.PosteriorGraph(chains=2, random_state=0).fit(X[:, [0, 1, 1]])
    assert post.converged_ and post.edge_prob_[1, 2] > 0.99
    assert post.edge_prob_[0, 1] == pytest.approx(post.edge_prob_[0, 2], abs=0.08)
    assert_valid(post)


@pytest.mark.parametrize("standardize", [True, False])
def test_the_pymc_model_has_the_density_that_the_mode_maximises(standardize, uncompiled):
    X, prior = rows(banded(3, 1.0, 0.4), 40) * [1.0, 2.0, 0.5], br.SpikeSlabLasso(0.1, 1.0, 0.3)
    options = {"standardize": standardize, "penalty_factor": to_matrix(np.array([1.0, 2.0, 0.0]))}
    logp = br.graph_model(X, prior, **options).compile_logp(jacobian=False)

    def at(precision):
        return logp({"precision": to_pairs(precision), "diagonal_log__": np.log(np.diag(precision))})

    def by_hand(precision):
        sd = X.std(axis=0)
        sizes = to_pairs(precision * (np.outer(sd, sd) if standardize else 1))[:2] * [1, 2]
        likelihood = stats.wishart.logpdf(40 * np.cov(X.T, bias=True), 39, np.linalg.inv(precision))
        return likelihood + prior.logpdf(sizes).sum() - 0.05 * np.diag(precision) @ sd**2

    fits = [br.MAPGraph(br.L1(lam)).fit(X).precision_ for lam in (0.0, 0.1, 0.5)]
    mode = br.MAPGraph(prior, **options).fit(X)
    assert np.ptp([at(precision) - by_hand(precision) for precision in fits]) < 1e-9
    assert at(mode.precision_) > max(map(at, fits))
    assert at(banded(3, 1.0, 5.0)) == -np.inf


def test_the_model_has_the_variables_of_the_draws(post):
    assert {variable.name for variable in post.model_.free_RVs} == set(post.idata_.posterior.data_vars)
    assert list(post.model_.coords["edge"]) == list(post.idata_.posterior["edge"].to_numpy())


def test_every_sweep_counts_when_few_are_stored(monkeypatch, post):
    monkeypatch.setattr(run, "MAX_STORED", 2 * 21 * 250)
    thinned = br.PosteriorGraph(chains=2, random_state=0).fit(X)
    assert thinned.idata_.posterior.sizes["draw"] == 250
    np.testing.assert_allclose(standardized(thinned, X), standardized(post, X), atol=0.02)
    assert not np.allclose(thinned.precision_, all_draws(thinned).mean(axis=0), atol=1e-6)


def test_a_short_run_says_that_it_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="Raise"):
        assert not br.PosteriorGraph(draws=20, tune=5, random_state=0).fit(X).converged_


def test_ctrl_c_keeps_the_finished_draws(monkeypatch):
    step, calls = chain.Chain.step, iter(range(1500))

    def interrupted(self):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        step(self)

    monkeypatch.setattr(chain.Chain, "step", interrupted)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        post = br.PosteriorGraph(draws=5000, tune=10, chains=1, n_jobs=1, random_state=0).fit(X)
    assert 0 < post.idata_.posterior.sizes["draw"] < 1500 and not post.converged_
    assert_valid(post)


def test_penalties_and_impossible_requests_are_refused():
    with pytest.raises(TypeError, match="nearest prior is br.Laplace"):
        br.PosteriorGraph(br.L1(0.1)).fit(X)
    with pytest.raises(ValueError, match="GB of memory"):
        br.PosteriorGraph(draws=10**12).fit(X)
    with pytest.raises(ValueError, match="chains must be"):
        br.PosteriorGraph(chains=0).fit(X)
