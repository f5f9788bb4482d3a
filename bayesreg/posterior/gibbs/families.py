"""Every likelihood as a Gaussian regression, so that one set of moves serves them all.

Logistic rows are exactly Gaussian given Pólya-Gamma weights (Polson, Scott and Windle 2013). The families
that need a Metropolis correction are in `corrected`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesreg.columns import combine
from bayesreg.likelihoods import Likelihood
from bayesreg.posterior.gibbs.exchange import Exchange
from bayesreg.posterior.gibbs.rows import Rows
from bayesreg.posterior.gibbs.scalars import draw_polya_gamma
from bayesreg.posterior.gibbs.scales import log_prior
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.hyperpriors import SCALE, SLAB, Law

#: Changes a state in place, reversibly with respect to the posterior under the given rows.
Move = Callable[..., None]


@dataclass
class Family:
    """The Gaussian family, and what the others override. Attributes are replaced, never changed in place."""

    rows: Rows

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        """Begin an iteration with this family's own moves, and update whatever `rows` depends on."""
        return state

    def run(self, move: Move, rng: Generator, law: Law, rows: Rows, state: State, *options: object) -> State:
        """The state after `move`. `rows` are this family's, or a rotation of them."""
        move(rng, law, rows, state, *options)
        return state

    def tune(self, iteration: int, state: State) -> bool:
        """Adapt, from now until `freeze`. Returns whether `rows` have changed."""
        return False

    def freeze(self) -> None:
        """Stop adapting."""

    @property
    def seconds(self) -> float:
        """What the family adds to an iteration, as the schedule reckons it."""
        return 0.0


class Fit(NamedTuple):
    state: State
    predictor: np.ndarray  # without the offset
    loss: float


@dataclass(frozen=True)
class Outcomes:
    """The exact likelihood of a generalised linear model. `rows.weights` count the observations."""

    rows: Rows
    offset: np.ndarray
    likelihood: Likelihood

    @property
    def seconds(self) -> float:
        """The cost of `evaluate`, and of the Python around it."""
        return 1e-4 + 2e-10 * len(self.rows.columns.values) + 3e-8 * len(self.offset)

    def terms(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's loss, with its slope and curvature."""
        eta = predictor + self.offset
        if self.likelihood.name == "poisson":  # no state near overflow is ever accepted
            eta = np.minimum(eta, 300.0)
        return self.likelihood.formula(eta, (self.rows.response,))

    def loss(self, predictor: np.ndarray) -> float:
        return self.rows.weights @ self.terms(predictor)[0]

    def evaluate(self, state: State) -> Fit:
        predictor = combine(self.rows.columns, state.coef, len(self.offset))
        return Fit(state, predictor, self.loss(predictor))

    def stretch(self, rng: Generator, law: Law, fit: Fit) -> Fit:
        """Propose to multiply every coefficient, and the learned scales, by one factor.

        When classes are nearly separable the data hardly bound that factor, but any Gaussian stand-in does.
        """
        step, old, new = (
            rng.standard_normal() * (0.1, 0.3, 1.0)[int(3 * rng.random())],
            fit.state,
            fit.state.copy(),
        )
        new.dense[:] *= np.exp(step)
        new.slab[:] *= np.exp(step)
        new.hyper[SCALE : SLAB + 1] *= np.exp(step * law.learned[SCALE : SLAB + 1])
        predictor = np.exp(step) * fit.predictor
        proposal = Fit(new, predictor, self.loss(predictor))
        ridge = self.rows.ridge @ old.slab[len(old.wide) :] ** 2 / 2
        gain = (
            log_prior(law, new) - log_prior(law, old) - ridge * np.expm1(2 * step) + fit.loss - proposal.loss
        )
        jacobian = step * (len(old.dense) + np.count_nonzero(old.wide))
        return proposal if gain + jacobian > -rng.standard_exponential() else fit


@dataclass
class WideGaussian(Family):
    exchange: Exchange

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        return self.exchange(rng, law, state) if law.learned[SCALE] else state

    @property
    def seconds(self) -> float:
        return 4 * (1e-4 + 2e-10 * len(self.rows.columns.values))


@dataclass
class PolyaGamma(Family):
    outcomes: Outcomes

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        data, offset = self.outcomes.rows, self.outcomes.offset
        state, predictor, _ = self.outcomes.stretch(rng, law, self.outcomes.evaluate(state))
        self.rows = data.reweighted(
            *augment(rng, data.weights * data.response, data.weights, predictor, offset)
        )
        return state

    @property
    def seconds(self) -> float:
        return 2 * self.outcomes.seconds + 1e-7 * self.rows.n_obs


def augment(
    rng: Generator, successes: np.ndarray, trials: np.ndarray, predictor: np.ndarray, offset: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The response and weights of Gaussian rows that stand for binomial ones, given the present fit."""
    weights = draw_polya_gamma(rng, trials, predictor + offset)
    return (successes - trials / 2) / np.where(weights > 0, weights, 1.0) - offset, weights
