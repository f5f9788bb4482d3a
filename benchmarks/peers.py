"""Runs the peers, in their own environment, at their default tolerances. `common.ask_peers` calls it.

A job has X, y, storage, family, penalty, lams, task and solver. Each peer that can do it returns
coefficients and intercepts, a row for each penalty; or None if it runs out of time.
"""

import multiprocessing
import pickle
import shutil
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import abess
import adelie
import celer
import numpy as np
import pycasso
import skglm.experimental
from scipy import sparse
from sklearn import linear_model

from benchmarks.common import STORAGE, TIME_LIMIT, fastest

GLMNET = """
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3]); cv <- a[5] == "cv"
v <- readBin(a[1], "double", file.size(a[1]) / 8)
X <- matrix(v[1:(n * p)], n); y <- v[n * p + 1:n]; lams <- v[-(1:(n * p + n))]
if (a[6] == "sparse") X <- Matrix::Matrix(X, sparse = TRUE)
run <- if (cv) function(...) glmnet::cv.glmnet(..., nfolds = 5) else glmnet::glmnet
invisible(loadNamespace("glmnet")); times <- c()
while (sum(times) < 0.5 && length(times) < 20) {
  start <- Sys.time()
  fit <- run(X, y, family = a[4], lambda = lams, standardize = FALSE)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
writeBin(c(min(times), as.vector(if (cv) coef(fit, s = "lambda.min") else coef(fit))), a[1])
"""


def glmnet(job):
    with tempfile.TemporaryDirectory() as folder:
        script, exchange = Path(folder, "fit.R"), Path(folder, "numbers")
        script.write_text(GLMNET)
        np.concatenate([job.dense.ravel(order="F"), job.y, job.lams]).tofile(exchange)
        arguments = [*job.dense.shape, job.family, job.task, job.storage]
        subprocess.run(
            ["Rscript", script, exchange, *map(str, arguments)], check=True, timeout=0.9 * TIME_LIMIT
        )
        found = np.fromfile(exchange)
    rows = found[1:].reshape(-1, job.dense.shape[1] + 1)
    return found[0], (rows[:, 1:], rows[:, 0])


def with_adelie(job):
    X = adelie.matrix.sparse(job.X) if job.storage == "sparse" else np.asarray(job.X)
    glm = getattr(adelie.glm, job.family)(job.y.astype(np.float32 if job.storage == "float32" else float))
    if job.task == "cv":
        depth = job.lams[-1] / job.lams[0]
        state = adelie.cv_grpnet(X, glm, min_ratio=depth, progress_bar=False).fit(X, glm, progress_bar=False)
        return state.betas[-1].toarray(), state.intercepts[-1:]
    state = adelie.grpnet(X, glm, lmda_path=job.lams, progress_bar=False, early_exit=False)
    return state.betas.toarray(), state.intercepts


def with_picasso(job):
    gamma = 3.7 if job.penalty == "SCAD" else 3
    solver = pycasso.Solver(np.asarray(job.X), job.y, job.lams, job.family, job.penalty.lower(), gamma)
    solver.train()
    return solver.coef()["beta"], solver.coef()["intercept"]


def fitted(model, job):
    model.fit(job.X, job.y)
    return np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)


def with_lasso(package, path):
    def run(job):
        if job.task == "cv":
            return fitted(package.LassoCV(alphas=job.lams, cv=5), job)
        if job.task == "fit":
            return fitted(package.Lasso(job.lams[0]), job)
        y = (job.y - job.y.mean()).astype(np.float32 if job.storage == "float32" else float)
        return path(np.asarray(job.X), y, alphas=job.lams)[1].T, np.full(len(job.lams), job.y.mean())

    return run


def with_skglm(job):
    penalties, solvers = skglm.penalties, skglm.solvers
    penalty = {
        "L1": penalties.L1,
        "MCP": lambda lam: penalties.MCPenalty(lam, 3.0),
        "SCAD": lambda lam: penalties.SCAD(lam, 3.7),
        "Lp": penalties.L0_5,
        "LogShift": lambda lam: penalties.LogSumPenalty(lam, 1.0),
    }[job.penalty](job.lams[0])
    if job.task == "path":
        solver = solvers.AndersonCD(ws_strategy="fixpoint" if job.penalty == "Lp" else "subdiff")
        rows = solver.path(job.X, job.y, skglm.datafits.Quadratic(), penalty, job.lams)[1].T
        return rows[:, :-1], rows[:, -1]
    if job.solver == "em":
        model = skglm.experimental.IterativeReweightedL1(
            penalty=penalty, solver=solvers.AndersonCD(fit_intercept=False)
        )
        return model.fit(job.X, job.y - job.y.mean()).coef_[None], [job.y.mean()]
    if job.solver == "composite":
        model = skglm.GeneralizedLinearEstimator(penalty=penalty, solver=solvers.FISTA(max_iter=10_000))
        return model.fit(job.X, job.y - job.y.mean()).coef_[None], [job.y.mean()]
    datafit = {"gaussian": "Quadratic", "binomial": "Logistic", "poisson": "Poisson"}[job.family]
    solver = solvers.AndersonCD() if job.family == "gaussian" else solvers.ProxNewton()
    return fitted(skglm.GeneralizedLinearEstimator(getattr(skglm.datafits, datafit)(), penalty, solver), job)


def with_abess(job):
    kind = {"gaussian": "Linear", "binomial": "Logistic", "poisson": "Poisson"}[job.family]
    return fitted(getattr(abess, kind + "Regression")(support_size=getattr(job, "size", None)), job)


def tuned_scikit_learn(job):
    if job.family == "gaussian":
        return fitted(linear_model.LassoCV(), job)
    return fitted(
        linear_model.LogisticRegressionCV(l1_ratios=(1,), solver="liblinear", scoring="neg_log_loss"), job
    )


def tuned_picasso_mcp(job):
    """Five-fold cross-validation. picasso's own refuses folds whose paths stop at different places."""

    def path(rows, lams):
        solver = pycasso.Solver(job.X[rows], job.y[rows], lams, job.family, "mcp")
        solver.train()
        return solver.lambdas, solver.coef()["beta"], solver.coef()["intercept"]

    folds, losses = np.arange(len(job.y)) % 5, []
    lams, coefs, intercepts = path(folds >= 0, (60, 0.03))
    for fold in range(5):
        _, slopes, levels = path(folds != fold, lams)
        eta, y = job.X[folds == fold] @ slopes.T + levels, job.y[folds == fold, None]
        cumulant = {"gaussian": eta**2 / 2, "binomial": np.logaddexp(0, eta), "poisson": np.exp(eta)}
        losses.append(np.sum(cumulant[job.family] - y * eta, axis=0))
    best = np.argmin(sum(loss[: min(map(len, [coefs, *losses]))] for loss in losses))
    return coefs[best : best + 1], intercepts[best : best + 1]


def able(job):
    """The peers that do this job."""
    if job.task == "default":
        peers = {"scikit-learn": tuned_scikit_learn} if job.family != "poisson" else {}
        return peers | (
            {"abess": with_abess, "picasso MCP": tuned_picasso_mcp} if job.solver == "all" else {}
        )
    if job.penalty == "L0":
        return {"abess": with_abess} if job.task == "fit" else {}
    lasso, linear, dense = job.penalty == "L1", job.family == "gaussian", job.storage != "sparse"
    plain, known = job.solver == "auto", job.penalty in ("L1", "MCP", "SCAD", "Lp", "LogShift")
    # The Python packages' path functions fit no intercept, so they need centred, dense columns.
    squares = plain and lasso and linear and (dense or job.task != "path")
    conditions = {
        "glmnet": (glmnet, plain and lasso and shutil.which("Rscript")),
        "adelie": (with_adelie, plain and lasso),
        "picasso": (
            with_picasso,
            plain and dense and job.task == "path" and job.penalty in ("L1", "MCP", "SCAD"),
        ),
        "scikit-learn": (with_lasso(linear_model, linear_model.lasso_path), squares),
        "celer": (
            with_lasso(celer, lambda X, y, alphas: celer.celer_path(X, y, "lasso", alphas=alphas)),
            squares and job.task == "fit",
        ),
        "skglm": (with_skglm, known and (job.task == "fit" or (job.task == "path" and linear and not lasso))),
    }
    return {name: peer for name, (peer, can) in conditions.items() if can}


def measure_current():
    """Time `peer` on `job`. A forked child inherits both, and can be abandoned if it stalls."""
    call, allowance = partial(peer, job), 0 if job.solver == "all" else 0.3
    seconds, (coefs, intercepts) = call() if peer is glmnet else fastest(call, allowance)
    rows = sparse.coo_matrix(np.asarray(coefs, float))  # as lists, which any NumPy can read
    entries = rows.data.tolist(), (rows.row.tolist(), rows.col.tolist())
    return float(seconds), (entries, rows.shape), np.asarray(intercepts, float).tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        exchange, answers = Path(line.strip()), {}
        with np.load(exchange.with_suffix(".npz")) as arrays:
            job = SimpleNamespace(**arrays, **pickle.loads(exchange.read_bytes()))
        job.X, job.lams = STORAGE[job.storage](job.dense), np.array(job.lams)
        for name, peer in able(job).items():
            if peer is with_skglm:  # leave its compiling out of the time
                corner = {"X": STORAGE[job.storage](job.dense[:, :20]), "lams": job.lams[:2]}
                peer(SimpleNamespace(**vars(job) | corner))
            answers[name] = None
            with (
                suppress(multiprocessing.TimeoutError, subprocess.TimeoutExpired),
                multiprocessing.get_context("fork").Pool(1) as pool,
            ):
                answers[name] = pool.apply_async(measure_current).get(TIME_LIMIT)
        exchange.write_bytes(pickle.dumps(answers))
        print("\nanswered", flush=True)
