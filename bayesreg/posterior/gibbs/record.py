"""What is kept of a run: some iterations in full, and moments over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from bayesreg.compiled import kernel
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.hyperpriors import SLOTS, Hyperpriors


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


class Segment(NamedTuple):
    """A stretch of one chain."""

    chain: Steppable  # as it stands afterwards
    coef: np.ndarray  # (draw, column)
    hyper: np.ndarray  # (draw, slot)
    sums: np.ndarray  # over every iteration: the coefficients, their squares, and the inclusion estimates


def warm_up(chain: Steppable, iterations: int) -> Steppable:
    chain = chain.fork()  # a task that is run again must find its argument as it was
    for _ in range(iterations):
        chain.warm_up()
    return chain


def record(chain: Steppable, draws: int, thin: int, origin: np.ndarray, error: float) -> Segment:
    """Run `thin` iterations for each of `draws` stored. Sums are about `origin`, lest they cancel."""
    chain = chain.fork()
    coef, hyper = np.empty((draws, len(origin))), np.empty((draws, len(chain.state.hyper)))
    sums = np.zeros((3, len(origin)))
    for draw in range(draws):
        for _ in range(thin):
            chain.step()
            _tally(chain.state.dense, chain.state.slab, chain.inclusion(error), origin, coef[draw], sums)
        hyper[draw] = chain.state.hyper
    sums[2, len(chain.state.wide) :] = draws * thin  # a free column is always in the model
    return Segment(chain, coef, hyper, sums)


@kernel
def _tally(
    dense: np.ndarray,
    slab: np.ndarray,
    inclusion: np.ndarray,
    origin: np.ndarray,
    coef: np.ndarray,
    sums: np.ndarray,
) -> None:
    for j in range(len(coef)):
        coef[j] = dense[j] + slab[j]
        sums[0, j] += coef[j] - origin[j]
        sums[1, j] += (coef[j] - origin[j]) ** 2
    for j in range(len(inclusion)):
        sums[2, j] += inclusion[j]


@dataclass
class Layout:
    """Where a chain's numbers are reported. A coefficient beyond `features` is the intercept."""

    priors: Hyperpriors
    features: np.ndarray
    n_features: int


class Trace:
    """Room for `room` draws of each chain. Pages of it that are never filled cost no memory."""

    def __init__(self, layout: Layout, chains: Sequence[Steppable], room: int, thin: int) -> None:
        self.layout, self.room, self.thin, self.origin = layout, room, thin, chains[0].state.coef
        self.coef = np.zeros((len(chains), room, layout.n_features))
        width = len(layout.priors.given) + len(self.origin) - len(layout.features)
        self.scalars = np.zeros((len(chains), room, width))  # the slots, and any intercept
        self.length, self.iterations, self.sums = 0, 0, np.zeros((3, len(self.origin)))

    def append(self, segments: Sequence[Segment]) -> None:
        features, count = self.layout.features, len(segments[0].coef)
        rows = slice(self.length, self.length + count)
        for index, segment in enumerate(segments):
            self.coef[index, rows][:, features] = segment.coef[:, : len(features)]
            self.scalars[index, rows] = np.hstack([segment.hyper, segment.coef[:, len(features) :]])
        sums, iterations = (
            self.sums + sum(segment.sums for segment in segments),
            count * self.thin * len(segments),
        )
        # Together and last, so that Ctrl-C cannot leave them out of step.
        self.length, self.iterations, self.sums = rows.stop, self.iterations + iterations, sums

    def halve(self) -> None:
        """Keep every second draw, and store half as often from now on."""
        for array in (self.coef, self.scalars):
            for chain in array:
                chain[: self.length // 2] = chain[self.length % 2 + 1 : self.length : 2]
        self.length, self.thin = self.length // 2, 2 * self.thin

    def draws(self, interrupted: bool = False) -> Draws:
        priors, features, scalars = self.layout.priors, self.layout.features, self.scalars[:, : self.length]
        shift, square, inclusion = self.sums / self.iterations
        moments = np.array(
            [self.origin + shift, np.sqrt(np.maximum(square - shift**2, 0.0)), inclusion.clip(0, 1)]
        )
        summaries = np.zeros((3, self.layout.n_features))
        summaries[:, features] = moments[:, : len(features)]
        learned = {name: scalars[..., SLOTS[name]] for name in priors.names}
        intercept = None if priors.intercept is None else priors.intercept[0] + scalars[..., -1]
        mean, sd, inclusion = summaries
        sigma = learned.pop("sigma", None)
        return Draws(self.coef[:, : self.length], intercept, sigma, learned, mean, sd, inclusion, interrupted)
