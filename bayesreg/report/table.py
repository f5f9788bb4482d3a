"""A data frame that carries a few sentences, and shows them above itself."""

import html
import textwrap

import pandas as pd

_DISPLAY = "display.float_format", "{:.4g}".format  # coefficients come in any units


class Table(pd.DataFrame):
    """An ordinary data frame in every other way. The sentences are in ``attrs["notes"]``."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def with_notes(self, *notes: str) -> "Table":
        self.attrs["notes"] = list(notes)
        return self

    def __repr__(self) -> str:
        lines = [
            textwrap.fill(note, 110, subsequent_indent="  ", break_on_hyphens=False)
            for note in self.attrs.get("notes", [])
        ]
        with pd.option_context(*_DISPLAY, "display.max_columns", 20, "display.width", 140):
            return "\n".join(lines if self.empty and lines else [*lines, super().__repr__()])

    def _repr_html_(self) -> str:
        notes = "<br>".join(map(html.escape, self.attrs.get("notes", [])))
        with pd.option_context(*_DISPLAY):
            table = "" if self.empty and notes else super()._repr_html_() or ""
        return f"<p>{notes}</p>{table}".replace("$", "<span>$</span>")  # so that MathJax finds no pair
