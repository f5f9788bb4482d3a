"""Penalties, priors and simulated data that many tests share."""

import numpy as np
from scipy import special, stats

import bayesreg as br


class Arctan(br.Penalty):
    """A user's own penalty."""

    def __init__(self, lam=None, width=1.0):
        self.lam, self.width = lam, width

    @staticmethod
    def formula(t, params):
        lam, width = params
        u = t / width
        slope = lam / (1 + u**2)
        return lam * width * np.arctan(u), slope, -2 * u * slope / (width * (1 + u**2))


PENALTIES = [
    br.L1(0.1),
    br.MCP(0.1),
    br.SCAD(0.1),
    br.CappedL1(0.1, 0.3),
    br.Lp(0.05),
    br.SmoothedLp(0.12, 0.5, 0.2),
    br.LogShift(0.04, 0.3),
    br.SICA(0.04, 0.5),
    br.L0(0.02),
    Arctan(0.1, 0.5),
]
PRIORS = [
    br.Laplace(0.08),
    br.SpikeSlabLasso(0.04, 1.0, 0.1),
    br.DoublePareto(0.15, 1.5),
    br.LaplaceMixture(([0.02, 0.2, 2.0], [0.85, 0.1, 0.05])),
    br.LaplaceMixture(stats.lognorm(1.0, scale=0.15)),
]
FAMILIES = ["gaussian", "binomial", "poisson"]


def name(thing):
    return type(thing).__name__


def simulate(seed=0, n=150, p=40, family="gaussian", signal=(1.0, -0.8, 0.6), rho=0.3, noise=1.0):
    """X with equally correlated columns, y, and the true coefficients."""
    rng = np.random.default_rng(seed)
    X = np.sqrt(1 - rho) * rng.standard_normal((n, p)) + np.sqrt(rho) * rng.standard_normal((n, 1))
    coef = np.zeros(p)
    coef[: len(signal)] = signal
    eta = X @ coef
    if family == "binomial":
        return X, (rng.random(n) < special.expit(eta)).astype(float), coef
    if family == "poisson":
        return X, rng.poisson(np.exp(eta / 2)).astype(float), coef / 2
    return X, eta + noise * rng.standard_normal(n), coef


def mode(family, *args, **options):
    """The MAP estimator for a family."""
    if family == "binomial":
        return br.MAPClassifier(*args, **options)
    return br.MAPRegressor(*args, family=family, **options)


def posterior(family, *args, **options):
    """The posterior estimator for a family."""
    if family == "binomial":
        return br.PosteriorClassifier(*args, **options)
    return br.PosteriorRegressor(*args, family=family, **options)


def standardized(X):
    return (X - X.mean(0)) / X.std(0)


def gradient(X, y, coef, intercept, family="gaussian"):
    """The negative gradient of the mean loss, the intercept's last."""
    eta = X @ coef + intercept
    residual = y - {"gaussian": lambda eta: eta, "binomial": special.expit, "poisson": np.exp}[family](eta)
    return np.append(X.T @ residual, residual.sum()) / len(y)


def violation(X, y, coef, intercept, slope, family="gaussian"):
    """How far the first-order conditions are from holding, where the penalty has this slope at `coef`."""
    *pulls, free = gradient(X, y, coef, intercept, family)
    with np.errstate(invalid="ignore"):
        gaps = np.where(coef == 0, np.abs(pulls) - slope, np.abs(pulls - slope * np.sign(coef)))
    return max(gaps.max(), abs(free))
