"""The Gibbs kernels as a PyMC step method, for a sparse regression block inside a larger model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods.compound import BlockedStep

from bayesreg import inputs
from bayesreg.columns import combine
from bayesreg.design import make_design
from bayesreg.posterior.gibbs.moves import SELECT, SWEEP, make_moves
from bayesreg.posterior.gibbs.rows import Rows, make_rows
from bayesreg.posterior.gibbs.state import make_state
from bayesreg.posterior.hyperpriors import Hyperpriors, slotted
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso

_MOVES, _REFLECTIONS, _SWAPS = np.array([SWEEP, SELECT]), 1, 4


class GibbsStep(BlockedStep):
    """Draws `coef` exactly, where ``response ~ Normal(X @ coef, sigma)`` given the model's other variables.

    `pm.sample` gives those to NUTS::

        with pm.Model():
            prior = br.SpikeSlabLasso(0.01, 1.0, slab_prob=pm.Beta("slab_prob", 1, p))
            coef = prior.to_pymc("coef", shape=p)
            ...
            pm.Normal("y", effect[group] + X @ coef, sigma, observed=y)
            idata = pm.sample(step=br.GibbsStep(coef, prior, X, y - effect[group], sigma))

    Parameters
    ----------
    coef
        The variable that ``prior.to_pymc`` made, in its marginal form.
    prior
        That prior. Each hyperparameter is a number, a scalar variable, or None.
    X
        The dense or sparse matrix, as the model uses it: it is not standardised here.
    response
        The outcome less every other term of its mean.
    sigma
        The noise's standard deviation, for all rows or for each.
    """

    name = "bayesreg_gibbs"

    def __init__(
        self,
        coef: Any,
        prior: Prior,
        X: Any,
        response: Any,
        sigma: Any,
        *,
        model: pm.Model | None = None,
        blocked: bool = True,
        rng: Any = None,
    ) -> None:
        model = pm.modelcontext(model)
        if coef not in model.free_RVs or model.rvs_to_transforms[coef] is not None:
            raise ValueError("coef must be a variable that prior.to_pymc made with form='marginal'.")
        self.vars, self.key = [model.rvs_to_values[coef]], coef.name
        self.prior, self.rows = prior, _rows(X)
        self.rng = np.random.default_rng(rng)
        self.tune = True

        stated = slotted(prior) | {name: model[f"{coef.name}_{name}"] for name in prior.unset()}
        given = [
            pt.as_tensor(np.asarray(value, float) if np.isscalar(value) else value)
            for value in (response, sigma, *stated.values())
        ]
        if any(value.ndim for value in given[2:]):
            raise ValueError("GibbsStep needs one value of each hyperparameter for all the coefficients.")
        self.names = list(stated)
        self.evaluate = model.compile_fn(
            model.replace_rvs_by_values(given), inputs=model.value_vars, on_unused_input="ignore"
        )
        self._check_against(model)

    def step(self, point: dict[str, np.ndarray]) -> tuple[dict[str, np.ndarray], list]:
        rows, prior = self._conditional(point)
        coef = point[self.key]
        known = Hyperpriors.from_sizes(prior, count=len(coef), n_obs=rows.n_obs, spread=1.0, error=1.0)
        state = make_state(self.rng, known.law, known.given, coef, len(coef))
        make_moves(self.rng, known.law, rows, state, _MOVES, _REFLECTIONS, _SWAPS)
        return point | {self.key: state.coef}, [{}]

    def reset_tuning(self) -> None:
        """There is nothing to tune, but PyMC asks."""

    def _conditional(self, point: dict[str, np.ndarray]) -> tuple[Rows, Prior]:
        """The regression and the prior at the other variables' values."""
        response, sigma, *values = self.evaluate(point)
        prior = self.prior.replace(**dict(zip(self.names, map(float, values), strict=True)))
        if isinstance(prior, SpikeSlabLasso) and values[0] > values[1]:  # random scales can cross
            prior = SpikeSlabLasso(float(values[1]), float(values[0]), 1 - float(values[2]))
        return self.rows.reweighted(np.array(response, float), self.rows.weights / sigma**2), prior

    def _check_against(self, model: pm.Model) -> None:
        """A slip in the arguments would sample some other posterior, with no sign of it."""
        rng, logp = np.random.default_rng(0), model.compile_logp()
        point = {  # off the initial point, where a forgotten term is often zero
            name: value + rng.uniform(0, 0.3, value.shape) if value.dtype == float else value
            for name, value in model.initial_point().items()
        }
        rows, prior = self._conditional(point)
        if rows.shape != (len(rows.weights), *point[self.key].shape):
            raise ValueError(
                f"X must be {rows.shape[0]} by {point[self.key].size}, to match response and coef."
            )
        if not np.all(rows.curvature > 0):
            raise ValueError(
                f"Column {np.argmin(rows.curvature > 0)} of X is all zero or not finite. Drop it."
            )
        gaps = []
        for coef in rng.standard_normal((3, rows.shape[1])) / np.sqrt(rows.curvature):
            squares = rows.weights @ (rows.response - combine(rows.columns, coef, rows.shape[0])) ** 2
            gaps.append((logp(point | {self.key: coef}), prior.logpdf(coef).sum() - squares / 2))
        theirs, ours = np.transpose(gaps)
        if not np.ptp(theirs - ours) < 1e-3 + 1e-9 * np.abs(ours).max():
            raise ValueError(
                f"In this model {self.key} does not have the given prior and the likelihood "
                "response ~ Normal(X @ coef, sigma). Check that response is the outcome less every other "
                "term of its mean, and that nothing else depends on coef."
            )


def _rows(X: Any) -> Rows:
    X = inputs.as_matrix(X)
    height, size = X.shape
    design = make_design(X, np.ones(height), centered=False, standardize=False)
    columns = design.columns(np.arange(size))
    return make_rows(columns, np.zeros(height), np.ones(height), np.empty(0), float(height), 0.0)
