"""Poisson regression with exposures under a Laplace prior, whose mode at a given scale is the Poisson lasso.

Park and Hastie (2007), "L1-regularization path algorithm for generalized linear models", Journal of the
Royal Statistical Society B 69, 659-677.
"""

import arviz as az
import numpy as np
import pymc as pm

import bayesreg as br

rng = np.random.default_rng(0)
X, exposure = rng.standard_normal((300, 20)), rng.uniform(0.5, 4.0, 300)
truth = np.r_[0.6, -0.4, 0.3, np.zeros(17)]
y = rng.poisson(exposure * np.exp(X @ truth))

model = br.poisson_model(X, y, br.Laplace(), offset=np.log(exposure))


def sample(draws=1000, **options):
    return pm.sample(draws, model=model, random_seed=0, **options)


if __name__ == "__main__":
    print(az.summary(sample(), var_names=["coef"]).assign(truth=truth))
