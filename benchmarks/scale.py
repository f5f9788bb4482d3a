"""Start-up, time and memory at a size and at ten times that size, and the gain from a second core.

Each row runs in a process of its own. Extra memory is the peak beyond what the data already took.
"""

import os
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy import sparse

import bayesreg as br
from benchmarks.common import fastest, options, simulate

FIRST_FIT = """
import numpy as np, bayesreg as br
X = np.random.default_rng(0).normal(size=(100, 300))
br.MAPRegressor().fit(X, X[:, 0] + X[::-1, 1])
"""


def dense(n, p, dtype=np.float64, file=None):
    rng = np.random.default_rng(0)
    X = np.empty((n, p), dtype) if file is None else np.memmap(file, dtype, "w+", shape=(n, p))
    rng.standard_normal(out=X, dtype=dtype)
    return X, X[:, :20].sum(axis=1) / 2 + rng.standard_normal(n)


def sparse_data(n):
    """20 entries in a column on average, and signals in 50 columns that have a thousandth of the rows."""
    rng = np.random.default_rng(0)
    columns = np.append(rng.integers(n, size=20 * n - n // 20), np.arange(n // 20) % 50)
    X = sparse.csc_array((rng.standard_normal(20 * n), (rng.integers(n, size=20 * n), columns)), (n, n))
    return X, X[:, :50].sum(axis=1) + rng.standard_normal(n)


def sizes(folder):
    mode, posterior = br.MAPRegressor(), br.PosteriorRegressor(random_state=0)
    return {
        "mode dense": (mode, lambda tenth: dense(2000, 200_000 // tenth)),
        "mode float32 memmap": (
            mode,
            lambda tenth: dense(2000, 200_000 // tenth, np.float32, Path(folder, str(tenth))),
        ),
        "mode sparse": (mode, lambda tenth: sparse_data(1_000_000 // tenth)),
        "posterior": (posterior, lambda tenth: dense(1000, 100_000 // tenth)),
    }


def measure(name, tenth):
    with tempfile.TemporaryDirectory() as folder:
        estimator, make = sizes(folder)[name]
        estimator.fit(*make(100))  # loads the kernels
        X, y = make(tenth)
        process, done = psutil.Process(), threading.Event()
        seen = [process.memory_info().rss]

        def watch():
            while not done.wait(0.005):
                seen.append(process.memory_info().rss)

        threading.Thread(target=watch, daemon=True).start()
        seconds, _ = fastest(lambda: estimator.fit(X, y), 0)
        done.set()
    held = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    print(
        f"{name:20}{X.shape[0]:>10,} x {X.shape[1]:<10,}{seconds:7.1f} s  X {held / 1e6:5.0f} MB  "
        f"extra {(max(seen) - seen[0]) / 1e6:5.0f} MB  peak {max(seen) / 1e6:5.0f} MB  "
        f"selected {estimator.support_.sum()}"
    )


def startup():
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.run, [sys.executable, "-c", FIRST_FIT], env=variables, check=True)
        print(f"first fit on a machine {fastest(run, 0)[0]:6.2f} s", flush=True)
        later = [fastest(run, 0)[0] for _ in range(9)]
        print(
            f"a later process        {np.median(later):6.2f} s ({min(later):.2f} to {max(later):.2f})",
            flush=True,
        )


def cores():
    for label, estimator, shape in [
        ("5 folds", br.MAPRegressor(br.L1()), (800, 12_000, 25)),
        ("10 folds", br.MAPRegressor(br.L1(), cv=10), (800, 12_000, 25)),
        ("4 chains", br.PosteriorRegressor(random_state=0), (200, 2000, 8)),
    ]:
        X, y, _ = simulate(*shape)
        estimator.fit(X[:, :50], y)
        one, two = (fastest(lambda: estimator.set_params(n_jobs=jobs).fit(X, y), 8, 5)[0] for jobs in (1, 2))  # noqa: B023
        print(f"{label:10}{one:6.1f} s on one core, {two:6.1f} s on two: {one / two:.2f} x", flush=True)


if __name__ == "__main__":
    chosen = options(__doc__)
    for function in startup, cores:
        if chosen.wants(function.__name__):
            function()
    for name in filter(chosen.wants, sizes("")):
        for tenth in 10, 1:
            subprocess.run(
                [sys.executable, "-c", f"from benchmarks.scale import measure; measure({name!r}, {tenth})"],
                check=True,
            )
