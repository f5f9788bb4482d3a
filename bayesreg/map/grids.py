"""Which ladders to climb: where a path begins, and how to reach one given penalty."""

from collections.abc import Callable
from functools import partial
from math import ceil, log

import numpy as np

from bayesreg.map.climber import PATH_TOLERANCE, Climber
from bayesreg.map.hyper import dial
from bayesreg.map.ladder import Ladder, Track
from bayesreg.map.objective import Objective
from bayesreg.priors.base import Penalty, Prior
from bayesreg.runtime import progress

ROUGH = 1e-3  # the tolerance for ladders that only lead to a mode, or choose among modes
_LEAP = 0.04  # how far below the empty model's penalty a lasso is quicker to solve directly than by a path
SATURATION = 1e-3  # the share of the null deviance below which the classes count as separated


def at_lam(penalty: Penalty, lam: float, strength: float) -> Penalty:
    """`penalty` with its dial set. A prior's scale is ``strength / lam``, as the lasso's would be."""
    name = dial(penalty)
    if name is None or name == "lam":
        return penalty.replace(lam=float(lam)) if name else penalty
    return penalty.replace(**{name: float(min(strength / lam, getattr(penalty, "slab_scale", np.inf)))})


def ladder_over(penalty: Penalty, lams: np.ndarray, strength: float) -> Ladder:
    """A rung for each of `lams`. For a prior with no scale to turn, they are its strengths."""
    if not isinstance(penalty, Prior):
        return Ladder.over_lam(penalty, lams)
    if dial(penalty) is None:
        return Ladder.of([penalty], lams)
    return Ladder.of([at_lam(penalty, lam, strength) for lam in lams], strength)


def largest_gradient(climber: Climber) -> float:
    """The least `lam` at which the lasso selects nothing, or 1 if none would select anything."""
    factor = climber.problem.penalty_factor
    return float((np.abs(climber.null_gradient) / np.where(factor > 0, factor, np.inf)).max()) or 1.0


def emptying_value(climber: Climber, ladder_at: Callable[[np.ndarray], Ladder]) -> float:
    """The least value of a dial that selects nothing. Thresholds are near powers of it, so secants do."""
    value, power, previous = largest_gradient(climber), 1.0, None
    for _ in range(30 if climber.null_gradient[climber.problem.shrunk].any() else 0):
        room = np.log(climber.headroom(ladder_at(np.array([value])))[0])
        if -1e-12 < room < 1e-6:
            break
        if previous is not None:
            power = np.clip((room - previous[1]) / np.log(value / previous[0]), 0.25, 2.0)
        previous, value = (value, room), value * np.exp(np.clip((1e-13 - room) / power, -50, 50))
    return float(value)


def default_lams(climber: Climber, penalty: Penalty, strength: float, count: int = 100) -> np.ndarray:
    """From the empty model down, by a factor of 100 if columns outnumber observations and else 10,000."""
    if isinstance(penalty, Prior) and dial(penalty):
        top = largest_gradient(climber)  # heavy tails let strong signals through any spike
    else:
        top = emptying_value(climber, lambda lams: ladder_over(penalty, lams, strength))
    # Equal steps in the threshold, which for L0 and Lp is not proportional to lam.
    rooms = climber.headroom(ladder_over(penalty, top * np.array([1.0, 0.01]), strength))
    power = 1.0 if isinstance(penalty, Prior) else np.clip(np.log(rooms[0] / rooms[1]) / np.log(100), 0.5, 1)
    depth = 1e-2 if climber.problem.n_obs < np.count_nonzero(climber.problem.shrunk) else 1e-4
    return top * np.geomspace(1, depth ** (1 / power), count)


def lead_in(top: float, target: float, per_e_fold: int = 10) -> np.ndarray:
    """Values from `top` down to just above `target`. By default they keep the order of entry."""
    ratio = min(max(target / top, 1e-4), 1.0)
    count = ceil(-per_e_fold * log(ratio))
    return top * ratio ** (np.arange(count) / max(count, 1))


def approach(climber: Climber, objective: Objective, tol: float = ROUGH) -> Track:
    """Reach a mode from the empty model, through stronger versions of its penalty."""
    penalty = objective.penalty
    ladder_at: Callable[[np.ndarray], Ladder]
    if objective.ladder.formula is None:
        ladder_at, target = Ladder.lasso, objective.ladder.strength[0]
        values = lead_in(_LEAP * largest_gradient(climber), target, 2)
    else:
        is_prior = isinstance(penalty, Prior)
        ladder_at = partial(Ladder.of, [penalty]) if is_prior else partial(Ladder.over_lam, penalty)
        target = objective.strength if is_prior else penalty.hyperparameters()["lam"]
        values = lead_in(emptying_value(climber, ladder_at), target)
    # Precision is wasted until the support is known, so the target is first solved roughly.
    values = np.append(values, [target] * (1 + (tol < ROUGH / 100)))
    climber.restart()
    return climber.climb(ladder_at(values), np.append(np.full(len(values) - 1, max(ROUGH, tol)), tol))


def is_saturated(climber: Climber, losses: np.ndarray) -> np.ndarray:
    return (losses <= SATURATION * climber.null_loss) & (climber.problem.likelihood.name == "binomial")


def follow(
    climber: Climber,
    ladder: Ladder,
    tol: float = PATH_TOLERANCE,
    enough: Callable[[Track], bool] | None = None,
    factor: np.ndarray | None = None,
    description: str | None = "path",
) -> Track:
    """Climb until a piece of track is `enough`; by default, up to the first rung that is saturated."""
    # Only a nonconvex logistic path is likely to saturate early.
    parts, patient = (
        [],
        enough is None and (climber.problem.likelihood.name != "binomial" or ladder.formula is None),
    )
    with progress(len(ladder), description) as bar:
        for part in climber.steps(ladder, tol, factor, patient):
            saturated = is_saturated(climber, part.losses) & (enough is None)
            parts.append(part[: saturated.argmax() + 1] if saturated.any() else part)
            bar.update(len(part))
            if saturated.any() or (enough is not None and enough(part)):
                break
    return Track.join(parts)
