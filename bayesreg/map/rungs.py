"""The kernel that solves a run of penalties on one working set, each from the solution before it.

Descent runs on a core: the columns that have come near to entering. The rest are only watched. A column's
gradient cannot change faster than the residuals do, so it is looked at only when it could have caught up.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from bayesreg.columns import dot
from bayesreg.compiled import OPTIONS, inner_kernel, kernel, leaf_kernel
from bayesreg.map.cores import Core, GramCore, SparseCore, settle_gram, settle_sparse
from bayesreg.map.descent import Shrinkage
from bayesreg.map.newton import NewtonCore, settle_newton

_FAR = 1.2  # a gradient this many times its gate shows that the core is still far from the solution's


class Rungs(NamedTuple):
    """A run of penalties, one to a row."""

    formula: int
    params: np.ndarray
    concavity: np.ndarray
    strength: np.ndarray
    gates: np.ndarray  # a column for each kind of feature
    tolerance: np.ndarray

    def between(self, start: int, stop: int) -> "Rungs":
        return Rungs(self.formula, *(field[start:stop] for field in self[1:]))


class Features(NamedTuple):
    """What sets one column's penalty apart from another's."""

    factor: np.ndarray
    kind: np.ndarray  # columns of a kind have nearly the same ratio of factor to curvature
    size: np.ndarray  # root mean square
    stiffness: np.ndarray


class _Watch(NamedTuple):
    """A column's gradient is at most ``scale * (bound + size * travelled)``. `meter` has the scalars."""

    bound: np.ndarray
    due: np.ndarray
    gradient: np.ndarray  # of those that are due
    score: np.ndarray  # when last seen
    meter: np.ndarray


def settle(kind: Any, core: Core, shrinkage: Shrinkage, tolerance: float, budget: int) -> Any:
    """In a kernel: bring `core` to rest, in the way that its `kind` calls for."""
    raise NotImplementedError


@overload(settle, jit_options=OPTIONS, strict=False)
def _settle(kind: Any, core: Any, shrinkage: Any, tolerance: Any, budget: Any) -> Any:
    return {GramCore: settle_gram, SparseCore: settle_sparse, NewtonCore: settle_newton}[kind.instance_class]


@kernel
def climb(
    kind: Any,
    core: Core,
    size: int,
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
    due = np.empty(total, np.uint32)
    watch = _Watch(np.empty(total), due, np.empty(total), core.score.copy(), np.empty(2))
    watch.meter[0], watch.meter[1] = 1.0, 0.0
    for j in range(total):
        watch.bound[j] = np.inf
    for a in range(size):
        watch.bound[core.members[a]] = -np.inf
    sweeps = 0
    for rung in range(len(coefs)):
        if rung >= 2 and rungs.concavity[rung] == 0:  # only the lasso's path is smooth enough
            _extrapolate(core, coefs[rung - 2], rungs.strength[rung - 2 : rung + 1])
        at_rest, missed, slack = True, True, 0.0
        while at_rest and missed:
            in_use = Core(core.columns, core.members[:size], *core[2:])
            tolerance = max(rungs.tolerance[rung], slack)
            shrinkage = _shrinkage(rungs, features, rung, in_use.members, tolerance)
            losses[rung], used, at_rest = settle(kind, in_use, shrinkage, tolerance, budget - sweeps)
            sweeps += used
            size, missed, slack = _admit(watch, core, size, rungs, features, rung)
            at_rest &= not (missed and size == len(in_use.members))  # the core is full
            missed |= tolerance > rungs.tolerance[rung]
        for a in range(len(core.coef)):
            coefs[rung, a] = core.coef[a]
        for i in range(len(core.score)):
            scores[rung, i] = core.score[i]
        if not at_rest:
            return rung, sweeps, size
    return len(coefs), sweeps, size


@leaf_kernel
def _extrapolate(core: Core, earlier: np.ndarray, lams: np.ndarray) -> None:
    """Guess the solution at the last of three penalties, on the line through those at the other two."""
    reach = (lams[2] - lams[1]) / (lams[1] - lams[0])
    for a in range(len(core.coef) if 0 < reach < 2 else 0):
        change = reach * (core.coef[a] - earlier[a])
        core.guess[a] += change if core.coef[a] * (core.coef[a] + change) > 0 else 0.0


@leaf_kernel
def _admit(
    watch: _Watch, core: Core, size: int, rungs: Rungs, features: Features, rung: int
) -> tuple[int, bool, float]:
    """Add columns to the core, by the next rung's gate, which saves most rungs a second round.

    Returns its size, whether any was past its gate on this rung, and the violation that the next round
    may leave, being far from the last.
    """
    gates, ahead = rungs.gates[rung], rungs.gates[min(rung + 1, len(rungs.gates) - 1)]
    due = watch.due[: _look(watch, core, gates, ahead, features)]
    worst = excess = 0.0
    for a, j in enumerate(due):
        gate = gates[features.kind[j]] * features.factor[j]
        if gate > 0 and watch.gradient[a] > worst * gate:
            worst, excess = watch.gradient[a] / gate, (watch.gradient[a] - gate) / features.size[j]
    far = _FAR < worst < np.inf and rungs.concavity[rung] == 0
    # Lesser violations then wait a round, as they would on a path: the greater ones may explain them.
    missed, bar = False, (1 + worst) / 2 if far else 0.0
    for a, j in enumerate(due):
        gradient, kind, factor = watch.gradient[a], features.kind[j], features.factor[j]
        past = gradient > gates[kind] * factor + rungs.tolerance[rung] * features.size[j]
        missed |= past
        wanted = (past or gradient > ahead[kind] * factor) and gradient >= bar * gates[kind] * factor
        if wanted and size < len(core.members):
            core.members[size], watch.bound[j], size = j, -np.inf, size + 1
    return size, missed, 0.05 * excess if far else 0.0


@leaf_kernel
def _look(watch: _Watch, core: Core, gates: np.ndarray, ahead: np.ndarray, features: Features) -> Any:
    """List the columns that could have reached the lower of two gates, with their gradients. Count them."""
    total = _travel(watch, core)
    scale, travelled = watch.meter[0], watch.meter[1]
    bound, due, size, factor = watch.bound, watch.due, features.size, features.factor
    count, gate = np.uint64(0), min(gates[0], ahead[0]) / scale
    for j in range(len(bound)):  # listed first, with no branch to mispredict
        if len(gates) > 1:
            gate = min(gates[features.kind[j]], ahead[features.kind[j]]) / scale
        due[count] = j
        count += np.uint64(bound[j] + size[j] * travelled > gate * factor[j])
    for a, j in enumerate(due[:count]):
        watch.gradient[a] = abs(dot(core.columns, j, core.score) - core.columns.shift[j] * total)
        bound[j] = watch.gradient[a] / scale - size[j] * travelled
    return count


@leaf_kernel
def _travel(watch: _Watch, core: Core) -> float:
    """Account for the score's change since it was last seen, and return its sum.

    The part of that change which only shrinks the score shrinks every gradient with it.
    """
    overlap = length = step = total = 0.0
    for i in range(len(core.score)):
        overlap += core.score[i] * watch.score[i] * core.inverse_weights[i]
        length += watch.score[i] ** 2 * core.inverse_weights[i]
    shrinking = overlap / length if 0 < overlap < length and watch.meter[0] * overlap > 1e-6 * length else 1.0
    for i in range(len(core.score)):
        step += (core.score[i] - shrinking * watch.score[i]) ** 2 * core.inverse_weights[i]
        total += core.score[i]
        watch.score[i] = core.score[i]
    watch.meter[0] *= shrinking
    watch.meter[1] += np.sqrt(step) / watch.meter[0]
    return total


@inner_kernel
def _shrinkage(
    rungs: Rungs, features: Features, rung: int, members: np.ndarray, tolerance: float
) -> Shrinkage:
    terms = np.empty((4, len(members)))
    for a, j in enumerate(members):
        terms[0, a] = rungs.strength[rung] * features.factor[j]
        terms[1, a] = rungs.gates[rung, features.kind[j]] * features.factor[j]
        terms[2, a] = tolerance * features.size[j]
        terms[3, a] = features.stiffness[j]
    return Shrinkage(
        rungs.formula, rungs.params[rung], rungs.concavity[rung], terms[0], terms[1], terms[2], terms[3]
    )
