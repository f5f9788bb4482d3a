"""The untuned estimators against tuned peers from PyPI: loss over the best peer's, and selection errors.

The peers are scikit-learn's cross-validated lasso, picasso's cross-validated MCP, and abess. Simulated
losses are excess squared error over 10 seeds; on real data, squared error or log loss over 5 folds.
Name the row "posterior" to add the posterior, which takes far longer.
"""

import warnings

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import bayesreg as br
from benchmarks.common import MEANS, ask_peers, load, options, simulate

SIMULATED = {
    "sparse": dict(n=150, p=1500, k=8),
    "blocks": dict(n=150, p=800, k=6, rho=0.85, blocks=True, size=1.5),
    "borderline": dict(n=100, p=500, k=12, size=0.6),
    "dense": dict(n=150, p=300, k=80, size=0.2),
    "quiet": dict(n=80, p=600, k=10, noise=0.02),
    "tall": dict(n=3000, p=60, k=10, size=0.15),
    "noise": dict(n=80, p=600, k=0),
    "logistic": dict(n=350, p=600, k=6, size=1.3, family="binomial"),
    "counts": dict(n=250, p=400, k=6, size=0.4, family="poisson"),
}
REAL = dict.fromkeys(["diabetes", "riboflavin", "eyedata", "gasoline", "wheat"], "gaussian")
REAL |= dict.fromkeys(["cancer", "colon", "prostate_singh"], "binomial")


def trials(name, folder):
    """Training data, test columns, a loss of the predicted means, and the true coefficients if known."""
    if name in SIMULATED:
        design, n = SIMULATED[name], SIMULATED[name]["n"]
        for seed in range(10):
            X, y, coef = simulate(**design | {"n": n + 1000}, seed=seed)
            truth = MEANS[design.get("family", "gaussian")](X[n:] @ coef)
            yield X[:n], y[:n], X[n:], lambda mean, truth=truth: mean_squared_error(truth, mean), coef
        return
    if shipped := {"diabetes": load_diabetes, "cancer": load_breast_cancer}.get(name):
        X, y = shipped(return_X_y=True)
        X = (
            PolynomialFeatures(interaction_only=True, include_bias=False).fit_transform(X)
            if name == "diabetes"
            else X
        )
    elif found := load(folder, name):
        X, y = found
    else:
        return
    X, loss = StandardScaler().fit_transform(X), mean_squared_error if REAL[name] == "gaussian" else log_loss
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        yield (
            X[train],
            1.0 * y[train],
            X[test],
            lambda mean, y=y[test]: loss(y, np.clip(mean, *limits(name))),
            None,
        )


def limits(name):
    return (1e-6, 1 - 1e-6) if REAL[name] == "binomial" else (-np.inf, np.inf)


def compare(name, cases, kinds):
    family = REAL.get(name) or SIMULATED[name].get("family", "gaussian")
    job = dict(task="default", family=family, storage="F", solver="all", lams=[])
    scores = {}
    for X, y, X_test, loss, truth in cases:
        peers, found = ask_peers(X, y, **job), {}
        for peer in filter(peers.get, peers):  # one that ran out of time has no answer
            _, entries, intercepts = peers[peer]
            coef = sparse.coo_array(*entries).toarray()[0]
            found[peer] = MEANS[family](X_test @ coef + intercepts[0]), coef != 0
        for kind in kinds:
            if family == "binomial":
                fit = getattr(br, kind + "Classifier")(random_state=0).fit(X, y)
                found[kind] = fit.predict_proba(X_test)[:, 1], fit.support_
            else:
                fit = getattr(br, kind + "Regressor")(family=family, random_state=0).fit(X, y)
                found[kind] = fit.predict(X_test), fit.support_
        for method, (mean, support) in found.items():
            errors = np.nan if truth is None else np.sum(support != (truth != 0))
            scores.setdefault(method, []).append((loss(mean), errors))
    return {method: np.mean(rows, axis=0) for method, rows in scores.items()}


if __name__ == "__main__":
    chosen = options(__doc__)
    warnings.simplefilter("ignore")
    kinds = ["MAP", "Posterior"] if "posterior" in chosen.rows else ["MAP"]
    chosen.rows = [row for row in chosen.rows if row != "posterior"]
    for name in filter(chosen.wants, SIMULATED | REAL):
        if cases := list(trials(name, chosen.data)):
            means = compare(name, cases, kinds)
            best = min(loss for method, (loss, _) in means.items() if method not in kinds)
            cells = [
                f"{method} {loss / best:.2f}" + f" ({errors:.1f})" * bool(errors >= 0)
                for method, (loss, errors) in means.items()
            ]
            print(f"{name:15}best peer's loss {best:<9.3g}", *cells, sep=" | ", flush=True)
