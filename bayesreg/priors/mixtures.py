"""Priors: scale mixtures of Laplace distributions, for the mode and the posterior."""

from functools import lru_cache
from typing import Any

import numpy as np

from bayesreg.compiled import inner_kernel
from bayesreg.priors.base import Prior
from bayesreg.priors.penalties import POSITIVE, UNIT, log_shift


@inner_kernel
def _mixture(t: Any, scales: Any, weights: Any) -> tuple[Any, Any, Any]:
    """The negative log-density of a finite mixture, with the mean and minus the variance of 1/v.

    Rates are measured from the slowest, whose term cannot underflow however large `t` is.
    """
    widest = scales[0]
    for k in range(1, len(scales)):
        widest = np.maximum(widest, scales[k])
    total = first = second = 0.0
    for k in range(len(scales)):
        excess = 1 / scales[k] - 1 / widest
        term = weights[k] / scales[k] * np.exp(-excess * t)
        total, first, second = total + term, first + term * excess, second + term * excess * excess
    mean = first / total
    return t / widest - np.log(total / 2), 1 / widest + mean, np.minimum(mean * mean - second / total, 0.0)


class Laplace(Prior):
    """``exp(-t / scale) / (2 * scale)``: the Bayesian lasso (Park and Casella 2008)."""

    ranges = {"scale": POSITIVE}

    def __init__(self, scale: float | None = None) -> None:
        self.scale = scale

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        return t / params[0] + np.log(2 * params[0]), 1 / params[0], 0.0

    def concavity(self) -> float:
        return 0.0

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        return self.params(), np.ones(1)


class SpikeSlabLasso(Prior):
    """``slab_prob * Laplace(slab_scale) + (1 - slab_prob) * Laplace(spike_scale)``.

    The spike-and-slab lasso of Ročková and George (2018), and the default prior. Equal scales give the
    lasso, and a vanishing spike gives subset selection.

    Parameters
    ----------
    spike_scale, slab_scale, slab_prob
        Each is learned from the data if None.
    expected_size
        How many coefficients you expect in the slab. It guides the learning of `slab_prob`.
    """

    ranges = {"spike_scale": POSITIVE, "slab_scale": POSITIVE, "slab_prob": UNIT}

    def __init__(
        self,
        spike_scale: float | None = None,
        slab_scale: float | None = None,
        slab_prob: float | None = None,
        *,
        expected_size: float | None = None,
    ) -> None:
        self.spike_scale, self.slab_scale, self.slab_prob = spike_scale, slab_scale, slab_prob
        self.expected_size = expected_size

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        spike_scale, slab_scale, slab_prob = params
        return _mixture(t, (spike_scale, slab_scale), (1 - slab_prob, slab_prob))

    def concavity(self) -> float:
        spike_scale, slab_scale, _ = self.params()
        return (1 / spike_scale - 1 / slab_scale) ** 2 / 4

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        spike_scale, slab_scale, slab_prob = self.params()
        return np.array([spike_scale, slab_scale]), np.array([1 - slab_prob, slab_prob])

    def inclusion_prob(self, t: Any) -> Any:
        """The probability that a coefficient of size `t` came from the slab."""
        _, slab_scale, slab_prob = self.params()
        return np.minimum(slab_prob * np.exp(self.value(t) - Laplace(slab_scale).value(t)), 1.0)

    def check(self) -> None:
        super().check()
        if (
            self.spike_scale is not None
            and self.slab_scale is not None
            and self.spike_scale > self.slab_scale
        ):
            raise ValueError(
                f"spike_scale ({self.spike_scale:g}) exceeds slab_scale ({self.slab_scale:g}). "
                "They are scales, not rates: the spike is the narrower."
            )
        if self.expected_size is not None and not 0 < self.expected_size < np.inf:
            raise ValueError(f"expected_size must be a positive number, not {self.expected_size!r}.")


class DoublePareto(Prior):
    """``shape / (2 * scale) * (1 + t / scale)**-(shape + 1)`` (Armagan, Dunson and Lee 2013).

    It arises from ``v ~ InverseGamma(shape, scale)``.
    """

    ranges = {"scale": POSITIVE, "shape": POSITIVE}

    def __init__(self, scale: float | None = None, shape: float | None = 1.0) -> None:
        self.scale, self.shape = scale, shape

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        scale, shape = params
        value, slope, curvature = log_shift(t, shape + 1, scale)
        return value + np.log(2 * scale / shape), slope, curvature

    def concavity(self) -> float:
        return -float(self.curvature(0.0))

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        return _quadrature(self._mixing())

    def draw_scales(self, size: Any, rng: np.random.Generator) -> Any:
        return self._mixing().rvs(size, random_state=rng)

    def _mixing(self) -> Any:
        from scipy.stats import invgamma

        scale, shape = self.params()
        return invgamma(shape, scale=scale)


class LaplaceMixture(Prior):
    """``coef | v ~ Laplace(0, v)`` with any distribution of `v`.

    Parameters
    ----------
    mixing
        A pair ``(scales, weights)``, or a frozen SciPy distribution on the positive line. A continuous
        one is replaced by a quadrature rule, which leaves out a probability of 1e-12 at each end.
    """

    def __init__(self, mixing: Any) -> None:
        self.mixing = mixing

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        size = len(params) // 2
        return _mixture(t, params[:size], params[size:])

    def params(self) -> np.ndarray:
        return np.concatenate(self.components())

    def check(self) -> None:
        self.components()

    def components(self) -> tuple[np.ndarray, np.ndarray]:
        pair = _quadrature(self.mixing) if hasattr(self.mixing, "ppf") else self.mixing
        try:
            scales, weights = np.array(pair, float).reshape(2, -1)
        except (TypeError, ValueError):
            raise ValueError(
                "mixing must be a frozen SciPy distribution, or a pair (scales, weights) of equal lengths."
            ) from None
        if not (np.isfinite(pair).all() and (scales > 0).all() and (weights >= 0).all() and weights.any()):
            raise ValueError(
                "mixing needs positive, finite scales, and weights that are not negative or all 0."
            )
        return scales[weights > 0], weights[weights > 0] / weights.sum()


@lru_cache(maxsize=16)
def _quadrature(mixing: Any, tail: float = 1e-12) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for a SciPy distribution.

    The trapezoid rule converges geometrically once the support is stretched over the whole line.
    """
    low, high = mixing.support()
    if not low >= 0:
        raise ValueError(
            f"mixing must be a distribution on the positive line, but its support starts at {low}."
        )
    quantiles = np.append(mixing.ppf([tail, 0.25, 0.75]), mixing.isf(tail))
    if hasattr(mixing, "pmf"):
        atoms = np.arange(quantiles[0], quantiles[-1] + 1)
        return atoms, mixing.pmf(atoms)
    bounded = high < np.inf
    quantiles = np.clip(quantiles, max(low * (1 + 1e-14), 1e-100), min(high * (1 - 1e-14), 1e100))
    first, lower, upper, last = np.log((quantiles - low) / (high - quantiles if bounded else 1))
    spacing = min(0.35, (upper - lower) / 4)  # 0.35 resolves the Laplace density itself to 1e-10
    stretch = np.exp(np.linspace(first, last, int((last - first) / spacing) + 2))
    if bounded:
        nodes, jacobian = low + (high - low) * stretch / (1 + stretch), stretch / (1 + stretch) ** 2
    else:
        nodes, jacobian = low + stretch, stretch
    weights = mixing.pdf(nodes) * jacobian
    return nodes, weights / weights.sum()
