"""A graph as tables: its edges by name, and its summary."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.graph.problem import to_matrix
from bayesreg.report.table import Table
from bayesreg.report.wording import describe, solver_verdict


def ranked_edges(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the selected edges, by probability and then by partial correlation."""
    rows, columns = np.nonzero(np.triu(fit.support_))
    strength = np.abs(fit.partial_correlation_[rows, columns])
    order = np.lexsort((-strength, -fit.edge_prob_[rows, columns].round(2)))
    return rows[order], columns[order]


def edge_table(fit: Any) -> pd.DataFrame:
    rows, columns = ranked_edges(fit)
    table = {"node": fit.feature_names_[rows], "neighbour": fit.feature_names_[columns]}
    for name in ("edge_prob", "partial_correlation", "precision"):
        table[name] = getattr(fit, f"{name}_")[rows, columns]
    return pd.DataFrame(table)


def summarize_graph(fit: Any, max_rows: int, prob: float) -> Table:
    edges, degrees = edge_table(fit), fit.support_.sum(axis=0)
    table = Table(edges[:max_rows].set_index(["node", "neighbour"]))
    if hasattr(fit, "idata_"):
        table["sd"], table["hdi_low"], table["hdi_high"] = _spread(fit, max_rows, prob)
        verdict = f"{fit.convergence_} Intervals are {prob:.0%} highest-density, for the precision."
    else:
        verdict = solver_verdict(fit)

    headline = f"{type(fit).__name__} selected {len(edges):,} edges among {len(degrees):,} nodes"
    headline += f"; the leading {max_rows} are shown." if len(edges) > max_rows else "."
    if len(edges):
        hub = fit.feature_names_[degrees.argmax()]
        headline += f" The most edges, {degrees.max():,}, meet at {hub}."
        headline += f" Nodes with none: {np.sum(degrees == 0):,}."
    return table.with_notes(headline, f"{describe(fit.prior_)}.", verdict)


def _spread(fit: Any, max_rows: int, prob: float) -> tuple[np.ndarray, ...]:
    """The standard deviation and interval of the leading edges."""
    from bayesreg.posterior.idata import hdi

    rows, columns = (index[:max_rows] for index in ranked_edges(fit))
    if not len(rows):
        return tuple(np.empty((3, 0)))
    draws = fit.idata_.posterior["precision"].to_numpy()
    positions = fit._data.embed(to_matrix(np.arange(draws.shape[-1])), 0)  # constant columns have no draws
    return fit.precision_sd_[rows, columns], *hdi(draws[..., positions[rows, columns]], prob).T
