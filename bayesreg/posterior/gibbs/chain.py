"""One Markov chain: the moves, in the order that the schedule gives."""

from copy import copy, deepcopy
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy.special import expit

from bayesreg.posterior.gibbs.corrected import Quadratic
from bayesreg.posterior.gibbs.families import Family
from bayesreg.posterior.gibbs.moves import RESCALE, SELECT, SWEEP, make_moves
from bayesreg.posterior.gibbs.rows import Rows
from bayesreg.posterior.gibbs.schedule import observe, plan
from bayesreg.posterior.gibbs.state import State, mixture_at
from bayesreg.posterior.gibbs.whitening import whiten, whitened_step
from bayesreg.posterior.hyperpriors import SCALE, SIGMA, Law

_EVERY_MOVE, _CHEAP_MOVES = np.array([SWEEP, SELECT, RESCALE]), np.array([SWEEP, RESCALE])
_PATIENCE = 64  # iterations of warm-up in which a chain looks for a sparse fit by itself


class Chain:
    """A chain that is left fitting y far worse than `lead` does, if that is given, goes on from there."""

    def __init__(
        self, rng: Generator, law: Law, family: Family, state: State, lead: State | None = None
    ) -> None:
        self.lead = lead
        self.rng, self.law, self.family, self.state = rng, law, copy(family), state
        self.iteration = self.position = 0  # in all, and within the schedule's cycle
        self.rotation: tuple[Rows, np.ndarray] | None = None
        self.seen = [observe(family.rows, state)]  # since the last plan
        self.replan()

    @property
    def seconds(self) -> float:
        return self.schedule.seconds

    def fork(self) -> Self:
        """A chain with the same future, which shares only what never changes."""
        twin = copy(self)
        twin.rng, twin.family, twin.state = deepcopy(self.rng), copy(self.family), self.state.copy()
        twin.seen = self.seen.copy()
        return twin

    def step(self) -> None:
        """One iteration, which leaves the posterior as it is."""
        if self.position < self.schedule.plain:
            self._plain()
        else:
            self._whitened()
        self.iteration, self.position = self.iteration + 1, self.position + 1
        if self.position >= self.schedule.plain + self.schedule.whitened:
            self.position, self.rotation = 0, None
        if self.iteration % 4 == 0:
            self.seen.append(observe(self.family.rows, self.state))

    def warm_up(self) -> None:
        """One iteration, which also adapts the chain."""
        if self.family.tune(self.iteration, self.state):
            self.position, self.rotation = 0, None
        law, lead = self.law, self.lead
        if self.iteration == _PATIENCE and lead and self.state.hyper[SIGMA] > 1.5 * lead.hyper[SIGMA]:
            self.state, self.position, self.rotation = lead.copy(), 0, None
        if law.spike_and_slab and self.iteration < _PATIENCE:
            # A wide spike is easily found from a sparse fit, but can hide one for thousands of sweeps.
            self.law = law._replace(learned=law.learned & (np.arange(len(law.learned)) != SCALE))
        self.step()
        self.law = law
        self.family.freeze()
        if 8 * len(self.seen) >= self.iteration:  # at intervals that double
            self.replan()

    def replan(self) -> None:
        """Choose the schedule from what the chain has seen since the last choice."""
        if self.seen:
            self.schedule = plan(
                self.family.rows, len(self.law.nodes), self.family.seconds, *np.mean(self.seen, axis=0)
            )
            self.seen = []

    def inclusion(self, error: float) -> np.ndarray:
        """An estimate, from this state, whose average over the chain is the inclusion probability."""
        state, has_slab = self.state, len(self.law.nodes) == 2
        if has_slab and not isinstance(self.family, Quadratic):
            return state.inclusion
        size = np.abs(state.coef[: len(state.wide)])
        if not has_slab:
            return 1.0 * (size > 2 * error * state.hyper[SIGMA])
        # The moves' own probabilities are those of the approximation, so condition on the coefficient too.
        (spike, slab), (in_spike, in_slab), _, _ = mixture_at(self.law, state.hyper)
        return expit(np.log(in_slab * spike / (in_spike * slab)) + size * (1 / spike - 1 / slab))

    def _plain(self) -> None:
        rng, law, family, schedule = self.rng, self.law, self.family, self.schedule
        moves = _EVERY_MOVE if self.iteration % schedule.select_every == 0 else _CHEAP_MOVES
        if (
            isinstance(family, Quadratic) and rng.random() < 0.5
        ):  # Metropolis needs the whole to be reversible
            moves = moves[::-1].copy()
        state = family.refresh(rng, law, self.state)
        self.state = family.run(
            make_moves, rng, law, family.rows, state, moves, schedule.reflections, schedule.swaps
        )
        self.rotation = None

    def _whitened(self) -> None:
        self.rotation = self.rotation or whiten(self.rng, self.law, self.family.rows, self.state)
        rows, variances = self.rotation
        self.state = self.family.run(
            whitened_step, self.rng, self.law, rows, self.state, variances, self.schedule.swaps
        )
