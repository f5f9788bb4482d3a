"""What the plots share: axes, colours, and users' names as labels."""

from typing import Any

import matplotlib.pyplot as plt

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#999999"  # Okabe and Ito's, safe for colour blindness
_LONGEST = 36


def label(name: Any) -> str:
    """A name that Matplotlib shows as it is, on one line, with a long one's middle left out."""
    text = " ".join(str(name).split())
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}…{text[1 - _LONGEST // 2 :]}"
    return text.replace("$", r"\$")


def axes(ax: Any, height: float = 4.0, width: float = 7.0) -> Any:
    """`ax`, or those of a new figure that makes room for its labels."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def name_rows(ax: Any, names: Any) -> None:
    """Label rows 0, 1, ... from the top."""
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
