"""The weighted graphical lasso, which is the M-step of every graph.

    minimise  -log det(precision) + trace(sample @ precision) + sum(weights * |precision|)

Its dual maximises ``log det(covariance)`` subject to ``|covariance - sample| <= weights``. One column of
the dual, given the others, is a weighted lasso (Friedman, Hastie and Tibshirani 2008). Three things make
the sweeps over columns quick and safe:

- Each lasso is solved among the column's few neighbours, and one product then checks the other nodes.
- Nodes that no entry with ``|sample| > weights`` links are solved apart (Mazumder and Hastie 2012).
- A result counts only once it has been factorised and inverted, so it is always positive definite.

`sample` must be near the scale of a correlation matrix, as tolerances are absolute.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.map.descent import weighted_lasso

_MAX_SWEEPS = 2000
_MEMORY = 4, 12  # sweeps between extrapolations: at first, and once progress has proved slow
_BATCH = 64  # small components are solved together, up to about this many nodes, to save calls


class Solution(NamedTuple):
    precision: np.ndarray
    covariance: np.ndarray  # its inverse
    log_det: float  # of the precision
    converged: bool = True


def empty_graph(sample: np.ndarray) -> Solution:
    variance = np.diag(sample)
    return Solution(np.diag(1 / variance), np.diag(variance), -np.log(variance).sum())


def graphical_lasso(sample: np.ndarray, weights: np.ndarray, start: Solution, tol: float) -> Solution:
    """Solve until the optimality conditions hold within `tol`. `weights` has a zero diagonal."""
    batches = _batches(sample, weights)
    if len(batches) == 1:
        return _solve(sample, weights, start.precision, start.covariance, tol)
    precision, covariance = np.zeros(sample.shape), np.zeros(sample.shape)
    total, converged = 0.0, True
    for nodes in batches:
        block = np.ix_(nodes, nodes)
        part = _solve(sample[block], weights[block], start.precision[block], start.covariance[block], tol)
        precision[block], covariance[block] = part.precision, part.covariance
        total += part.log_det
        converged = converged and part.converged
    return Solution(precision, covariance, total, converged)


def log_det(matrix: np.ndarray) -> float:
    """Of a symmetric matrix; minus infinity if it is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T, clean=False)
    return -np.inf if failed else 2 * np.log(factor.diagonal()).sum()


def invert(matrix: np.ndarray) -> tuple[np.ndarray, float] | None:
    """The inverse and log-determinant of a symmetric matrix, or None if it is not positive definite."""
    factor, failed = lapack.dpotrf(matrix.T)
    if failed or not np.isfinite(total := 2 * np.log(np.diag(factor)).sum()):
        return None
    triangle = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(inverse, np.diag(triangle))
    return inverse, total


@kernel
def violation(
    sample: np.ndarray, weights: np.ndarray, precision: np.ndarray, covariance: np.ndarray
) -> float:
    """The largest failure of the optimality conditions."""
    worst = 0.0
    for j in range(len(sample)):
        for k in range(j + 1):
            gap = covariance[j, k] - sample[j, k]
            if precision[j, k] == 0:
                worst = max(worst, abs(gap) - weights[j, k])
            else:
                worst = max(worst, abs(gap - np.copysign(weights[j, k], precision[j, k])))
    return worst


def _batches(sample: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Sets of nodes with no edge between them in the solution."""
    if len(sample) <= _BATCH:
        return [np.arange(len(sample))]
    _, labels = connected_components(csr_array(np.abs(sample) > weights), directed=False)
    sizes = np.bincount(labels)
    if sizes.max() > 0.8 * len(sample):  # copying it out would cost more than carrying the rest along
        return [np.arange(len(sample))]
    order = np.lexsort((labels, sizes[labels]))
    ends = np.cumsum(np.sort(sizes))
    return np.split(order, ends[:-1][np.diff((ends - 1) // _BATCH) > 0])


def _solve(
    sample: np.ndarray, weights: np.ndarray, precision: np.ndarray, covariance: np.ndarray, tol: float
) -> Solution:
    """Sweep from a warm start until the precision that the regressions imply is optimal."""
    regressions, dual = np.empty_like(sample), np.empty_like(sample)  # row j predicts node j from the others
    steps = np.empty((_MEMORY[1], *sample.shape), np.float32)
    _start(sample, weights, precision, covariance, dual, regressions, False)
    n_steps = 0
    target = tol  # for a sweep's largest change, below which optimality is worth checking
    change, care = 0.1, 0.05  # each lasso is solved to `care` times the last sweep's `change`
    for done in range(_MAX_SWEEPS):
        if n_steps == _MEMORY[done > 16]:
            dual = _extrapolate(sample, weights, dual, steps[:n_steps])
            n_steps = 0
        accuracy = care * max(change, target)
        step = steps[n_steps]
        n_steps += 1
        if not _sweep(sample, weights, dual, regressions, accuracy, step):
            # The start was too far outside the constraints, or a lasso too rough.
            _start(sample, weights, precision, covariance, dual, regressions, True)
            change, care = 0.1, care / 3
            n_steps = 0
        elif (change := float(max(step.max(), -step.min()))) <= target and accuracy <= target:
            found = _precision(dual, regressions)
            inverted = invert(found)
            error = np.inf if inverted is None else violation(sample, weights, found, inverted[0])
            if inverted is not None and error <= tol:
                return Solution(found, *inverted)
            target = max(change, accuracy) * max(tol / error / 2, 0.01)
        if min(target, care) < 1e-15:  # rounding allows no better
            break
    return _salvage(_precision(dual, regressions))


@kernel
def _start(
    sample: np.ndarray,
    weights: np.ndarray,
    precision: np.ndarray,
    covariance: np.ndarray,
    dual: np.ndarray,
    regressions: np.ndarray,
    cautious: bool,
) -> None:
    """Fill `dual` and `regressions` from an earlier solution, rescaled to the sample's variances.

    If `cautious`, move toward the sample until the constraints hold. From there exact sweeps stay definite.
    """
    p, share = len(sample), 1.0
    ratio = np.empty(p)
    for j in range(p):
        ratio[j] = np.sqrt(sample[j, j] / covariance[j, j])
    for j in range(p if cautious else 0):
        for k in range(j):
            gap = abs(covariance[j, k] * ratio[j] * ratio[k] - sample[j, k])
            if share * gap > weights[j, k]:
                share = weights[j, k] / gap
    for j in range(p):
        for k in range(p):
            dual[j, k] = sample[j, k] + share * (covariance[j, k] * ratio[j] * ratio[k] - sample[j, k])
            regressions[j, k] = -precision[j, k] / precision[j, j]
        regressions[j, j] = 0.0


def _extrapolate(sample: np.ndarray, weights: np.ndarray, dual: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Where the last `steps` are heading (Anderson 1965), within the constraints, if that is definite."""
    flat = steps.reshape(len(steps), -1)
    products = np.array([flat @ step for step in flat], float)
    if not products.any():
        return dual
    shares = np.linalg.solve(products / products.trace() + 1e-7 * np.eye(len(flat)), np.ones(len(flat)))
    undone = (np.cumsum(shares / shares.sum())[:-1].astype(flat.dtype) @ flat[1:]).reshape(dual.shape)
    guess = dual - (undone + undone.T)
    guess -= sample
    np.add(sample, guess.clip(-weights, weights, out=guess), out=guess)
    return guess if log_det(guess) > -np.inf else dual


def _salvage(precision: np.ndarray) -> Solution:
    """An unfinished estimate, with its diagonal raised as far as is needed to make it definite."""
    precision = np.nan_to_num(precision, posinf=0.0, neginf=0.0)
    raised = 1e-9
    while (inverted := invert(precision)) is None:
        np.fill_diagonal(precision, np.maximum(np.diag(precision), 1.0) * (1 + raised))
        raised *= 10
    return Solution(precision, *inverted, converged=False)


@kernel
def _sweep(
    sample: np.ndarray,
    weights: np.ndarray,
    dual: np.ndarray,
    regressions: np.ndarray,
    tol: float,
    step: np.ndarray,
) -> bool:
    """Update every column of `dual`, which in all changes by ``step + step.T``.

    Returns False, and stops, if `dual` would no longer be positive definite.
    """
    p = len(sample)
    column, excess, active = np.empty(p), np.empty(p), np.empty(p, np.int64)
    for j in range(p):
        coef, size = regressions[j], 0
        for k in range(p):
            active[size] = k
            size += (coef[k] != 0) | (regressions[k, j] != 0)  # an edge has two ends
        while True:
            _regress(dual, sample[j], weights[j], coef, active[:size], tol)
            _predict(dual, coef, active[:size], column)
            for k in range(p):
                excess[k] = abs(sample[j, k] - column[k]) - weights[j, k]
            excess[j] = 0.0
            grown = _admit(excess, active, size, tol)
            if grown == size:
                break
            size = grown
        explained = 0.0
        for a in range(size):
            explained += coef[active[a]] * column[active[a]]
        if not explained < dual[j, j]:
            return False
        column[j] = dual[j, j]
        for k in range(p):
            step[j, k] = column[k] - dual[j, k]
            dual[j, k] = column[k]
        for k in range(p):
            dual[k, j] = column[k]
    return True


@inner_kernel
def _regress(
    dual: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    coef: np.ndarray,
    active: np.ndarray,
    tol: float,
) -> None:
    """One column's lasso, among the `active` nodes."""
    size = len(active)
    gram, vectors = np.empty((size, size)), np.empty((3, size))
    gradient, own_coef, own_weights = vectors[0], vectors[1], vectors[2]
    for a in range(size):
        own_coef[a], own_weights[a] = coef[active[a]], weights[active[a]]
    for a in range(size):
        k, fitted = active[a], 0.0
        for b in range(size):
            gram[a, b] = dual[k, np.uint64(active[b])]
            fitted += gram[a, b] * own_coef[b]
        gradient[a] = target[k] - fitted
    weighted_lasso(gram, gradient, own_coef, own_weights, tol, np.int64(_MAX_SWEEPS))
    for a in range(size):
        coef[active[a]] = own_coef[a]


@leaf_kernel
def _predict(dual: np.ndarray, coef: np.ndarray, active: np.ndarray, column: np.ndarray) -> None:
    """``column = coef @ dual``, four rows to each writing of the sums."""
    for i in range(len(column)):
        column[i] = 0.0
    last = len(active) - 1
    for a in range(0, last + 1, 4):
        k0, k1 = active[a], active[min(a + 1, last)]
        k2, k3 = active[min(a + 2, last)], active[min(a + 3, last)]
        c0, c1, c2, c3 = coef[k0], coef[k1] * (k1 != k0), coef[k2] * (k2 != k1), coef[k3] * (k3 != k2)
        row0, row1, row2, row3 = dual[k0], dual[k1], dual[k2], dual[k3]
        for i in range(len(column)):
            column[i] += c0 * row0[i] + c1 * row1[i] + c2 * row2[i] + c3 * row3[i]


@leaf_kernel
def _admit(excess: np.ndarray, active: np.ndarray, size: int, tol: float) -> int:
    """Append to `active` the nodes that most exceed their constraint, and return its new size.

    Early on nearly every node may exceed it, though a few of them will explain the rest.
    """
    for a in range(size):
        excess[active[a]] = 0.0
    cutoff, bar = np.inf, tol
    for _ in range(4):  # each round keeps those above the mean of the last
        count, total = 0.0, 0.0
        for k in range(len(excess)):
            over = 1.0 if excess[k] > bar else 0.0
            count, total = count + over, total + over * max(excess[k], 0.0)
        if count:
            cutoff, bar = bar, total / count
        if count <= size + 16:
            break
    if cutoff == np.inf:
        return size
    for k in range(len(excess)):
        if excess[k] > cutoff:
            active[size] = k
            size += 1
    return size


@kernel
def _precision(dual: np.ndarray, regressions: np.ndarray) -> np.ndarray:
    """The symmetric matrix that the regressions imply. An edge needs both of its ends."""
    p = len(dual)
    precision = np.zeros((p, p))
    for j in range(p):
        explained = 0.0
        for k in range(p):
            explained += regressions[j, k] * dual[j, k]
        precision[j, j] = 1 / (dual[j, j] - explained)
        for k in range(j):
            if regressions[j, k] != 0 and regressions[k, j] != 0:
                both = regressions[j, k] * precision[j, j] + regressions[k, j] * precision[k, k]
                precision[j, k] = precision[k, j] = -both / 2
    return precision
