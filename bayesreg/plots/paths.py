"""Plots of how a mode was reached: its path or spike ladder, the selection along it, and EM's stages."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from bayesreg import inputs
from bayesreg.map.hyper import dial
from bayesreg.map.paths import Path
from bayesreg.plots.text import BLUE, GREY, ORANGE, axes, inches, label, legend_above
from bayesreg.priors.base import Prior


def plot_path(fit: Any, *, names: Any = None, max_labels: int = 8, ax: Any = None) -> Any:
    """The coefficients along a fit's `path_`, or along what `br.path` returned, with the leading ones named.

    For a spike-and-slab that is the ladder of spikes. `names` are those of a bare path's features.
    """
    if isinstance(fit, Path):
        names = inputs.default_names(fit.n_features) if names is None else list(names)
        ax = _draw_lines(ax, fit, names, np.abs(fit.values).mean(axis=0), max_labels)
        ax.set_ylabel("coefficient")
        return _descending(ax, fit.lams, "lam")
    path = _require(fit, "path_", "Leave a hyperparameter at None, or use br.path.")
    ax = _draw_standardized(ax, path, fit, max_labels)
    if fit.selection_ is not None:
        ax.axvline(path.lams[fit.selection_.best], color="black", linewidth=0.8, linestyle=":")
    meaning = f" = sigma² / (n × {dial(fit.prior_) or 'scale'})" if isinstance(fit.prior_, Prior) else ""
    return _descending(ax, path.lams, f"lam{meaning}")


def plot_cv(fit: Any, *, ax: Any = None) -> Any:
    """What chose a fit's penalty: held-out deviance with its standard error, or the extended BIC."""
    selection = _require(fit, "selection_", "Leave a hyperparameter at None, and pass selection='cv'.")
    lams, scores, errors = selection.lams, selection.scores, selection.standard_errors
    ax = axes(ax)
    ax.fill_between(lams, scores - errors, scores + errors, color=BLUE, alpha=0.2, linewidth=0)
    ax.plot(lams, scores, color=BLUE)
    size = np.count_nonzero(fit.path_.values[selection.best])
    caption = f"chosen by {selection.rule}: lam = {lams[selection.best]:.3g}, {size:,} features"
    ax.plot(lams[selection.best], scores[selection.best], "D", color=ORANGE, label=caption)
    legend_above(ax)
    ax.set_ylabel("extended BIC" if selection.rule == "ebic" else "mean held-out deviance")
    return _descending(ax, lams, "lam")


def plot_stages(fit: Any, *, max_labels: int = 8, ax: Any = None) -> Any:
    """The coefficients after each stage of EM, from the lasso to the mode."""
    stages = _require(fit, "stages_", "Fit with solver='em'.")
    ax = _draw_standardized(ax, stages, fit, max_labels, stages=True)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("stage")
    return ax


def _require(fit: Any, attribute: str, remedy: str) -> Any:
    check_is_fitted(fit)
    if getattr(fit, attribute, None) is None:
        raise ValueError(
            f"This {type(fit).__name__} has no {attribute}, which a MAP regression can have. {remedy}"
        )
    return getattr(fit, attribute)


def _descending(ax: Any, lams: np.ndarray, quantity: str) -> Any:
    ax.set(xscale="log" if lams.min() > 0 else "linear", xlabel=quantity)
    ax.xaxis.set_inverted(True)
    return ax


def _draw_standardized(ax: Any, path: Path, fit: Any, max_labels: int, stages: bool = False) -> Any:
    """A fit's path, with its selected features named, or else the largest."""
    path = replace(path, values=path.values * fit.feature_sd_[path.columns])
    effect = np.abs(fit.coef_ * fit.feature_sd_)[path.columns]
    weight = effect if effect.any() else np.abs(path.values).mean(axis=0)
    ax = _draw_lines(ax, path, fit.feature_names_, weight, max_labels, stages)
    if effect.any():  # the far end of a path can dwarf the part that was chosen from
        ax.set_ylim(np.clip(ax.get_ylim(), -2.5 * effect.max(), 2.5 * effect.max()))
    ax.set_ylabel("standardised coefficient")
    return ax


def _draw_lines(
    ax: Any, path: Path, names: Any, weight: np.ndarray, max_labels: int, stages: bool = False
) -> Any:
    """A line for each column. Those of most `weight` are coloured and named."""
    order = np.argsort(path.lams if stages else -path.lams)
    x, values = path.lams[order], path.values[order]
    named = np.argsort(-weight, kind="stable")[: min(max_labels, np.count_nonzero(weight))]
    named = named[np.argsort(-values[-1, named])]  # so that the legend is in the order of the lines' ends
    labels = [label(names[column]) for column in path.columns[named]]

    ax = axes(ax, width=6.5 + inches(labels, "small"))
    rest = [np.column_stack([x, column]) for column in np.delete(values, named, axis=1).T]
    ax.add_collection(LineCollection(rest, color=GREY, linewidth=0.6, alpha=0.5))
    ax.plot(x, 0 * x, color="black", linewidth=0.6)
    lines = [ax.plot(x, values[:, k], marker="." if stages else "")[0] for k in named]
    if lines:
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        legend = ax.legend(lines, ["."] * len(lines), frameon=False, fontsize="small", **beside)
        for text, name in zip(legend.get_texts(), labels, strict=True):
            text.set_text(name)  # set afterwards: a legend drops labels that start with "_"
    return ax
