"""A first guess at the graph: a stepwise regression of each node on the others.

The lasso is a poor start where nodes are tightly bound, as it joins the neighbours of a hub to each other
and EM then keeps those edges. Likelihood ratios do not depend on how tight the bonds are.
"""

import numpy as np

from bayesreg.compiled import kernel, leaf_kernel
from bayesreg.graph.problem import GraphProblem

_MAX_NEIGHBOURS = 40


def neighbourhoods(problem: GraphProblem, bar: float | None = None) -> np.ndarray:
    """Row `j` estimates row `j` of the precision from the nodes whose squared z-score exceeds `bar`.

    By default that is so high that a false edge anywhere is unlikely.
    """
    sample, p = problem.sample, problem.n_nodes
    limit = int(min(p - 1, problem.dof / 2, _MAX_NEIGHBOURS))
    bars = np.full(p, 4 * np.log(p) + 2 if bar is None else bar)
    # A node that many others have chosen is the likelier neighbour, in proportion to their number.
    chosen = np.count_nonzero(_regress_all(sample, problem.dof, bars, limit), axis=0)
    bars = np.maximum(bars - 2 * np.log(chosen / chosen.mean()).clip(0), bars / 2)
    return _regress_all(sample, problem.dof, bars, limit)


def _regress_all(sample: np.ndarray, dof: float, bars: np.ndarray, limit: int) -> np.ndarray:
    return np.array([_stepwise(sample, dof, bars, limit, j) for j in range(len(sample))])


@kernel
def _stepwise(sample: np.ndarray, dof: float, bars: np.ndarray, limit: int, j: int) -> np.ndarray:
    """Add the best node, or else put the best node in place of a member, until neither gains.

    Every gain is in twice the log-likelihood, less the bars of the members.
    """
    p = len(sample)
    members, basis = np.empty(limit + 1, np.int64), np.empty((limit + 1, p))
    variance, covariance = np.empty(p), np.empty(p)  # of every node, and with j, given the members
    size = settled = j - j  # zero, but not a literal, for which numba would compile the helpers twice
    _project_all(sample, j, members, size, basis, variance, covariance)
    for _ in range(4 * limit * limit + 1):
        best = _best_newcomer(j, dof, bars, variance, covariance) if size < limit else -1
        if best >= 0:
            members[size] = best
            _project(sample, j, members, size, basis, variance, covariance)
            size, settled = size + 1, 0
        elif settled < size:  # the oldest member gives up its seat, and competes for the last one
            oldest = members[0]
            for a in range(size - 1):
                members[a] = members[a + 1]
            _project_all(sample, j, members, size - 1, basis, variance, covariance)
            members[size - 1] = best = _best_newcomer(j, dof, bars, variance, covariance)
            if best >= 0:
                _project(sample, j, members, size - 1, basis, variance, covariance)
            size -= best < 0
            settled = settled + 1 if best == oldest else 0
        else:
            break

    row = np.zeros(p)
    row[j] = 1 / variance[j]
    for a in range(size - 1, -1, -1):  # back-substitution
        total = basis[a, j] * row[j]
        for b in range(a + 1, size):
            total += basis[a, members[b]] * row[members[b]]
        row[members[a]] = -total / basis[a, members[a]]
    return row


@leaf_kernel
def _best_newcomer(j: int, dof: float, bars: np.ndarray, variance: np.ndarray, covariance: np.ndarray) -> int:
    best, largest = -1, 0.0
    for k in range(len(bars)):
        explained = covariance[k] ** 2 / variance[k] if variance[k] > 1e-9 and k != j else 0.0
        odds = explained / max(variance[j] - explained, 1e-12)
        if dof * odds > bars[k] + largest:  # a bound that spares most logarithms
            gain = dof * np.log1p(odds) - bars[k]
            if gain > largest:
                best, largest = k, gain
    return best


@leaf_kernel
def _project_all(
    sample: np.ndarray,
    j: int,
    members: np.ndarray,
    size: int,
    basis: np.ndarray,
    variance: np.ndarray,
    covariance: np.ndarray,
) -> None:
    for k in range(len(sample)):
        variance[k], covariance[k] = sample[k, k], sample[j, k]
    for seat in range(size):
        _project(sample, j, members, seat, basis, variance, covariance)


@leaf_kernel
def _project(
    sample: np.ndarray,
    j: int,
    members: np.ndarray,
    seat: int,
    basis: np.ndarray,
    variance: np.ndarray,
    covariance: np.ndarray,
) -> None:
    """Condition on the member in `seat`: one more row of a Cholesky factor."""
    member, row = members[seat], basis[seat]
    scale = 1 / np.sqrt(variance[member])
    for k in range(len(row)):
        row[k] = scale * sample[member, k]
    for a in range(seat):
        overlap = scale * basis[a, member]
        for k in range(len(row)):
            row[k] -= overlap * basis[a, k]
    along = row[j]
    for k in range(len(row)):
        variance[k] -= row[k] * row[k]
        covariance[k] -= along * row[k]
