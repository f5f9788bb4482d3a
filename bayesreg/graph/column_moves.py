"""One column of the precision at a time, given the others (Wang 2012, 2015).

Write a column as its entries `u` off the diagonal and ``gamma = diagonal - u @ G @ u``, where G inverts the
rest of the matrix. Then gamma has a gamma law, any positive value of which keeps the matrix definite, and
`u` is the coefficient vector of a Gaussian regression whose Gram matrix is G.

Wang draws `u` given normal variances, in ``p**3`` steps, and a narrow spike then holds on to its entries.
Here each entry is drawn exactly with its component summed out, so a column takes ``p**2`` steps.
"""

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.graph.target import Target, add_outer, draw_entry, log_density, mixture_terms
from bayesreg.posterior.gibbs.scalars import shuffled
from bayesreg.posterior.hyperpriors import Law

_HELPERS = 32  # the most entries that follow another
_AT_RANDOM = 3  # entries of each column that are helped although not in focus


@kernel
def update_columns(
    rng: Generator,
    law: Law,
    hyper: np.ndarray,
    target: Target,
    focus: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    edge_prob: np.ndarray,
) -> None:
    """Update every column. `edge_prob` gets each entry's conditional probability of leaving the spike."""
    rates, heights, scratch = mixture_terms(law, hyper)
    p = len(precision)
    product, helpers, system = np.empty(p), np.empty(p, np.int64), np.empty((_HELPERS, _HELPERS + 1))
    for j in shuffled(rng, p):
        column, scatter, stretch = precision[j], target.scatter[j], target.stretch[j]
        for k in range(p):
            product[k] = -covariance[j, k] / covariance[j, j]  # G @ u
        add_outer(covariance, product, -covariance[j, j])  # it now holds G
        for turn, k in enumerate(shuffled(rng, p)):
            if k == j:
                continue
            curvature = scatter[j] * covariance[k, k]
            gradient = curvature * column[k] - scatter[j] * product[k] - scatter[k]
            new, edge_prob[j, k] = draw_entry(rng, gradient, curvature, stretch[k], rates, heights, scratch)
            _set_entry(k, new, column, covariance, product)
            if focus[j, k] or turn < _AT_RANDOM:
                _draw_with_help(
                    rng, target, j, k, column, covariance, product, rates, heights, scratch, helpers, system
                )
        _exchange_twins(rng, target, j, column, covariance, product)

        gamma = rng.standard_gamma(target.dof / 2 + 1) * 2 / scatter[j]
        column[j], product[j] = 0.0, -1.0
        diagonal = gamma
        for k in range(p):
            diagonal += column[k] * product[k]
            precision[k, j] = column[k]
        column[j] = diagonal
        add_outer(covariance, product, 1 / gamma)


@leaf_kernel
def _draw_with_help(
    rng: Generator,
    target: Target,
    j: int,
    k: int,
    column: np.ndarray,
    gram: np.ndarray,
    product: np.ndarray,
    rates: np.ndarray,
    heights: np.ndarray,
    scratch: np.ndarray,
    helpers: np.ndarray,
    system: np.ndarray,
) -> None:
    """Redraw entry `k` while the column's large entries make up for it, as least squares would.

    Among collinear nodes no entry can move alone. Metropolis corrects for the helpers' priors, and refuses
    to let one become small, since the move back would then go another way.
    """
    scatter, stretch = target.scatter[j], target.stretch[j]
    large = 1 / np.sqrt(target.dof)
    size = 0
    for a in range(len(column)):
        helpers[size] = a
        size += (abs(column[a]) > large) & (a != j) & (a != k)
    if not 0 < size <= _HELPERS:
        return
    _regress_on(gram, k, helpers, size, system)
    variance, slope = gram[k, k], -scatter[j] * product[k] - scatter[k]
    for seat in range(size):
        a, share = helpers[seat], system[seat, size]
        variance -= share * gram[k, a]
        slope += share * (scatter[j] * product[a] + scatter[a])
    if not variance > 1e-12 * gram[k, k]:
        return

    curvature = scatter[j] * variance
    new, _ = draw_entry(rng, slope + curvature * column[k], curvature, stretch[k], rates, heights, scratch)
    step, log_ratio = new - column[k], 0.0
    for seat in range(size):
        a = helpers[seat]
        moved = abs(column[a] - step * system[seat, size])
        if moved <= large:
            return
        before = log_density(abs(column[a]) * stretch[a], rates, heights)
        log_ratio += log_density(moved * stretch[a], rates, heights) - before
    if rng.standard_exponential() > -log_ratio:
        _set_entry(k, new, column, gram, product)
        for seat in range(size):
            a = helpers[seat]
            _set_entry(a, column[a] - step * system[seat, size], column, gram, product)


@leaf_kernel
def _regress_on(gram: np.ndarray, k: int, helpers: np.ndarray, size: int, system: np.ndarray) -> None:
    """Leave the coefficients of `k` on the helpers in ``system[:, size]``, by Gauss-Jordan elimination."""
    for a in range(size):
        for b in range(size):
            system[a, b] = gram[helpers[a], helpers[b]]
        system[a, size] = gram[helpers[a], k]
    for a in range(size):
        for b in range(a + 1, size + 1):
            system[a, b] /= system[a, a]
        for row in range(size):
            for b in range(a + 1, size + 1 if row != a else 0):
                system[row, b] -= system[row, a] * system[a, b]


@inner_kernel
def _exchange_twins(
    rng: Generator, target: Target, j: int, column: np.ndarray, gram: np.ndarray, product: np.ndarray
) -> None:
    """Offer to exchange the column's entries for two similar nodes, which leaves the prior unchanged."""
    scatter, stretch = target.scatter[j], target.stretch[j]
    for twin in range(len(target.twins)):
        a, b = target.twins[twin, 0], target.twins[twin, 1]
        if stretch[a] == 0 or stretch[b] == 0 or rng.random() < 0.5:  # a sure exchange would be periodic
            continue
        ratio = np.copysign(stretch[b] / stretch[a], target.scatter[a, b])
        new_a, new_b = column[b] * ratio, column[a] / ratio
        da, db = new_a - column[a], new_b - column[b]
        square = da * (2 * product[a] + da * gram[a, a] + 2 * db * gram[a, b])
        square += db * (2 * product[b] + db * gram[b, b])
        if rng.standard_exponential() > da * scatter[a] + db * scatter[b] + scatter[j] * square / 2:
            _set_entry(a, new_a, column, gram, product)
            _set_entry(b, new_b, column, gram, product)


@leaf_kernel
def _set_entry(k: int, value: float, column: np.ndarray, gram: np.ndarray, product: np.ndarray) -> None:
    step, column[k] = value - column[k], value
    for i in range(len(product)):
        product[i] += step * gram[k, i]
