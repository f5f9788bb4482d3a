"""Priors as PyMC variables.

The log-density is the prior's own formula. Draws, tail probabilities and the other forms come from the
distribution of the latent scale `v`, written here for hyperparameters that may themselves be random.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.shape_utils import rv_size_is_none

from bayesreg.inputs import require_choice
from bayesreg.posterior.symbolic import as_tensor, is_symbolic, symbolic
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import DoublePareto, Laplace, LaplaceMixture, SpikeSlabLasso

FORMS = ("marginal", "mixture", "noncentered")


def to_pymc(
    prior: Prior, name: str, *, form: str = "marginal", penalty_factor: Any = 1.0, **options: Any
) -> Any:
    """Add a variable with this prior to the enclosing PyMC model.

    A hyperparameter can be a number, an array or a PyMC variable. One left at None becomes the variable
    ``{name}_{hyperparameter}``, with a hyperprior for coefficients of size about 1.

    Parameters
    ----------
    form
        ``"marginal"`` is one variable with `logp`, `logcdf` and draws. ``"mixture"`` makes the latent
        scale a variable too: ``coef | v ~ Laplace(0, v)``. ``"noncentered"``, for `Laplace` and
        `DoublePareto`, is the quantile transform of the standard normal ``{name}_z``; it has no funnel,
        and suits NUTS where the data say little about each coefficient.
    penalty_factor
        With factor `f` the density is ``f * prior(f * coef)``. In the marginal form 0 is a flat prior.
    **options
        `dims`, `shape` and whatever else a PyMC distribution takes.
    """
    require_choice("form", form, FORMS)
    factor = np.asarray(penalty_factor, float)
    if not np.all(factor >= 0 if form == "marginal" else factor > 0):
        raise ValueError("penalty_factor must be positive, or 0 for a flat prior under form='marginal'.")
    if form == "noncentered" and not has_noncentered_form(prior):
        raise ValueError(
            f"{type(prior).__name__} has no noncentered form. Use form='marginal', with the Gibbs step "
            "method if NUTS does not converge."
        )
    size: dict[str, Any] = {key: options[key] for key in ("dims", "shape", "size") if key in options}
    params = _parameters(_with_hyperpriors(prior, name, size))
    if form == "marginal":
        return _marginal(prior, name, params, factor, options)

    mixing = _mixing(prior, params)
    if form == "mixture":
        scale = mixing.draw(lambda kind, label, **given: kind(f"{name}_{label}", **given, **size))
        return pm.Laplace(name, 0.0, scale / factor, **options)
    z = pm.Normal(f"{name}_z", **options)
    log_tail = pt.log(pt.erfcx(abs(z) / np.sqrt(2))) - z**2 / 2  # of |z|; erfc itself would underflow
    return pm.Deterministic(name, pt.sign(z) * mixing.size_at(log_tail) / factor, dims=size.get("dims"))


def has_noncentered_form(prior: Prior) -> bool:
    return isinstance(prior, Laplace | DoublePareto)


def _marginal(prior: Prior, name: str, params: list[Any], factor: np.ndarray, options: dict) -> Any:
    flat = factor == 0

    def checked(result: Any, params: Any) -> Any:
        for key, value in zip(prior.hyperparameters(), params, strict=False):
            low, high = prior.ranges.get(key, (-np.inf, np.inf))
            result = check_parameters(result, value > low, value < high, msg=f"{low} < {key} < {high}")
        return result

    def logp(value: Any, rate: Any, *params: Any) -> Any:
        density = pt.log(rate) + _log_density(prior, abs(value) * rate, params)
        return checked(pt.switch(flat, 0.0, density), params)

    def logcdf(value: Any, rate: Any, *params: Any) -> Any:
        beyond = _mixing(prior, params).log_tail(abs(value) * rate) - np.log(2)
        return checked(pt.switch(value < 0, beyond, pt.log1p(-pt.exp(beyond))), params)

    def draw(rate: Any, *params_and_size: Any) -> Any:
        *params, size = params_and_size
        size = pt.broadcast_arrays(rate, *params)[0].shape if rv_size_is_none(size) else size
        scale = _mixing(prior, params).draw(lambda kind, _, **given: kind.dist(**given, size=size))
        return pm.Laplace.dist(pt.switch(flat, np.nan, 0.0), scale / rate, size=size)

    return pm.CustomDist(
        name,
        as_tensor(np.where(flat, 1.0, factor)),
        *params,
        dist=draw,
        logp=logp,
        logcdf=logcdf,
        support_point=lambda variable, *_: pt.zeros(variable.shape),
        class_name=type(prior).__name__,
        **options,
    )


def _log_density(prior: Prior, t: Any, params: Sequence[Any]) -> Any:
    if isinstance(prior, LaplaceMixture):  # tracing its loop would give a graph of hundreds of terms
        scales, weights = map(as_tensor, prior.components())
        return _FiniteMixing(scales, weights / (2 * scales)).log_tail(t)
    return -symbolic(lambda t, *params: prior.formula(t, params)[0], t, *params)


class _FiniteMixing:
    """`v` takes one of a few values, which lie along the last axis."""

    def __init__(self, scales: Any, weights: Any) -> None:
        self.scales, self.weights = scales, weights

    def draw(self, variable: Callable[..., Any]) -> Any:
        component = variable(pm.Categorical, "component", p=self.weights)
        chosen = pt.eq(component[..., None], pt.arange(self.scales.shape[-1]))
        return (chosen * self.scales).sum(axis=-1)

    def log_tail(self, t: Any) -> Any:
        """``log P(|coef| > t)``."""
        slowest = t / self.scales.max(axis=-1)  # taken out, so that the sum cannot underflow
        terms = self.weights * pt.exp(slowest[..., None] - t[..., None] / self.scales)
        return pt.log(terms.sum(-1)) - slowest


class _PointMixing:
    """`v` is known."""

    def __init__(self, scale: Any) -> None:
        self.scale = scale

    def draw(self, variable: Callable[..., Any]) -> Any:
        return self.scale

    def log_tail(self, t: Any) -> Any:
        return -t / self.scale

    def size_at(self, log_tail: Any) -> Any:
        """The inverse of `log_tail`."""
        return -log_tail * self.scale


class _InverseGammaMixing:
    def __init__(self, scale: Any, shape: Any) -> None:
        self.scale, self.shape = scale, shape

    def draw(self, variable: Callable[..., Any]) -> Any:
        return variable(pm.InverseGamma, "local_scale", alpha=self.shape, beta=self.scale)

    def log_tail(self, t: Any) -> Any:
        return -self.shape * pt.log1p(t / self.scale)

    def size_at(self, log_tail: Any) -> Any:
        return self.scale * pt.expm1(-log_tail / self.shape)


def _mixing(prior: Prior, params: Sequence[Any]) -> Any:
    if isinstance(prior, Laplace):
        return _PointMixing(*params)
    if isinstance(prior, DoublePareto):
        return _InverseGammaMixing(*params)
    if isinstance(prior, SpikeSlabLasso):
        spike_scale, slab_scale, slab_prob = params
        scales = pt.stack(pt.broadcast_arrays(spike_scale, slab_scale), axis=-1)
        return _FiniteMixing(scales, pt.stack([1 - slab_prob, slab_prob], axis=-1))
    return _FiniteMixing(*map(as_tensor, prior.components()))


def _parameters(prior: Prior) -> list[Any]:
    """The hyperparameters as tensors. Those that are plain numbers are checked here and now."""
    if isinstance(prior, LaplaceMixture):
        return []
    values = prior.hyperparameters()
    not_numbers = [key for key, value in values.items() if is_symbolic(value) or np.ndim(value)]
    prior.replace(**dict.fromkeys(not_numbers)).check()
    return [as_tensor(value) for value in values.values()]


def _with_hyperpriors(prior: Prior, name: str, size: dict[str, Any]) -> Prior:
    """The prior with a variable for each unset hyperparameter. There are no data to take units from."""
    unset, values = prior.unset(), dict(vars(prior))
    for key in {"scale", "slab_scale"}.intersection(unset):
        values[key] = pm.HalfCauchy(f"{name}_{key}", 1.0)
    if "spike_scale" in unset:
        values["spike_scale"] = pm.Uniform(f"{name}_spike_scale", 0.0, values["slab_scale"] / 10)
    if "slab_prob" in unset:
        odds = _count(size) / (values["expected_size"] or 1.0)
        values["slab_prob"] = pm.Beta(f"{name}_slab_prob", 1.0, odds)  # Ročková and George's Beta(1, p)
    if "shape" in unset:
        values["shape"] = pm.Gamma(f"{name}_shape", 2.0, 1.0)
    return prior.replace(**values)


def _count(size: dict[str, Any]) -> Any:
    """The number of coefficients that `dims`, `shape` or `size` asks for."""
    if size.get("dims") is None:
        return pt.prod(size.get("shape", size.get("size", 1)))
    return pt.prod([pm.modelcontext(None).dim_lengths[dim] for dim in np.atleast_1d(size["dims"])])
