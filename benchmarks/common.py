"""Data and timing for the benchmarks. The peers' environment imports this too, so it needs only SciPy."""

import argparse
import os
import pickle
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from scipy import signal, sparse, special

TIME_LIMIT = float(os.environ.get("PEER_SECONDS", 120))  # for one peer on one job
MEANS = {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}
STORAGE = {
    "F": np.asfortranarray,
    "C": np.ascontiguousarray,
    "float32": lambda X: np.asfortranarray(X, np.float32),
    "frame": lambda X: __import__("pandas").DataFrame(X),
    "sparse": sparse.csc_matrix,
}


def options(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("rows", nargs="*", help="run only the rows that contain one of these")
    parser.add_argument("--data", type=Path)
    found = parser.parse_args()
    found.wants = lambda label: not found.rows or any(row in label for row in found.rows)
    return found


def simulate(n, p, k, family="gaussian", size=1.0, noise=1.0, rho=0.5, blocks=False, seed=0):
    """X with autoregressive columns, or equally correlated blocks of 40; y; and the true coefficients."""
    rng = np.random.default_rng([seed, p, k])
    X = rng.standard_normal((p, n))
    if blocks:
        X = np.sqrt(1 - rho) * X + np.sqrt(rho) * rng.standard_normal((p // 40 + 1, n))[np.arange(p) // 40]
    else:
        X = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], X, axis=0)
    coef = np.zeros(p)
    coef[rng.permutation(p)[:k]] = size * rng.uniform(0.5, 1.5, k) * rng.choice([-1, 1], k)
    mean = MEANS[family](coef @ X)
    draw = {
        "gaussian": lambda: rng.normal(mean, noise),
        "binomial": lambda: rng.random(n) < mean,
        "poisson": lambda: rng.poisson(mean),
    }
    return X.T, draw[family]().astype(float), coef


def load(folder, name):
    """X without its constant columns, and y; or None if the folder lacks them."""
    if folder is None or not (folder / f"{name}.npz").exists():
        return None
    with np.load(folder / f"{name}.npz") as stored:
        X, y = stored["X"].astype(float), stored["y"].astype(float)
    return (np.log(X) if name == "colon" else X)[:, X.std(0) > 0], y


def fastest(call, allowance=1.0, most=20):
    """The least time of several calls, and the last result. A very slow call is made only once."""
    times = []
    while not times or (sum(times) < allowance * (8 if len(times) == 1 else 1) and len(times) < most):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


@cache
def _peers():
    """One process serves every job, so that the peers load and compile once."""
    command = [os.environ["PEER_PYTHON"], "-m", "benchmarks.peers"]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def ask_peers(X, y, **job):
    """Each peer's seconds, coefficients and intercepts. See peers.py."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "job")
        np.savez(exchange.with_suffix(".npz"), dense=X, y=y)
        exchange.write_bytes(pickle.dumps(job))
        print(exchange, file=_peers().stdin, flush=True)
        if "answered\n" not in _peers().stdout:  # reads past whatever the peers print
            raise RuntimeError("The peers' process failed.")
        return pickle.loads(exchange.read_bytes())
