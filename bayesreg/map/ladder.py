"""A ladder is a sequence of penalties. A track is the sequence of solutions along it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesreg.priors.base import Penalty
from bayesreg.priors.mixtures import Laplace
from bayesreg.priors.penalties import L1


class Solution(NamedTuple):
    coef: np.ndarray
    intercept: float


@dataclass(frozen=True)
class Ladder:
    """Rung `i` has the objective ``loss / n + strength[i] * sum(factor * value(|coef|; params[i]))``.

    `formula` is None for the lasso. A prior's strength is ``sigma**2 / n``, and a penalty's is 1.
    """

    formula: Any
    params: np.ndarray
    concavity: np.ndarray
    strength: np.ndarray

    @classmethod
    def lasso(cls, lams: Any) -> "Ladder":
        lams = np.array(lams, float, ndmin=1)
        return cls(None, np.zeros((len(lams), 1)), np.zeros(len(lams)), lams)

    @classmethod
    def of(cls, penalties: Sequence[Penalty], strength: Any = 1.0) -> "Ladder":
        """A rung for each penalty, or for each strength of one penalty."""
        if type(penalties[0]) in (L1, Laplace):
            return cls.lasso(np.multiply([penalty.slope(0.0) for penalty in penalties], strength))
        params = np.array([penalty.params() for penalty in penalties])
        concavity, strength = np.broadcast_arrays([penalty.concavity() for penalty in penalties], strength)
        params = np.broadcast_to(params, (len(strength), params.shape[1]))
        strength = strength * (getattr(penalties[0], "lam", 1) != 0)  # or Lp's slope at zero is 0 * inf
        return cls(penalties[0].formula, params.copy(), concavity.astype(float), strength.astype(float))

    @classmethod
    def over_lam(cls, penalty: Penalty, lams: np.ndarray) -> "Ladder":
        """The rungs of `penalty` at each of `lams`."""
        if type(penalty) is L1:
            return cls.lasso(lams)
        top, bottom = penalty.replace(lam=lams.max()), penalty.replace(lam=lams.min())
        params = top.params()[None].repeat(len(lams), axis=0)
        params[:, list(penalty.hyperparameters()).index("lam")] = lams
        return cls(
            penalty.formula,
            params,
            np.full(len(lams), max(top.concavity(), bottom.concavity())),
            np.sign(lams),
        )

    def __len__(self) -> int:
        return len(self.strength)

    def __getitem__(self, rungs: Any) -> "Ladder":
        return Ladder(self.formula, self.params[rungs], self.concavity[rungs], self.strength[rungs])


@dataclass(frozen=True)
class Track:
    """Solutions on the standardised scale, stored for the `columns` that any of them uses."""

    n_features: int
    columns: np.ndarray
    values: np.ndarray  # rungs by columns
    intercepts: np.ndarray
    losses: np.ndarray  # means over the rows
    converged: np.ndarray

    def __len__(self) -> int:
        return len(self.intercepts)

    def __getitem__(self, rungs: slice) -> "Track":
        pieces = self.values[rungs], self.intercepts[rungs], self.losses[rungs], self.converged[rungs]
        return Track(self.n_features, self.columns, *pieces)

    @property
    def sizes(self) -> np.ndarray:
        return np.count_nonzero(self.values, axis=1)

    def count(self, among: np.ndarray) -> np.ndarray:
        """How many of the columns in the mask `among` each rung uses."""
        return np.count_nonzero(self.values[:, among[self.columns]], axis=1)

    def solution(self, rung: int) -> Solution:
        coef = np.zeros(self.n_features)
        coef[self.columns] = self.values[rung]
        return Solution(coef, float(self.intercepts[rung]))

    @classmethod
    def join(cls, parts: Sequence["Track"]) -> "Track":
        if len(parts) == 1:
            return parts[0]
        used = [part.values.any(axis=0) for part in parts]
        columns = np.unique(
            np.concatenate([part.columns[mask] for part, mask in zip(parts, used, strict=True)])
        )
        values, row = np.zeros((sum(map(len, parts)), len(columns))), 0
        for part, mask in zip(parts, used, strict=True):
            values[row : row + len(part), np.searchsorted(columns, part.columns[mask])] = part.values[:, mask]
            row += len(part)
        intercepts, losses, converged = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("intercepts", "losses", "converged")
        )
        return cls(parts[0].n_features, columns, values, intercepts, losses, converged)
