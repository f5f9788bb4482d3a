"""Checking solutions against every column, in one pass over X or in none.

The gradients of neighbouring solutions nearly lie in a space of a few dimensions. One pass gives
each column's product with a basis of that space, and Cauchy-Schwarz bounds what is left. Only the few
columns whose bound reaches their gate need their gradients computed exactly.

A `score` is the negative gradient in the linear predictor, with an entry for each row.
"""

from typing import NamedTuple

import numpy as np

from bayesreg.compiled import kernel
from bayesreg.design import Design
from bayesreg.map.rungs import Features, Rungs

CACHED_ENTRIES = 400_000  # of X that fit in cache, where a pass costs less than avoiding it
_NEAR = 0.4  # of a gate. A score this near the basis leaves only a few columns in a hundred in doubt


class Verdict(NamedTuple):
    passed: int  # rungs, before the first that fails
    urgent: np.ndarray  # the columns past their gates on any rung, the most urgent first
    gradient: np.ndarray  # on the last rung, perhaps only estimated


class Screen:
    """Remembers the first score and the latest few, with every column's `products` with them."""

    def __init__(self, design: Design, inverse_weights: np.ndarray) -> None:
        self._design, self._inverse_weights = design, inverse_weights
        # As many columns as can be picked out for much less than the cost of a pass.
        self._few = design.shape[1] / (6 if design.is_sparse or design.X.flags.f_contiguous else 20)
        self._basis, self._products = np.empty((0, design.shape[0])), np.empty((0, design.shape[1]))

    def gradient(self, score: np.ndarray, limits: np.ndarray | None = None) -> np.ndarray:
        """Every column's gradient. One that is certainly within its `limits` may be only an estimate."""
        if limits is not None:
            if self._design.X.size <= CACHED_ENTRIES:
                return self._design.correlate(score)
            estimate, suspects = self._estimate(score, limits)
            if len(suspects) < self._few:
                estimate[suspects] = self._design.correlate(score, suspects)
                return estimate
        return self._measure(score)

    def judge(self, scores: np.ndarray, rungs: Rungs, features: Features, outside: np.ndarray) -> Verdict:
        """Find the `outside` columns that should not have been left at zero. `scores` has a row to a rung."""
        count, gates = len(scores), np.ascontiguousarray(rungs.gates[: len(scores)].T)
        limits = np.where(outside, gates[:, -1].take(features.kind) * features.factor, np.inf)
        gradient, suspects = self._estimate(scores[-1], limits)
        if len(suspects) >= self._few or count > 10:  # the last rung cannot speak for a long run
            typical = np.mean(features.factor[outside] / features.size[outside])
            sizes = np.maximum(typical * gates[0], rungs.tolerance[:count])
            gradient = self._measure(self._directions(scores, sizes))[-1]
        coordinates, distances = self._project(scores)
        slack = distances - rungs.tolerance[:count]
        doubted = _first_doubt(coordinates, self._products, slack, gates, features, outside)

        # Doubts multiply after a rung has failed, so they are settled a few rungs at a time.
        urgent, good = np.empty(0, np.intp), 0
        while good < count and len(urgent) == 0:
            stop = count if np.count_nonzero(doubted < count) < len(doubted) / 8 else min(good + 8, count)
            suspects, part = (doubted < stop).nonzero()[0], slice(good, stop)
            limit = gates[features.kind[suspects], part].T * features.factor[suspects]
            limit += np.outer(rungs.tolerance[part], features.size[suspects])
            excess = np.abs(self._design.correlate(scores[part], suspects)) / limit
            guilty = (excess > 1).any(axis=0).nonzero()[0]
            first = (excess[:, guilty] > 1).argmax(axis=0)
            urgent = suspects[guilty[np.lexsort([-excess[first, guilty], first])]]
            good += int(first.min(initial=stop - good))
        return Verdict(good, urgent, gradient)

    def _directions(self, scores: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Vectors that bring each score near the basis, for its gate's size. The last is the last score.

        A smooth path needs three. One that jumps needs more, and a pass takes them three at a time.
        """
        if len(scores) <= 3:
            return scores
        rest = (
            self._split(scores, np.concatenate([self._basis[self._lasting], scores[-1:]]))[1] / sizes[:, None]
        )
        squares, mixes = np.linalg.eigh(rest * self._inverse_weights @ rest.T)
        left = np.cumsum(mixes**2 * squares, axis=1).max(axis=0)[::-1]  # beyond each number of directions
        count = next((k for k in (2, 5, 8) if k >= len(left) or left[k] < _NEAR**2), 11)
        return np.concatenate([mixes[:, -count:].T @ rest, scores[-1:]])

    @property
    def _lasting(self) -> list[int]:
        """The members of the basis that outlast a new pass."""
        return sorted({0, len(self._basis) - 1}) if len(self._basis) else []

    def _measure(self, scores: np.ndarray) -> np.ndarray:
        products, kept = self._design.correlate(scores), self._lasting
        self._basis = np.concatenate([self._basis[kept], np.atleast_2d(scores)])
        self._products = np.concatenate([self._products[kept], np.atleast_2d(products)])
        return products

    def _split(self, scores: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each score's coordinates in `basis`, and what they leave of it."""
        dual = basis * self._inverse_weights
        metric = dual @ basis.T
        metric.flat[:: len(dual) + 1] += 1e-12 * metric.diagonal() + 1e-300  # any coordinates give a bound
        coordinates = np.linalg.solve(metric, dual @ scores.T)
        return coordinates, scores - coordinates.T @ basis

    def _project(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each score's coordinates in the basis, and its distance from there."""
        coordinates, rest = self._split(scores, self._basis)
        return coordinates, np.sqrt(np.square(rest, out=rest) @ self._inverse_weights)

    def _estimate(self, score: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Every column's estimated gradient, and the columns that could be beyond their limits."""
        coordinates, distance = self._project(score[None])
        estimate = coordinates[:, 0] @ self._products
        return estimate, np.flatnonzero(
            np.abs(estimate) + np.sqrt(self._design.mean_square) * distance > limits
        )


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
