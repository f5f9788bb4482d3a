"""Penalties, for the mode only. The objective is ``loss / n + sum(value(|coef|))``.

The formulas have no branches, so that the same lines serve arrays and compiled scalars.
"""

from typing import Any

import numpy as np

from bayesreg.compiled import inner_kernel
from bayesreg.priors.base import Penalty

POSITIVE, UNIT = (0.0, np.inf), (0.0, 1.0)


class L1(Penalty):
    """The lasso, ``lam * t`` (Tibshirani 1996)."""

    def __init__(self, lam: float | None = None) -> None:
        self.lam = lam

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        return params[0] * t, params[0], 0.0

    def concavity(self) -> float:
        return 0.0


class MCP(Penalty):
    """The minimax concave penalty, with slope ``max(lam - t / gamma, 0)`` (Zhang 2010)."""

    ranges = {"gamma": (1.0, np.inf)}

    def __init__(self, lam: float | None = None, gamma: float = 3.0) -> None:
        self.lam, self.gamma = lam, gamma

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, gamma = params
        slope = np.maximum(lam - t / gamma, 0.0)
        return np.minimum(t, gamma * lam) * (lam + slope) / 2, slope, (slope > 0) / -gamma

    def concavity(self) -> float:
        return 1 / self.gamma


class SCAD(Penalty):
    """Smoothly clipped absolute deviation (Fan and Li 2001).

    The slope is `lam` up to ``t = lam``, then falls in a line to zero at ``t = gamma * lam``.
    """

    ranges = {"gamma": (2.0, np.inf)}

    def __init__(self, lam: float | None = None, gamma: float = 3.7) -> None:
        self.lam, self.gamma = lam, gamma

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, gamma = params
        capped = np.minimum(t, gamma * lam)
        beyond = np.maximum(capped - lam, 0.0)
        value = lam * capped - beyond * beyond / (2 * (gamma - 1))
        slope = np.minimum((gamma * lam - capped) / (gamma - 1), lam)
        return value, slope, ((t >= lam) & (t < gamma * lam)) / (1 - gamma)

    def concavity(self) -> float:
        return 1 / (self.gamma - 1)


class CappedL1(Penalty):
    """``lam * min(t, cap)`` (Zhang 2010, "Analysis of multi-stage convex relaxation")."""

    ranges = {"cap": POSITIVE}

    def __init__(self, lam: float | None = None, cap: float | None = None) -> None:
        self.lam, self.cap = lam, cap

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, cap = params
        return lam * np.minimum(t, cap), lam * (t < cap), 0.0


class Lp(Penalty):
    """The bridge penalty, ``lam * t**q`` (Frank and Friedman 1993)."""

    ranges = {"q": UNIT}

    def __init__(self, lam: float | None = None, q: float = 0.5) -> None:
        self.lam, self.q = lam, q

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, q = params
        slope = lam * q / t ** (1 - q)
        return lam * t**q, slope, (q - 1) * slope / t


class SmoothedLp(Penalty):
    """``lam * ((eps + t)**q - eps**q) / (q * eps**(q - 1))``: `Lp` with slope `lam` at zero (Zhang 2010)."""

    ranges = {"q": UNIT, "eps": POSITIVE}

    def __init__(self, lam: float | None = None, q: float = 0.5, eps: float | None = None) -> None:
        self.lam, self.q, self.eps = lam, q, eps

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, q, eps = params
        growth = np.expm1(q * np.log1p(t / eps))
        slope = lam * (1 + growth) * eps / (eps + t)
        return lam * eps * growth / q, slope, (q - 1) * slope / (eps + t)


@inner_kernel
def log_shift(t: Any, lam: Any, scale: Any) -> tuple[Any, Any, Any]:
    slope = lam / (scale + t)
    return lam * np.log1p(t / scale), slope, -slope / (scale + t)


class LogShift(Penalty):
    """``lam * log(1 + t / scale)``, the double Pareto's penalty (Candès, Wakin and Boyd 2008)."""

    ranges = {"scale": POSITIVE}

    def __init__(self, lam: float | None = None, scale: float | None = None) -> None:
        self.lam, self.scale = lam, scale

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        return log_shift(t, params[0], params[1])


class SICA(Penalty):
    """``lam * (a + 1) * t / (a + t)``, which runs from L0 to L1 as `a` grows (Lv and Fan 2009)."""

    ranges = {"a": POSITIVE}

    def __init__(self, lam: float | None = None, a: float | None = None) -> None:
        self.lam, self.a = lam, a

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        lam, a = params
        rate = lam * (a + 1) / (a + t)
        slope = rate * a / (a + t)
        return rate * t, slope, -2 * slope / (a + t)


class L0(Penalty):
    """Best subset selection: `lam` for each nonzero coefficient."""

    def __init__(self, lam: float | None = None) -> None:
        self.lam = lam

    @staticmethod
    def formula(t: Any, params: Any) -> tuple[Any, Any, Any]:
        nonzero = 1.0 * (t > 0)
        return params[0] * nonzero, 1 / nonzero - 1, 0.0  # the jump at zero is an infinite slope
