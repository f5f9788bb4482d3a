"""The largest error in the precision matrix falls like sqrt(log p / n) (Gan, Narisetty and Liang 2019)."""

import matplotlib.pyplot as plt
import numpy as np

import bayesreg as br


def largest_error(p, n, seed):
    """Of the default mode, on a chain of `p` nodes."""
    truth = np.eye(p) + 0.4 * (np.eye(p, k=1) + np.eye(p, k=-1))
    X = np.random.default_rng(seed).multivariate_normal(np.zeros(p), np.linalg.inv(truth), n)
    return np.abs(br.MAPGraph().fit(X).precision_ - truth).max()


def main(nodes=(10, 40, 160), rows=(250, 1000, 4000, 16000), seeds=5):
    rates = np.sqrt(np.log(nodes)[:, None] / rows)
    errors = np.array(
        [[np.mean([largest_error(p, n, s) for s in range(seeds)]) for n in rows] for p in nodes]
    )
    ratio, slope = np.mean(errors / rates), np.polyfit(np.log(rates).ravel(), np.log(errors).ravel(), 1)[0]
    print(f"largest error = {ratio:.2f} sqrt(log p / n); its slope on log axes is {slope:.2f}")

    ax = plt.subplots(layout="constrained")[1]
    for p, rate, error in zip(nodes, rates, errors, strict=True):
        ax.loglog(rate, error, "o", label=f"p = {p}")
    ends = np.array([rates.min(), rates.max()])
    ax.loglog(ends, ratio * ends, "k:", label=rf"${ratio:.2f}\,\sqrt{{\log p / n}}$")
    ax.set(xlabel=r"$\sqrt{\log p / n}$", ylabel="largest error in the precision matrix")
    ax.legend(frameon=False)
    return ax


if __name__ == "__main__":
    main().figure.savefig("graph_error_rate.png", dpi=150)
