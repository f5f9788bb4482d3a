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
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the `outside` columns that should not have been left at zero.

    Each row of `scores` is one rung's negative gradient in the linear predictor. `known` is an earlier
    score with its gradient. Returns the last rung's gradient, some columns, and for each rung how far
    their gradients are past their gates. No other column is past its gate on any rung.
    """
    count = len(scores)
    anchors = scores[sorted({(count - 1) // 3, 2 * (count - 1) // 3, count - 1})]
    gradients = design.correlate(anchors)
    basis, products = np.concatenate([known[0][None], anchors]), np.concatenate([known[1][None], gradients])

    inverse_weights = np.divide(
        1.0, design.weights, out=np.zeros(len(design.weights)), where=design.weights > 0
    )
    dual = basis * inverse_weights
    metric = dual @ basis.T
    metric.flat[:: len(basis) + 1] += 1e-12 * metric.diagonal() + 1e-300  # any coordinates give a valid bound
    coordinates = np.linalg.solve(metric, dual @ scores.T)
    remainder = scores - coordinates.T @ basis
    slack = np.sqrt(np.square(remainder, out=remainder) @ inverse_weights) - rungs.tolerance[:count]

    gates = np.ascontiguousarray(rungs.gates[:count].T)
    suspects = np.flatnonzero(_may_violate(coordinates, products, slack, gates, features, outside))
    limit = gates[features.kind[suspects]].T * features.factor[suspects]
    limit += np.outer(rungs.tolerance[:count], features.size[suspects])
    return gradients[-1], suspects, np.abs(design.correlate(scores, suspects)) / limit - 1


@kernel
def _may_violate(
    coordinates: np.ndarray,
    products: np.ndarray,
    slack: np.ndarray,
    gates: np.ndarray,
    features: Features,
    outside: np.ndarray,
) -> np.ndarray:
    found, estimate = outside.copy(), np.empty(len(slack))
    for j in range(len(outside)):
        if outside[j]:
            for rung in range(len(slack)):
                estimate[rung] = coordinates[0, rung] * products[0, j]
            for a in range(1, len(products)):
                for rung in range(len(slack)):
                    estimate[rung] += coordinates[a, rung] * products[a, j]
            size, factor, kind, count = features.size[j], features.factor[j], features.kind[j], 0
            for rung in range(len(slack)):
                count += abs(estimate[rung]) + size * slack[rung] > factor * gates[kind, rung]
            found[j] = count > 0
    return found
