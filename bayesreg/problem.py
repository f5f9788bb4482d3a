"""A regression problem, validated: everything that solvers and samplers know about the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg import inputs
from bayesreg.design import Design, make_design
from bayesreg.likelihoods import FAMILIES, Likelihood
from bayesreg.priors.base import Penalty, Prior
from bayesreg.runtime import cores


@dataclass(frozen=True)
class Problem:
    """The linear predictor is ``offset + intercept + Z @ coef``, where Z is the standardised design.

    `weights` count rows, and some may be 0. A penalty is multiplied by `penalty_factor`. Under a prior
    the design has absorbed those factors, and they are only 1, or 0 for a flat prior.
    """

    design: Design
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    likelihood: Likelihood
    penalty_factor: np.ndarray
    fit_intercept: bool
    # Where the rows only stand for the data's moments: the random share of the data that each stands for.
    shares: np.ndarray | None = None

    @property
    def n_obs(self) -> float:
        """The number of observations: rows, counted by their weights."""
        return float(self.weights.sum())

    @property
    def n_features(self) -> int:
        return self.design.shape[1]

    @property
    def is_gaussian(self) -> bool:
        return self.likelihood.name == "gaussian"

    @property
    def shrunk(self) -> np.ndarray:
        """A mask of the columns that vary and are subject to the prior."""
        return (self.design.mean_square > 0) & (self.penalty_factor > 0)

    @property
    def unshrunk(self) -> np.ndarray:
        """A mask of the columns that vary and are exempt from the prior."""
        return (self.design.mean_square > 0) & (self.penalty_factor == 0)

    def predictor(self, coef: np.ndarray, intercept: float) -> np.ndarray:
        """The linear predictor."""
        return self.offset + intercept + self.design.predictor(coef)


def make_problem(
    X: Any,
    y: Any,
    prior: Penalty,
    *,
    family: str = "gaussian",
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    standardize: bool = True,
    fit_intercept: bool = True,
    n_jobs: int | None = None,
) -> Problem:
    """Check what the user gave, and copy all of it but X."""
    if not isinstance(prior, Penalty):
        raise TypeError(f"prior must be a prior or a penalty, such as br.SpikeSlabLasso(), not {prior!r}.")
    prior.check()
    inputs.require_choice("family", family, FAMILIES)
    inputs.check_labels(X, "index", y=y, sample_weight=sample_weight, offset=offset)
    inputs.check_labels(X, "columns", penalty_factor=penalty_factor)
    names, X = inputs.column_names(X), inputs.as_matrix(X, min_rows=2)
    n, p = X.shape
    y, weights = inputs.as_vector(y, "y", n), inputs.as_weights(sample_weight, n)
    if (size := np.abs(y).max()) > 1e100 or 0 < size < 1e-100:
        raise ValueError(f"y has a size of {size:.0e}, beyond 1e-100 to 1e100. Change its units.")
    FAMILIES[family].check(y[weights > 0])
    offset = np.zeros(n) if offset is None else inputs.as_vector(offset, "offset", n)
    factor = np.ones(p)
    if penalty_factor is not None:
        factor = inputs.as_vector(penalty_factor, "penalty_factor", p, of="columns")
    if factor.min() < 0:
        raise ValueError("penalty_factor has negative values. Use 0 to leave a column unshrunk.")

    design = make_design(
        X, weights, centered=fit_intercept, standardize=standardize, threads=cores(n_jobs), outcome=y - offset
    )
    inputs.refuse_non_finite(design.finite, names)
    if isinstance(prior, Prior) and penalty_factor is not None:
        # The density f * prior(f * coef) on a column is the prior itself on that column over f.
        design, factor = design.rescaled(1 / np.where(factor > 0, factor, 1.0)), np.sign(factor)
    return Problem(design, y, weights, offset, FAMILIES[family], factor, bool(fit_intercept))
