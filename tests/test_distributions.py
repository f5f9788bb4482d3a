"""Priors as PyMC variables, against their NumPy densities and quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayesreg as br
from tests.cases import PRIORS, name

# These graphs are evaluated once or twice, so compiling them would be most of the time.
pytestmark = pytest.mark.usefixtures("uncompiled")
POINTS = np.array([-900.0, -2.0, -0.1, 0.0, 0.03, 0.7])


def cdf(prior, points):
    tails = [integrate.quad(lambda t: np.exp(prior.logpdf(t)), abs(x), np.inf, epsabs=0)[0] for x in points]
    return np.where(points < 0, tails, 1 - np.array(tails))


@pytest.mark.parametrize("prior", PRIORS, ids=name)
def test_marginal_form_has_the_priors_density_and_cdf(prior):
    with pm.Model(coords={"gene": list("abcdef")}) as model:
        coef = prior.to_pymc("coef", dims="gene")
    assert model.named_vars_to_dims["coef"] == ("gene",)
    np.testing.assert_allclose(pm.logp(coef, POINTS).eval(), prior.logpdf(POINTS), rtol=1e-12)
    logcdf = pm.logcdf(coef, POINTS).eval()
    assert np.isfinite(logcdf).all()
    np.testing.assert_allclose(np.exp(logcdf[1:]), cdf(prior, POINTS[1:]), rtol=1e-6)


@pytest.mark.parametrize(
    ("prior", "form"),
    [(prior, form) for prior in PRIORS for form in ("marginal", "mixture")]
    + [(PRIORS[0], "noncentered"), (PRIORS[2], "noncentered")],
    ids=lambda case: case if isinstance(case, str) else name(case),
)
def test_every_form_draws_from_the_prior(prior, form):
    with pm.Model():
        coef = prior.to_pymc("coef", shape=20_000, form=form, penalty_factor=2.0)
    draws = 2.0 * pm.draw(coef, random_seed=0)
    edges = np.array([-0.4, -0.2, -0.04, 0.0, 0.02, 0.1, 0.25, 0.5])
    expected = np.diff(np.r_[0, cdf(prior, edges), 1]) * len(draws)
    assert stats.chisquare(np.bincount(np.searchsorted(edges, draws), minlength=9), expected).pvalue > 1e-3


def test_random_hyperparameters_reach_density_gradient_and_draws():
    with pm.Model() as model:
        slab = pm.Uniform("slab", 1, 3, default_transform=None)
        chance = pm.Uniform("chance", default_transform=None)
        coef = br.SpikeSlabLasso(0.05, slab, chance).to_pymc("coef", shape=6)
    point = {"slab": 2.0, "chance": 0.3, "coef": POINTS}

    def expected(slab):
        return br.SpikeSlabLasso(0.05, slab, 0.3).logpdf(POINTS).sum()

    assert model.compile_logp([coef])(point) == pytest.approx(expected(2.0))
    assert model.compile_dlogp([slab])(point) == pytest.approx((expected(2.0001) - expected(1.9999)) / 2e-4)
    assert model.compile_logp([coef])(point | {"slab": -1.0}) == -np.inf
    sizes = np.abs(pm.draw(coef, 1500, random_seed=0)).mean(axis=1)
    assert sizes.mean() == pytest.approx((0.05 + 2) / 2, abs=4 * stats.sem(sizes))


@pytest.mark.parametrize("prior", [br.SpikeSlabLasso(), br.Laplace(), br.DoublePareto(shape=None)], ids=name)
def test_unset_hyperparameters_become_variables(prior):
    with pm.Model(coords={"gene": range(30)}) as model:
        prior.to_pymc("b", dims="gene")
    assert {rv.name for rv in model.free_RVs} == {"b"} | {f"b_{key}" for key in prior.unset()}
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_arrays_of_hyperparameters_and_factors_broadcast():
    with pm.Model():
        coef = br.Laplace(np.array([1.0, 2.0, 3.0])).to_pymc("coef", penalty_factor=[0.0, 1.0, 4.0])
    expected = [0.0, stats.laplace(0, 2).logpdf(1), stats.laplace(0, 3 / 4).logpdf(1)]
    np.testing.assert_allclose(pm.logp(coef, np.ones(3)).eval(), expected)
    assert np.isnan(pm.draw(coef)).tolist() == [True, False, False]  # a flat prior has no draws


@pytest.mark.parametrize(
    ("prior", "options", "message"),
    [
        (br.Laplace(1.0), {"form": "centred"}, "form must be"),
        (br.SpikeSlabLasso(), {"form": "noncentered"}, "no noncentered form"),
        (br.Laplace(1.0), {"form": "mixture", "penalty_factor": 0}, "penalty_factor"),
        (br.Laplace(-1.0), {}, "scale"),
    ],
)
def test_refusals(prior, options, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        prior.to_pymc("coef", **options)
