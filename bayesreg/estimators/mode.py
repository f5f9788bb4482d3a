"""The posterior mode, or a penalised estimate, as scikit-learn estimators."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from bayesreg import inputs
from bayesreg.estimators.base import Classifier, LinearModel, Regressor
from bayesreg.map.climber import MAX_SWEEPS
from bayesreg.map.mode import find_mode, learns_by_rule
from bayesreg.map.paths import Path, as_lams
from bayesreg.map.selection import RULES, make_folds
from bayesreg.map.solvers import Mode, Plan, Settings, check_solver
from bayesreg.posterior.outcomes import dispersion
from bayesreg.priors.base import Penalty, Prior
from bayesreg.problem import Problem


class MAPModel(LinearModel):
    """The fit that `MAPRegressor` and `MAPClassifier` share."""

    sigma: float | None = None

    def __init__(
        self,
        prior: Penalty | None = None,
        *,
        solver: str = "auto",
        radius: float | None = None,
        selection: str = "auto",
        cv: Any = 5,
        lams: Any = None,
        start: Any = None,
        n_stages: int | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        tol: float = 1e-9,
        max_iter: int = MAX_SWEEPS,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.solver, self.radius = prior, solver, radius
        self.selection, self.cv, self.lams = selection, cv, lams
        self.start, self.n_stages, self.tol, self.max_iter = start, n_stages, tol, max_iter
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.n_jobs, self.random_state = n_jobs, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Find the mode. `sample_weight` counts rows, and `groups` is passed to the splitter `cv`."""
        prior = self._prior()
        unset = isinstance(prior, Penalty) and prior.unset()
        by_rule = learns_by_rule(prior, self.selection)
        needs_folds = unset and self.selection != "ebic" and not by_rule
        if by_rule and (groups is not None or self.lams is not None):
            raise ValueError(
                "The default rule uses no groups or lams. Pass selection='cv', or leave them out."
            )
        n_shares = int(self.cv) if needs_folds and isinstance(self.cv, int | np.integer) else 1
        problem = self._problem(X, y, sample_weight, offset, n_shares)
        settings = self._settings(problem)
        folds = make_folds(problem, self.cv, groups, self.random_state) if needs_folds else None
        self._keep(problem, *find_mode(problem, prior, settings, folds))
        return self

    def _settings(self, problem: Problem) -> Settings:
        inputs.require_positive(
            radius=self.radius, sigma=self.sigma, n_stages=self.n_stages, tol=self.tol, max_iter=self.max_iter
        )
        check_solver(self._prior(), self.solver, self.radius, self.n_stages)
        inputs.require_choice("selection", self.selection, ("auto", *RULES))
        if self.sigma is not None and not problem.is_gaussian:
            raise ValueError(
                f"sigma is the Gaussian's noise, and family={self.family!r} has none. Leave it out."
            )
        start = self.start
        if isinstance(start, str) and start != "lasso":
            raise ValueError(f"start must be None, 'lasso' or a vector of coefficients, not {start!r}.")
        if start is not None and not isinstance(start, str):
            start = problem.design.to_standard_units(
                inputs.as_vector(start, "start", problem.n_features, "columns")
            )
        lams = None if self.lams is None else as_lams(self.lams, self._prior())
        return Settings(
            self.solver,
            self.radius,
            self.sigma,
            self.selection,
            lams,
            start,
            self.n_stages and int(self.n_stages),
            float(self.tol),
            int(self.max_iter),
            self.n_jobs,
        )

    def _keep(self, problem: Problem, plan: Plan, mode: Mode) -> None:
        self.coef_, intercept = problem.design.to_user_units(*mode.solution)
        self.intercept_, self.support_ = float(intercept), self.coef_ != 0
        self.prior_, self.selection_ = mode.objective.penalty.replace(), plan.selection
        self.result_, self.n_iter_ = mode.result, mode.result.iterations
        self.path_ = self.stages_ = None
        if plan.lams is not None and plan.track is not None:
            self.path_ = Path.of(problem.design, plan.lams, plan.track)
        if mode.stages is not None:
            self.stages_ = Path.of(problem.design, 1.0 + np.arange(len(mode.stages)), mode.stages)
        if problem.is_gaussian:
            self.sigma_ = self.sigma or mode.objective.sigma
            if self.sigma is None and not isinstance(self.prior_, Prior):
                freedom = max(problem.n_obs - self.support_.sum() - self.fit_intercept, 1)
                self.sigma_ = float(np.sqrt(2 * problem.n_obs * mode.loss / freedom))
        elif self.family == "poisson":
            self.dispersion_ = dispersion(
                problem, problem.predictor(*mode.solution), int(self.support_.sum())
            )
        if mode.result.saturated:
            warnings.warn(
                "The fit separates the classes, or the counts of zero, with a coefficient that nothing "
                "bounds, so its size is arbitrary. Use a prior, a larger lam or a radius, and shrink every "
                "column.",
                ConvergenceWarning,
                stacklevel=3,
            )
        elif not mode.result.converged:
            warnings.warn(
                f"solver={mode.result.solver!r} reached max_iter={self.max_iter} with optimality violated by "
                f"{mode.result.optimality_residual:.2g}. Raise max_iter or tol.",
                ConvergenceWarning,
                stacklevel=3,
            )


class MAPRegressor(Regressor, MAPModel):
    """The exactly sparse posterior mode of a linear or Poisson regression.

    Under a prior it minimises ``-log p(y | coef, sigma) - sum(log prior(coef))``, and under a penalty
    ``loss / n + sum(penalty(|coef|))``, where the loss is RSS / 2 or the negative log-likelihood.

    Parameters
    ----------
    prior
        A prior or a penalty; by default ``SpikeSlabLasso()``. Hyperparameters left at None are learned.
    family
        "gaussian" or "poisson".
    solver
        "cd" (coordinate descent), "em" (multi-stage convex relaxation), "composite" (gradient descent,
        which can keep to a radius), "foba" (forward-backward search, for L0), or "auto".
    radius
        A bound on the L1 norm of the coefficients, on the scale that the prior sees.
    sigma
        The noise of a Gaussian regression. By default it is estimated.
    selection
        How unset hyperparameters are learned: "cv", "cv1se" or "ebic". "auto" is the rule of
        docs/priors.md for the spike-and-slab, and "cv" for all else.
    cv
        A number of shuffled folds, stratified for classes, or any scikit-learn splitter.
    lams
        The penalties to select among.
    start
        Where the solver begins: None (the end of a path), "lasso", or coefficients in X's units.
    n_stages
        Stop EM after this many stages. Two give the adaptive lasso.
    standardize
        Whether the prior applies to columns of variance 1. `coef_` is in X's units either way.
    penalty_factor
        A multiplier of each column's penalty, or divisor of its prior's scale. 0 leaves it unshrunk.
    tol, max_iter
        The violation of optimality allowed, relative to the penalty; and the solver's limit of iterations.
    n_jobs
        Threads for folds and for passes over a large X. None uses every core.
    random_state
        Shuffles the folds. None shuffles them the same way each time.

    Attributes
    ----------
    coef_, intercept_, support_, sigma_
        The estimate, a mask of its nonzero coefficients, and the noise (Gaussian only).
    dispersion_
        For counts: their variance over the Poisson's. Well above 1, too many features are selected.
    prior_
        The prior with its learned values filled in.
    result_
        Whether and how the solver converged.
    path_, selection_, stages_
        The path that hyperparameters were chosen from, the criterion along it, and EM's stages; or None.
    """

    def __init__(
        self,
        prior: Penalty | None = None,
        *,
        family: str = "gaussian",
        solver: str = "auto",
        radius: float | None = None,
        sigma: float | None = None,
        selection: str = "auto",
        cv: Any = 5,
        lams: Any = None,
        start: Any = None,
        n_stages: int | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        tol: float = 1e-9,
        max_iter: int = MAX_SWEEPS,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.family, self.solver, self.radius, self.sigma = prior, family, solver, radius, sigma
        self.selection, self.cv, self.lams = selection, cv, lams
        self.start, self.n_stages, self.tol, self.max_iter = start, n_stages, tol, max_iter
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.n_jobs, self.random_state = n_jobs, random_state


class MAPClassifier(Classifier, MAPModel):
    """The exactly sparse posterior mode of a logistic regression, for any two labels.

    Parameters and attributes are those of `MAPRegressor`, without `family` and `sigma`.
    """
