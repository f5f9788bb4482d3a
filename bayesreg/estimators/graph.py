"""Sparse precision matrices in scikit-learn's manner: what both estimators share, and the mode."""

import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bayesreg import inputs, lazy
from bayesreg.estimators.base import Estimator
from bayesreg.graph.correlations import Correlations, from_covariance, from_rows
from bayesreg.graph.lasso import Solution
from bayesreg.graph.mode import find_mode
from bayesreg.graph.problem import GraphProblem, make_problem, to_matrix, to_pairs
from bayesreg.graph.tuning import tune
from bayesreg.priors.mixtures import SpikeSlabLasso


class Graph(Estimator):
    """A Gaussian graphical model: two columns have an edge unless independent given all the others."""

    prior: Any
    standardize: bool
    fit_intercept: bool
    penalty_factor: Any
    diagonal_rate: float | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to rows of data. Weights count rows, and `y` is ignored."""
        if lazy.is_lazy(X):
            X, _, sample_weight, _ = lazy.condense(X, sample_weight=sample_weight)
        data = from_rows(X, sample_weight, bool(self.fit_intercept))
        self._remember_columns(X, len(data.sd))
        return self._fit(data)

    def fit_covariance(self, covariance: Any, n_obs: float, mean: Any = None) -> Self:
        """Fit to the covariance, with divisor `n_obs`, or the correlation of `n_obs` rows.

        A data frame names the nodes. Only `score` needs the rows' `mean`, which is zero if not given.
        """
        data = from_covariance(covariance, n_obs, mean, bool(self.fit_intercept))
        self._remember_columns(covariance, len(data.sd))
        return self._fit(data)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean Gaussian log-likelihood of the rows, under `location_` and `precision_`."""
        X = self._new_rows(X)
        X = X.tocsr() if sparse.issparse(X) else X
        distances = np.empty(X.shape[0])
        for rows in gen_batches(X.shape[0], 512):
            deviations = (X[rows].toarray() if sparse.issparse(X) else X[rows]) - self.location_
            distances[rows] = np.einsum("ij,ij->i", deviations @ self.precision_, deviations)
        weights = None if sample_weight is None else inputs.as_weights(sample_weight, len(distances))
        mean_distance = np.average(distances, weights=weights)
        return float(self._log_det - X.shape[1] * np.log(2 * np.pi) - mean_distance) / 2

    @property
    def edges_(self) -> Any:
        """A data frame of the selected edges by name, the strongest first."""
        check_is_fitted(self)
        from bayesreg.report.graph import edge_table

        return edge_table(self)

    def _fit(self, data: Correlations) -> Self:
        raise NotImplementedError

    def _fit_to_kept_data(self, other: Any) -> Any:
        return other._fit(self._data)

    def _problem(self, data: Correlations, radius: float | None = None) -> GraphProblem:
        options = {name: getattr(self, name) for name in ("penalty_factor", "standardize", "diagonal_rate")}
        return make_problem(data, self._prior(), radius=radius, **options)

    def _keep(self, data: Correlations, solution: Solution, edge_prob: np.ndarray) -> None:
        """Set the fitted matrices, in the user's units. A constant column is a lone node of variance 1."""
        sd = data.sd[data.varies]
        root = 1 / np.sqrt(np.diag(solution.precision))
        units = np.outer(sd, sd)
        self._data = data
        self._log_det = solution.log_det - 2 * np.log(sd).sum()
        self.location_ = data.mean
        self.precision_ = data.embed(solution.precision / units, 1.0)
        self.covariance_ = data.embed(solution.covariance * units, 1.0)
        self.partial_correlation_ = data.embed(0.0 - solution.precision * np.outer(root, root), 1.0)
        np.fill_diagonal(self.partial_correlation_, 1.0)
        self.edge_prob_ = data.embed(to_matrix(edge_prob), 0.0)
        self.support_ = self.edge_prob_ > 0.5


class MAPGraph(Graph):
    """The posterior mode of a sparse precision matrix (Gan, Narisetty and Liang 2019).

    Under a prior it minimises, over positive definite `P`, with `n` rows of covariance `S`::

        (n * trace(S @ P) - (n - 1) * log det(P)) / 2
        + diagonal_rate * trace(P) + sum(prior.value(P[i, j]) for i < j)

    Each edge counts once. A penalty is added to ``(trace(S @ P) - log det(P)) / 2``, so ``L1(lam)`` is
    scikit-learn's graphical lasso at ``alpha=lam``. The result is always symmetric and positive definite.

    Parameters
    ----------
    prior
        Any prior or penalty, `SpikeSlabLasso()` if None. What it leaves unset is tuned by cross-validation.
    radius
        A bound on the spectral norm of the precision, on the scale that the prior sees.
    standardize
        Whether the prior applies to the precision of columns of variance 1.
    fit_intercept
        Whether to estimate the mean. If not, it is zero, and ``n - 1`` above is `n`.
    penalty_factor
        A symmetric matrix with a factor for each edge. It multiplies a penalty, and turns a prior into
        ``f * prior(f * entry)``; 0 leaves an edge unshrunk.
    diagonal_rate
        The rate of the exponential prior on the standardised precision's diagonal. None is 0.05 under
        a prior and 0 under a penalty; or, where a singular covariance needs more, a ridge of at least 0.001.
    tol, max_iter
        The violation of optimality allowed, on the scale of a correlation, and the most EM stages.
    n_jobs
        How many folds are fitted at once. None uses every core.

    Attributes
    ----------
    precision_, covariance_, partial_correlation_, location_
        The mode, its inverse, its partial correlations, and the mean, in the units of X.
    edge_prob_, support_
        Each entry's probability of being in the slab, given the mode, and whether that exceeds one half.
        Without a slab it is 1 for every nonzero entry.
    edges_
        The selected edges by name.
    prior_, cv_results_
        The prior with its tuned values, and the settings that were tried.
    result_
        Whether EM converged, its objective at each stage, its residual, and whether `radius` binds.
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        radius: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        diagonal_rate: float | None = None,
        tol: float = 2e-4,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.prior, self.radius, self.diagonal_rate = prior, radius, diagonal_rate
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.tol, self.max_iter, self.n_jobs = tol, max_iter, n_jobs

    def _fit(self, data: Correlations) -> Self:
        inputs.require_count("max_iter", self.max_iter, 1)
        inputs.require_positive(tol=self.tol)
        problem, prior = self._problem(data, self.radius), self._prior().replace()
        if prior.unset():
            prior, mode, self.cv_results_ = tune(problem, prior, self.tol, self.max_iter, self.n_jobs)
        else:
            mode, self.cv_results_ = find_mode(problem, prior, self.tol, self.max_iter), {}
        entries = to_pairs(mode.solution.precision)
        edge_prob = 1.0 * (entries != 0)
        if isinstance(prior, SpikeSlabLasso):
            edge_prob = np.where(problem.factor > 0, prior.inclusion_prob(entries * problem.stretch), 1.0)
        self._keep(data, mode.solution, edge_prob)
        self.support_ &= self.precision_ != 0  # a slab can be the likelier even at zero
        self.prior_, self.result_, self.n_iter_ = prior, mode.result, mode.result.iterations
        if not mode.result.converged:
            ran_out = self.n_iter_ == self.max_iter
            remedy = "max_iter or tol" if ran_out else "tol, diagonal_rate or the penalty"
            warnings.warn(
                f"EM for the graph stopped after {self.n_iter_} stages with optimality violated by "
                f"{mode.result.optimality_residual:.2g}. Raise {remedy}.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self
