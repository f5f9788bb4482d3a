"""Generalized double Pareto shrinkage, with its authors' default of shape 1 and scale sigma.

Armagan, Dunson and Lee (2013), "Generalized double Pareto shrinkage", Statistica Sinica 23, 119-143.
"""

import arviz as az
import numpy as np
import pymc as pm

import bayesreg as br

rng = np.random.default_rng(0)
lags = np.abs(np.subtract.outer(range(20), range(20)))
X = rng.multivariate_normal(np.zeros(20), 0.5**lags, size=400, method="cholesky")
truth = np.where(np.arange(20) % 4 == 0, 3.0, 0.0)
y = X @ truth + 3 * rng.standard_normal(400)

with pm.Model(coords={"feature": range(20)}) as model:
    sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))  # p(sigma) ∝ 1/sigma
    coef = br.DoublePareto(scale=sigma, shape=1.0).to_pymc("coef", dims="feature")
    pm.Normal("y", X @ coef, sigma, observed=y)


def sample(draws=1000, **options):
    return pm.sample(draws, model=model, random_seed=0, **options)


if __name__ == "__main__":
    print(az.summary(sample(), var_names=["coef"]).assign(truth=truth))
