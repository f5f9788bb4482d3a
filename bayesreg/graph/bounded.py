"""The weighted graphical lasso with a bound on the precision's largest eigenvalue.

The bound has a positive semidefinite multiplier, which is added to the sample covariance. Given the
multiplier, the problem is the plain graphical lasso. Given the lasso's solution, the best multiplier lifts
the small eigenvalues of the covariance to one over the bound. Alternating is block ascent on the dual.
"""

import numpy as np

from bayesreg.graph.lasso import Solution, graphical_lasso

_MAX_ROUNDS = 2000


class BoundedLasso:
    """Holds ``precision / outer(spread, spread)`` within `radius`. The multiplier is kept between solves."""

    def __init__(self, spread: np.ndarray, radius: float) -> None:
        self.units = np.outer(spread, spread) * radius  # the bound on precision / units is 1
        self.multiplier = np.zeros_like(self.units)

    def __call__(self, sample: np.ndarray, weights: np.ndarray, start: Solution, tol: float) -> Solution:
        found = start
        ahead, momentum = self.multiplier, 0
        for _ in range(_MAX_ROUNDS):
            found = graphical_lasso(sample + ahead, weights, found, tol / 10)
            values, vectors = np.linalg.eigh((found.covariance - ahead) * self.units)
            lifted = (vectors * np.maximum(1 - values, 0)) @ vectors.T
            previous, self.multiplier = self.multiplier, (lifted + lifted.T) / 2 / self.units
            correction, step = self.multiplier - ahead, self.multiplier - previous
            if settled := np.abs(correction * self.units).max() <= tol / 10:
                break
            # Nesterov's momentum, dropped whenever it leads astray (O'Donoghue and Candès 2015).
            momentum = momentum + 1 if np.vdot(correction * self.units, step * self.units) > 0 else 0
            ahead = self.multiplier + momentum / (momentum + 3) * step
            if np.linalg.eigvalsh(sample + ahead)[0] <= 0:
                ahead, momentum = self.multiplier, 0
        excess = max(np.linalg.eigvalsh(found.precision / self.units)[-1], 1.0)  # within tol of 1
        log_det = found.log_det - len(sample) * np.log(excess)
        converged = found.converged and settled
        return Solution(found.precision / excess, found.covariance * excess, log_det, converged)
