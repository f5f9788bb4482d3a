"""Both graph estimators, on the data that people have and in the tools that they use."""

import pickle
import warnings

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesreg as br
from tests.graph_cases import assert_valid, banded, rows

X = rows(banded(5, 1.0, 0.45), 120, seed=1)
NAMES = ["cost in $ or US$", "<b>bold</b>", "_private", "a very long name " * 5, "x^2_{i}"]
FRAME = pd.DataFrame(X, columns=NAMES)
LONG = pd.DataFrame(rows(banded(5, 1.0, 0.45), 2000), columns=NAMES)  # enough rows to leave no doubt
# These compare runs of one seed, which need not have converged.
pytestmark = pytest.mark.filterwarnings("ignore:(Sampling has not|The chains disagree|. draws a chain)")


def sampler(**options):
    return br.PosteriorGraph(
        **{"draws": 40, "tune": 10, "chains": 2, "n_jobs": 1, "random_state": 0} | options
    )


@pytest.fixture(params=[br.MAPGraph, sampler], ids=["mode", "posterior"])
def make(request):
    return request.param


@pytest.fixture(scope="module")
def pair():
    return br.MAPGraph().fit(LONG), sampler(draws=300).fit(LONG)


def assert_same(fit, other, atol=1e-6):
    np.testing.assert_allclose(fit.partial_correlation_, other.partial_correlation_, atol=atol)
    np.testing.assert_allclose(fit.edge_prob_, other.edge_prob_, atol=10 * atol)


@parametrize_with_checks([br.MAPGraph(), sampler(draws=4, tune=2, chains=1)])
def test_scikit_learn_conventions(estimator, check):
    with warnings.catch_warnings():
        if isinstance(estimator, br.PosteriorGraph):
            warnings.simplefilter("ignore", ConvergenceWarning)
        check(estimator)


def test_a_constant_column_is_a_lone_node_in_its_place(make):
    varying_where_unweighted = np.append(np.full(120, 7.0), 9.0)
    wider = np.insert(
        np.vstack([X, X[0]]), [1, 4], np.column_stack([np.zeros(121), varying_where_unweighted]), axis=1
    )
    fit, plain, kept = make().fit(wider, sample_weight=np.arange(121) < 120), make().fit(X), [0, 2, 3, 4, 6]
    np.testing.assert_allclose(fit.precision_[np.ix_(kept, kept)], plain.precision_, atol=1e-6)
    np.testing.assert_array_equal(fit.precision_[[1, 5]], np.eye(7)[[1, 5]])
    np.testing.assert_allclose(fit.summary().to_numpy(), plain.summary().to_numpy(), atol=1e-6)
    assert not fit.edge_prob_[[1, 5]].any()


def test_units_and_origins_do_not_matter(make):
    units = np.array([1e-9, 1.0, 1e6, 1e-6, 1e9])
    fit, plain = make().fit(X * units + [0, 1e9, 0, 0, 0]), make().fit(X)
    np.testing.assert_allclose(fit.precision_ * np.outer(units, units), plain.precision_, atol=1e-4)
    np.testing.assert_array_equal(fit.support_, plain.support_)


def test_the_order_and_signs_of_columns_do_not_matter_to_the_mode():
    X, order = rows(banded(20, 1.0, 0.5, 0.25), 60), np.random.default_rng(0).permutation(20)
    fit, plain = br.MAPGraph().fit((X * (-1.0) ** np.arange(20))[::-1, order]), br.MAPGraph().fit(X)
    np.testing.assert_allclose(fit.cv_results_["loss"], plain.cv_results_["loss"], rtol=1e-3)
    np.testing.assert_allclose(
        np.abs(fit.precision_), np.abs(plain.precision_[np.ix_(order, order)]), atol=5e-3
    )


def test_learned_values_follow_the_units_without_standardising(make):
    fit, plain = make(standardize=False).fit(1e4 * X), make(standardize=False).fit(X)
    assert_same(fit, plain)
    assert fit.prior_.slab_scale == pytest.approx(1e-8 * plain.prior_.slab_scale)


def messy_sparse(X):
    """64-bit indices, stored zeros, and every entry as two duplicates."""
    row, column = np.tile(np.indices(X.shape, np.int64).reshape(2, -1), 2)
    return sparse.coo_array((np.tile(X.ravel() / 2, 2), (row, column)), X.shape)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: X.astype(np.int8),
        lambda X: X.astype(np.float32),
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        sparse.csr_matrix,
        sparse.lil_array,
        messy_sparse,
        lambda X: pd.DataFrame(X).astype({0: bool, 1: "Int64", 2: "Float64"}),
        lambda X: pl.DataFrame(X).cast({"column_0": pl.Boolean}),
    ],
)
def test_any_storage_gives_the_same_fit(make, convert):
    counts = np.column_stack([X[:, 0] > 0, X[:, 1:].round()])
    counts.flags.writeable = False
    fit, plain = make().fit(convert(counts)), make().fit(counts)
    assert_same(fit, plain)
    assert fit.score(convert(counts)) == pytest.approx(plain.score(counts))


def test_integer_weights_repeat_rows(make):
    weights = np.arange(120) % 3
    fit, repeated = make().fit(X, sample_weight=weights), np.repeat(X, weights, axis=0)
    assert_same(fit, make().fit(repeated))
    assert fit.score(X, sample_weight=weights) == pytest.approx(fit.score(repeated))


def test_a_covariance_with_its_sample_size_is_as_good_as_the_rows(make):
    fit, plain = make().fit_covariance(FRAME.cov(ddof=0), 120, FRAME.mean()), make().fit(FRAME)
    assert_same(fit, plain)
    assert fit.score(FRAME) == pytest.approx(plain.score(FRAME)) and list(fit.feature_names_in_) == NAMES


def test_a_known_mean_of_zero():
    fit = br.MAPGraph(br.L1(0.0), fit_intercept=False, tol=1e-10).fit(X + 1)
    np.testing.assert_allclose(fit.covariance_, (X + 1).T @ (X + 1) / 120)


@pytest.mark.parametrize(
    "data",
    [X[:, :1], X[:2], X[:3], X[:, [0, 1, 1, 2]], np.column_stack([X, -X.sum(axis=1)]), rows(np.eye(25), 8)],
    ids=["one column", "two rows", "three rows", "identical columns", "fixed sum", "p > n"],
)
def test_degenerate_data_give_a_positive_definite_precision(make, data):
    assert_valid(fit := make().fit(data))
    assert len(fit.summary()) == min(len(fit.edges_), 20)
    assert_valid(make().fit_covariance(np.atleast_2d(np.cov(data.T)).astype(np.float32), len(data)))


def test_score_is_the_log_likelihood_of_any_number_of_rows(make):
    fit = make().fit(X)
    law = stats.multivariate_normal(X.mean(axis=0), fit.covariance_)
    for new in (X[:1], rows(np.eye(5), 700)):
        assert fit.score(new) == pytest.approx(np.mean(law.logpdf(new)))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda graph: graph.fit(FRAME.assign(site="a")), "'site'"),
        (lambda graph: graph.fit(FRAME.assign(dose=np.nan)), "NaN or infinity.*'dose'"),
        (lambda graph: graph.fit(np.where(X > 2, np.inf, X)), "infinity"),
        (lambda graph: graph.fit(X[:0]), "0 sample"),
        (lambda graph: graph.fit(np.ones((9, 3))), "constant"),
        (lambda graph: graph.fit(X, sample_weight=np.ones(5)), "sample_weight has shape"),
        (
            lambda graph: graph.fit(sparse.eye_array(5, 10**6)),
            "1,000,000 columns would take .* GB.*fewer columns",
        ),
        (lambda graph: graph.fit(FRAME).score(FRAME[NAMES[::-1]]), "same order"),
        (lambda graph: graph.fit_covariance(X, 120), "covariance has shape"),
        (lambda graph: graph.fit_covariance([[1, 0.5], [0, 1]], 9), "not symmetric"),
        (lambda graph: graph.fit_covariance([[1, 2], [2, 1]], 9), "not positive semidefinite"),
        (lambda graph: graph.fit_covariance(np.eye(2), 1), "n_obs"),
        (lambda graph: graph.set_params(penalty_factor=np.ones(5)).fit(X), "penalty_factor has shape"),
        (lambda graph: graph.set_params(penalty_factor=np.tri(5)).fit(X), "not symmetric"),
        (lambda graph: graph.set_params(penalty_factor=-np.ones((5, 5))).fit(X), "negative"),
        (lambda graph: graph.set_params(diagonal_rate=0).fit(X), "diagonal_rate"),
    ],
)
def test_bad_input_is_refused_with_its_cause(make, call, message):
    with pytest.raises(ValueError, match=message):
        call(make())


def test_pipelines_searches_and_pickles(make):
    pipeline = make_pipeline(StandardScaler(), make(prior=br.Laplace(1.0)))
    key = f"{pipeline.steps[-1][0]}__prior__scale"
    search = GridSearchCV(pipeline, {key: [1e-4, 0.5]}, cv=2).fit(X)
    assert search.best_params_ == {key: 0.5}
    assert pickle.loads(pickle.dumps(search)).score(X) == clone(search.best_estimator_).fit(X).score(X)


def test_one_seed_gives_one_result_on_any_number_of_threads(make):
    X = rows(banded(100, 1.0, 0.4), 60)
    with joblib.parallel_config(backend="threading"):
        assert_same(make(n_jobs=2).fit(X), make(n_jobs=1).fit(X), atol=1e-12)


def test_names_label_every_table(pair):
    fit, post = pair
    chain = set(zip(NAMES, NAMES[1:], strict=False))
    for each in pair:
        assert set(zip(each.edges_["node"], each.edges_["neighbour"], strict=True)) == chain
        assert set(each.summary().index) == chain and "<b>" not in each.summary()._repr_html_()
    table = br.compare(fit, post)
    row, summary = table.loc[f"{NAMES[1]} – {NAMES[2]}"], post.summary().loc[NAMES[1], NAMES[2]]
    assert row["mode"] == fit.precision_[1, 2] and row["mean"] == pytest.approx(post.precision_[1, 2])
    assert (row["hdi_low"], row["hdi_high"]) == (summary["hdi_low"], summary["hdi_high"])
    assert (table["selected_by"] == "both").sum() == 4 and not table.attrs["same_prior"]
    assert list(post.idata_.posterior["node"]) == NAMES


def test_from_a_posterior_to_its_mode_and_back(pair):
    fit, post = pair
    assert br.compare(mode := post.to_mode(), post).attrs["same_prior"]
    assert_same(mode, br.MAPGraph(post.prior_).fit(LONG))
    np.testing.assert_array_equal(mode.support_, post.support_)
    assert br.compare(fit, fit.to_posterior(draws=20, tune=5)).attrs["same_prior"]


def test_saved_fits_score_and_compare_as_before(pair, tmp_path):
    for index, each in enumerate(pair):
        each.save(tmp_path / f"{index}.nc")
    loaded = [br.load(tmp_path / f"{index}.nc") for index in range(2)]
    pd.testing.assert_frame_equal(br.compare(*loaded), br.compare(*pair))
    assert [each.score(FRAME) for each in loaded] == [each.score(FRAME) for each in pair]


def test_plots_show_the_edges_and_keep_names_as_text(pair):
    fit, post = pair
    network, matrix = br.plot_graph(fit, post), br.plot_graph(fit, kind="matrix")
    for ax in (network, matrix, br.plot_compare(fit, post)):
        ax.figure.canvas.draw()
    assert len(network.collections[0].get_paths()) == 4
    assert {r"cost in \$ or US\$", "_private"} < {text.get_text() for text in network.texts}
    assert np.count_nonzero(matrix.images[0].get_array().filled(0)) == 8
    ax = br.plot_graph(post, min_strength=0.99, max_nodes=3, ax=plt.subplots()[1])
    assert not ax.collections[0].get_paths() and "3 of 5" in ax.get_xlabel()
    plt.close("all")
