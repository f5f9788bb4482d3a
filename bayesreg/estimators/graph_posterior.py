"""The full posterior of a sparse precision matrix."""

import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from bayesreg.estimators.graph import Graph
from bayesreg.graph.chain import checked_inverse, sample, with_spike
from bayesreg.graph.correlations import Correlations
from bayesreg.graph.lasso import Solution
from bayesreg.graph.problem import pair_names, to_matrix, to_pairs
from bayesreg.posterior import convergence
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.requirements import require_prior, require_run_length


class PosteriorGraph(Graph):
    """The posterior of a sparse precision matrix, by column-wise Gibbs sampling (Wang 2012, 2015).

    The density is the one that `MAPGraph` maximises, with hyperpriors on whatever the prior leaves at None.
    Every draw is positive definite.

    Parameters
    ----------
    prior
        `SpikeSlabLasso()` if None. An unset spike is made to vanish, at a fiftieth of a standard error.
    draws, tune
        Kept and discarded sweeps of each chain. If None, the sampler runs until it has converged, and
        stores at most 0.8 GB of draws.
    standardize, fit_intercept, penalty_factor, diagonal_rate
        As in `MAPGraph`.
    n_jobs
        How many chains run at once. None uses every core.

    Attributes
    ----------
    precision_, precision_sd_
        The posterior mean and standard deviation over every sweep, stored or not, in the units of X.
    covariance_, partial_correlation_, location_
        The inverse of `precision_`, its partial correlations, and the mean.
    edge_prob_, support_, edges_
        Each entry's probability of being in the slab or, under a prior without one, beyond two standard
        errors; whether that exceeds one half; and those edges by name.
    prior_
        The prior, with the posterior median of each learned hyperparameter.
    idata_
        The draws, for ArviZ: `precision` over `edge`, `diagonal` over `node`, and the hyperparameters.
    model_
        The PyMC model.
    converged_, convergence_
        Whether the run converged, and the figures behind that.
    """

    def __init__(
        self,
        prior: Any = None,
        *,
        draws: int | None = None,
        tune: int | None = None,
        chains: int = 4,
        standardize: bool = True,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        diagonal_rate: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.prior, self.diagonal_rate = prior, diagonal_rate
        self.draws, self.tune, self.chains = draws, tune, chains
        self.standardize, self.fit_intercept, self.penalty_factor = standardize, fit_intercept, penalty_factor
        self.n_jobs, self.random_state = n_jobs, random_state

    @cached_property
    def model_(self) -> Any:
        """The PyMC model that was sampled. It is built on first use."""
        check_is_fitted(self)
        from bayesreg.graph.model import build

        varies = self._data.varies
        return build(self._sampled, self._given_prior, self._data.sd[varies], self.feature_names_[varies])

    def _fit(self, data: Correlations) -> Self:
        require_run_length(self.draws, self.tune, self.chains)
        problem = self._problem(data)
        prior = with_spike(problem, require_prior(self._prior()))
        seed = int(np.random.default_rng(self.random_state).integers(2**32))
        options = {name: getattr(self, name) for name in ("draws", "tune", "chains", "n_jobs")}
        draws = sample(problem, prior, seed=seed, **options)

        self.__dict__.pop("model_", None)
        self._sampled, self._given_prior = problem, prior
        self.prior_ = prior.replace(**draws.median_hyperparameters())
        count = len(problem.factor)
        mean = to_matrix(draws.mean[:count] / problem.stretch, draws.mean[count:])
        self._keep(data, Solution(mean, *checked_inverse(mean)), draws.inclusion_prob[:count])
        self._keep_draws(draws, problem.stretch)
        if not self.converged_:
            warnings.warn(str(self.convergence_), ConvergenceWarning, stacklevel=3)
        return self

    def _keep_draws(self, draws: Draws, stretch: np.ndarray) -> None:
        """Label and judge the draws, in the user's units."""
        from bayesreg.posterior.idata import from_groups, posterior_group

        data, count = self._data, len(stretch)
        sd, nodes = data.sd[data.varies], self.feature_names_[data.varies]
        edges = pair_names(nodes)
        units = np.append(stretch * to_pairs(np.outer(sd, sd)), sd**2)
        spread = draws.sd / units
        entries = draws.coef
        entries /= units  # in place: the draws can be most of the memory in use
        self.precision_sd_ = data.embed(to_matrix(spread[:count], spread[count:]), 0.0)
        self.convergence_ = convergence.check(
            {"precision": entries} | draws.hyperparameters,
            np.append(edges, nodes),
            interrupted=draws.interrupted,
        )
        self.converged_ = self.convergence_.converged

        variables = {"precision": entries[..., :count], "diagonal": entries[..., count:]}
        variables |= draws.hyperparameters
        posterior = posterior_group("gibbs", variables, precision=("edge", edges), diagonal=("node", nodes))
        self.idata_ = from_groups({"posterior": posterior})

    def _terms(self, mode: Any) -> Any:
        """The edges as `bayesreg.compare` takes them."""
        from bayesreg.report.compare import Terms

        block = np.ix_(self._data.varies, self._data.varies)
        matrices = mode.precision_, mode.support_, self.edge_prob_, np.outer(self._data.sd, self._data.sd)
        entries, in_mode, edge_prob, scale = (to_pairs(matrix[block]) for matrix in matrices)
        draws = self.idata_.posterior["precision"]
        names = pd.Index(draws["edge"].to_numpy(), name="edge")
        return Terms(names, entries, in_mode, draws.to_numpy(), edge_prob, scale)
