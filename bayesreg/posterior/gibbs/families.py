"""Every likelihood as a Gaussian regression, so that one set of moves serves them all.

Logistic rows are exactly Gaussian given Pólya-Gamma weights (Polson, Scott and Windle 2013). Otherwise the
moves run on a quadratic approximation, and a Metropolis step makes them exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from bayesreg.likelihoods import Likelihood
from bayesreg.posterior.gibbs.rows import Rows, combine, prepared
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
        """Begin an iteration: update whatever `rows` depends on."""
        return state

    def run(self, move: Move, rng: Generator, law: Law, rows: Rows, state: State, *options: object) -> State:
        """The state after `move`. `rows` are this family's, or a rotation of them."""
        move(rng, law, rows, state, *options)
        return state

    def tune(self, iteration: int, state: State) -> None:
        """Learn from an iteration of warm-up."""

    def freeze(self) -> None:
        """End the warm-up."""


@dataclass
class Outcomes:
    """The exact likelihood of a generalised linear model. `rows.weights` count the observations."""

    rows: Rows
    offset: np.ndarray
    likelihood: Likelihood

    def predictor(self, state: State) -> np.ndarray:
        """Without the offset."""
        return combine(self.rows.columns, state.coef, len(self.offset))

    def terms(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's loss, with its slope and curvature."""
        # Beyond the cap a Poisson state is never accepted, and the logistic loss is a straight line.
        eta = predictor + self.offset
        return self.likelihood.formula(
            np.minimum(eta, 300.0) if self.likelihood.name == "poisson" else eta, (self.rows.response,)
        )

    def loss(self, predictor: np.ndarray) -> float:
        return self.rows.weights @ self.terms(predictor)[0]

    def stretch(self, rng: Generator, law: Law, state: State) -> State:
        """Propose to multiply every coefficient, and the learned scales, by one factor.

        When classes are nearly separable the data hardly bound that factor, but any Gaussian stand-in does.
        """
        step = rng.standard_normal() * (0.1, 0.3, 1.0)[int(3 * rng.random())]
        proposal, predictor = state.copy(), self.predictor(state)
        proposal.dense[:] *= np.exp(step)
        proposal.slab[:] *= np.exp(step)
        proposal.hyper[SCALE : SLAB + 1] *= np.exp(step * law.learned[SCALE : SLAB + 1])
        ridge = self.rows.ridge @ state.slab[len(state.wide) :] ** 2 / 2
        gain = log_prior(law, proposal) - log_prior(law, state) - ridge * np.expm1(2 * step)
        gain += self.loss(predictor) - self.loss(np.exp(step) * predictor)
        gain += step * (len(state.dense) + np.count_nonzero(state.wide))  # the Jacobian
        return proposal if gain > -rng.standard_exponential() else state


@dataclass
class PolyaGamma(Family):
    outcomes: Outcomes

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        state, data, offset = self.outcomes.stretch(rng, law, state), self.outcomes.rows, self.outcomes.offset
        weights = draw_polya_gamma(rng, data.weights, self.outcomes.predictor(state) + offset)
        pull = data.weights * (data.response - 0.5)
        self.rows = data.reweighted(pull / np.where(weights > 0, weights, 1.0) - offset, weights)
        return state


@dataclass
class Quadratic(Family):
    """A quadratic approximation, fitted during warm-up and then fixed, corrected by Metropolis.

    Where the approximation is poor, moves are damped: they also condition on noisy observations of the
    current fit, which keeps them near it, and leaves the acceptance ratio as it was.
    """

    outcomes: Outcomes
    expansion: tuple[np.ndarray, np.ndarray]  # each row's target and weight, before `rows` were reduced
    damping: dict[str, float] = field(default_factory=dict)  # for each move
    sums: np.ndarray | float = 0.0  # of the predictor, slope and curvature since the last expansion
    count: int = 0
    searching: bool = False
    tuning: bool = False

    SEARCH = 32  # iterations that look for the posterior, before any that sample it

    @classmethod
    def around_zero(cls, outcomes: Outcomes) -> "Quadratic":
        family = cls(outcomes.rows, outcomes, (outcomes.offset, outcomes.offset))
        zero = np.zeros(len(outcomes.offset))
        family.expand(zero, *outcomes.terms(zero)[1:])
        return family

    def expand(self, predictor: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
        curvature = np.maximum(curvature, 1e-10)
        self.expansion = predictor - slope / curvature, curvature * self.outcomes.rows.weights
        self.rows = prepared(self.outcomes.rows.reweighted(*self.expansion))

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        return self.outcomes.stretch(rng, law, state)

    def run(self, move: Move, rng: Generator, law: Law, rows: Rows, state: State, *options: object) -> State:
        typical = self.damping.get(move.__name__, 0.1)
        # Now and then a very short step, which frees a chain from a tail that the quadratic lacks.
        damping = typical * rng.standard_exponential() / rng.standard_exponential()
        noise = rng.standard_normal(len(rows.weights)) * np.sqrt(
            damping / np.where(rows.weights > 0, rows.weights, 1.0)
        )
        anchor = damping * combine(rows.columns, state.coef, len(noise)) + noise
        damped = rows._replace(response=(rows.response + anchor) / (1 + damping), variance=1 / (1 + damping))
        proposal = super().run(move, rng, law, damped, state.copy(), *options)

        before, after = self.outcomes.predictor(state), self.outcomes.predictor(proposal)
        gain = self.outcomes.loss(before) - self.outcomes.loss(after)
        if self.searching:  # as in Levenberg-Marquardt: take any step that is not much worse
            accepted = gain > -10 - 3 * np.sqrt(min(rows.shape))
        else:
            target, weights = self.expansion
            accepted = (
                gain + weights @ ((after - before) * ((after + before) / 2 - target))
                > -rng.standard_exponential()
            )
        if self.tuning:
            change = (0.3 if accepted else 10.0) if self.searching else (0.9 if accepted else 1.1)
            self.damping = self.damping | {move.__name__: max(typical * change, 0.02)}
        return proposal if accepted else state

    def tune(self, iteration: int, state: State) -> None:
        self.tuning, self.searching = True, iteration < self.SEARCH
        predictor = self.outcomes.predictor(state)
        self.sums, self.count = (
            self.sums + np.array([predictor, *self.outcomes.terms(predictor)[1:]]),
            self.count + 1,
        )
        # Averaged slopes and curvatures give the variational Gaussian, which fits better than the mode's.
        if self.searching or 2 * self.count >= iteration - self.SEARCH + 16:
            self.expand(*np.asarray(self.sums) / self.count)
            self.sums, self.count = 0.0, 0

    def freeze(self) -> None:
        self.tuning = self.searching = False


def make_family(data: Rows, offset: np.ndarray, likelihood: Likelihood) -> Family:
    if likelihood.name == "gaussian":
        return Family(prepared(data._replace(response=data.response - offset)))
    outcomes = Outcomes(data, offset, likelihood)
    # With many observations for each row or column, the quadratic is close, and Pólya-Gamma draws are slow.
    if likelihood.name == "binomial" and data.n_obs < 30 * min(data.shape):
        return PolyaGamma(data, outcomes)
    return Quadratic.around_zero(outcomes)
