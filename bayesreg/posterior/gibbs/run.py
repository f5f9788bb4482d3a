"""Running the chains: side by side, in short rounds, until they have converged.

Each round is a set of independent tasks, so it runs on any joblib backend. Between rounds the progress bar
moves, and Ctrl-C loses only the round under way.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesreg.posterior.convergence import MAX_R_HAT, MIN_ESS_PER_CHAIN, check
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.gibbs.record import Moments, Steppable, record, warm_up
from bayesreg.posterior.gibbs.start import sampled_columns, start_chains
from bayesreg.posterior.hyperpriors import SLOTS, Hyperpriors, hyperpriors
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem
from bayesreg.runtime import parallel_map, progress, require_memory

TUNE = 200
DRAWS = 1000  # stored in each chain, unless the problem is large
FEWEST_SWEEPS = 250
MAX_THIN = 32
MAX_STORED = 10**8  # numbers, which is 0.8 GB
BUDGET = 240.0  # seconds of work, as the schedule reckons them, beyond which a run is not lengthened
_ROUND = 0.25  # seconds of each chain's work


def sample(
    problem: Problem,
    prior: Prior,
    *,
    sigma: float | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int | None = None,
    seed: int | None = None,
) -> Draws:
    """Draw from the posterior of a regression."""
    priors = hyperpriors(problem, prior, sigma)
    options: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains, "n_jobs": n_jobs, "seed": seed}
    start = partial(start_chains, problem, priors)
    return run_chains(start, priors, sampled_columns(problem), problem.n_features, **options)


def run_chains(
    start: Callable[[list[np.random.SeedSequence]], Sequence[Steppable]],
    priors: Hyperpriors,
    features: np.ndarray,
    n_features: int,
    *,
    draws: int | None,
    tune: int | None,
    chains: int,
    n_jobs: int | None,
    seed: int | None,
) -> Draws:
    """Run the chains that `start` makes. `features` says where each of their coefficients is reported.

    If `draws` is None, a run that has not converged becomes warm-up for a longer one, which stores the
    same number of draws further apart.
    """
    size = chains * n_features
    stored = draws or int(np.clip(MAX_STORED // size, 8, DRAWS))
    require_memory(  # twice, for the copy in the user's units
        2 * 8 * size * stored,
        f"{chains} chains of {stored:,} draws of {n_features:,} coefficients",
        "Ask for fewer draws or chains. With draws=None, every sweep counts but only some are stored.",
    )
    run = _Run(start(np.random.SeedSequence(seed).spawn(chains)), priors, features, n_features, n_jobs)
    run.warm_up(TUNE if tune is None else tune)
    if draws is not None:
        return run.draw(draws, 1)

    sweeps = int(np.clip(BUDGET / run.seconds, FEWEST_SWEEPS, DRAWS))
    stored, thin = min(stored, sweeps), max(sweeps // stored, 1)
    while True:
        found = run.draw(stored, thin)
        limit = min(MAX_THIN, int(BUDGET / (run.seconds * stored)))
        if found.interrupted or limit < 2 * thin or (factor := _shortfall(found)) == 1:
            return found
        thin = min(factor * thin, limit)
        for chain in run.chains:
            chain.replan()


def _shortfall(found: Draws) -> int:
    """How many times longer the run should be."""
    scalars = {"intercept": found.intercept, "sigma": found.sigma} | found.hyperparameters
    verdict = check(
        {"coef": found.coef} | {name: value for name, value in scalars.items() if value is not None}
    )
    if verdict.converged:
        return 1
    needs = MIN_ESS_PER_CHAIN * verdict.chains / verdict.ess, (verdict.r_hat - 1) / (MAX_R_HAT - 1)
    return int(np.ceil(min(2 * np.nanmax([*needs, 1.0]), 8)))  # with a margin, since these are noisy


@dataclass
class _Run:
    chains: Sequence[Steppable]
    priors: Hyperpriors
    features: np.ndarray
    n_features: int
    n_jobs: int | None

    @property
    def seconds(self) -> float:
        """The reckoned cost of one iteration of every chain."""
        return sum(chain.seconds for chain in self.chains)

    def warm_up(self, iterations: int) -> None:
        for start, stop in self._rounds(iterations, 1, "Warming up"):
            self.chains = parallel_map(
                partial(warm_up, iterations=stop - start), self.chains, self.n_jobs, None
            )

    def draw(self, draws: int, thin: int) -> Draws:
        n_sampled, state = len(self.features), self.chains[0].state
        coef = np.zeros((len(self.chains), draws, self.n_features))
        last, hyper = (
            np.empty((len(self.chains), draws)),
            np.empty((len(self.chains), draws, len(state.hyper))),
        )
        done, moments = 0, Moments.about(state.coef)
        try:
            for start, stop in self._rounds(draws, thin, "Sampling"):
                task = partial(
                    record, draws=stop - start, thin=thin, origin=moments.origin, error=self.priors.error
                )
                segments = parallel_map(task, self.chains, self.n_jobs, None)
                for index, segment in enumerate(segments):
                    coef[index, start:stop][:, self.features] = segment.coef[:, :n_sampled]
                    last[index, start:stop], hyper[index, start:stop] = segment.coef[:, -1], segment.hyper
                self.chains = [segment.chain for segment in segments]
                done, moments = stop, sum((segment.moments for segment in segments), moments)
        except KeyboardInterrupt:
            if done == 0:
                raise

        summaries = np.zeros((3, self.n_features))
        summaries[:, self.features] = np.array(moments.finish())[:, :n_sampled]
        learned = {name: hyper[:, :done, SLOTS[name]] for name in self.priors.names}
        intercept = None if self.priors.intercept is None else self.priors.intercept[0] + last[:, :done]
        return Draws(coef[:, :done], intercept, learned.pop("sigma", None), learned, *summaries, done < draws)

    def _rounds(self, total: int, thin: int, description: str) -> Iterator[tuple[int, int]]:
        start = 0
        with progress(total, description) as bar:
            while start < total:
                stop = min(total, start + max(1, int(_ROUND * len(self.chains) / (self.seconds * thin))))
                yield start, stop
                bar.update(stop - start)
                start = stop
