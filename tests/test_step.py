"""The PyMC step method, against quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesreg as br
from bayesreg.posterior.idata import diagnose

pytestmark = pytest.mark.usefixtures("uncompiled")
rng = np.random.default_rng(0)
X = rng.standard_normal((12, 2)) + rng.standard_normal((12, 1))
SIGMA = np.linspace(0.8, 1.5, 12)
Y = 0.5 + X @ [0.7, 0.0] + SIGMA * rng.standard_normal(12)


def block():
    prior = br.SpikeSlabLasso(0.05, 1.0, slab_prob=pm.Beta("slab_prob", 2, 3))
    coef, level = prior.to_pymc("coef", shape=2), pm.Normal("level")
    pm.Normal("y", level + X @ coef, SIGMA, observed=Y)
    return prior, coef, level


def test_it_samples_the_posterior_beside_another_step():
    with pm.Model() as model:
        prior, coef, level = block()
        steps = [
            br.GibbsStep(coef, prior, X, Y - level, SIGMA),
            pm.Metropolis([level, model["slab_prob"]], blocked=True),
        ]
        options = {"progressbar": False, "compute_convergence_checks": False, "random_seed": 0}
        draws = pm.sample(800, tune=200, chains=2, cores=1, step=steps, **options).posterior["coef"].values

    # With level and slab_prob integrated out, the rows and the two components are correlated.
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2.5, 451)] * 2, indexing="ij"), axis=-1)
    spike, slab = stats.laplace.pdf(grid, scale=0.05), stats.laplace.pdf(grid)
    density = 0.4 * spike.prod(-1) + 0.2 * slab.prod(-1) + 0.2 * (spike * slab[..., ::-1]).sum(-1)
    density *= stats.multivariate_normal(Y, np.diag(SIGMA**2) + 1).pdf(grid @ X.T)
    exact = np.tensordot(density, grid, 2) / density.sum()
    error = draws.std(axis=(0, 1)) / np.sqrt(diagnose(draws)["ess_bulk"].to_numpy())
    assert np.all(np.abs(draws.mean(axis=(0, 1)) - exact) < 4 * error)


def test_arguments_that_do_not_describe_the_model_are_refused():
    with pm.Model():
        prior, coef, level = block()
        with pytest.raises(ValueError, match="outcome less every other"):
            br.GibbsStep(coef, prior, X, Y - level, 2 * SIGMA)
        with pytest.raises(ValueError, match="outcome less every other"):
            br.GibbsStep(coef, prior, X, Y, SIGMA)  # without the level, which starts at zero
        with pytest.raises(ValueError, match="X must be 12 by 2"):
            br.GibbsStep(coef, prior, X[:, :1], Y - level, SIGMA)
        with pytest.raises(ValueError, match="form='marginal'"):
            br.GibbsStep(2 * coef, prior, X, Y - level, SIGMA)
