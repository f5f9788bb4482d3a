"""What the plots share: axes, colours, and users' names as labels."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from bayesreg.graph.problem import PAIR_SEPARATOR

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#999999"  # Okabe and Ito's, safe for colour blindness
_LONGEST = 36


def label(name: Any) -> str:
    """A name that Matplotlib shows as it is, on one line. An edge keeps something of both its ends."""
    ends = " ".join(str(name).split()).split(PAIR_SEPARATOR, 1)
    return PAIR_SEPARATOR.join(map(_shortened, ends)).replace("$", r"\$")


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"


def inches(labels: list[str], size: float | str = "medium") -> float:
    """The width of the widest label."""
    font = FontProperties(size=size)
    widths = [text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] for text in labels]
    return max(widths, default=0.0) / 72


def axes(ax: Any, height: float = 4.0, width: float = 7.0) -> Any:
    """`ax`, or those of a new figure that makes room for its labels."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def named_rows(ax: Any, names: Any) -> Any:
    """`axes` with rows 0, 1, ... labelled from the top."""
    labels = [label(name) for name in names]
    ax = axes(ax, 1.5 + 0.24 * len(labels), 6.8 + inches(labels))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


def legend_above(ax: Any, **options: Any) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize="small", **options)
