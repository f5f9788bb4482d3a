"""Plots of a prior or a penalty."""

from typing import Any

import numpy as np

from bayesreg.inputs import require_choice
from bayesreg.plots.text import GREY, axes, legend_above
from bayesreg.priors.base import Penalty, Prior
from bayesreg.report.wording import describe

KINDS = ("density", "penalty", "slope", "threshold")


def plot_prior(
    *priors: Penalty, kind: str | None = None, limit: float | None = None, step: float = 1.0, ax: Any = None
) -> Any:
    """One or more priors or penalties, whose hyperparameters have values.

    Parameters
    ----------
    kind
        ``"density"``, on a log scale, which is the default for priors; ``"penalty"``, less its value at 0;
        ``"slope"``; or ``"threshold"``, the rule ``prox(z, step)`` that turns an estimate into a mode.
    limit
        The largest coefficient shown.
    """
    if not priors or not all(isinstance(prior, Penalty) for prior in priors):
        raise TypeError("Give one or more priors or penalties, such as br.Laplace(1.0) or a fit's prior_.")
    proper = all(isinstance(prior, Prior) for prior in priors)
    kind = kind or ("density" if proper else "penalty")
    require_choice("kind", kind, KINDS)
    if kind == "density" and not proper:
        raise ValueError("A penalty has no density. Use kind='penalty'.")
    limit = limit or max(_reach(prior, kind, step) for prior in priors)
    half = np.union1d(np.linspace(0, limit, 400), np.geomspace(limit * 1e-7, limit, 200))  # a spike is narrow
    x = half if kind == "slope" else np.concatenate([-half[:0:-1], half])
    ax = axes(ax)
    for prior in priors:
        ax.plot(x, _curve(prior, kind, x, step), label=describe(prior))
    if kind == "threshold":
        ax.plot(x, x, color=GREY, linewidth=0.8, linestyle=":")
        ax.set(xlabel="least-squares estimate", ylabel="mode")
    else:
        ax.set(xlabel="|coefficient|" if kind == "slope" else "coefficient", ylabel=kind)
    if kind == "density" or (kind == "slope" and proper and ax.dataLim.ymax > 100 * ax.dataLim.ymin):
        ax.set_yscale("log")
    legend_above(ax)
    return ax


def _curve(prior: Penalty, kind: str, x: np.ndarray, step: float) -> np.ndarray:
    if kind == "density":
        return np.exp(-prior.value(x))
    if kind == "penalty":
        return prior.value(x) - prior.value(0.0)
    if kind == "threshold":
        return prior.prox(x, step)
    near_pole = np.isinf(prior.slope(0.0)) & (x < x[-1] / 100)  # which would hide the rest
    return np.where(near_pole, np.nan, prior.slope(x))


def _reach(prior: Penalty, kind: str, step: float) -> float:
    """A range of coefficients that shows the shape."""
    if kind == "threshold" or not isinstance(prior, Prior):
        return (2.5 if kind == "threshold" else 4) * float(prior.threshold(step)) or 1.0
    scales, weights = prior.components()
    if len(scales) <= 10:
        return 3 * float(scales.max())
    return 3 * float(np.quantile(scales, 0.8, weights=weights, method="inverted_cdf"))
