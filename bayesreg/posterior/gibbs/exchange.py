"""Trading noise for dense parts, where columns so outnumber rows that the data hardly tell them apart.

Each dense part is written as an increasing function of a standard normal. Were that function linear, the
dense parts could be integrated out with one decomposition of ``X X'``, the same for the whole run. So
the hyperparameters move as if it were, and the normals keep their place within their conditional
distribution. The function is 96% linear, and Metropolis corrects for the rest.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import log_ndtr, ndtri_exp

from bayesreg.columns import combine, correlate
from bayesreg.posterior.gibbs.rows import Rows
from bayesreg.posterior.gibbs.scales import rescale, whitened_evidence
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Law

_UPDATES = 5  # of the hyperparameters in one proposal. They cost nothing beside its four passes over X


@dataclass(frozen=True)
class Exchange:
    """For a dense X under fixed weights, and dense parts from one Laplace component."""

    rows: Rows
    rotation: np.ndarray  # of the rows, which makes them independent and gives them unit weights
    spread: np.ndarray  # of a rotated row's fit by standard normal coefficients

    @classmethod
    def of(cls, rows: Rows) -> "Exchange":
        shrunk, roots = rows.stored[: rows.shape[1] - len(rows.ridge)], np.sqrt(rows.weights)
        values, vectors = np.linalg.eigh(shrunk.T @ shrunk * np.outer(roots, roots))
        return cls(rows, vectors * roots[:, None], np.sqrt(values * (values > 1e-10 * values[-1])))

    def __call__(self, rng: Generator, law: Law, state: State) -> State:
        """The next state."""
        rows, shrunk, new = self.rows, len(state.narrow), state.copy()
        residual = rows.response @ self.rotation - self._fit(state.slab)
        new.dense[:] = 0.0
        evidence = whitened_evidence(rows, residual, 2 * (law.nodes[0] * self.spread) ** 2)
        for _ in range(_UPDATES):
            rescale(rng, law, new, evidence)

        old_scale, new_scale = (law.nodes[0] * hyper[SCALE] for hyper in (state.hyper, new.hyper))
        normals = np.copysign(ndtri_exp(-np.abs(state.dense) / old_scale - np.log(2)), state.dense)
        inverse = np.divide(1, self.spread, out=np.zeros(len(residual)), where=self.spread > 0)
        old_gain, new_gain = (np.sqrt(2) * scale * self.spread for scale in (old_scale, new_scale))
        old_mean, old_sd = _conditional(residual, old_gain, state.hyper[SIGMA])
        new_mean, new_sd = _conditional(residual, new_gain, new.hyper[SIGMA])
        old_seen = self._fit(normals) * inverse  # all that the data see of the normals
        new_seen = new_mean + (old_seen - old_mean) * new_sd / old_sd
        normals += correlate(rows.columns, self.rotation @ ((new_seen - old_seen) * inverse))
        sizes = -new_scale * (log_ndtr(-np.abs(normals[:shrunk])) + np.log(2))
        new.dense[:shrunk] = np.copysign(sizes, normals[:shrunk])

        def error(at: State, linear_fit: np.ndarray) -> float:
            """What the exact log-likelihood loses against the linear one."""
            exact, linear = residual - self._fit(at.dense), residual - linear_fit
            return (exact @ exact - linear @ linear) / (2 * at.hyper[SIGMA] ** 2)

        loss = error(new, new_gain * new_seen) - error(state, old_gain * old_seen)
        return new if loss < rng.standard_exponential() else state

    def _fit(self, coef: np.ndarray) -> np.ndarray:
        return combine(self.rows.columns, coef, self.rows.shape[0]) @ self.rotation


def _conditional(residual: np.ndarray, gain: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of standard normals, given `gain` times them plus noise."""
    total = sigma**2 + gain**2
    return gain * residual / total, sigma / np.sqrt(total)
