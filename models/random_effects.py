"""A linear mixed model with more fixed effects than rows: a sparse block beside random intercepts.

The setting of Schelldorfer, Bühlmann and van de Geer (2011), "Estimation for high-dimensional linear
mixed-effects models using l1-penalization", Scandinavian Journal of Statistics 38, 197-214, with the
spike-and-slab lasso in place of their penalty.
"""

import arviz as az
import numpy as np
import pymc as pm

import bayesreg as br

rng = np.random.default_rng(0)
X, group = rng.standard_normal((150, 200)), np.arange(150) % 15
truth = np.r_[1.5, -1.0, 0.8, np.zeros(197)]
y = 2.0 + rng.normal(0.0, 1.0, 15)[group] + X @ truth + rng.normal(0.0, 0.7, 150)

with pm.Model(coords={"feature": range(200), "group": range(15)}) as model:
    sigma = pm.HalfNormal("sigma", 2.0)
    effect = pm.Normal("effect", pm.Normal("intercept", 0.0, 5.0), pm.HalfNormal("spread", 2.0), dims="group")
    prior = br.SpikeSlabLasso(spike_scale=0.005, slab_scale=1.0, slab_prob=pm.Beta("slab_prob", 1, 200))
    coef = prior.to_pymc("coef", dims="feature")
    pm.Normal("y", effect[group] + X @ coef, sigma, observed=y)


def sample(draws=1000, **options):
    with model:  # the step draws coef, and NUTS the rest
        step = br.GibbsStep(coef, prior, X, y - effect[group], sigma)
        return pm.sample(draws, step=step, random_seed=0, **options)


if __name__ == "__main__":
    idata = sample()
    print(az.summary(idata, var_names=["intercept", "spread", "sigma"]))
    print(az.summary(idata, var_names=["coef"]).assign(truth=truth).head(6))
