"""What follows a fit at p = 20,000, as a share of the fit's time.  Usage: workflow.py [FIT ...]

The Gibbs run is far shorter than the default one, which makes its shares the least flattering.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

import bayesreg as br

FITS = {
    "mode": br.MAPRegressor(n_jobs=1),
    "variational": br.PosteriorRegressor(sampler="variational", random_state=0),
    "gibbs": br.PosteriorRegressor(draws=250, tune=100, n_jobs=1, random_state=0),
}


def seconds(function, *args):
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def measure(fit, p, path):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, p))
    y = X[:, :8].sum(axis=1) + rng.standard_normal(200)
    times = {"fit": seconds(fit.fit, X, y), "summary": seconds(lambda: repr(fit.summary()))}
    times |= {
        "predict": seconds(fit.predict, X),
        "save": seconds(fit.save, path),
        "load": seconds(br.load, path),
    }
    if hasattr(fit, "idata_"):
        times["compare"] = seconds(br.compare, fit.to_mode(), fit)
    return times


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or FITS:
            measure(FITS[name], 300, Path(folder, "fit.nc"))  # compile and import
            times = measure(FITS[name], 20_000, Path(folder, "fit.nc"))
            whole = times.pop("fit")
            shares = "  ".join(f"{step} {spent / whole:.1%}" for step, spent in times.items())
            print(f"{name:12} fit {whole:6.2f} CPU s  {shares}", flush=True)
