"""Whether the chains have converged, in plain words and at any number of variables.

ArviZ takes milliseconds for each variable, which over thousands is longer than sampling them. So a rough
screen of them all picks the suspects, and ArviZ judges those.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

MAX_R_HAT = 1.02
MIN_ESS_PER_CHAIN = 100
_SUSPECTS = 10
_BATCHES = 16  # in each chain


@dataclass(frozen=True)
class Convergence:
    """The largest R-hat and the smallest bulk effective sample size found, and where."""

    r_hat: float  # NaN for one chain
    ess: float
    worst: str
    chains: int
    draws: int  # stored, in each chain
    divergences: int = 0
    interrupted: bool = False

    @property
    def converged(self) -> bool:
        return self._mixed and not (self.divergences or self.interrupted)

    @property
    def _mixed(self) -> bool:
        return not self.r_hat > MAX_R_HAT and self.ess >= MIN_ESS_PER_CHAIN * self.chains

    def __str__(self) -> str:
        agreement = f"R-hat up to {self.r_hat:.3f}" if self.chains > 1 else "no R-hat from one chain"
        figures = f"{agreement}, effective sample size from {self.ess:,.0f}"
        if self.converged:
            return f"Sampling converged: {figures}."
        if self.interrupted:
            return f"Sampling was interrupted, and kept {self.draws:,} draws a chain. Fit again to finish."
        if self.divergences:
            return (
                f"NUTS diverged {self.divergences:,} times, so the draws may be biased ({figures}). "
                "Use sampler='gibbs'."
            )
        if np.isnan(self.ess):
            return f"{self.draws} draws a chain are too few to judge convergence. Raise draws."
        if self.r_hat > 1.1:
            return (
                f"The chains disagree about {self.worst}: {figures}. Do not rely on this fit. Raise tune and "
                "draws tenfold, or give the prior's hyperparameters values."
            )
        goal = MIN_ESS_PER_CHAIN * self.chains
        return (
            f"Sampling has not converged, above all for {self.worst}: {figures}. The goals are "
            f"{MAX_R_HAT} and {goal}. Raise draws about {max(2, np.ceil(2 * goal / self.ess)):.0f}-fold."
        )


def check(
    draws: Mapping[str, np.ndarray],
    labels: Sequence[str] | np.ndarray | None = None,
    *,
    divergences: int = 0,
    interrupted: bool = False,
) -> Convergence:
    """Judge arrays shaped (chain, draw) or (chain, draw, variable). `labels` names the variables."""
    from bayesreg.posterior.idata import diagnose

    names, columns = [], []
    for name, values in draws.items():
        if values.ndim == 2:
            names.append(name)
            columns.append(values)
            continue
        for j in _suspects(values):
            names.append(f"{name}[{j if labels is None else labels[j]}]")
            columns.append(values[..., j])
    chains, length = columns[0].shape
    stacked = np.stack(columns, axis=-1)
    if not np.isfinite(stacked).all():
        raise FloatingPointError("The sampler drew NaN or infinity. Give the prior's hyperparameters values.")
    table = diagnose(stacked)
    r_hat, ess = table["r_hat"].max(), table["ess_bulk"].min()
    if np.isnan(ess) and length >= 4:  # nothing varies: the answer was known exactly
        r_hat, ess = 1.0, np.inf
    worst = table["r_hat"].argmax() if r_hat > MAX_R_HAT else table["ess_bulk"].fillna(np.inf).argmin()
    return Convergence(float(r_hat), float(ess), names[worst], chains, length, divergences, interrupted)


def _suspects(draws: np.ndarray) -> np.ndarray:
    """The variables whose coarse ranks, in place or in spread, differ most between stretches of draws."""
    chains, length, size = draws.shape
    batch = length // _BATCHES
    if size <= _SUSPECTS or batch == 0:
        return np.arange(min(size, _SUSPECTS))
    sample = np.sort(draws[:, :: max(1, chains * length // 64)].reshape(-1, size), axis=0)
    batches = draws[:, : batch * _BATCHES].reshape(chains, _BATCHES, batch, size)
    cuts = sample[(np.array([0.04, 0.2, 0.5, 0.8, 0.96]) * len(sample)).astype(int)]
    above = np.array([(batches > cut).view(np.uint8).sum(axis=2, dtype=np.uint32) for cut in cuts]) / batch
    place, spread = above.sum(axis=0), above[3:].sum(axis=0) - above[:2].sum(axis=0)
    # Independent draws give `place` four times the variance of `spread`.
    return np.argsort(-np.maximum(place.var(axis=(0, 1)), 4 * spread.var(axis=(0, 1))))[:_SUSPECTS]
