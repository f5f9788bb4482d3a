"""The global proximal map of any concave penalty, and the threshold below which it returns zero."""

import numpy as np

from bayesreg.compiled import evaluate, inner_kernel, kernel

_MAX_INTERVALS = 128  # pending at once; each split adds one, and the tolerance ends the search within 60


@inner_kernel
def prox(formula: int, params: np.ndarray, z: float, step: float) -> float:
    """The `b` in ``[0, z]`` with the least ``(b - z)**2 / 2 + step * value(b)``.

    A concave penalty lies above its chords, so a chord bounds the objective from below on its interval.
    Branch and bound on those bounds finds the right basin, and Newton's method finds its floor.
    """
    if z == 0 or step == 0:
        return z
    origin = evaluate(formula, 0.0, params)[0]
    top = evaluate(formula, z, params)[0] - origin
    best, least = (0.0, z * z / 2) if z * z / 2 <= step * top else (z, step * top)
    pending = np.empty((_MAX_INTERVALS, 4))
    pending[0, 0], pending[0, 1], pending[0, 2], pending[0, 3] = 0.0, 0.0, z, top
    count = 1
    while 0 < count < _MAX_INTERVALS:
        count -= 1
        left, at_left, right, at_right = (
            pending[count, 0],
            pending[count, 1],
            pending[count, 2],
            pending[count, 3],
        )
        chord = (at_right - at_left) / (right - left)
        b = z - step * chord
        if not left < b < right or (b - z) ** 2 / 2 + step * (at_left + chord * (b - left)) > least * (
            1 - 1e-13
        ):
            continue
        at_b = evaluate(formula, b, params)[0] - origin
        if (b - z) ** 2 / 2 + step * at_b < least:
            best, least = b, (b - z) ** 2 / 2 + step * at_b
        pending[count, 2], pending[count, 3] = b, at_b
        count += 1
        pending[count, 0], pending[count, 1], pending[count, 2], pending[count, 3] = b, at_b, right, at_right
        count += 1
    for _ in range(2):
        _, slope, curvature = evaluate(formula, best, params)
        correction = (z - best - step * slope) / (1 + step * curvature)
        if abs(correction) < 1e-4 * z and best + correction > 0 and step * curvature > -1:
            best += correction
    return best


@kernel
def prox_each(formula: int, params: np.ndarray, z: np.ndarray, step: np.ndarray) -> np.ndarray:
    out = np.empty(len(z))
    for i in range(len(z)):
        out[i] = np.copysign(prox(formula, params, abs(z[i]), step[i]), z[i])
    return out


@kernel
def thresholds(formula: int, params: np.ndarray, concavity: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The largest `z` that `prox` sends to zero, for each row of `params` and each step in that row.

    A point `b` beats zero once `z` passes ``b / 2 + step * value(b) / b``. Dinkelbach's iteration
    minimises that ratio: each `prox` gives a better `b`.
    """
    out = np.zeros(steps.shape)
    for row in range(len(steps)):
        origin, slope, _ = evaluate(formula, 0.0, params[row])
        for i in range(steps.shape[1]):
            step = steps[row, i]
            if step == 0:
                continue
            z = step * slope
            b = 1.0 if step * concavity[row] >= 1 else 0.0
            for iteration in range(100):
                if b == 0:
                    break
                ratio = b / 2 + step * (evaluate(formula, b, params[row])[0] - origin) / b
                if iteration > 0 and ratio > z * (1 - 1e-12):
                    break
                if b > 1e-6 * z or iteration == 0 and z == np.inf:  # the ratio of a tiny b is rounding error
                    z = min(z, ratio)
                b = prox(formula, params[row], z, step)
            out[row, i] = z
    return out
