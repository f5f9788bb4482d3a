"""EM over the latent scales, for regressions and graphs alike.

The E-step sets each weight to the penalty's slope, which for a prior is ``E[1/v | coef]``. The M-step is
a weighted lasso. For a penalty the same loop is multi-stage convex relaxation (Zhang 2010), also called
local linear approximation (Zou and Li 2008). The tangent lies above a concave penalty, so no stage can
worsen the objective.
"""

from collections.abc import Callable

import numpy as np


def expectation_maximization(
    weights: np.ndarray,
    maximize: Callable[[np.ndarray], None],
    expect: Callable[[], tuple[np.ndarray, float]],
    tolerance: float | np.ndarray,
    max_stages: int,
) -> tuple[list[float], bool]:
    """Alternate the two steps, from the lasso with the given `weights`.

    `maximize` solves the weighted lasso and keeps the solution. `expect` returns the next weights and
    the objective there. The change in the weights is that solution's violation of optimality, so the
    loop ends when it is within `tolerance`. Returns each stage's objective, and whether that happened.
    """
    objectives = []
    for _ in range(max_stages):
        maximize(weights)
        previous, (weights, objective) = weights, expect()
        objectives.append(objective)
        with np.errstate(invalid="ignore"):  # an infinite weight that stays infinite has not changed
            if not np.any(np.abs(weights - previous) > tolerance):
                return objectives, True
    return objectives, False
