"""Running the chains: side by side, in short rounds, until they have converged.

Each round is a set of independent tasks, so it runs on any joblib backend. Between rounds the progress bar
moves, and Ctrl-C loses only the round under way.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayesreg.posterior.convergence import Convergence, check
from bayesreg.posterior.draws import Draws
from bayesreg.posterior.gibbs.record import Layout, Steppable, Trace, record, warm_up
from bayesreg.posterior.gibbs.start import sampled_columns, start_chains
from bayesreg.posterior.hyperpriors import Hyperpriors, hyperpriors
from bayesreg.priors.base import Prior
from bayesreg.problem import Problem
from bayesreg.runtime import parallel_map, progress, require_memory

TUNE = 200
DRAWS = 1000  # in each chain before convergence is first judged, unless the problem is large
FEWEST_SWEEPS, MAX_SWEEPS = 250, 32 * DRAWS
MAX_STORED = 10**8  # numbers, which is 0.8 GB
BUDGET = 150.0  # seconds of work, as the schedule reckons them, beyond which a run is not lengthened
_APART = 1.1  # the R-hat beyond which draws are thrown away, rather than added to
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

    If `draws` is None, the run doubles in length until it has converged or spent its budget.
    """
    size = chains * n_features
    room = draws or int(np.clip(MAX_STORED // size, 8, 2 * DRAWS))
    require_memory(  # twice, for the copy in the user's units
        2 * 8 * size * room,
        f"{chains} chains of {room:,} draws of {n_features:,} coefficients",
        "Ask for fewer draws or chains. With draws=None, every sweep counts but only some are stored.",
    )
    run = _Run(start(np.random.SeedSequence(seed).spawn(chains)), n_jobs)
    run.warm_up(TUNE if tune is None else tune)
    sweeps = draws or int(np.clip(BUDGET / run.seconds, FEWEST_SWEEPS, DRAWS))
    layout, thin = Layout(priors, features, n_features), -(-sweeps // room)
    trace, finished = Trace(layout, run.chains, room, thin), None
    try:
        run.extend(trace, sweeps // thin)
        while draws is None and 2 * sweeps <= min(MAX_SWEEPS, BUDGET / run.seconds):
            if (verdict := _judge(trace.draws())).converged:
                break
            run.replan()
            if 2 * trace.length > room:
                trace.halve()
            more, sweeps = trace.length, 2 * sweeps
            if verdict.r_hat > _APART:  # so all this was still warm-up
                finished, trace, more = trace, Trace(layout, run.chains, room, trace.thin), 2 * more
            run.extend(trace, more)
    except KeyboardInterrupt:
        if trace.length:
            return trace.draws(interrupted=True)
        if finished:
            return finished.draws(interrupted=True)
        raise
    return trace.draws()


def _judge(found: Draws) -> Convergence:
    scalars = {"intercept": found.intercept, "sigma": found.sigma} | found.hyperparameters
    return check({"coef": found.coef} | {name: value for name, value in scalars.items() if value is not None})


@dataclass
class _Run:
    chains: Sequence[Steppable]
    n_jobs: int | None

    @property
    def seconds(self) -> float:
        """The reckoned cost of one iteration of every chain."""
        return sum(chain.seconds for chain in self.chains)

    def warm_up(self, iterations: int) -> None:
        for count in self._rounds(iterations, 1, "Warming up"):
            self.chains = parallel_map(partial(warm_up, iterations=count), self.chains, self.n_jobs, None)
        self.replan()

    def replan(self) -> None:
        for chain in self.chains:
            chain.replan()

    def extend(self, trace: Trace, draws: int) -> None:
        task = partial(record, thin=trace.thin, origin=trace.origin, error=trace.layout.priors.error)
        for count in self._rounds(draws, trace.thin, "Sampling on" if trace.length else "Sampling"):
            segments = parallel_map(partial(task, draws=count), self.chains, self.n_jobs, None)
            self.chains = [segment.chain for segment in segments]
            trace.append(segments)

    def _rounds(self, total: int, thin: int, description: str) -> Iterator[int]:
        with progress(total, description) as bar:
            while total:
                count = min(total, max(1, int(_ROUND * len(self.chains) / (self.seconds * thin))))
                yield count
                bar.update(count)
                total -= count
