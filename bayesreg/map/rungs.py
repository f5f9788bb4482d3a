"""The kernel that solves a run of penalties on one working set, each from the solution before it.

Descent runs on a core: the columns that have come near to entering. The rest are only watched. A column's
gradient cannot change faster than the residuals do, so it is looked at only when it could have caught up.
"""

from typing import Any, NamedTuple

import numpy as np

from bayesreg.columns import dot
from bayesreg.compiled import inner_kernel, kernel, leaf_kernel
from bayesreg.map.cores import Core, settle
from bayesreg.map.descent import Shrinkage


class Rungs(NamedTuple):
    """A run of penalties, one to a row."""

    formula: int
    params: np.ndarray
    concavity: np.ndarray
    strength: np.ndarray
    gates: np.ndarray  # a column for each kind of feature
    tolerance: np.ndarray


class Features(NamedTuple):
    """What sets one column's penalty apart from another's."""

    factor: np.ndarray
    kind: np.ndarray  # columns of a kind have nearly the same ratio of factor to curvature
    size: np.ndarray  # root mean square
    stiffness: np.ndarray


@kernel
def climb(
    kind: Any,
    core: Core,
    size: int,
    inverse_weights: np.ndarray,
    rungs: Rungs,
    features: Features,
    budget: int,
    coefs: np.ndarray,
    scores: np.ndarray,
    losses: np.ndarray,
) -> tuple[int, int, int]:
    """Fill the rows of the last three arrays, until the `budget` of sweeps is spent or the core is full.

    The core's first `size` members are in use. Returns how many rows are solved, the sweeps used and the
    core's new size. The next row holds the progress on its rung.
    """
    # A watched column's gradient is at most its `bound` plus its size times the distance travelled.
    bound, due = np.empty(len(features.size)), np.empty(len(features.size) + 1, np.uint32)
    for j in range(len(bound)):
        bound[j] = np.inf
    for a in range(size):
        bound[core.members[a]] = -np.inf
    travelled, seen, sweeps = 0.0, core.score.copy(), 0
    for rung in range(len(coefs)):
        if rung >= 2 and rungs.concavity[rung] == 0:  # only the lasso's path is smooth enough to extrapolate
            for a in range(len(core.coef)):
                change = 0.97 * (coefs[rung - 1, a] - coefs[rung - 2, a])
                core.guess[a] += change if core.coef[a] * (core.coef[a] + change) > 0 else 0.0
        at_rest = missed = True
        while at_rest and missed:
            in_use = Core(core.columns, core.members[:size], core.coef, core.guess, core.score)
            shrinkage = _shrinkage(rungs, features, rung, in_use.members)
            losses[rung], used, at_rest = settle(
                kind, in_use, shrinkage, rungs.tolerance[rung], budget - sweeps
            )
            sweeps, step, total = sweeps + used, 0.0, 0.0
            for i in range(len(seen)):
                step, total = (
                    step + (core.score[i] - seen[i]) ** 2 * inverse_weights[i],
                    total + core.score[i],
                )
                seen[i] = core.score[i]
            travelled += np.sqrt(step)

            # Columns join by the next rung's gate, which saves most rungs a second round.
            gates, ahead = rungs.gates[rung], rungs.gates[min(rung + 1, len(coefs) - 1)]
            count, missed = _due(bound, travelled, gates, ahead, features, due), False
            for j in due[:count]:
                gradient = abs(dot(core.columns, j, core.score) - core.columns.shift[j] * total)
                bound[j] = gradient - features.size[j] * travelled
                limit = (
                    gates[features.kind[j]] * features.factor[j] + rungs.tolerance[rung] * features.size[j]
                )
                if gradient > min(limit, ahead[features.kind[j]] * features.factor[j]):
                    missed |= gradient > limit
                    if size < len(core.members):
                        core.members[size], bound[j], size = j, -np.inf, size + 1
            at_rest &= not (missed and size == len(in_use.members))
        for a in range(len(core.coef)):
            coefs[rung, a] = core.coef[a]
        for i in range(len(seen)):
            scores[rung, i] = seen[i]
        if not at_rest:
            return rung, sweeps, size
    return len(coefs), sweeps, size


@leaf_kernel
def _due(
    bound: np.ndarray,
    travelled: float,
    gates: np.ndarray,
    ahead: np.ndarray,
    features: Features,
    due: np.ndarray,
) -> Any:
    """List the columns that could have reached either gate, without a branch to mispredict."""
    count = np.uint64(0)
    for j in range(len(bound)):
        kind = features.kind[j]
        due[count] = j
        count += np.uint64(
            bound[j] + features.size[j] * travelled > min(gates[kind], ahead[kind]) * features.factor[j]
        )
    return count


@inner_kernel
def _shrinkage(rungs: Rungs, features: Features, rung: int, members: np.ndarray) -> Shrinkage:
    terms = np.empty((4, len(members)))
    for a, j in enumerate(members):
        terms[0, a] = rungs.strength[rung] * features.factor[j]
        terms[1, a] = rungs.gates[rung, features.kind[j]] * features.factor[j]
        terms[2, a] = rungs.tolerance[rung] * features.size[j]
        terms[3, a] = features.stiffness[j]
    return Shrinkage(
        rungs.formula, rungs.params[rung], rungs.concavity[rung], terms[0], terms[1], terms[2], terms[3]
    )
