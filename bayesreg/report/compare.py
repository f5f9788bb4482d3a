"""The mode against the posterior, one row for each coefficient."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from bayesreg.inputs import require_share
from bayesreg.posterior.idata import diagnose, hdi
from bayesreg.posterior.variational import Approximation
from bayesreg.report.table import Table
from bayesreg.report.wording import describe


@dataclass(frozen=True)
class Terms:
    """Coefficients, or edges, as a mode and a posterior see them: what ``post._terms(mode)`` gives."""

    names: pd.Index
    mode: np.ndarray
    in_mode: np.ndarray  # whether the mode selects it
    draws: np.ndarray  # (chain, draw, term)
    inclusion_prob: np.ndarray
    scale: np.ndarray  # a value times this is on the standardised scale

    @property
    def in_posterior(self) -> np.ndarray:
        return self.inclusion_prob > 0.5


def compare(fit: Any, post: Any, prob: float = 0.9) -> pd.DataFrame:
    """Set a mode beside a posterior of the same features.

    Returns a data frame in the features' order, whose heading says whether the two priors differ:

    - `mode`;
    - ArviZ's `mean`, `sd`, `hdi_low` and `hdi_high` (at `prob`), `ess_bulk` and `r_hat` of the stored draws;
    - `inclusion_prob`, and `mode_in_hdi`;
    - `selected_by` ("both", "mode", "posterior" or "neither"), and `disagree` where it is only one.
    """
    require_share("prob", prob)
    terms = pair(fit, post)
    low, high = hdi(terms.draws, prob).T
    # An approximation's draws are independent, and their diagnostics would vouch for nothing.
    approximate = isinstance(post.convergence_, Approximation)
    diagnostics = diagnose(terms.draws[:, :0] if approximate else terms.draws)
    selected_by = np.array(["neither", "mode", "posterior", "both"])[terms.in_mode + 2 * terms.in_posterior]
    table = Table(
        {
            "mode": terms.mode,
            "mean": terms.draws.mean(axis=(0, 1)),
            "sd": terms.draws.std(axis=(0, 1), ddof=1),
            "hdi_low": low,
            "hdi_high": high,
            **{name: column.to_numpy() for name, column in diagnostics.items()},
            "inclusion_prob": terms.inclusion_prob,
            "mode_in_hdi": (low <= terms.mode) & (terms.mode <= high),
            "selected_by": selected_by,
            "disagree": terms.in_mode != terms.in_posterior,
        },
        terms.names,
    )
    both, mode, posterior = (np.count_nonzero(selected_by == who) for who in ("both", "mode", "posterior"))
    table.attrs["same_prior"] = same = _same_prior(fit, post)
    return table.with_notes(
        f"Selected by both: {both:,}; by the mode only: {mode:,}; by the posterior only: {posterior:,}. "
        f"Intervals are {prob:.0%} highest-density.",
        f"Both used {describe(fit.prior_)}."
        if same
        else f"The priors differ: {describe(fit.prior_)} for the mode, and {describe(post.prior_)} for the "
        "posterior. post.to_mode() gives the mode under the posterior's.",
        str(post.convergence_),
    )


def pair(fit: Any, post: Any) -> Terms:
    """Refuse two fits that cannot be compared."""
    check_is_fitted(fit)
    check_is_fitted(post)
    kinds = f"{type(fit).__name__} and {type(post).__name__}"
    if hasattr(fit, "idata_") or not hasattr(post, "idata_"):
        raise TypeError(f"Give a mode and then a posterior, not {kinds}.")
    families = [getattr(each, "family", "graph") for each in (fit, post)]
    if families[0] != families[1]:
        raise ValueError(f"The fits are of different models, {' and '.join(families)}. Refit one of them.")
    if not np.array_equal(fit.feature_names_, post.feature_names_):
        unshared = sorted(set(fit.feature_names_) ^ set(post.feature_names_))
        cause = f"only one has {unshared[0]!r}" if unshared else "their order differs"
        raise ValueError(f"The fits have different features: {cause}. Fit both to the same columns.")
    return post._terms(fit)


def _same_prior(fit: Any, post: Any) -> bool:
    """Whether the densities are the same, with a posterior's learned values at their medians."""
    ours, theirs = (1.0 if each.penalty_factor is None else each.penalty_factor for each in (fit, post))
    return bool(
        type(fit.prior_) is type(post.prior_)
        and np.array_equal(fit.prior_.params(), post.prior_.params())
        and fit.standardize == post.standardize
        and np.all(np.asarray(ours) == np.asarray(theirs))
    )
