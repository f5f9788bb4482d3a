"""What can be read off a regression's draws: predictions, the log-likelihood and selections."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import LinearModel
from bayesreg.inputs import require_share
from bayesreg.likelihoods import FAMILIES
from bayesreg.posterior import inclusion, outcomes
from bayesreg.posterior.hyperpriors import hyperpriors
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem
from bayesreg.report.table import Table
from bayesreg.runtime import require_memory

_BLOCK = 2**22  # draws times rows held at once
_CANDIDATES = 1000  # the likeliest columns, among which credible sets are sought


class Sampled(LinearModel):
    """A linear model known through the draws in `idata_`."""

    idata_: Any
    inclusion_prob_: np.ndarray
    prior_: Prior
    sigma_: float
    _data: Problem
    _given_prior: Prior
    _given_sigma: float | None
    _seed: int

    def predict_interval(
        self, X: Any, prob: float = 0.9, *, offset: Any = None, noise: bool = True
    ) -> np.ndarray:
        """Equal-tailed intervals, (row, 2), for new outcomes; with ``noise=False``, for their means."""
        require_share("prob", prob)
        levels = (1 - prob) / 2, (1 + prob) / 2
        method: Any = "inverted_cdf" if noise and self.family != "gaussian" else "linear"  # counts stay whole
        blocks = self._predictions(X, offset, noise, None)
        return np.concatenate([np.quantile(block, levels, axis=0, method=method).T for block in blocks])

    def sample_predictive(
        self, X: Any, *, offset: Any = None, noise: bool = True, random_state: Any = None
    ) -> np.ndarray:
        """New outcomes, shaped (draw, row); with ``noise=False``, their means."""
        check_is_fitted(self)
        size = 16.0 * len(self._draws("coef")) * np.shape(X)[0]
        require_memory(size, "The predictive draws", "Pass fewer rows at a time, or use predict_interval.")
        return np.hstack(list(self._predictions(X, offset, noise, random_state)))

    def with_log_likelihood(self) -> Any:
        """`idata_` with each row's log-likelihood added, as ``az.loo`` and ``az.compare`` need.

        A row's weight multiplies its log-likelihood, so leaving it out leaves out all its copies.
        """
        from bayesreg.posterior.idata import from_groups, to_groups

        check_is_fitted(self)
        data, groups = self._data, to_groups(self.idata_)
        if data.shares is not None:
            raise ValueError(
                "A fit to Dask data keeps only their moments, not their rows. Fit to a sample in memory."
            )
        rows = np.flatnonzero(data.weights)
        size = 16.0 * len(self._draws("coef")) * len(rows)
        require_memory(size, "The log-likelihood", "Fit with fewer draws.")
        blocks = [
            data.weights[block] * outcomes.log_density(data.likelihood, eta, data.y[block], self._noise())
            for block, eta in self._predictors(data.design.X, data.offset, rows)
        ]
        samples = {dim: groups["posterior"][dim].to_numpy() for dim in ("chain", "draw")}
        values = np.hstack(blocks).reshape(*map(len, samples.values()), -1)
        pointwise = xr.Dataset({"y": (("chain", "draw", "row"), values)}, samples | {"row": rows})
        return from_groups(groups | {"log_likelihood": pointwise})

    def select(self, fdr: float = 0.1) -> pd.Series:
        """The most features whose expected share of false discoveries is at most `fdr`.

        Returns their inclusion probabilities by name, in descending order.
        """
        check_is_fitted(self)
        require_share("fdr", fdr)
        shrunk = self._data.shrunk  # the others are no discoveries, and would dilute the rate
        chances = pd.Series(self.inclusion_prob_, pd.Index(self.feature_names_, name="feature"))[shrunk]
        chosen = chances[inclusion.select_at(chances.to_numpy(), fdr)]
        return chosen.sort_values(ascending=False, kind="stable").rename("inclusion_prob")

    def credible_sets(self, prob: float = 0.9, min_correlation: float = 0.5) -> pd.DataFrame:
        """Sets of correlated features of which, with probability `prob`, at least one is included.

        They find a signal that interchangeable columns share, so that none is selected by itself
        (Wang, Sarkar, Carbonetto and Stephens 2020). Every pair in a set has an absolute correlation of
        at least `min_correlation`.
        """
        check_is_fitted(self)
        require_share("prob", prob)
        require_share("min_correlation", min_correlation)
        chances = np.where(self._data.shrunk, self.inclusion_prob_, 0.0)
        count = min(np.count_nonzero(chances >= inclusion.LEAST_GAIN), _CANDIDATES)
        likeliest = np.argsort(-chances, kind="stable")[:count]
        size = np.sqrt(self._data.design.mean_square[likeliest])
        correlation = np.abs(self._data.design.gram(likeliest)) / np.outer(size, size)
        found = inclusion.credible_sets(self._included(likeliest), correlation, prob, min_correlation)
        names = self.feature_names_[likeliest]
        sets = [
            (list(names[members]), chance, correlation[np.ix_(members, members)].min())
            for members, chance in found
        ]
        note = f"Sets with an included feature, at probability {prob:g} or more: {len(sets) or 'none'}."
        return Table(sets, columns=["features", "prob", "min_correlation"]).with_notes(note)

    def _included(self, columns: np.ndarray) -> np.ndarray:
        """The probability that each of `columns` is included, as (draw, column)."""
        coef = self._draws("coef")[:, columns] / self._data.design.inverse_scale[columns]
        learned = {name: self._draws(name) for name in self._given_prior.unset()}
        error = hyperpriors(self._data, self._given_prior, self._given_sigma).error * self._noise().ravel()
        return inclusion.included(self._given_prior, coef, learned, error)

    def _terms(self, mode: Any) -> Any:
        from bayesreg.report.compare import Terms

        names, draws = pd.Index(self.feature_names_, name="feature"), self.idata_.posterior["coef"].to_numpy()
        return Terms(names, mode.coef_, mode.support_, draws, self.inclusion_prob_, self.feature_sd_)

    def _fit_to_kept_data(self, other: Any) -> Any:
        data = self._data
        return other.fit(data.design.X, data.y, data.weights, data.offset)

    def _mean(self, X: Any, offset: Any) -> np.ndarray:
        if self.family == "gaussian":
            return super()._mean(X, offset)
        return np.concatenate([block.mean(axis=0) for block in self._predictions(X, offset, False, None)])

    def _predictions(self, X: Any, offset: Any, noise: bool, random_state: Any) -> Iterator[np.ndarray]:
        X, likelihood = self._new_rows(X), FAMILIES[self.family]
        rng = np.random.default_rng(self._seed if random_state is None else random_state)
        for _, eta in self._predictors(X, self._new_offset(offset, X.shape[0]), np.arange(X.shape[0])):
            if noise:
                yield outcomes.draw(likelihood, eta, self._noise(), rng)
            else:
                yield outcomes.mean(likelihood, eta)

    def _predictors(
        self, X: Any, offset: np.ndarray, rows: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of `rows`, each with its linear predictor as (draw, row)."""
        coef = self._draws("coef")
        intercept = self._draws("intercept")[:, None] if self._data.fit_intercept else 0.0
        if sparse.issparse(X):
            X, coef = X.tocsr(), np.asfortranarray(coef)  # or SciPy would make this copy for every block
        height = max(_BLOCK // len(coef), 1)
        for block in np.split(rows, range(height, len(rows), height)):
            yield block, coef @ X[block].T + intercept + offset[block]

    def _draws(self, name: str) -> np.ndarray:
        """A variable's draws, with the chains end to end."""
        values = self.idata_.posterior[name].to_numpy()
        return values.reshape(-1, *values.shape[2:])

    def _noise(self) -> np.ndarray:
        """`sigma` as (draw, 1), or as (1, 1) if it was not learned."""
        learned = "sigma" in self.idata_.posterior
        return np.reshape(self._draws("sigma") if learned else self._given_sigma or 1.0, (-1, 1))
