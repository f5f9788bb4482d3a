"""With strong signals, nonconvex penalties return least squares on the true support (Fan and Li 2001).

The lasso keeps a bias of about its penalty, however strong the signals are.
"""

import numpy as np

import bayesreg as br

N, P, K = 200, 500, 5
LAM = 1.2 * np.sqrt(2 * np.log(P) / N)
PENALTIES = {
    "lasso": br.L1(LAM),
    "MCP": br.MCP(LAM),
    "SCAD": br.SCAD(LAM),
    "capped L1": br.CappedL1(LAM, cap=LAM),
    "L0": br.L0(LAM**2 / 2),
}


def experiment(signal, seeds):
    """Each penalty's largest distance from the oracle's coefficients, for each seed."""
    distances = {name: [] for name in PENALTIES}
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((N, P))
        y = X[:, :K] @ (signal * rng.choice([-1, 1], K)) + rng.standard_normal(N)
        oracle = br.oracle(X, y, range(K)).coef
        for name, penalty in PENALTIES.items():
            distances[name].append(np.abs(br.MAPRegressor(penalty).fit(X, y).coef_ - oracle).max())
    return distances


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    signals = np.linspace(0.2, 2, 10)
    results = [experiment(signal, range(30)) for signal in signals]
    figure, ax = plt.subplots(layout="constrained")
    for name in PENALTIES:
        ax.plot(signals, [np.mean(result[name]) for result in results], "o-", label=name)
        share = np.mean(np.less(results[-1][name], 1e-7))
        print(f"{name:10} equals the oracle in {share:.0%} of the strongest cases")
    ax.set(xlabel="size of the true coefficients", ylabel="largest distance from the oracle")
    ax.legend()
    figure.savefig("oracle_property.png", dpi=150)
