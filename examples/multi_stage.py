"""Multi-stage convex relaxation with the capped L1 penalty (Zhang 2010).

The first stage is the lasso. Each later one stops penalising the coefficients that have passed the cap,
so the error falls and the false selections leave. Zhang's one instance has errors 4.4, 1.6 and 0.98.
"""

import numpy as np

import bayesreg as br

N, P, NOISE, STAGES = 100, 500, 3.0, 3
TRUTH = np.append([8.2, 1.7, 5.4, 6.9, 5.7], np.zeros(P - 5))


def experiment(seeds):
    """The error after each stage, and whether that stage has the true support; a row for each seed."""
    errors, exact = [], []
    lam = NOISE * np.sqrt(2 * np.log(P) / N)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((N, P))
        y = X @ TRUTH + NOISE * rng.standard_normal(N)
        fit = br.MAPRegressor(br.CappedL1(lam, cap=lam / 2), solver="em", n_stages=STAGES).fit(X, y)
        coefs = fit.stages_.coefs[np.minimum(range(STAGES), fit.n_iter_ - 1)]  # it may converge sooner
        errors.append(np.linalg.norm(coefs - TRUTH, axis=1))
        exact.append(np.all((coefs != 0) == (TRUTH != 0), axis=1))
    return np.array(errors), np.array(exact)


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    errors, exact = experiment(range(200))
    print("median error by stage:", np.median(errors, axis=0).round(2))
    print("share with the true support:", exact.mean(axis=0))
    stages, (figure, ax) = np.arange(1, STAGES + 1), plt.subplots(layout="constrained")
    ax.plot(stages, errors.T, color="0.6", alpha=0.15)
    ax.plot(stages, np.median(errors, axis=0), "o-", label="median of 200 seeds")
    ax.plot(stages, [4.4, 1.6, 0.98], "s--", label="Zhang's instance")
    ax.set(xlabel="stage", ylabel="Euclidean error of the coefficients", xticks=stages, ylim=0)
    ax.legend()
    figure.savefig("multi_stage.png", dpi=150)
