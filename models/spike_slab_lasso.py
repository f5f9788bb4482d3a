"""The spike-and-slab lasso with a Beta(1, p) prior on the slab's probability, on correlated columns.

Ročková and George (2018), "The spike-and-slab LASSO", Journal of the American Statistical Association 113,
431-444. Their rates lambda0 and lambda1 are the reciprocals of the scales here.
"""

import arviz as az
import numpy as np
import pymc as pm

import bayesreg as br

n, p = 100, 300
rng = np.random.default_rng(0)
X = np.sqrt(0.9) * rng.standard_normal((n, 6)).repeat(50, axis=1) + np.sqrt(0.1) * rng.standard_normal((n, p))
truth = np.zeros(p)
truth[::50] = -2.5, -2.0, -1.5, 1.5, 2.0, 2.5
y = X @ truth + rng.standard_normal(n)

with pm.Model(coords={"feature": range(p)}) as model:
    prior = br.SpikeSlabLasso(spike_scale=1 / 100, slab_scale=1.0, slab_prob=pm.Beta("theta", 1, p))
    coef = prior.to_pymc("coef", dims="feature")
    pm.Normal("y", X @ coef, 1.0, observed=y)


def sample(draws=1000, **options):
    with model:  # NUTS cannot cross between the spike and the slab, so it is left only theta
        return pm.sample(draws, step=br.GibbsStep(coef, prior, X, y, 1.0), random_seed=0, **options)


if __name__ == "__main__":
    print(az.summary(sample(), var_names=["coef"]).assign(truth=truth).iloc[::25])
