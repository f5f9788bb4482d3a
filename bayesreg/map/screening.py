"""Checking a run of solutions against every column, in one pass over X.

The gradients of neighbouring solutions nearly lie in a space of three or four dimensions. One pass gives
each column's product with a basis of that space, and Cauchy-Schwarz bounds what is left. Only the few
columns whose bound reaches their gate need their gradients computed exactly.
"""

import numpy as np

from bayesreg.compiled import kernel
from bayesreg.design import Design
from bayesreg.map.rungs import Features, Rungs


def screen(
    design: Design,
    scores: np.ndarray,
    known: tuple[np.ndarray, np.ndarray],
    rungs: Rungs,
    features: Features,
    outside: np.ndarray,
    inverse_weights: np.ndarray,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Find the `outside` columns that should not have been left at zero.

    Each row of `scores` is one rung's negative gradient in the linear predictor. `known` is an earlier
    score with its gradient. Returns the last rung's gradient, how many rungs pass before one fails, and
    the columns past their gates on any rung, most urgent first.
    """
    count, gates = len(scores), np.ascontiguousarray(rungs.gates[: len(scores)].T)
    anchors = sorted({(count - 1) // 3, 2 * (count - 1) // 3, count - 1})
    gradients = design.correlate(scores[anchors])
    basis, products = (
        np.concatenate([known[0][None], scores[anchors]]),
        np.concatenate([known[1][None], gradients]),
    )

    dual = basis * inverse_weights
    metric = dual @ basis.T
    metric.flat[:: len(basis) + 1] += 1e-12 * metric.diagonal() + 1e-300  # any coordinates give a valid bound
    coordinates = np.linalg.solve(metric, dual @ scores.T)
    remainder = scores - coordinates.T @ basis
    slack = np.sqrt(np.square(remainder, out=remainder) @ inverse_weights) - rungs.tolerance[:count]
    doubted = _first_doubt(coordinates, products, slack, gates, features, outside)

    # Doubts multiply after a rung has failed, so they are settled a few rungs at a time.
    urgent, good = np.empty(0, np.intp), 0
    while good < count and len(urgent) == 0:
        stop = count if np.count_nonzero(doubted < count) < len(doubted) / 8 else min(good + 8, count)
        suspects, part = (doubted < stop).nonzero()[0], slice(good, stop)
        limit = gates[features.kind[suspects], part].T * features.factor[suspects]
        limit += np.outer(rungs.tolerance[part], features.size[suspects])
        excess = np.abs(design.correlate(scores[part], suspects)) / limit
        guilty = (excess > 1).any(axis=0).nonzero()[0]
        first = (excess[:, guilty] > 1).argmax(axis=0)
        urgent = suspects[guilty[np.lexsort([-excess[first, guilty], first])]]
        good += int(first.min(initial=stop - good))
    return gradients[-1], good, urgent


class Forecast:
    """Predicts each column's gradient over its gate on a coming rung, from the last two seen."""

    def __init__(
        self, gradient: np.ndarray, gates: np.ndarray, features: Features, eligible: np.ndarray
    ) -> None:
        self._gates, self._kind, self._excluded = np.maximum(gates, 1e-100), features.kind, ~eligible
        self._scale = np.divide(1, features.factor, out=np.zeros(len(eligible)), where=features.factor > 0)
        self._seen = [(-1, gradient * self._scale)]
        self.urgent = np.empty(0, np.intp)

    def observe(self, rung: int, gradient: np.ndarray, urgent: np.ndarray) -> None:
        earlier = [seen for seen in self._seen if seen[0] < rung]
        self._seen, self.urgent = [*earlier[-1:], (rung, gradient * self._scale)], urgent

    def nearness(self, rung: int) -> np.ndarray:
        """Above 1 for a column that is expected to enter, and negative for one that may not."""
        (before, earlier), (last, gradient) = self._seen[0], self._seen[-1]
        level = self._gates[:, 0]
        if last >= 0 and (span := level[last] - level[max(before, 0)]) < 0:
            # The lasso's gradients are piecewise linear in its penalty.
            gradient = gradient + (gradient - earlier) * min((level[rung] - level[last]) / span, 2.0)
        gates = self._gates[rung]
        nearness = np.abs(gradient) / (gates[0] if len(gates) == 1 else gates[self._kind])
        nearness[self._excluded] = -1.0
        return nearness


@kernel
def _first_doubt(
    coordinates: np.ndarray,
    products: np.ndarray,
    slack: np.ndarray,
    gates: np.ndarray,
    features: Features,
    outside: np.ndarray,
) -> np.ndarray:
    """For each column, the first rung on which its bound passes its gate, or the number of rungs."""
    found, estimate = np.empty(len(outside), np.intp), np.empty(len(slack))
    for j in range(len(outside)):
        found[j] = len(slack)
        if outside[j]:
            for rung in range(len(slack)):
                estimate[rung] = coordinates[0, rung] * products[0, j]
            for a in range(1, len(products)):
                for rung in range(len(slack)):
                    estimate[rung] += coordinates[a, rung] * products[a, j]
            size, factor, kind, first = features.size[j], features.factor[j], features.kind[j], len(slack)
            for rung in range(len(slack)):
                passes = abs(estimate[rung]) + size * slack[rung] > factor * gates[kind, rung]
                first = min(first, rung if passes else len(slack))
            found[j] = first
    return found
