"""A graph as a network or as a matrix, alone or with its mode against its posterior.

Both place the nodes in one order, which keeps neighbours close. A circle in that order is repeatable, and
leaves room for every name.
"""

from typing import Any

import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.path import Path
from scipy.cluster import hierarchy
from sklearn.utils.validation import check_is_fitted

from bayesreg.graph.problem import to_pairs
from bayesreg.inputs import require_choice, require_count
from bayesreg.plots.text import BLUE, GREY, ORANGE, axes, inches, label, legend_above
from bayesreg.report.compare import pair

KINDS = ("network", "matrix")
_NAMED = 80  # nodes, beyond which names would overlap
_COLOURS = LinearSegmentedColormap.from_list("signed", [ORANGE, "white", BLUE], 255).with_extremes(bad="0.85")


def plot_graph(
    fit: Any,
    post: Any = None,
    *,
    kind: str = "network",
    min_strength: float = 0.0,
    max_nodes: int | None = None,
    ax: Any = None,
) -> Any:
    """The selected edges of a `MAPGraph` or `PosteriorGraph`, coloured by partial correlation.

    Parameters
    ----------
    fit, post
        One fit; or a mode and a posterior. A network then marks the edges that only one of them selects,
        and a matrix has the mode below its diagonal and the posterior above.
    kind
        ``"network"`` or ``"matrix"``.
    min_strength
        Edges whose partial correlation is smaller than this are left out.
    max_nodes
        How many nodes to show, those with the strongest edges. None is 60 in a network and all in a matrix.
    """
    fits = [fit] if post is None else [fit, post]
    for each in fits:
        check_is_fitted(each)
        if not hasattr(each, "edge_prob_"):
            raise TypeError(f"{type(each).__name__} is not a graph. Give a MAPGraph or a PosteriorGraph.")
    if post is not None:
        pair(fit, post)
    require_choice("kind", kind, KINDS)
    if max_nodes is None:
        max_nodes = 60 if kind == "network" else fit.n_features_in_
    require_count("max_nodes", max_nodes, 1)

    layers = np.array([each.partial_correlation_ * each.support_ for each in fits])
    layers *= np.abs(layers).max(axis=0) >= min_strength
    nodes = _arrange(np.abs(layers).max(axis=0), max_nodes)
    layers = layers[:, nodes][:, :, nodes]
    names = [label(name) for name in fit.feature_names_[nodes]] if len(nodes) <= _NAMED else []
    ax = (_network if kind == "network" else _matrix)(ax, layers, names)
    if len(nodes) < fit.n_features_in_:
        ax.set_xlabel(f"the {len(nodes):,} of {fit.n_features_in_:,} nodes with the strongest edges")
    return ax


def _arrange(strength: np.ndarray, count: int) -> np.ndarray:
    """The `count` most connected nodes, in an order that puts strong neighbours side by side."""
    nodes = np.sort(np.argsort(-strength.sum(axis=0), kind="stable")[:count])
    if len(nodes) < 3:
        return nodes
    distances = 1 - to_pairs(strength[np.ix_(nodes, nodes)])
    tree = hierarchy.linkage(distances, "average", optimal_ordering=len(nodes) <= 500)
    return nodes[hierarchy.leaves_list(tree)]


def _network(ax: Any, layers: np.ndarray, names: list[str]) -> Any:
    count = layers.shape[1]
    size = 10 if count <= 30 and inches(names) < 1.3 else 7.5
    margin = inches(names, size)
    ax = axes(ax, 7.0 + 1.5 * margin, 6.2 + 1.5 * margin)
    angles = np.pi / 2 - 2 * np.pi * (np.arange(count) + 0.5) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    ax.add_collection(_arcs(layers, places))
    colours = np.where(layers.any(axis=(0, 1)), "black", GREY)
    ax.scatter(*places.T, s=min(60, 1500 / count), color=colours, zorder=3)

    for name, place, angle in zip(names, places, np.degrees(angles), strict=False):
        side, turn = ("left", angle) if place[0] >= 0 else ("right", angle + 180)
        ax.text(*1.06 * place, name, size=size, ha=side, va="center", rotation=turn, rotation_mode="anchor")
    # Names point outward, and take a share of the axes that depends on their length.
    width = min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi
    reach = 1.1 / max(1 - 2 * margin / width, 0.25)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)

    keys = [Line2D([], [], color=BLUE, label="positive"), Line2D([], [], color=ORANGE, label="negative")]
    if len(layers) == 2:
        keys.append(Line2D([], [], color="black", linestyle="dashed", label="mode only"))
        keys.append(Line2D([], [], color="black", linestyle="dotted", label="posterior only"))
    legend_above(ax, handles=keys, ncols=4, title="partial correlation, as wide as it is large")
    return ax


def _arcs(layers: np.ndarray, places: np.ndarray) -> PathCollection:
    rows, columns = np.nonzero(np.triu(layers.any(axis=0)))
    values = layers[:, rows, columns]
    correlation = np.where(values[-1] != 0, values[-1], values[0])
    styles = np.where(values.all(axis=0), "solid", np.where(values[0] != 0, "dashed", "dotted"))
    return PathCollection(
        [_arc(places[j], places[k]) for j, k in zip(rows, columns, strict=True)],
        facecolors="none",
        edgecolors=np.where(correlation > 0, BLUE, ORANGE),
        linewidths=0.6 + 5 * np.abs(correlation),
        linestyles=list(styles) or "solid",
        alpha=0.75,
    )


def _arc(start: np.ndarray, end: np.ndarray) -> Path:
    """A chord that bows toward the centre, so that those between close nodes do not hug the rim."""
    return Path([start, 0.35 * (start + end), end], [Path.MOVETO, Path.CURVE3, Path.CURVE3])


def _matrix(ax: Any, layers: np.ndarray, names: list[str]) -> Any:
    size = 9 if len(names) <= 30 else 6.5
    side = max(4.5, 0.11 * len(names)) + inches(names, size) if names else 6.5
    ax = axes(ax, side + 1.0, side + 1.5)
    shown = np.tril(layers[0]) + np.triu(layers[-1])
    # Among hundreds of nodes an edge is one pixel, and shows only in full colour.
    limit = np.quantile(np.abs(shown[shown != 0]), 1.0 if names else 0.8) if shown.any() else 1.0
    np.fill_diagonal(shown, np.nan)
    interpolation, extend = ("nearest", "neither") if names else ("auto", "both")
    image = ax.imshow(shown, cmap=_COLOURS, vmin=-limit, vmax=limit, interpolation=interpolation)
    ax.figure.colorbar(image, ax=ax, label="partial correlation", shrink=0.6, extend=extend)
    ax.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    ax.set_yticks(range(len(names)), names, fontsize=size)
    ax.spines[:].set_visible(True)
    if len(layers) == 2:
        ax.set_title("mode below the diagonal, posterior above", fontsize="medium")
    return ax
