"""Effective draws per CPU second of the default posterior, on its worst coefficient.

The baseline is what a PyMC user would otherwise run: a non-centred regularized horseshoe under nutpie,
compile time left out. It is another prior, because NUTS does not converge on the spike-and-slab at all.
The rows in SLOW take minutes each, and run only if named.
"""

import time
import warnings

import numpy as np
import nutpie
import pymc as pm

import bayesreg as br
from bayesreg.posterior.idata import diagnose
from benchmarks.common import load, options, simulate

SIMULATED = {
    "sparse": dict(n=100, p=1000, k=6),
    "blocks": dict(n=200, p=1000, k=6, rho=0.9, blocks=True),
    "logistic": dict(n=200, p=300, k=4, size=1.3, family="binomial"),
    "counts": dict(n=200, p=300, k=5, size=0.4, family="poisson"),
}
REAL = dict.fromkeys(["eyedata", "gasoline", "riboflavin", "mice"], "gaussian")
REAL |= {"colon": "binomial", "docvisits": "poisson"}
SLOW = {"riboflavin", "mice", "colon", "docvisits"}
TOO_LARGE_FOR_NUTS = {"mice"}


def ours(X, y, family):
    settings = dict(chains=4, n_jobs=1, random_state=0)
    model = br.PosteriorClassifier() if family == "binomial" else br.PosteriorRegressor(family=family)
    start = time.process_time()
    model.set_params(**settings).fit(X, y)
    return model.idata_.posterior["coef"].values, time.process_time() - start


def horseshoe(X, y, family):
    """Piironen and Vehtari (2017), expecting six nonzero coefficients."""
    n, p = X.shape
    with pm.Model() as model:
        noise = (
            pm.HalfNormal("sigma")
            if family == "gaussian"
            else 2.0
            if family == "binomial"
            else y.mean() ** -0.5
        )
        overall = pm.HalfStudentT("overall", nu=2, sigma=6 / (p - 6) * noise / np.sqrt(n))
        variance = (overall * pm.HalfStudentT("local", nu=2, sigma=1, shape=p)) ** 2
        capped = 1 / (1 / variance + 1 / pm.InverseGamma("slab", 2, 2))
        eta = pm.Normal("intercept", sigma=2.5) + X @ pm.Deterministic(
            "coef", pm.Normal("z", shape=p) * capped**0.5
        )
        if family == "gaussian":
            pm.Normal("y", eta, noise, observed=y)
        elif family == "binomial":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y)
    compiled, start = nutpie.compile_pymc_model(model), time.process_time()
    trace = nutpie.sample(
        compiled, chains=4, cores=1, draws=500, tune=400, target_accept=0.9, seed=1, progress_bar=False
    )
    return trace.posterior["coef"].values, time.process_time() - start


def judge(draws, seconds):
    """Effective draws per second, and the figures behind it."""
    table = diagnose(draws)
    ess, r_hat = table["ess_bulk"].min(), table["r_hat"].max()
    return ess / seconds, f"ESS {ess:5.0f} R-hat {r_hat:.3f} {seconds:6.1f} s"


if __name__ == "__main__":
    chosen = options(__doc__)
    warnings.simplefilter("ignore")
    for family in ("gaussian", "binomial", "poisson"):  # compile
        ours(*simulate(30, 20, 1, family)[:2], family)
    for name in filter(chosen.wants, SIMULATED | REAL):
        data = simulate(**SIMULATED[name])[:2] if name in SIMULATED else load(chosen.data, name)
        if data is None or (name in SLOW and not chosen.rows):
            continue
        (X, y), family = data, REAL.get(name) or SIMULATED[name].get("family", "gaussian")
        X = np.asfortranarray((X - X.mean(0)) / X.std(0))
        y = (y - y.mean()) / y.std() if family == "gaussian" else y
        rate, cells = judge(*ours(X, y, family))
        if name not in TOO_LARGE_FOR_NUTS:
            peer_rate, peer_cells = judge(*horseshoe(X, y, family))
            cells += f" | horseshoe {peer_cells} | {rate / peer_rate:.0f} x"
        print(f"{name:11}{cells}", flush=True)
