"""Accuracy and speed of the graph estimators, against scikit-learn and R's glassoFast.

Usage: graphs.py [--data FOLDER] [--rscript PATH] [TABLE ...]

The tables are accuracy, tuned, lasso and posterior; and large, which runs only if named. FOLDER may hold
stock_returns.npz, with the daily returns in X; otherwise the lasso table has only simulated rows. Times
are CPU seconds on one thread.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.covariance import GraphicalLassoCV
from sklearn.metrics import matthews_corrcoef
from threadpoolctl import threadpool_limits

import bayesreg as br

# The authors' tuned code at n = 100 and p = 50, over five seeds of its own: Frobenius error and MCC.
BAGUS = {"star": (0.98, 1.00), "ar2": (3.77, 0.72), "circle": (4.39, 0.90)}
GLASSO_FAST = """
args <- commandArgs(TRUE); p <- as.integer(args[2])
S <- matrix(readBin(args[1], "double", p * p), p); rho <- as.numeric(args[3]) * (1 - diag(p))
seconds <- Inf
for (i in 1:3) seconds <- min(seconds, sum(system.time(fit <- glassoFast::glassoFast(S, rho))[1:2]))
writeBin(c(seconds, fit$wi), args[1])
"""


def truth(name, p, seed=0):
    """A precision matrix."""
    rng, nodes = np.random.default_rng([seed, p]), np.arange(p)
    gap = np.abs(nodes[:, None] - nodes)
    if name == "star":
        return np.where(gap == 0, 1.0, (np.minimum.outer(nodes, nodes) == 0) / np.sqrt(p))
    if name == "ar2":
        return np.select([gap == 0, gap == 1, gap == 2], [1.0, 0.5, 0.25])
    if name == "circle":
        return np.select([gap == 0, gap == 1, gap == p - 1], [2.0, 1.0, 0.9])
    if name == "cliques":
        return np.kron(np.eye(p // 5), 2 * np.eye(5) - 1 / 3)
    links = np.zeros((p, p))
    if name in ("random", "dense"):
        sizes = rng.uniform(0.4, 1, (p, p)) * rng.choice([-1, 1], (p, p))
        links = np.triu(rng.random((p, p)) < (3 if name == "random" else 10) / p, 1) * sizes
    elif name == "hubs":
        links[nodes - nodes % 10, nodes] = nodes % 10 > 0
    elif name == "grid":
        links = np.triu(
            np.abs(nodes[:, None] % 10 - nodes % 10) + np.abs(nodes[:, None] // 10 - nodes // 10) == 1
        )
    elif name == "scale-free":
        for node in nodes[1:]:
            degrees = 1 + links[:node].sum(axis=1)
            links[rng.choice(node, p=degrees / degrees.sum()), node] = 1
    links = 1.0 * links + links.T
    return np.eye(p) + links / (0.2 - np.linalg.eigvalsh(links)[0])


def simulate(precision, n, seed=0):
    return np.random.default_rng(seed).multivariate_normal(
        np.zeros(len(precision)), np.linalg.inv(precision), n
    )


def timed(call, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def losses(fit, precision):
    """Frobenius error, Kullback-Leibler divergence, and the Matthews correlation of the edges."""
    pairs, ratio = np.triu_indices(len(precision), 1), np.linalg.solve(precision, fit.precision_)
    divergence = (np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(ratio)) / 2
    support = getattr(fit, "support_", fit.precision_ != 0)
    return (
        np.linalg.norm(fit.precision_ - precision),
        divergence,
        matthews_corrcoef(precision[pairs] != 0, support[pairs]),
    )


def scikit_learn(X):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return GraphicalLassoCV().fit(X)
        except FloatingPointError:
            return None


def accuracy(options, seeds=20):
    print(f"n = 100, p = 50, {seeds} seeds. Oracle: maximum likelihood on the true graph.")
    print("graph       error    KL   MCC | oracle error | BAGUS error, MCC")
    for name in (*BAGUS, "random", "scale-free", "hubs", "grid", "cliques", "dense"):
        found = []
        for seed in range(seeds):
            precision = truth(name, 50, seed)
            X = simulate(precision, 100, seed)
            oracle = br.MAPGraph(br.L1(10.0), penalty_factor=precision == 0).fit(X)
            found.append([*losses(br.MAPGraph().fit(X), precision), losses(oracle, precision)[0]])
        row = "{:6.2f}{:6.2f}{:6.2f} | {:12.2f}".format(*np.mean(found, axis=0))
        print(f"{name:11}{row} |", *BAGUS.get(name, ()), flush=True)


def tuned(options):
    print("The whole default fit against GraphicalLassoCV, one seed: seconds, error, KL, MCC.")
    cases = [(name, 50, 100) for name in (*BAGUS, "random", "scale-free", "hubs", "grid", "cliques", "dense")]
    for name, p, n in [*cases, ("ar2", 10, 1000), ("random", 200, 400)]:
        precision = truth(name, p)
        X = simulate(precision, n)
        (ours, fit), (theirs, peer) = (
            timed(partial(br.MAPGraph(n_jobs=1).fit, X), 2),
            timed(partial(scikit_learn, X)),
        )
        scores = [
            "failed" if f is None else "{:6.2f}{:6.2f}{:6.2f}".format(*losses(f, precision))
            for f in (fit, peer)
        ]
        print(
            f"{name:11}p={p:<4}{ours:6.2f}{scores[0]} |{theirs:6.2f}{scores[1]} |{theirs / ours:5.1f} x",
            flush=True,
        )


def violation(sample, lam, precision):
    weights, gap = lam * (1 - np.eye(len(sample))), np.linalg.inv(precision) - sample
    return np.where(precision == 0, np.abs(gap) - weights, np.abs(gap - weights * np.sign(precision))).max()


def glasso_fast(rscript, sample, lam):
    with tempfile.TemporaryDirectory() as folder:
        script, exchange = Path(folder, "fit.R"), Path(folder, "matrix")
        script.write_text(GLASSO_FAST)
        sample.tofile(exchange)
        subprocess.run([rscript, script, exchange, str(len(sample)), str(lam)], check=True)
        found = np.fromfile(exchange)
    return found[0], found[1:].reshape(sample.shape)


def lasso(options):
    print("L1 against glassoFast, from a correlation matrix: seconds, violation of optimality.")
    samples = {name: np.corrcoef(simulate(truth(name, 500), 250).T) for name in ("ar2", "circle")}
    cases = [("ar2", 0.1), ("circle", 0.2)]
    if options.data:
        samples["stocks"] = np.corrcoef(np.load(options.data / "stock_returns.npz")["X"].clip(-0.2, 0.2).T)
        cases += [("stocks", 0.3), ("stocks", 0.1)]
    for name, lam in cases:
        sample = samples[name]
        ours, fit = timed(partial(br.MAPGraph(br.L1(lam)).fit_covariance, sample, 250), 3)
        row = f"{name:8}lam={lam}{ours:7.3f}{violation(sample, lam, fit.precision_):8.0e}"
        if options.rscript:
            theirs, precision = glasso_fast(options.rscript, sample, lam)
            row += f" |{theirs:7.3f}{violation(sample, lam, precision):8.0e} |{theirs / ours:5.1f} x"
        print(row, flush=True)


def posterior(options):
    print("The default posterior at n = 200, p = 100: seconds, R-hat, ESS, error, KL, MCC.")
    br.PosteriorGraph(random_state=0).fit(simulate(truth("ar2", 4), 50))  # compile
    for name in BAGUS:
        precision = truth(name, 100)
        seconds, post = timed(
            partial(br.PosteriorGraph(n_jobs=1, random_state=0).fit, simulate(precision, 200))
        )
        row = "{:6.2f}{:6.2f}{:6.2f}".format(*losses(post, precision))
        print(
            f"{name:11}{seconds:6.1f}{post.convergence_.r_hat:7.3f}{post.convergence_.ess:6.0f}{row}",
            flush=True,
        )


def large(options):
    print("n = 400, p = 2,000: seconds, error, KL, MCC.")
    precision = truth("ar2", 2000)
    X = simulate(precision, 400)
    for prior in (br.L1(0.15), None):
        seconds, fit = timed(partial(br.MAPGraph(prior, n_jobs=1).fit, X))
        print(
            f"{prior or 'default'!s:14}{seconds:6.1f}"
            + "{:7.2f}{:7.2f}{:6.2f}".format(*losses(fit, precision))
        )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (accuracy, tuned, lasso, posterior, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", default=list(tables)[:-1])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rscript", default=shutil.which("Rscript"))
    options = parser.parse_args()
    br.MAPGraph().fit(simulate(truth("ar2", 10), 50))  # compile
    with threadpool_limits(1):
        for name in options.tables:
            tables[name](options)
