"""Moves made under an approximate likelihood, and made exact by Metropolis.

A move that is reversible under the approximation is accepted on the change in the approximation's error
alone. Where that error is large, moves are damped: they also condition on noisy observations of the
current fit, which keeps them near it and leaves the acceptance ratio as it was.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from bayesreg.columns import combine
from bayesreg.posterior.gibbs.families import Family, Fit, Move, Outcomes, augment
from bayesreg.posterior.gibbs.rows import Rows, prepared
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.hyperpriors import Law

_SEARCH = 64  # iterations of warm-up that look for the posterior, before any that sample it
_LOW_COUNT = 5.0  # the expected count below which a Poisson row is far from Gaussian
_ODDS = 8.0  # against success in such a row's binomial stand-in: higher is closer, and mixes slower


@dataclass
class Quadratic(Family):
    """A quadratic approximation, fitted during warm-up and then fixed."""

    outcomes: Outcomes
    target: np.ndarray = field(init=False)  # the approximation, row by row
    weights: np.ndarray = field(init=False)
    damping: dict[str, float] = field(default_factory=dict)  # for each move
    sums: np.ndarray | float = 0.0  # of the predictor, slope and curvature since the last expansion
    count: int = 0
    tuning: bool = False
    dispersion: float | None = None  # while searching, how far the likelihood is flattened
    known: Fit | None = None  # of the latest state

    def __post_init__(self) -> None:
        zero = np.zeros(len(self.outcomes.offset))
        self._expand(zero, *self.outcomes.terms(zero)[1:])

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        if self.dispersion:
            return state
        self.known = self.outcomes.stretch(rng, law, self._evaluate(state))
        return self.known.state

    def run(self, move: Move, rng: Generator, law: Law, rows: Rows, state: State, *options: object) -> State:
        typical, dispersion = self.damping.get(move.__name__, 0.1), self.dispersion or 1.0
        # Now and then a very short step, which frees a chain from a tail that the approximation lacks.
        damping = typical * rng.standard_exponential() / rng.standard_exponential()
        variances = dispersion * damping / np.where(rows.weights > 0, rows.weights, 1.0)
        anchor = damping * combine(rows.columns, state.coef, len(variances))
        anchor += np.sqrt(variances) * rng.standard_normal(len(variances))
        damped = rows._replace(
            response=(rows.response + anchor) / (1 + damping), variance=dispersion / (1 + damping)
        )

        old = self._evaluate(state)
        new = self.outcomes.evaluate(super().run(move, rng, law, damped, state.copy(), *options))
        if self.dispersion:  # as in Levenberg-Marquardt: take any step that is not much worse
            accepted = new.loss - old.loss < dispersion * (10 + 3 * np.sqrt(min(rows.shape)))
        else:
            accepted = (
                new.loss - old.loss - self._foreseen(old.predictor, new.predictor).sum()
                < rng.standard_exponential()
            )
        if self.tuning:
            change = (0.3 if accepted else 10.0) if self.dispersion else (0.9 if accepted else 1.1)
            self.damping = self.damping | {move.__name__: min(max(typical * change, 0.02), 1e6)}
        self.known = new if accepted else old
        return self.known.state

    def tune(self, iteration: int, state: State) -> bool:
        predictor, data = self._evaluate(state).predictor, self.outcomes.rows
        losses, *derivatives = self.outcomes.terms(predictor)
        self.tuning, remaining = True, _SEARCH - iteration
        if remaining > 0:
            # A chain that took large counts at their word from the start would fit them with whatever
            # columns it met first. So the misfit counts as noise, as in a Gaussian model, and then fades.
            least = self.outcomes.likelihood.least_loss(np.maximum(data.response, 0.0))
            deviance = 2 * data.weights @ (losses - least) / data.n_obs
            self.dispersion = max(deviance, 1.0) ** min(4 * remaining / _SEARCH, 1.0)
        self.sums, self.count = self.sums + np.array([predictor, *derivatives]), self.count + 1
        if remaining < 0 and 2 * self.count < 16 - remaining:  # then at intervals that double
            return False
        # Averaged slopes and curvatures give the variational Gaussian, which fits better than the mode's.
        self._expand(*np.asarray(self.sums) / self.count)
        self.rows, self.sums, self.count = self.rows if self.dispersion else prepared(self.rows), 0.0, 0
        return True

    def freeze(self) -> None:
        self.tuning, self.dispersion = False, None

    @property
    def seconds(self) -> float:
        return 2 * self.outcomes.seconds

    def _expand(self, predictor: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
        curvature = np.maximum(curvature, 1e-10)
        self.target, self.weights = predictor - slope / curvature, curvature * self.outcomes.rows.weights
        self.rows = self.outcomes.rows.reweighted(self.target, self.weights)

    def _foreseen(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The change in each row's loss between two predictors, under the approximation."""
        return self.weights * (new - old) * ((new + old) / 2 - self.target)

    def _evaluate(self, state: State) -> Fit:
        if self.known is None or self.known.state is not state:
            self.known = self.outcomes.evaluate(state)
        return self.known


@dataclass
class LowCounts(Quadratic):
    """For Poisson rows with few counts and many columns to fit them, whose long left tails trap a chain.

    Each such row is approximated instead by a binomial with the same slope and curvature, which has that
    tail, and is Gaussian given a Pólya-Gamma weight.
    """

    def refresh(self, rng: Generator, law: Law, state: State) -> State:
        state = super().refresh(rng, law, state)
        low, successes, trials, offset = self._binomials()
        target, weights = self.target.copy(), self.weights.copy()
        target[low], weights[low] = augment(
            rng, successes, trials, self._evaluate(state).predictor[low], offset
        )
        self.rows = self.outcomes.rows.reweighted(target, weights)
        return state

    @property
    def seconds(self) -> float:
        return 4 * self.outcomes.seconds + 1e-7 * self._binomials()[2].sum()

    def _foreseen(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        change, (low, successes, trials, offset) = super()._foreseen(old, new), self._binomials()
        old, new = old[low], new[low]
        change[low] = trials * (np.logaddexp(0, new + offset) - np.logaddexp(0, old + offset)) - successes * (
            new - old
        )
        return change

    def _binomials(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The rows with low counts, and the successes, trials and offsets that stand in for them."""
        data = self.outcomes.rows
        low = np.flatnonzero((self.weights > 0) & (self.weights < _LOW_COUNT))
        expected, counts = self.weights[low], data.weights[low]
        offset = self.outcomes.offset[low] - np.log(_ODDS * expected / counts)
        return (
            low,
            counts * data.response[low] + expected / _ODDS,
            expected * (_ODDS + 1) ** 2 / _ODDS,
            offset,
        )
