"""The Bayesian lasso, on the diabetes data of its paper.

Park and Casella (2008), "The Bayesian lasso", Journal of the American Statistical Association 103, 681-686.
They report a posterior median for lambda of 0.279, with the 95% interval (0.139, 0.486).
"""

import arviz as az
import pymc as pm
from sklearn.datasets import load_diabetes

import bayesreg as br

X, y = load_diabetes(return_X_y=True, as_frame=True)  # the columns are centred, with unit norm

with pm.Model(coords={"feature": X.columns}) as model:
    sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma", initval=4.0)))  # p(sigma²) ∝ 1/sigma²
    lam = pm.Deterministic("lam", pm.math.sqrt(pm.Gamma("lam_squared", alpha=1.0, beta=1.78)))
    coef = br.Laplace(scale=sigma / lam).to_pymc("coef", dims="feature")
    intercept = pm.Flat("intercept", initval=y.mean())
    pm.Normal("y", intercept + X.to_numpy() @ coef, sigma, observed=y)


def sample(draws=2000, **options):
    return pm.sample(draws, model=model, random_seed=0, **options)


if __name__ == "__main__":
    idata = sample()
    print(az.summary(idata, var_names=["coef", "sigma"]))
    print("lambda:", idata.posterior["lam"].quantile([0.025, 0.5, 0.975]).to_numpy().round(3))
