"""Plots of how a mode was reached: its path or spike ladder, the selection along it, and EM's stages."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from bayesreg.map.paths import Path
from bayesreg.plots.text import BLUE, GREY, ORANGE, axes, label
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso


def plot_path(fit: Any, *, names: Any = None, max_labels: int = 8, ax: Any = None) -> Any:
    """The coefficients along a fit's `path_`, or along what `br.path` returned, with the leading ones named.

    For a spike-and-slab that is the ladder of spikes. `names` are those of a bare path's features.
    """
    if isinstance(fit, Path):
        names = [f"x{j}" for j in range(fit.n_features)] if names is None else list(names)
        ax = _draw_coefficients(axes(ax), fit, fit.lams, names, max_labels)
        return _descending(ax, fit.lams, "lam")
    path = _require(fit, "path_", "Leave a hyperparameter at None, or use br.path.")
    x, quantity = path.lams, "lam"
    ax = _draw_coefficients(axes(ax), path, x, fit.feature_names_, max_labels, fit)
    if fit.selection_ is not None:
        ax.axvline(x[fit.selection_.best], color="black", linewidth=0.8, linestyle=":")
    if isinstance(fit.prior_, Prior):
        quantity = (
            f"lam = sigma² / (n × {'spike_scale' if isinstance(fit.prior_, SpikeSlabLasso) else 'scale'})"
        )
    return _descending(ax, x, quantity)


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
    ax.legend(frameon=False)
    ax.set_ylabel("extended BIC" if selection.rule == "ebic" else "mean held-out deviance")
    return _descending(ax, lams, "lam")


def plot_stages(fit: Any, *, max_labels: int = 8, ax: Any = None) -> Any:
    """The coefficients after each stage of EM, from the lasso to the mode."""
    stages = _require(fit, "stages_", "Fit with solver='em'.")
    ax = _draw_coefficients(axes(ax), stages, stages.lams, fit.feature_names_, max_labels, fit, marker=".")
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


def _draw_coefficients(
    ax: Any, path: Path, x: np.ndarray, names: Any, max_labels: int, fit: Any = None, marker: str = ""
) -> Any:
    """A line for each column. A fit's selected features, or else the largest, are coloured and named."""
    order = np.argsort(x if marker else -x)
    x, values = x[order], path.values[order]
    weight = np.abs(values).mean(axis=0)
    if fit is not None:
        values = values * fit.feature_sd_[path.columns]
        effect = np.abs(fit.coef_ * fit.feature_sd_)[path.columns]
        weight = effect if effect.any() else np.abs(values).mean(axis=0)
    named = np.argsort(-weight, kind="stable")[: min(max_labels, np.count_nonzero(weight))]
    rest = [np.column_stack([x, column]) for column in np.delete(values, named, axis=1).T]
    ax.add_collection(LineCollection(rest, color=GREY, linewidth=0.6, alpha=0.5))
    ax.plot(x, 0 * x, color="black", linewidth=0.6)
    named = named[np.argsort(-values[-1, named])]  # so that the legend is in the order of the lines' ends
    lines = [ax.plot(x, values[:, k], marker=marker)[0] for k in named]
    if lines:
        legend = ax.legend(
            lines,
            ["."] * len(lines),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            frameon=False,
            fontsize="small",
        )
        for text, column in zip(legend.get_texts(), path.columns[named], strict=True):
            text.set_text(label(names[column]))  # set afterwards: a legend drops labels that start with "_"
    if fit is not None and effect.any():  # the far end of a path can dwarf the part that was chosen from
        ax.set_ylim(np.clip(ax.get_ylim(), -2.5 * effect.max(), 2.5 * effect.max()))
    ax.set_ylabel("coefficient" if fit is None else "standardised coefficient")
    return ax
