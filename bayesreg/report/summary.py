"""One fit in a few lines: what was selected, under which prior, and whether to trust it."""

from typing import Any

import numpy as np
import pandas as pd

from bayesreg.inputs import require_count, require_share
from bayesreg.report.graph import summarize_graph
from bayesreg.report.table import Table
from bayesreg.report.wording import describe, solver_verdict

_FEWEST_ROWS = 10  # a posterior's runners-up show how clear the selection is
_OVERDISPERSED = 2.0


def summarize(fit: Any, max_rows: int, prob: float) -> Table:
    require_count("max_rows", max_rows, 1)
    require_share("prob", prob)
    return (summarize_graph if hasattr(fit, "edge_prob_") else _summarize_regression)(fit, max_rows, prob)


def _summarize_regression(fit: Any, max_rows: int, prob: float) -> Table:
    count = int(fit.support_.sum())
    if hasattr(fit, "idata_"):
        from bayesreg.posterior.idata import hdi

        rows = ranking(fit)[: min(max(count, _FEWEST_ROWS), max_rows)]
        low, high = hdi(fit.idata_.posterior["coef"].to_numpy()[..., rows], prob).T
        columns = {"selected": fit.support_[rows], "inclusion_prob": fit.inclusion_prob_[rows]}
        columns |= {"mean": fit.coef_[rows], "sd": fit.coef_sd_[rows], "hdi_low": low, "hdi_high": high}
        verdict = f"{fit.convergence_} Intervals are {prob:.0%} highest-density."
    else:
        rows = ranking(fit)[: min(count, max_rows)]
        columns = {"coef": fit.coef_[rows]}
        verdict = solver_verdict(fit)
    columns["effect_per_sd"] = fit.coef_[rows] * fit.feature_sd_[rows]
    index = pd.Index(fit.feature_names_[rows], name="feature")
    return Table(columns, index).with_notes(*_heading(fit, len(rows), verdict))


def _heading(fit: Any, n_shown: int, verdict: str) -> list[str]:
    count = int(fit.support_.sum())
    headline = f"{type(fit).__name__} selected {count:,} of {fit.n_features_in_:,} features"
    headline += f"; showing the leading {n_shown}." if count > n_shown else "."
    if hasattr(fit, "classes_"):
        headline += f" Coefficients are log odds of class {fit.classes_[1]}."
    noise = f", sigma {fit.sigma_:.4g}" if fit.family == "gaussian" else ""
    notes = [headline, f"{describe(fit.prior_)}; intercept {fit.intercept_:.4g}{noise}.", verdict]
    if fit.family == "poisson" and getattr(fit, "dispersion_", 1.0) > _OVERDISPERSED:
        notes.append(
            f"The counts vary {fit.dispersion_:.0f} times as much as a Poisson allows, so too many "
            f"features are selected and intervals are too narrow. sample_weight={1 / fit.dispersion_:.2g} "
            "corrects the coefficients' uncertainty, as quasi-Poisson does."
        )
    return notes


def ranking(fit: Any) -> np.ndarray:
    """The features from most to least important: by inclusion probability, then by standardised effect."""
    chances = np.round(getattr(fit, "inclusion_prob_", 0.0), 2)
    return np.lexsort(np.broadcast_arrays(-np.abs(fit.coef_ * fit.feature_sd_), -chances, ~fit.support_))
