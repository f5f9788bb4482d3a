"""Plots of a posterior: against the mode, its inclusion probabilities, and its prior's implications."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from bayesreg.inputs import require_count, require_share
from bayesreg.plots.text import BLUE, GREY, ORANGE, axes, legend_above, named_rows
from bayesreg.posterior.idata import hdi
from bayesreg.report.compare import Terms, pair
from bayesreg.report.summary import ranking


def plot_compare(fit: Any, post: Any, *, prob: float = 0.9, max_features: int = 20, ax: Any = None) -> Any:
    """The posterior's intervals with the modes on them, for the features that matter most to either fit.

    Where those features' spreads differ more than tenfold, values are shown on the standardised scale.
    """
    require_share("prob", prob)
    require_count("max_features", max_features, 1)
    terms = pair(fit, post)
    mean = terms.draws.mean(axis=(0, 1))
    rows = _leading(terms, mean, max_features)
    spreads = terms.scale[rows][terms.scale[rows] > 0]
    standardized = len(spreads) > 0 and spreads.max() > 10 * spreads.min()
    unit = terms.scale[rows] if standardized else np.ones(len(rows))

    ax = named_rows(ax, terms.names[rows])
    places = np.arange(len(rows))
    ax.axvline(0, color=GREY, linewidth=0.8)
    low, high = hdi(terms.draws[..., rows], prob).T * unit
    ax.hlines(places, low, high, color=BLUE, alpha=0.4, linewidth=5, label=f"{prob:.0%} interval")
    ax.plot(mean[rows] * unit, places, "o", color=BLUE, markersize=5, label="posterior mean")
    mode, chosen = terms.mode[rows] * unit, terms.in_mode[rows]
    style = {"marker": "D", "linestyle": "", "color": ORANGE, "markersize": 5}
    ax.plot(mode[chosen], places[chosen], label="mode", **style)
    ax.plot(mode[~chosen], places[~chosen], fillstyle="none", label="mode, not selected", **style)
    _write_chances(ax, terms.inclusion_prob[rows])
    quantity = "coefficient" if terms.names.name == "feature" else "precision entry"
    quantity = f"standardised {quantity}" if standardized else quantity
    ax.set_xlabel(_of_how_many(quantity, len(rows), terms.names))
    legend_above(ax, ncols=4, columnspacing=1, handletextpad=0.4)
    return ax


def _leading(terms: Terms, mean: np.ndarray, count: int) -> np.ndarray:
    """The two fits take turns: the mode offers what it selects, by size, and the posterior its likeliest."""
    size = np.maximum(np.abs(mean), np.abs(terms.mode)) * terms.scale
    by_mode = np.argsort(np.argsort(-np.abs(terms.mode) * terms.scale * terms.in_mode))
    by_posterior = np.argsort(np.lexsort((-size, -terms.inclusion_prob.round(2))))
    turns = np.where(terms.in_mode, np.minimum(by_mode, by_posterior), by_posterior)
    rows = np.argsort(turns, kind="stable")[:count]
    return rows[np.argsort(by_posterior[rows])]


def _write_chances(ax: Any, chances: np.ndarray) -> None:
    margin = ax.secondary_yaxis("right")
    margin.set_yticks(range(len(chances)), [f"{chance:.2f}" for chance in chances])
    margin.set_ylabel("inclusion probability")
    margin.tick_params(length=0)
    margin.spines["right"].set_visible(False)


def plot_inclusion(post: Any, *, max_features: int = 20, ax: Any = None) -> Any:
    """The largest inclusion probabilities of a posterior regression."""
    check_is_fitted(post)
    require_count("max_features", max_features, 1)
    if not hasattr(post, "inclusion_prob_"):
        raise TypeError(f"{type(post).__name__} has no inclusion_prob_. Give a posterior regression.")
    rows = ranking(post)[:max_features]
    ax = named_rows(ax, post.feature_names_[rows])
    ax.barh(range(len(rows)), post.inclusion_prob_[rows], color=np.where(post.support_[rows], BLUE, GREY))
    ax.axvline(0.5, color="black", linewidth=0.8, linestyle=":")
    names = pd.Index(post.feature_names_, name="feature")
    ax.set(xlim=(0, 1), xlabel=_of_how_many("inclusion probability", len(rows), names))
    return ax


def plot_prior_predictive(draws: pd.DataFrame, *, ax: Any = None) -> Any:
    """Model size against explained variance, for each row of an estimator's `prior_predictive`."""
    ax = axes(ax)
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(draws))  # sizes are whole, and would overlap
    points = draws["size"] + jitter, draws["explained_variance"]
    ax.scatter(*points, s=10, color=BLUE, alpha=0.35, linewidths=0)
    if draws["size"].max() > 10 * (draws["size"].median() + 5):
        ax.set_xscale("symlog", linthresh=10)
        ax.xaxis.set_major_formatter("{x:.0f}")
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    size, share = (draws[name].quantile([0.05, 0.95]).to_numpy() for name in ("size", "explained_variance"))
    ax.set_xlabel(f"features included (90% of draws: {size[0]:.0f} to {size[1]:.0f})")
    ax.set_ylabel(f"explained variance (90%: {share[0]:.2f} to {share[1]:.2f})")
    ax.set(xlim=(-0.6, None), ylim=(-0.02, 1.02))
    return ax


def _of_how_many(quantity: str, shown: int, names: pd.Index) -> str:
    return quantity if shown == len(names) else f"{quantity} ({shown} of {len(names):,} {names.name}s)"
