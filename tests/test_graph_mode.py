"""MAPGraph against its optimality conditions, scikit-learn, brute force and known graphs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from sklearn.covariance import graphical_lasso
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import matthews_corrcoef

import bayesreg as br
from bayesreg.graph.correlations import from_rows
from bayesreg.graph.folds import make_folds
from bayesreg.graph.neighbours import neighbourhoods
from bayesreg.graph.problem import make_problem
from tests.cases import PENALTIES, PRIORS, name
from tests.graph_cases import assert_valid, banded, circle, edges, rows, standardized, star

TRUTH = banded(12, 1.0, 0.5, 0.25)
X = rows(TRUTH, 150)


def violation(fit, X, factor=1.0):
    """Of the first-order conditions of the objective in MAPGraph's docstring."""
    (n, p), prior, precision = X.shape, fit.prior_, standardized(fit, X)
    if isinstance(prior, br.Prior):
        gradient = ((n - 1) * np.linalg.inv(precision) - n * np.corrcoef(X.T) - 0.1 * np.eye(p)) / n
        slope = factor * prior.slope(factor * precision) / n
    else:
        gradient, slope = np.linalg.inv(precision) - np.corrcoef(X.T), factor * prior.slope(precision)
    np.fill_diagonal(slope, 0.0)
    return np.where(
        precision != 0, np.abs(gradient - np.copysign(slope, precision)), np.abs(gradient) - slope
    ).max()


def mcc(fit, truth):
    pairs = np.triu_indices(len(truth), 1)
    return matthews_corrcoef(truth[pairs] != 0, fit.support_[pairs])


@pytest.mark.parametrize("standardize", [True, False])
def test_l1_is_scikit_learns_graphical_lasso(standardize):
    sample = np.corrcoef(X.T) if standardize else np.cov(X.T, bias=True)
    _, expected = graphical_lasso(sample, 0.1, tol=1e-10, enet_tol=1e-12)
    fit = br.MAPGraph(br.L1(0.1), standardize=standardize, tol=1e-9).fit(X)
    np.testing.assert_allclose(standardized(fit, X) if standardize else fit.precision_, expected, atol=1e-7)
    np.testing.assert_array_equal(fit.support_, edges(expected))


@pytest.mark.parametrize("prior", PENALTIES + PRIORS, ids=name)
def test_every_prior_and_penalty_reaches_a_stationary_point(prior):
    factor = 1 + np.add.outer(np.arange(12), np.arange(12)) % 3 / 2
    fit = br.MAPGraph(prior, penalty_factor=factor, tol=1e-8).fit(X)
    assert_valid(fit)
    assert 0 < edges(fit.precision_).sum() < 12 * 11
    assert violation(fit, X, factor) < 1e-8 and fit.result_.optimality_residual < 1e-8
    assert np.all(np.diff(fit.result_.objective_history) < 1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_two_nodes_reach_the_global_mode_with_the_edge_counted_once(seed):
    X, prior = rows(banded(2, 1.0, 0.35), 50, seed), br.SpikeSlabLasso(0.01, 1.0, 0.3)
    r = np.corrcoef(X.T)[0, 1]

    def profile(entry):
        def objective(d):
            return 50 * (d + r * entry) - 24.5 * np.log(d * d - entry**2) + 0.1 * d + prior.value(entry)

        return optimize.minimize_scalar(objective, bounds=(abs(entry), 9), options={"xatol": 1e-7}).fun

    inside = optimize.minimize_scalar(profile, bounds=(0.1, 2), options={"xatol": 1e-7})
    expected = inside.x if inside.fun < profile(0.0) else 0.0
    assert standardized(br.MAPGraph(prior, tol=1e-9).fit(X), X)[0, 1] == pytest.approx(expected, abs=1e-5)


def test_components_are_solved_as_the_whole_would_be():
    blocks = [banded(size, 1.0, 0.45) for size in (70, 30, 30, 5, 2, 1, 1)]
    X = rows(linalg.block_diag(*blocks), 400)[:, np.random.default_rng(0).permutation(139)]
    assert violation(br.MAPGraph(br.L1(0.25), tol=1e-8).fit(X), X) < 1e-8


@pytest.mark.parametrize("prior, factor", [(br.L1(0.0), None), (br.MCP(0.3), np.zeros((12, 12)))])
def test_no_penalty_inverts_the_covariance(prior, factor):
    fit = br.MAPGraph(prior, penalty_factor=factor, tol=1e-10).fit(X)
    np.testing.assert_allclose(fit.precision_, np.linalg.inv(np.cov(X.T, bias=True)), atol=1e-8)


@pytest.mark.parametrize("penalty", [br.MCP(0.2), br.SCAD(0.2), br.CappedL1(0.2, 0.1), br.L0(0.01)], ids=name)
def test_strong_edges_get_their_maximum_likelihood_values(penalty):
    truth = circle(10)
    X = rows(truth, 1000)
    fit = br.MAPGraph(penalty, tol=1e-9).fit(X)
    np.testing.assert_array_equal(fit.support_, edges(truth))
    np.testing.assert_allclose(fit.covariance_[truth != 0], np.cov(X.T, bias=True)[truth != 0], rtol=1e-7)


def admm(sample, lam, radius):
    """A slow, plain twin of the bounded graphical lasso."""
    sparse, dual, weights = np.eye(len(sample)), 0 * sample, lam * (1 - np.eye(len(sample)))
    for _ in range(1500):
        values, vectors = np.linalg.eigh(sparse - dual - sample)
        dense = vectors * np.minimum((values + np.sqrt(values**2 + 4)) / 2, radius) @ vectors.T
        sparse = np.sign(dense + dual) * np.maximum(np.abs(dense + dual) - weights, 0)
        dual += dense - sparse
    return sparse


@pytest.mark.parametrize("radius, binds", [(0.7, True), (1.3, True), (50.0, False)])
def test_the_spectral_bound_is_handled_exactly(radius, binds):
    fit = br.MAPGraph(br.L1(0.05), radius=radius, standardize=False, tol=1e-7).fit(X)
    np.testing.assert_allclose(fit.precision_, admm(np.cov(X.T, bias=True), 0.05, radius), atol=1e-5)
    assert np.linalg.eigvalsh(fit.precision_)[-1] <= radius * (1 + 1e-12)
    assert fit.result_.constraint_active == binds
    assert_valid(fit)


@pytest.mark.parametrize(
    "truth, most_error, least_mcc",
    [(star(50), 1.1, 0.99), (banded(50, 1, 0.5, 0.25), 3.77, 0.72), (circle(50), 4.39, 0.9)],
    ids=["star", "ar2", "circle"],
)
def test_the_default_recovers_the_published_graphs(truth, most_error, least_mcc):
    """The bounds are the authors' own, but for the star's error: there it is that of knowing the graph."""
    fits = [br.MAPGraph().fit(rows(truth, 100, seed)) for seed in range(5)]
    assert np.mean([np.linalg.norm(fit.precision_ - truth) for fit in fits]) <= most_error
    assert np.mean([mcc(fit, truth) for fit in fits]) >= least_mcc


def test_the_default_finds_nothing_in_noise():
    assert sum(br.MAPGraph().fit(rows(np.eye(20), 60, seed)).support_.any() for seed in range(20)) <= 2


def test_the_largest_error_falls_like_the_root_of_log_p_over_n():
    ratios = []
    for p, n in [(10, 500), (10, 50_000), (60, 500), (60, 50_000)]:
        truth = banded(p, 1.0, 0.4)
        errors = [
            np.abs(br.MAPGraph().fit(rows(truth, n, seed)).precision_ - truth).max() for seed in range(3)
        ]
        ratios.append(np.mean(errors) / np.sqrt(np.log(p) / n))
    assert max(ratios) < min(2.5, 1.6 * min(ratios))


@pytest.mark.parametrize(
    "prior",
    [br.L1(), br.MCP(), br.CappedL1(), br.CappedL1(0.1), br.L0(), br.Lp(), br.Laplace(), br.DoublePareto()]
    + [br.SpikeSlabLasso(0.05), br.SpikeSlabLasso(slab_scale=0.5), br.SpikeSlabLasso(expected_size=20)],
    ids=repr,
)
def test_unset_hyperparameters_are_tuned_and_given_ones_kept(prior):
    fit, new = br.MAPGraph(prior).fit(X), rows(TRUTH, 3000, 1)
    assert not fit.prior_.unset() and prior.unset() and violation(fit, X) < 2e-4
    assert all(getattr(fit.prior_, key) == value for key, value in vars(prior).items() if value is not None)
    assert fit.score(new) > br.MAPGraph(br.L1(0.25)).fit(X).score(new)


@pytest.mark.parametrize("n", [6, 41])
def test_folds_share_out_the_data_as_rows_would(n):
    """Over new data, held-out and training parts must be independent Wisharts."""
    truth, parts = banded(8, 1.0, 0.4), []
    problem = make_problem(from_rows(rows(truth, n), None, False), br.L1())
    for seed in range(600):
        sample = rows(truth, n, seed)
        (fold,) = make_folds(problem.with_data(sample.T @ sample / n, n), 1, seed + 600)
        parts.append([np.vdot(truth, fold.held_out), np.vdot(truth, fold.train.covariance) * fold.train.dof])
    for traces, count in zip(np.transpose(parts), (n // 5, n - n // 5), strict=True):
        assert stats.kstest(traces, stats.chi2(8 * count).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(np.transpose(parts))[0, 1]) < 3.5 / np.sqrt(600)


def test_the_first_guess_is_least_squares_on_the_true_neighbours():
    truth = circle(15)
    problem = make_problem(from_rows(rows(truth, 500, 1), None, True), br.L1())
    for j, row in enumerate(neighbourhoods(problem)):
        nodes = np.flatnonzero(truth[j])
        np.testing.assert_array_equal(np.flatnonzero(row), nodes)
        np.testing.assert_allclose(
            row[nodes], np.linalg.inv(problem.sample[np.ix_(nodes, nodes)])[nodes == j][0]
        )


def test_the_iteration_limit_warns_and_sets_a_flag():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        fit = br.MAPGraph(br.MCP(0.1), max_iter=1).fit(X)
    assert not fit.result_.converged and "not converged" in repr(fit.summary())
    assert_valid(fit)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    n=st.integers(2, 40),
    p=st.integers(1, 15),
    rank=st.integers(1, 15),
    noise=st.sampled_from([0.0, 1e-6, 0.1]),
    prior=st.sampled_from([None, br.L1(0.01), br.MCP(0.05), br.L0(0.01), br.DoublePareto(0.1)]),
)
def test_any_shape_rank_and_scale_gives_a_positive_definite_result(n, p, rank, noise, prior):
    rng = np.random.default_rng([n, p, rank])
    X = rng.standard_normal((n, rank)) @ rng.standard_normal((rank, p)) + noise * rng.standard_normal((n, p))
    assert_valid(br.MAPGraph(prior).fit(X * 10.0 ** rng.uniform(-9, 9, p)))
