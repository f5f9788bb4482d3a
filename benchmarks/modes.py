"""The time of the mode against the fastest peer that does the same job, on one thread.

Accuracy is the largest violation of optimality, relative to the penalty's threshold, over every column and
every penalty. For L0 it is the ratio of our loss to the peer's at the same size. Peers run at their default
tolerances. We run at ours, and again with `tol` loosened to the violation that the fastest peer reached.
"""

import warnings
from functools import cache, partial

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
        for name, solver in [("Lp", "em"), ("L1", "composite"), ("L0", "foba")]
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


class Row:
    """One job, for us and for the peers."""

    def __init__(self, X, y, task, name, family, data, storage, solver):
        self.X, self.y, self.task, self.family, self.solver = X, y, task, family, solver
        self.name, self.penalty, self.storage = name, PENALTIES[name], storage
        top = np.abs((y - y.mean()) @ X).max() / len(y)
        depth = {"tall": 0.003, "mice": 0.15}.get(data, 0.05 if family == "gaussian" else 0.1)
        lams = top * np.geomspace(1, depth, 100)[-1 if task == "fit" else 0 :]
        lams = {"L0": lams**2 / 2, "Lp": (lams / 1.5) ** 1.5, "SICA": lams / 2}.get(name, lams)
        self.lams = lams * (4 if solver == "foba" else 1)
        self.time()  # compiles
        self.seconds, self.ours = self.time()

    def time(self, **options):
        """Our time, and our coefficients and intercepts."""
        X, y, penalty, lams = STORAGE[self.storage](self.X), self.y, self.penalty, self.lams
        if self.task == "path":
            call = partial(
                br.path, X, y, penalty, family=self.family, lams=lams, standardize=False, **options
            )
            seconds, found = fastest(call, 0.5)
            return seconds, (found.coefs, found.intercepts)
        model = br.MAPClassifier() if self.family == "binomial" else br.MAPRegressor(family=self.family)
        if self.task == "fit":
            model.set_params(prior=penalty.replace(lam=lams[0]), solver=self.solver, standardize=False)
        elif self.task == "cv":
            model.set_params(prior=penalty, lams=lams, standardize=False)
        seconds, found = fastest(partial(model.set_params(**options).fit, X, y), 0.5)
        return seconds, (found.coef_[None], [found.intercept_])

    def job(self):
        shared = {key: getattr(self, key) for key in ("X", "y", "task", "family", "storage", "solver")}
        size = {"size": int(np.count_nonzero(self.ours[0]))} if self.solver == "foba" else {}
        return shared | size | {"penalty": self.name, "lams": self.lams.tolist()}

    def verdict(self, peers):
        line = f"{self.seconds * 1e3:9.1f} ms"
        if not any(peers.values()):
            return f"{line}  every peer took over {TIME_LIMIT:g} s" if peers else f"{line}  no peer"
        best = min(filter(peers.get, peers), key=lambda peer: peers[peer][0])
        seconds, entries, intercepts = peers[best]
        theirs = sparse.coo_array(*entries).toarray(), intercepts
        line += f"{seconds / self.seconds:6.1f} x {best:13}"
        if self.name == "L0":
            return f"{line}loss ratio {self.loss(*self.ours) / self.loss(*theirs):.3f}"
        if self.task not in ("path", "fit"):
            return line
        reached = self.violation(*theirs)
        matched, loose = self.time(tol=reached)
        return (
            f"{line}{self.violation(*self.ours):.0e} against {reached:.0e};"
            f"{seconds / matched:6.1f} x at {self.violation(*loose):.0e}"
        )

    def loss(self, coefs, intercepts):
        return np.mean((self.y - self.X @ coefs[0] - intercepts[0]) ** 2)

    def violation(self, coefs, intercepts):
        residuals = self.y - MEANS[self.family](coefs @ self.X.T + np.asarray(intercepts)[:, None])
        worst = 0.0
        for lam, coef, gradient in zip(self.lams, coefs, residuals @ self.X / len(self.y), strict=False):
            at, used = self.penalty.replace(lam=lam), coef != 0
            gaps = np.abs(gradient) - at.slope(0.0)
            gaps[used] = np.abs(gradient[used] - np.copysign(at.slope(coef[used]), coef[used]))
            worst = max(worst, gaps.max() / at.threshold())
        return worst


if __name__ == "__main__":
    chosen = options(__doc__)
    warnings.filterwarnings("ignore", "The path stops")
    for fields in ROWS:
        label = " ".join(fields).removesuffix(" auto")
        if chosen.wants(label) and (found := dataset(fields[3], fields[2], chosen.data)):
            row = Row(*found, *fields)
            print(f"{label:42}{row.verdict(ask_peers(**row.job()))}", flush=True)
