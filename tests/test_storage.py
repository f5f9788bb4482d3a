"""Saving and loading fits."""

import json
from pathlib import Path

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.model_selection import RepeatedKFold

import bayesreg as br
from tests.cases import Arctan, simulate

VERSION_1 = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def data():
    X, y, _ = simulate(n=100, p=12)
    return pd.DataFrame(X, columns=["β/$", *"bcdefghijkl"]), y


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def reloaded(fit, path):
    fit.save(path)
    return br.load(path)


@pytest.mark.parametrize(
    "estimator",
    [
        br.MAPRegressor(),
        br.MAPRegressor(br.MCP(), cv=RepeatedKFold(n_repeats=1, random_state=np.random.RandomState(0))),
        br.MAPRegressor(Arctan(0.1), solver="em", penalty_factor=pd.Series(np.arange(12.0) / 6)),
        br.MAPRegressor(
            br.LaplaceMixture(stats.lognorm(1.0, scale=0.2)), random_state=np.random.default_rng(0)
        ),
        br.MAPClassifier(br.L1(), lams=np.array([0.1, 0.05])),
        br.PosteriorClassifier(sampler="variational"),
    ],
    ids=["default", "splitter", "own penalty", "mixing", "classifier", "variational"],
)
def test_a_loaded_fit_predicts_summarises_and_refits(estimator, data, path):
    X, y = data
    y = np.where(y > 0, "ill", "well") if hasattr(estimator, "predict_proba") else y
    fit = clone(estimator).fit(X, y)
    loaded = reloaded(fit, path)
    assert type(loaded) is type(fit) and vars(loaded).keys() == vars(fit).keys()
    assert loaded.predict(X).tolist() == fit.predict(X).tolist()
    assert repr(loaded.summary()) == repr(fit.summary())
    assert clone(loaded).fit(X, y).score(X, y) > 0.5
    with pytest.raises(ValueError, match="order"):
        loaded.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize(
    "storage", [lambda X: X, lambda X: sparse.csr_array(X.to_numpy())], ids=["frame", "sparse"]
)
def test_a_loaded_posterior_is_whole_and_opens_in_arviz(storage, data, path):
    X, y = storage(data[0]), data[1]
    post = br.PosteriorRegressor(chains=2, random_state=0).fit(X, y)
    loaded, mode = reloaded(post, path), post.to_mode()
    pd.testing.assert_frame_equal(
        br.compare(loaded.to_mode(), loaded), br.compare(mode, post), check_exact=True
    )
    assert np.array_equal(loaded.predict_interval(X), post.predict_interval(X))
    assert (
        loaded.with_log_likelihood()
        .log_likelihood["y"]
        .equals(post.with_log_likelihood().log_likelihood["y"])
    )
    assert loaded.convergence_ == post.convergence_
    assert np.array_equal(az.from_netcdf(path).posterior["coef"], post.idata_.posterior["coef"])


def test_graphs(data, path):
    X = data[0].iloc[:, :4]
    fit, post = br.MAPGraph().fit(X), br.PosteriorGraph(chains=2, random_state=0).fit(X)
    loaded = reloaded(fit, path), reloaded(post, path)
    pd.testing.assert_frame_equal(br.compare(*loaded), br.compare(fit, post), check_exact=True)
    assert [each.score(X) for each in loaded] == [fit.score(X), post.score(X)]
    pd.testing.assert_frame_equal(loaded[0].edges_, fit.edges_)


def test_a_failed_write_leaves_the_old_file(data, path, monkeypatch):
    fit = br.MAPRegressor().fit(*data)
    fit.save(path)
    before = path.read_bytes()

    def fill_the_disk(tree, target, **options):
        target.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    with pytest.raises(TypeError, match="generator, which cannot be saved"):
        fit.set_params(cv=(fold for fold in [])).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_unreadable_files_get_clear_errors(data, path):
    with pytest.raises(FileNotFoundError):
        br.load(path)
    xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="holds no bayesreg fit"):
        br.load(path)
    br.MAPRegressor().fit(*data).save(path)
    with h5py.File(path, "r+") as file:
        file["bayesreg"].attrs["fit"] = json.dumps(
            ["object", ["class", "pathlib", "Path"], ["dict", ["list"], ["list"]]]
        )
    with pytest.raises(ValueError, match=r"uses the class pathlib\.Path"):
        br.load(path)
    with h5py.File(path, "r+") as file:
        file["bayesreg"].attrs["format_version"] = 2
    with pytest.raises(ValueError, match="format version 2.*Upgrade"):
        br.load(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        br.load(path)


def test_files_of_format_version_1_still_load():
    """They were fitted to `simulate(n=40, p=3)`. Never write them again: old files are the point."""
    fit, post = br.load(VERSION_1 / "mode_v1.nc"), br.load(VERSION_1 / "posterior_v1.nc")
    X, y, _ = simulate(n=40, p=3)
    X = pd.DataFrame(X, columns=["a", "b", "c"])
    expected = json.loads((VERSION_1 / "predictions_v1.json").read_text())
    np.testing.assert_allclose([fit.predict(X[:3]), post.predict(X[:3])], expected, rtol=1e-12)
    assert br.compare(fit, post)["selected_by"].iloc[0] == "both"
    assert "converged" in repr(fit.summary()) and "converged" in repr(post.summary())
    assert fit.path_.coefs.shape[1] == 3 and post.credible_sets()["features"].iloc[0] == ["a"]
    assert post.with_log_likelihood().log_likelihood["y"].shape == (2, 200, 40)
    assert post.to_mode().score(X, y) > 0.5 and clone(post).get_params()["draws"] == 200
