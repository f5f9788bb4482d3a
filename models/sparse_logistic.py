"""Logistic regression under a Laplace prior, here with its scale learned.

Genkin, Lewis and Madigan (2007), "Large-scale Bayesian logistic regression for text categorization",
Technometrics 49, 291-304.
"""

import arviz as az
import numpy as np
import pymc as pm
from scipy.special import expit

import bayesreg as br

rng = np.random.default_rng(0)
X = rng.standard_normal((400, 20))
truth = np.r_[2.0, -1.5, 1.0, np.zeros(17)]
y = rng.binomial(1, expit(X @ truth - 0.5))

with pm.Model(coords={"feature": range(20)}) as model:
    coef = br.Laplace(scale=pm.HalfNormal("scale", 1.0)).to_pymc("coef", dims="feature", form="noncentered")
    pm.Bernoulli("y", logit_p=pm.Normal("intercept", 0.0, 5.0) + X @ coef, observed=y)


def sample(draws=1000, **options):
    return pm.sample(draws, model=model, random_seed=0, **options)


if __name__ == "__main__":
    print(az.summary(sample(), var_names=["coef"]).assign(truth=truth))
