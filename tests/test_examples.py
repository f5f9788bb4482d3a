"""The quickstart, the published models and the notebooks all run.

The models are tried briefly here, and sampled in full with the notebooks by ``pytest -m notebook``.
"""

import runpy
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pymc as pm
import pytest
from nbclient import NotebookClient

import bayesreg as br
from tests.cases import simulate

ROOT = Path(__file__).parent.parent
MODELS, NOTEBOOKS = sorted(ROOT.glob("models/*.py")), sorted(ROOT.glob("examples/*.ipynb"))
QUIETLY = {"cores": 1, "quiet": True, "compute_convergence_checks": False}


def stem(path):
    return path.stem


def test_quickstart(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / "quickstart.py")
    plt.close("all")
    printed = capsys.readouterr().out
    assert "Sampling converged" in printed and "bmi" in printed
    assert plt.imread("comparison.png").std() > 0


def test_bayesian_lasso_reproduces_park_and_casella():
    sample = runpy.run_path(ROOT / "models" / "bayesian_lasso.py")["sample"]
    idata = sample(4000, chains=2, nuts_sampler="nutpie", **QUIETLY)
    found = idata.posterior["lam"].quantile([0.025, 0.5, 0.975])
    # Each allowance is about four Monte Carlo standard errors of that quantile.
    assert np.all(np.abs(found - [0.139, 0.279, 0.486]) < [0.012, 0.008, 0.025])


@pytest.mark.usefixtures("uncompiled")
@pytest.mark.parametrize("path", MODELS, ids=stem)
def test_model_builds_with_a_finite_density(path):
    model = runpy.run_path(path)["model"]
    assert isinstance(model, pm.Model) and model.observed_RVs
    assert np.isfinite(model.compile_logp()(model.initial_point()))


@pytest.mark.notebook
@pytest.mark.parametrize("path", MODELS, ids=stem)
def test_model_converges_and_finds_any_truth(path):
    script = runpy.run_path(path)
    idata = script["sample"](chains=2, **QUIETLY)
    names = [name for name in ("coef", "precision") if name in idata.posterior]
    table = az.summary(idata, var_names=names, round_to=6)
    assert table["r_hat"].max() < 1.05
    if "truth" in script:
        assert np.all(np.abs(table["mean"] - script["truth"]) < 4 * table["sd"])


@pytest.mark.notebook
@pytest.mark.parametrize("path", NOTEBOOKS, ids=stem)
def test_notebook_runs_without_warnings(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not any("ConvergenceWarning" in output.get("text", "") for output in outputs)


@pytest.mark.notebook
def test_nuts_in_its_noncentered_form_agrees_with_gibbs():
    X, y, _ = simulate(n=20, p=24, signal=(1.5,), rho=0.0)
    X *= np.geomspace(1e-6, 1e6, 24)
    options = {"prior": br.Laplace(0.2), "sigma": 1.0, "draws": 2000, "random_state": 0}
    nuts, gibbs = (br.PosteriorRegressor(sampler=name, **options).fit(X, y) for name in ("nuts", "gibbs"))
    error = gibbs.coef_sd_ * np.sqrt(1 / nuts.convergence_.ess + 1 / gibbs.convergence_.ess)
    assert np.all(np.abs(nuts.coef_ - gibbs.coef_) < 4 * error)
    np.testing.assert_allclose(nuts.inclusion_prob_, gibbs.inclusion_prob_, atol=0.04)
    assert not nuts.idata_.sample_stats["diverging"].any()
