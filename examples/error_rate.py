"""The constrained mode's largest error falls like sqrt(log p / n) (Loh and Wainwright 2015, 2017).

Within the constraint the mode is also unique, so random starts all reach it.
"""

import numpy as np
from scipy.special import expit

import bayesreg as br

SIGNALS = [1.0, -1.0, 1.0]


def fit_once(family, n, p, seed):
    rng = np.random.default_rng(seed)
    X, truth = rng.standard_normal((n, p)), np.append(SIGNALS, np.zeros(p - len(SIGNALS)))
    # The loss's curvature bounds how concave the penalty may be, and the logistic's is under a quarter.
    if family == "linear":
        estimator, gamma, noise, y = br.MAPRegressor, 3.0, 1.0, X @ truth + rng.standard_normal(n)
    else:
        estimator, gamma, noise, y = br.MAPClassifier, 12.0, 0.4, rng.random(n) < expit(X @ truth)
    penalty = br.MCP(1.1 * noise * np.sqrt(2 * np.log(p) / n), gamma)
    fit = estimator(penalty, solver="composite", radius=1.5 * np.abs(truth).sum()).fit(X, y)
    return fit, X, y, truth


def mean_error(family, n, p, seeds):
    fits = (fit_once(family, n, p, seed) for seed in seeds)
    return np.mean([np.abs(fit.coef_ - truth).max() for fit, _, _, truth in fits])


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
    for family, ax in zip(["linear", "logistic"], axes, strict=True):
        sizes = np.array([400, 800, 1600, 3200, 6400])
        for p in 128, 512, 2048:
            errors = [mean_error(family, n, p, range(15)) for n in sizes]
            ax.loglog(sizes / np.log(p), errors, "o-", label=f"p = {p}")
        reference = np.array([50, 1400])
        ax.loglog(
            reference, errors[-1] * np.sqrt(sizes[-1] / np.log(p) / reference), "k:", label="slope -1/2"
        )
        ax.set(title=family, xlabel="n / log p", ylabel="largest coefficient error")
        ax.legend()
        fit, X, y, _ = fit_once(family, 800, 1000, 0)
        print(
            f"{family}: 10 random starts end within {br.check_mode(fit, X, y).distances.max():.0e} of the fit"
        )
    figure.savefig("error_rate.png", dpi=150)
