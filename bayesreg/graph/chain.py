"""The posterior of a graph: chains of column and block moves, run by the regression sampler's driver.

The joint prior is the product of the hyperpriors and the entries' priors, restricted to positive definite
matrices as a whole (Wang 2015). So the hyperparameters are updated just as a regression's are.
"""

from copy import copy, deepcopy
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from bayesreg.graph.block_moves import update_blocks
from bayesreg.graph.column_moves import update_columns
from bayesreg.graph.lasso import empty_graph, graphical_lasso, invert, log_det
from bayesreg.graph.mode import first_guess
from bayesreg.graph.problem import GraphProblem, to_matrix, to_pairs
from bayesreg.graph.target import Target
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.gibbs.run import run_chains
from bayesreg.posterior.gibbs.scales import log_prior, recentre
from bayesreg.posterior.gibbs.state import make_state, split
from bayesreg.posterior.hyperpriors import PROB, SCALE, SLAB_GAP, Hyperpriors
from bayesreg.priors.base import Prior
from bayesreg.priors.mixtures import SpikeSlabLasso

_PAIRS = 3  # for each node, that get moves of their own
_SPREAD = 2.5  # the size of an entry whose two nodes all but explain each other, at a correlation of 0.8
# The correlation, partial correlation and diagonal entry from which the extra moves pay.
_TWIN, _CLOSE, _TIGHT = 0.9, 0.3, 2.0


def with_spike(problem: GraphProblem, prior: Prior) -> Prior:
    """The prior with an unset spike made to vanish, at a fiftieth of an entry's standard error.

    A learned spike would widen to take in all the weak edges of a dense graph, and report none of them.
    """
    if not isinstance(prior, SpikeSlabLasso) or prior.spike_scale is not None:
        return prior.replace()
    scale = 0.02 * problem.typical_stretch / np.sqrt(problem.dof)
    return prior.replace(spike_scale=float(min(scale, (prior.slab_scale or np.inf) / SLAB_GAP)))


def hyperpriors(problem: GraphProblem, prior: Prior) -> Hyperpriors:
    """The priors on whatever `prior` leaves unset, for the sampler and for PyMC."""
    stretch, count = problem.typical_stretch, problem.n_shrunk
    error = stretch / np.sqrt(problem.dof)
    priors = Hyperpriors.from_sizes(
        prior, count=count, n_obs=problem.dof, spread=_SPREAD * stretch, error=error
    )
    if isinstance(prior, SpikeSlabLasso) and prior.expected_size is None:
        # Graphs have more edges than regressions have coefficients. This lowers their odds by about a tenth.
        priors.law.table[PROB, :2] = 0.5, count / 10 + 4
    return priors


def sample(problem: GraphProblem, prior: Prior, **options: Any) -> Draws:
    """Draws of the pairs, as the prior sees them, followed by the diagonal. Options are `run_chains`'s."""
    priors = hyperpriors(problem, prior)
    order = _order(problem.factor, problem.n_nodes)
    return run_chains(partial(_start, problem, priors), priors, order, len(order), **options)


class Chain:
    """`state` holds what the prior sees: shrunk pairs, then flat pairs and the diagonal as free columns."""

    def __init__(
        self, rng: Generator, priors: Hyperpriors, hyper: np.ndarray, target: Target, precision: np.ndarray
    ) -> None:
        self.rng, self.law, self.error = rng, priors.law, priors.error
        self.target, self.precision = target, precision
        p, stretch = len(precision), to_pairs(target.stretch)
        rows, columns = (np.append(index, np.arange(p)) for index in np.triu_indices(p, 1))
        order = _order(stretch, p)
        self.entries, self.mirrored = (rows * p + columns)[order], (columns * p + rows)[order]
        self.n_shrunk = int(np.count_nonzero(stretch))
        self.units = np.append(stretch[stretch > 0], np.ones(len(order) - self.n_shrunk))
        entries = precision.take(self.entries)
        self.state = make_state(rng, self.law, hyper, entries * self.units, self.n_shrunk)
        self.interest = np.abs(entries[: self.n_shrunk])
        self.replan()
        # How long a step is reckoned to take.
        self.seconds = 2e-4 + 5e-6 * p + p**2 * (1e-7 + 3e-8 * len(self.law.nodes)) + 1e-9 * p**3

    def fork(self) -> Self:
        """A chain with the same future, which shares only what never changes."""
        twin = copy(self)
        twin.rng, twin.state, twin.precision = deepcopy(self.rng), self.state.copy(), self.precision.copy()
        return twin

    def step(self) -> None:
        """One iteration, which leaves the posterior as it is."""
        state, edge_prob = self.state, np.zeros_like(self.precision)
        # Inverting afresh keeps rounding errors from building up.
        covariance, _ = checked_inverse(self.precision)
        arguments = self.rng, self.law, state.hyper, self.target, self.focus, self.precision, covariance
        update_columns(*arguments, edge_prob)
        update_blocks(*arguments, self.contrasts)
        state.dense[:], state.slab[:] = 0.0, self.precision.take(self.entries) * self.units
        state.inclusion[:] = (edge_prob + edge_prob.T).take(self.entries[: self.n_shrunk]) / 2
        if self.law.learned.any():
            split(self.rng, self.law, state)
            recentre(self.rng, self.law, state)
        if self.law.learned[SCALE]:
            self._rescale()

    def warm_up(self) -> None:
        """One iteration, which also notes the pairs that are most often edges."""
        self.step()
        self.interest = 0.99 * self.interest + self.inclusion(self.error)
        self.replan()

    def replan(self) -> None:
        """Choose the pairs and the contrasts that get moves of their own."""
        p = len(self.precision)
        interest = np.append(self.interest, np.full(len(self.entries) - p - self.n_shrunk, np.inf))
        count = min(_PAIRS * p, len(interest))
        chosen = np.argpartition(-interest, max(count - 1, 0))[:count]
        self.focus = np.zeros((p, p), bool)
        self.focus.flat[self.entries[chosen]] = self.focus.flat[self.mirrored[chosen]] = True
        self.contrasts = _contrasts(self.target.scatter, self.precision)

    def inclusion(self, error: float) -> np.ndarray:
        """An estimate, from this state, whose average over the chain is the edge probability."""
        if len(self.law.nodes) != 2:  # there is no slab to be in
            return np.abs(self.state.coef[: self.n_shrunk]) > 2 * error
        return self.state.inclusion

    def _rescale(self) -> None:
        """Stretch the scale along with the small entries, which pin it. Metropolis, at three paces."""
        state, direction = self.state, np.zeros_like(self.precision)
        direction.flat[self.entries] = direction.flat[self.mirrored] = state.dense / self.units
        current = self._log_likelihood(self.precision) + log_prior(self.law, state)
        stretched = 1.0
        for pace in (1.0, 0.3, 0.1):
            factor = np.exp(pace * self.rng.standard_normal())
            trial = state._replace(dense=state.dense * factor, hyper=state.hyper.copy())
            trial.hyper[SCALE] *= factor
            precision = self.precision + stretched * (factor - 1) * direction
            proposed = self._log_likelihood(precision) + log_prior(self.law, trial)
            if self.rng.standard_exponential() > current - proposed - self.n_shrunk * np.log(factor):
                state, self.precision, current = trial, precision, proposed
                stretched *= factor
        self.state = state

    def _log_likelihood(self, precision: np.ndarray) -> float:
        return (self.target.dof * log_det(precision) - np.vdot(self.target.scatter, precision)) / 2


def _contrasts(scatter: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Each well-explained node's least-squares residual on its close neighbours, where it has several."""
    root = np.sqrt(np.diag(precision))
    close = np.abs(precision) > _CLOSE * np.outer(root, root)
    nodes = np.flatnonzero((np.diag(precision) > _TIGHT) & (close.sum(axis=1) > 2))
    contrasts = np.zeros((len(nodes), len(precision)))
    for contrast, j in zip(contrasts, nodes, strict=True):
        group = np.flatnonzero(close[j])
        contrast[group] = np.linalg.solve(scatter[np.ix_(group, group)], group == j)
    return contrasts


def _target(problem: GraphProblem) -> Target:
    sample = problem.sample
    likeness = np.abs(sample) / np.sqrt(np.outer(np.diag(sample), np.diag(sample))) - np.eye(len(sample))
    twins = np.unique(np.sort(np.column_stack([np.arange(len(sample)), likeness.argmax(axis=1)])), axis=0)
    twins = twins[likeness[tuple(twins.T)] > _TWIN]
    stretch = to_matrix(problem.stretch * problem.factor)
    return Target(problem.dof * sample, problem.dof, stretch, twins)


def _start(problem: GraphProblem, priors: Hyperpriors, seeds: list[np.random.SeedSequence]) -> list[Chain]:
    """Chains that start apart: from the evident edges, plus a lasso's at a random penalty."""
    sample, target = problem.sample, _target(problem)
    doubtful = to_matrix(first_guess(problem)) == 0
    chains = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        weights = problem.noise_level * np.where(doubtful, rng.uniform(0.7, 3.0), rng.uniform(0.0, 0.2))
        np.fill_diagonal(weights, 0.0)
        precision = graphical_lasso(sample, weights, empty_graph(sample), 1e-3).precision
        hyper = priors.quantiles(rng.uniform(0.1, 0.9, len(priors.given)))
        chains.append(Chain(rng, priors, hyper, target, precision))
    return chains


def _order(factor: np.ndarray, n_nodes: int) -> np.ndarray:
    """Where each of a chain's coefficients stands among the pairs and the diagonal."""
    return np.argsort(np.append(factor, np.zeros(n_nodes)) == 0, kind="stable")


def checked_inverse(precision: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse and log-determinant of a matrix that only rounding can have made indefinite."""
    if (inverted := invert(precision)) is None:
        raise ValueError(
            "The precision matrix grew too large for double precision, because some columns of X are exact "
            "combinations of others. Drop the redundant ones, or raise diagonal_rate."
        )
    return inverted
