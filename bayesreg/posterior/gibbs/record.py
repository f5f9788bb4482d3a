"""What is kept of a run: some iterations in full, and moments over all of them."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from bayesreg.posterior.gibbs.state import State


class Steppable(Protocol):
    """What a run needs of a chain. `gibbs.chain.Chain` says what each does."""

    state: State

    @property
    def seconds(self) -> float: ...
    def fork(self) -> Self: ...
    def step(self) -> None: ...
    def warm_up(self) -> None: ...
    def replan(self) -> None: ...
    def inclusion(self, error: float) -> np.ndarray: ...


@dataclass(frozen=True)
class Moments:
    """Sums over iterations. They are taken about `origin`, so that a tiny spread does not cancel."""

    origin: np.ndarray
    sums: np.ndarray  # rows: the coefficients, their squares, and the inclusion estimates
    count: int = 0

    @classmethod
    def about(cls, origin: np.ndarray) -> "Moments":
        return cls(origin, np.zeros((3, len(origin))))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.origin, self.sums + other.sums, self.count + other.count)

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Means, standard deviations and inclusion probabilities."""
        shift, square, inclusion = self.sums / self.count
        variance = np.maximum(square - shift**2, 0.0) * self.count / max(self.count - 1, 1)
        return self.origin + shift, np.sqrt(variance), np.clip(inclusion, 0.0, 1.0)


@dataclass(frozen=True)
class Segment:
    """A stretch of one chain."""

    chain: Steppable  # as it stands afterwards
    coef: np.ndarray  # (draw, column)
    hyper: np.ndarray  # (draw, slot)
    moments: Moments


def warm_up(chain: Steppable, iterations: int) -> Steppable:
    chain = chain.fork()  # a task that is run again must find its argument as it was
    for _ in range(iterations):
        chain.warm_up()
    return chain


def record(chain: Steppable, draws: int, thin: int, origin: np.ndarray, error: float) -> Segment:
    """Run `thin` iterations for each of `draws` stored."""
    chain = chain.fork()
    coef, hyper = np.empty((draws, len(origin))), np.empty((draws, len(chain.state.hyper)))
    sums = np.zeros((3, len(origin)))
    first, second, included = sums[0], sums[1], sums[2, : len(chain.state.wide)]
    for draw in range(draws):
        for _ in range(thin):
            chain.step()
            deviation = chain.state.coef - origin
            first += deviation
            second += deviation**2
            included += chain.inclusion(error)
        coef[draw], hyper[draw] = chain.state.coef, chain.state.hyper
    sums[2, len(included) :] = draws * thin  # a free column is always in the model
    return Segment(chain, coef, hyper, Moments(origin, sums, draws * thin))
