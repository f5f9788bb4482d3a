"""The full posterior of a regression, in scikit-learn's manner."""

import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.base import Classifier, Regressor
from bayesreg.estimators.sampled import Sampled
from bayesreg.inputs import require_choice, require_count
from bayesreg.posterior import convergence, gibbs, outcomes, prior_check, variational
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.requirements import check_model, require_prior, require_run_length
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem

SAMPLERS = ("auto", "gibbs", "nuts", "variational")
_RECORDED_AS = {"auto": "gibbs", "variational": "variational (approximate)"}


class _Posterior(Sampled):
    sampler: str
    draws: int | None
    tune: int | None
    chains: int
    random_state: Any
    sigma: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Sample the posterior. Weights count rows, and `offset` is added to the linear predictor."""
        require_choice("sampler", self.sampler, SAMPLERS)
        require_run_length(self.draws, self.tune, self.chains)
        prior = require_prior(self._prior()).replace()
        problem = self._problem(X, y, sample_weight, offset)
        check_model(problem, prior, self.sigma)
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        draws, stats, self.convergence_ = self._sample(problem, prior, seed)

        self.__dict__.pop("model_", None)
        self._data, self._given_prior, self._given_sigma, self._seed = problem, prior, self.sigma, seed
        self.converged_ = self.convergence_.converged
        self._keep(draws, stats)
        if not self.converged_:
            warnings.warn(str(self.convergence_), ConvergenceWarning, stacklevel=2)
        return self

    @cached_property
    def model_(self) -> Any:
        """The PyMC model that was sampled. It is built on first use."""
        check_is_fitted(self)
        from bayesreg.posterior.models import build

        return build(self._data, self._given_prior, self._given_sigma, self.feature_names_)

    def prior_predictive(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, draws: int = 1000
    ) -> pd.DataFrame:
        """What the prior implies for these columns, before fitting. `y` only sets the units.

        Each row is one draw: `size`, the number of features included; `explained_variance`, the share of
        the outcome's variance that they all explain; and the hyperparameters that a fit would learn.
        """
        require_count("draws", draws, 1)
        prior = require_prior(self._prior())
        problem = clone(self)._problem(X, y, sample_weight, offset)
        check_model(problem, prior, self.sigma)
        rng = np.random.default_rng(self.random_state)
        return prior_check.simulate(problem, prior, self.sigma, draws, rng)

    def _sample(self, problem: Problem, prior: Prior, seed: int) -> tuple[Draws, dict[str, np.ndarray], Any]:
        """The draws, the sampler's own statistics of each, and the verdict on convergence."""
        options: dict[str, Any] = {"sigma": self.sigma, "draws": self.draws, "seed": seed}
        if self.sampler == "variational":
            draws, verdict = variational.approximate(problem, prior, **options)
            return draws, {}, verdict
        options |= {"tune": self.tune, "chains": self.chains, "n_jobs": self.n_jobs}
        if self.sampler == "nuts":
            from bayesreg.posterior import nuts

            draws, stats = nuts.sample(problem, prior, **options)
        else:
            draws, stats = gibbs.sample(problem, prior, **options), {}
        return draws, stats, self._judge(draws, stats)

    def _judge(self, draws: Draws, stats: dict[str, np.ndarray]) -> convergence.Convergence:
        variables = {"coef": draws.coef, "intercept": draws.intercept, "sigma": draws.sigma}
        learned = {name: values for name, values in variables.items() if values is not None}
        return convergence.check(
            learned | draws.hyperparameters,
            self.feature_names_,
            divergences=int(np.sum(stats.get("diverging", 0))),
            interrupted=draws.interrupted,
        )

    def _keep(self, draws: Draws, stats: dict[str, np.ndarray]) -> None:
        """Set the fitted attributes, in the user's units."""
        design = self._data.design
        scalars: dict[str, Any] = dict(draws.hyperparameters)
        self.prior_ = self._given_prior.replace(**draws.median_hyperparameters())
        centered = 0.0 if draws.intercept is None else draws.intercept
        coef = draws.coef
        coef *= design.inverse_scale  # in place: the draws can be most of the memory in use
        self.coef_, intercept = design.to_user_units(draws.mean, np.mean(centered))
        self.intercept_ = float(intercept)
        self.coef_sd_ = draws.sd * design.inverse_scale
        self.inclusion_prob_, self.support_ = draws.inclusion_prob, draws.inclusion_prob > 0.5
        if draws.intercept is not None:
            scalars |= {"intercept": centered - coef @ design.center, "centered_intercept": centered}
        if draws.sigma is not None:
            scalars["sigma"] = draws.sigma
        if self._data.is_gaussian:
            self.sigma_ = float(self.sigma or scalars["sigma"].mean())
        if self.family == "poisson":
            eta = self._data.predictor(draws.mean, float(np.mean(centered)))
            self.dispersion_ = outcomes.dispersion(self._data, eta, int(self.support_.sum()))
        self.idata_ = self._labelled({"coef": coef} | scalars, stats)

    def _labelled(self, variables: dict[str, np.ndarray], stats: dict[str, np.ndarray]) -> Any:
        from bayesreg.posterior.idata import from_groups, labelled, posterior_group

        sampler = _RECORDED_AS.get(self.sampler, self.sampler)
        posterior = posterior_group(sampler, variables, coef=("feature", self.feature_names_))
        observed = xr.Dataset({"y": ("row", self._data.y)}, {"row": np.arange(len(self._data.y))})
        groups = {"posterior": posterior, "observed_data": observed}
        return from_groups(groups | ({"sample_stats": labelled(stats)} if stats else {}))


class PosteriorRegressor(_Posterior, Regressor):
    """The posterior of a linear or Poisson regression under a Laplace mixture prior.

    The density is ``p(y | offset + intercept + X @ coef, sigma) * prod(prior(coef))``, with hyperpriors on
    whatever is left at None (Park and Casella 2008; Ročková and George 2018).

    Parameters
    ----------
    prior
        `SpikeSlabLasso()` if None. It applies to the coefficients of the standardised columns.
    family
        ``"gaussian"`` or ``"poisson"``.
    sampler
        ``"gibbs"``, which ``"auto"`` means, is exact and converges where NUTS does not. ``"nuts"`` samples
        `model_` with PyMC. ``"variational"`` is fast and approximate, and ignores `tune` and `chains`.
    draws, tune
        Kept and discarded iterations of each chain. If None, the Gibbs sampler runs until it has converged.
    sigma
        The standard deviation of the noise, learned if None.
    penalty_factor
        A column with factor `f` has the prior ``f * prior(f * coef)``; 0 leaves it unshrunk.
    n_jobs
        How many chains run at once. None uses every core.

    Attributes
    ----------
    coef_, coef_sd_, intercept_, sigma_
        Posterior means and standard deviations, in the units of X and y.
    inclusion_prob_, support_
        Each feature's probability of being in the slab or, under a prior without one, beyond two standard
        errors; and whether that exceeds one half.
    prior_
        The prior, with the posterior median of each learned hyperparameter.
    dispersion_
        For counts, their variance over the Poisson's. Far above 1, the fit is overconfident.
    idata_
        The draws, for ArviZ: `coef` over `feature`, `intercept`, `sigma` and the hyperparameters.
    model_
        The PyMC model. The fit keeps a reference to X for it, so leave X as it is.
    converged_, convergence_
        Whether the run converged, and the figures behind that.
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        family: str = "gaussian",
        sampler: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        sigma: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.family, self.sigma = prior, family, sigma
        self.sampler, self.draws, self.tune, self.chains = sampler, draws, tune, chains
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.n_jobs, self.random_state = n_jobs, random_state


class PosteriorClassifier(_Posterior, Classifier):
    """The posterior of a logistic regression. See `PosteriorRegressor` for parameters and attributes.

    Predicted probabilities are averages over the posterior, and predictive draws are 1 for ``classes_[1]``.
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        sampler: str = "auto",
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior = prior
        self.sampler, self.draws, self.tune, self.chains = sampler, draws, tune, chains
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.n_jobs, self.random_state = n_jobs, random_state

    def decision_function(self, X: Any, offset: Any = None) -> np.ndarray:
        """The log odds of ``classes_[1]``, from its posterior predictive probability."""
        return special.logit(np.clip(self._mean(X, offset), np.finfo(float).tiny, 1 - np.finfo(float).epsneg))

    def predict_interval(
        self, X: Any, prob: float = 0.9, *, offset: Any = None, noise: bool = False
    ) -> np.ndarray:
        """Equal-tailed intervals, shaped (row, 2), for the probability of ``classes_[1]``."""
        return super().predict_interval(X, prob, offset=offset, noise=noise)
