"""What a sampler hands back: plain arrays on the standardised scale, with no labels attached."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Draws:
    """Stored draws, and moments that count every sweep after warm-up, stored or not."""

    coef: np.ndarray  # (chain, draw, feature)
    intercept: np.ndarray | None  # (chain, draw); None without an intercept
    sigma: np.ndarray | None  # (chain, draw); None unless the noise was learned
    hyperparameters: dict[str, np.ndarray]  # (chain, draw) for each one that the prior left unset
    mean: np.ndarray  # (feature,)
    sd: np.ndarray  # (feature,)
    inclusion_prob: np.ndarray  # (feature,)
    interrupted: bool = False  # whether Ctrl-C cut the run short

    def median_hyperparameters(self) -> dict[str, float]:
        return {name: float(np.median(values)) for name, values in self.hyperparameters.items()}
