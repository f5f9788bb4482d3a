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


class _Watch(NamedTuple):
    """A column's gradient is at most its `bound` plus its size times the distance `travelled`."""

    bound: np.ndarray
    due: np.ndarray
    score: np.ndarray  # when last seen
    inverse_weights: np.ndarray
    travelled: np.ndarray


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
    total = len(features.size)
    watch = _Watch(
        np.empty(total), np.empty(total, np.uint32), core.score.copy(), inverse_weights, np.zeros(1)
    )
    for j in range(total):
        watch.bound[j] = np.inf
    for a in range(size):
        watch.bound[core.members[a]] = -np.inf
    sweeps = 0
    for rung in range(len(coefs)):
        if rung >= 2 and rungs.concavity[rung] == 0:  # only the lasso's path is smooth enough to extrapolate
            for a in range(len(core.coef)):
                change = 0.97 * (coefs[rung - 1, a] - coefs[rung - 2, a])
                core.guess[a] += change if core.coef[a] * (core.coef[a] + change) > 0 else 0.0
        at_rest = missed = True
        while at_rest and missed:
            in_use = Core(core.columns, core.members[:size], core.coef, core.guess, core.score)
            shrinkage, tolerance = _shrinkage(rungs, features, rung, in_use.members), rungs.tolerance[rung]
            losses[rung], used, at_rest = settle(kind, in_use, shrinkage, tolerance, budget - sweeps)
            sweeps += used
            size, missed = _admit(watch, core, size, rungs, features, rung)
            at_rest &= not (missed and size == len(in_use.members))  # the core is full
        for a in range(len(core.coef)):
            coefs[rung, a] = core.coef[a]
        for i in range(len(core.score)):
            scores[rung, i] = core.score[i]
        if not at_rest:
            return rung, sweeps, size
    return len(coefs), sweeps, size


@leaf_kernel
def _admit(
    watch: _Watch, core: Core, size: int, rungs: Rungs, features: Features, rung: int
) -> tuple[int, bool]:
    """Add columns to the core. Returns its size, and whether any was past its gate on this rung.

    Columns join by the next rung's gate, which saves most rungs a second round.
    """
    step = total = 0.0
    for i in range(len(core.score)):
        step += (core.score[i] - watch.score[i]) ** 2 * watch.inverse_weights[i]
        total += core.score[i]
        watch.score[i] = core.score[i]
    watch.travelled[0] += np.sqrt(step)
    travelled, ahead = watch.travelled[0], min(rung + 1, len(rungs.gates) - 1)

    count = np.uint64(0)
    for j in range(len(watch.bound)):  # listed first, with no branch to mispredict
        gate = min(rungs.gates[rung, features.kind[j]], rungs.gates[ahead, features.kind[j]])
        watch.due[count] = j
        count += np.uint64(watch.bound[j] + features.size[j] * travelled > gate * features.factor[j])
    missed = False
    for j in watch.due[:count]:
        gradient = abs(dot(core.columns, j, core.score) - core.columns.shift[j] * total)
        watch.bound[j] = gradient - features.size[j] * travelled
        kind, factor = features.kind[j], features.factor[j]
        past = gradient > rungs.gates[rung, kind] * factor + rungs.tolerance[rung] * features.size[j]
        missed |= past
        if (past or gradient > rungs.gates[ahead, kind] * factor) and size < len(core.members):
            core.members[size], watch.bound[j], size = j, -np.inf, size + 1
    return size, missed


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
