"""Exact draws of single numbers, from which every move is built."""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.random import Generator
from scipy.special import erfcx

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel


def _fit_mills_ratio(degree: int = 20) -> tuple[float, ...]:
    """``(a + 4) * mills(a)`` as a polynomial in ``(a - 4) / (a + 4)``, good to 1e-13 for all ``a >= 0``."""

    def scaled(t: np.ndarray) -> np.ndarray:
        a = 4 * (1 + t) / (1 - t)
        return (a + 4) * np.sqrt(np.pi / 2) * erfcx(a / np.sqrt(2))

    return tuple(Chebyshev.interpolate(scaled, degree).convert(kind=Polynomial).coef[::-1])


_MILLS = np.array(_fit_mills_ratio())


@leaf_kernel
def mills(a: float) -> float:
    """The normal tail beyond ``a >= 0``, over the density there. Four times faster than erfc and exp."""
    inverse = 1 / (a + 4)
    t = (a - 4) * inverse
    even, odd = _MILLS[0], 0.0  # two short chains of multiplications overlap where one long one would wait
    for i in range(1, len(_MILLS), 2):
        odd, even = odd * (t * t) + _MILLS[i], even * (t * t) + _MILLS[i + 1]
    return (even + t * odd) * inverse


@leaf_kernel
def draw_excess(rng: Generator, a: float) -> float:
    """By how much a standard normal exceeds `a`, given that it does (Robert 1995)."""
    while a < -0.5:
        excess = rng.standard_normal() - a
        if excess > 0:
            return excess
    rate = (a + np.sqrt(a * a + 4)) / 2
    while True:
        excess = rng.standard_exponential() / rate
        if not 2 * rng.standard_exponential() <= (excess - 1 / rate) ** 2:  # so that NaN cannot hang us
            return excess


@leaf_kernel
def draw_index(rng: Generator, cumulative: np.ndarray, size: int) -> int:
    """An index below `size`, from the running totals of unnormalised probabilities."""
    level, index = rng.random() * cumulative[size - 1], 0
    while index < size - 1 and cumulative[index] <= level:
        index += 1
    return index


@inner_kernel
def shuffled(rng: Generator, size: int) -> np.ndarray:
    """A random order. Reversible moves made in one are together reversible."""
    order = np.empty(size, np.int64)
    for i in range(size):
        place = int(rng.random() * (i + 1))
        order[i] = order[place]
        order[place] = i
    return order


@leaf_kernel
def draw_coefficient(
    rng: Generator,
    gradient: float,
    curvature: float,
    rates: np.ndarray,
    heights: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """A draw from ``exp(gradient * b - curvature * b**2 / 2) * sum(heights * exp(-rates * |b|))``.

    That is a mixture of truncated normals, one for each component and sign. Also returns the probability
    of the components after the first. `rates` descend, and `scratch` is twice as long.
    """
    error = 1 / np.sqrt(curvature)
    z = gradient * error
    # Where the largest mass would overflow, all are divided by exp(deepest**2 / 2).
    deepest = rates[-1] * error - abs(z)
    deepest, damping = (deepest, 0.0) if deepest < -30 else (0.0, 1.0)
    total = 0.0
    for piece in range(2 * len(rates)):
        a = rates[piece >> 1] * error + (z if piece & 1 else -z)
        mass = damping * mills(abs(a))
        if a < 0:
            mass = np.sqrt(2 * np.pi) * np.exp((a - deepest) * (a + deepest) / 2) - mass
        total += heights[piece >> 1] * mass
        scratch[piece] = total
    piece = draw_index(rng, scratch, 2 * len(rates))
    sign = -1.0 if piece & 1 else 1.0
    return sign * error * draw_excess(rng, rates[piece >> 1] * error - sign * z), 1 - scratch[1] / total


@leaf_kernel
def reflect(rng: Generator, b: float, gradient: float, curvature: float, rate: float) -> float:
    """`b` mirrored in a random level set of ``exp(gradient * b - curvature * b**2 / 2 - rate * |b|)``."""
    slope = gradient - np.copysign(rate, b)
    depth = rng.standard_exponential() - b * (slope - curvature * b / 2)  # of the level, below that of zero
    if depth <= 0:  # the set lies to one side of the kink
        return 2 * slope / curvature - b
    right = 2 * depth / (np.sqrt((rate - gradient) ** 2 + 2 * curvature * depth) + rate - gradient)
    left = 2 * depth / (np.sqrt((rate + gradient) ** 2 + 2 * curvature * depth) + rate + gradient)
    return right - left - b


@leaf_kernel
def draw_variance(rng: Generator, coef: float, scale: float) -> float:
    """The variance of the normal that gave `coef`, where a Laplace is a normal with exponential variance.

    Its reciprocal is inverse Gaussian, drawn as by Michael, Schucany and Haas (1976).
    """
    size, half_square = abs(coef) / scale, rng.standard_normal() ** 2 / 2
    root = size + half_square + np.sqrt(half_square * (half_square + 2 * size))
    return scale**2 * (root if rng.random() * (root + size) < root else size**2 / root)


@kernel
def draw_polya_gamma(rng: Generator, counts: np.ndarray, tilts: np.ndarray) -> np.ndarray:
    """Exact Pólya-Gamma draws, for fractional counts too.

    The Lévy density is that of an inverse Gaussian plus a remainder of finite mass. So a draw is one
    inverse Gaussian plus a few jumps, which are thinned from a Poisson process that has a closed form.
    """
    out = np.zeros(len(tilts))
    for i in range(len(tilts)):
        if counts[i] == 0:
            continue
        root, end = abs(tilts[i]), np.sqrt(tilts[i] ** 2 + np.pi**2)
        out[i] = 1 / draw_variance(rng, end, 2 / counts[i])
        while (root := root + 2 * rng.standard_exponential() / counts[i]) < end:
            jump = (rng.standard_normal() / root) ** 2
            if -np.expm1(-(np.pi**2) * jump / 2) * rng.random() > _theta_deficit(jump):
                out[i] += jump
    return out


@leaf_kernel
def _theta_deficit(x: float) -> float:
    """``1 - sum((-1)**m * exp(-m**2 / (2 * x)))`` over all integers, by the faster of its two series."""
    if x < 1 / (2 * np.pi):
        q = np.exp(-1 / (2 * x))
        return 2 * (q - q**4 + q**9)
    q = np.exp(-(np.pi**2) * x / 2)
    return 1 - 2 * np.sqrt(2 * np.pi * x) * (q + q**9 + q**25 + q**49)
