"""The time of the mode against the fastest peer that does the same job, on one thread.

Accuracy is the largest violation of optimality, relative to the largest penalty's slope at zero or its
threshold, over every column and every penalty. For L0 it is the ratio of our loss to the peer's at the same
size. Peers run at their default tolerances.
"""

import warnings
from functools import cache

import numpy as np
from scipy import sparse

import bayesreg as br
from benchmarks.common import MEANS, STORAGE, TIME_LIMIT, ask_peers, fastest, load, options, simulate

SHAPES = {
    "small": dict(n=120, p=800, k=8),
    "large": dict(n=800, p=12_000, k=25),
    "correlated": dict(n=400, p=4000, k=15, rho=0.9, blocks=True),
    "tall": dict(n=30_000, p=400, k=25),
}
PENALTIES = {
    "L1": br.L1(),
    "MCP": br.MCP(),
    "SCAD": br.SCAD(),
    "Lp": br.Lp(),
    "LogShift": br.LogShift(scale=1.0),
    "CappedL1": br.CappedL1(cap=0.3),
    "SmoothedLp": br.SmoothedLp(eps=0.3),
    "SICA": br.SICA(a=1.0),
    "L0": br.L0(),
}
BOTH, FAMILIES = ("small", "large"), tuple(MEANS)
# task, penalty, family, data, storage, solver
ROWS = [
    *[
        (task, "L1", family, data, "F", "auto")
        for task in ("path", "fit", "cv")
        for family in FAMILIES
        for data in BOTH
    ],
    *[
        ("path", "L1", "gaussian", data, store, "auto")
        for store in ("C", "float32", "frame")
        for data in BOTH
    ],
    *[
        (task, "L1", "gaussian", data, "F", "auto")
        for task in ("path", "cv")
        for data in ("correlated", "tall")
    ],
    ("path", "L1", "binomial", "tall", "F", "auto"),
    *[(task, "L1", "gaussian", "we8there", "sparse", "auto") for task in ("path", "fit")],
    *[(task, "L1", "gaussian", "mice", "F", "auto") for task in ("path", "fit")],
    *[("path", name, "gaussian", data, "F", "auto") for name in list(PENALTIES)[1:] for data in BOTH],
    *[("fit", "MCP", "gaussian", data, "F", "auto") for data in BOTH],
    *[
        ("fit", name, "gaussian", data, "F", solver)
        for name, solver in [("LogShift", "em"), ("L1", "composite"), ("L0", "foba")]
        for data in BOTH
    ],
    *[("default", "L1", family, data, "F", "auto") for family in FAMILIES[:2] for data in (*BOTH, "tall")],
]


@cache
def dataset(name, family, folder):
    if name in SHAPES:
        X, y, _ = simulate(**SHAPES[name], family=family, size=0.3 if family == "poisson" else 1.0)
    elif found := load(folder, name):
        X, y = found
    else:
        return None
    return np.asfortranarray((X - X.mean(0) * (name != "we8there")) / X.std(0)), y


def violation(X, y, family, penalty, lams, coefs, intercepts):
    residuals = y - MEANS[family](coefs @ X.T + np.asarray(intercepts)[:, None])
    worst = 0.0
    for lam, coef, gradient in zip(lams, coefs, residuals @ X / len(y), strict=False):
        at = penalty.replace(lam=lam)
        gaps = np.abs(gradient) - at.slope(0.0)
        used = coef != 0
        gaps[used] = np.abs(gradient[used] - np.copysign(at.slope(coef[used]), coef[used]))
        worst = max(worst, gaps.max() / at.threshold())
    return worst


def measure(X, y, task, name, family, data, storage, solver):
    """The job for the peers, our time, and our coefficients and intercepts."""
    penalty, stored = PENALTIES[name], STORAGE[storage](X)
    top = np.abs((y - y.mean()) @ X).max() / len(y)
    depth = {"tall": 0.003, "mice": 0.15}.get(data, 0.05 if family == "gaussian" else 0.1)
    lams = top * np.geomspace(1, depth, 100)[-1 if task == "fit" else 0 :]
    lams = {"L0": lams**2 / 2, "Lp": (lams / 1.5) ** 1.5, "SICA": lams / 2}.get(name, lams) * (
        4 if solver == "foba" else 1
    )
    estimator = (
        br.MAPClassifier if family == "binomial" else lambda *a, **k: br.MAPRegressor(*a, family=family, **k)
    )
    if task == "path":
        seconds, found = fastest(
            lambda: br.path(stored, y, penalty, family=family, lams=lams, standardize=False), 0.5
        )
        ours = found.coefs, found.intercepts
    else:
        model = {
            "fit": estimator(penalty.replace(lam=lams[0]), solver=solver, standardize=False),
            "cv": estimator(penalty, lams=lams, standardize=False),
            "default": estimator(),
        }[task]
        seconds, found = fastest(lambda: model.fit(stored, y), 0.5)
        ours = found.coef_[None], [found.intercept_]
    job = dict(
        X=X, y=y, task=task, penalty=name, family=family, storage=storage, solver=solver, lams=lams.tolist()
    )
    return job | ({"size": int(np.count_nonzero(ours[0]))} if solver == "foba" else {}), seconds, ours


def verdict(job, seconds, ours, peers):
    X, y, family, name, task, lams = (job[key] for key in ("X", "y", "family", "penalty", "task", "lams"))
    penalty = PENALTIES[name]
    if not peers:
        return f"{seconds * 1e3:9.1f} ms  no peer"
    if not any(peers.values()):
        return f"{seconds * 1e3:9.1f} ms  every peer took over {TIME_LIMIT:g} s"
    best = min(filter(peers.get, peers), key=lambda peer: peers[peer][0])
    theirs = sparse.coo_array(*peers[best][1]).toarray(), peers[best][2]
    accuracy = ""
    if name == "L0":
        losses = [np.mean((y - X @ coefs[0] - intercepts[0]) ** 2) for coefs, intercepts in (ours, theirs)]
        accuracy = f"loss ratio {losses[0] / losses[1]:.3f}"
    elif task in ("path", "fit"):
        accuracy = "{:.0e} against {:.0e}".format(
            *(violation(X, y, family, penalty, lams, *fit) for fit in (ours, theirs))
        )
    return f"{seconds * 1e3:9.1f} ms {peers[best][0] / seconds:6.1f} x {best:13}{accuracy}"


if __name__ == "__main__":
    chosen = options(__doc__)
    warnings.filterwarnings("ignore", "The path stops")
    labels = {" ".join(row).removesuffix(" auto"): row for row in ROWS}
    timed = {
        label: measure(*found, *row)
        for label, row in labels.items()
        if chosen.wants(label) and (found := dataset(row[3], row[2], chosen.data))
    }
    answers = ask_peers([job for job, _, _ in timed.values()])  # together, so that the peers load once
    for (label, result), peers in zip(timed.items(), answers, strict=True):
        print(f"{label:42}{verdict(*result, peers)}")
