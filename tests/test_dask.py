"""On a local cluster of worker processes: the same results as on one machine."""

import os

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import bayesreg as br
from tests.cases import simulate

pytestmark = [
    pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.usefixtures("client"),
]
SHORT = {"draws": 300, "tune": 100, "chains": 2, "random_state": 0}


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.fixture(scope="module")
def data():
    X, y, _ = simulate(n=900, p=8)
    X[:, 3], X[:, 4] = 7.0, X[:, 4] + 1e6
    return pd.DataFrame(X, columns=list("abcdefgh")), y


def test_folds_and_chains_run_on_the_workers_with_the_same_results(client, data):
    fits = [br.MAPRegressor(br.MCP(), n_jobs=2), br.PosteriorRegressor(n_jobs=2, **SHORT)]
    for fit in fits:
        local = fit.fit(*data).coef_
        before = client.cluster.scheduler.n_tasks
        with joblib.parallel_config("dask"):
            np.testing.assert_array_equal(fit.fit(*data).coef_, local)
        assert client.cluster.scheduler.n_tasks > before


@pytest.mark.parametrize("prior", [None, br.MCP(0.05)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_an_array_or_frame_gives_the_mode_of_its_rows(data, prior, fit_intercept):
    X, y = data
    X = X.assign(e=X.e - 1e6 * (not fit_intercept))
    weights, offset = np.arange(900) % 3, np.sin(np.arange(900))
    fit = br.MAPRegressor(prior, fit_intercept=fit_intercept)
    expected = fit.fit(X, y, weights, offset).predict(X, offset)
    frame = dd.from_pandas(X.assign(y=y, w=weights, o=offset), npartitions=11)
    fit.fit(frame[list(X)], frame.y, frame.w, frame.o)
    np.testing.assert_allclose(fit.predict(X, offset), expected, atol=1e-6)
    assert list(fit.feature_names_) == list(X)
    array = da.from_array(X.to_numpy(), chunks=(250, 3))
    lazily = fit.fit(array, y, weights, offset).predict(array, offset)
    assert isinstance(lazily, da.Array)
    np.testing.assert_allclose(lazily.compute(), expected, atol=1e-6)


def test_cross_validation_posterior_and_graph_need_only_the_moments(data):
    X, y = data
    X = X.drop(columns="d").to_numpy()
    lazy = da.from_array(X, chunks=(200, -1))
    chosen, expected = (br.MAPRegressor(br.L1()).fit(rows, y).selection_ for rows in (lazy, X))
    np.testing.assert_allclose(chosen.scores, expected.scores, rtol=0.02)
    graphs = [br.MAPGraph(br.L1(0.05)).fit(rows).precision_ for rows in (lazy, X)]
    np.testing.assert_allclose(*graphs, atol=1e-4)
    means = [br.PosteriorRegressor(**SHORT).fit(rows, y).coef_ for rows in (lazy, X)]
    np.testing.assert_allclose(*means, atol=4 * 0.04 * np.sqrt(2 / 300))  # a posterior sd is 0.04


def test_a_worker_lost_in_mid_pass_changes_nothing(data, tmp_path):
    X, y = data
    lazy = da.from_array(X.to_numpy(), chunks=(100, -1))

    def die_once(block, block_id=None):
        if block_id[0] == 5 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return block

    fit = br.MAPRegressor().fit(lazy.map_blocks(die_once, meta=lazy._meta), y)
    assert (tmp_path / "died").exists()
    np.testing.assert_array_equal(fit.coef_, br.MAPRegressor().fit(lazy, y).coef_)


def test_what_moments_cannot_serve_is_refused(data):
    X, y = data
    frame = dd.from_pandas(X.assign(y=y, b=X.b.where(X.index != 700)), npartitions=3)
    with pytest.raises(ValueError, match="NaN.*'b'"):
        br.MAPRegressor().fit(frame[list(X)], frame.y)
    with pytest.raises(ValueError, match="compute"):
        br.MAPClassifier().fit(frame[["a"]], frame.y > 0)
    with pytest.raises(ValueError, match="partitions"):
        br.MAPRegressor().fit(frame[["a"]], y)
