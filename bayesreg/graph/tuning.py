"""Learning the hyperparameters of the mode: down a ladder, for as long as held-out likelihood improves.

A rung's `level` is the correlation at which an edge enters, in multiples of ``sqrt(log(p) / n)``. For the
spike-and-slab lasso the level sets the spike, and the rest follows:

- The slab's scale is the mean size of the edges found so far. Around the best level a tight slab, twice
  the spike, is tried too: it is close to the lasso, and suits a graph of many weak edges.
- `slab_prob` makes spike and slab equally probable at ``sqrt(log(p) / n)``, so an edge is an entry that
  stands above the noise. Its own EM update would collapse to 0 under the wide spikes that predict best.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayesreg.graph.folds import N_FOLDS, Fold, make_folds
from bayesreg.graph.lasso import Solution, empty_graph
from bayesreg.graph.mode import Mode, climb, find_mode, first_guess, is_sharp, strength, threshold
from bayesreg.graph.problem import DIAGONAL_RATE, GraphProblem
from bayesreg.map.grids import at_lam
from bayesreg.map.hyper import dial, shape_candidates
from bayesreg.priors.base import Penalty
from bayesreg.priors.mixtures import Laplace, SpikeSlabLasso
from bayesreg.priors.penalties import L1
from bayesreg.runtime import parallel_map, progress

LEVELS = np.append([3.0, 2.0], 1.4 * 0.75 ** np.arange(18))
MARGIN = 2.0  # by how much held-out log-likelihood must rise to justify a later, denser rung
_ROUGH = 0.02, 8  # tolerance and stages of fits that only guide the choice
_FEWEST_ROWS = 10  # below which folds say nothing, and the sparsest rung stands
_THREADED = 100  # nodes from which folds repay threads


class Rung(NamedTuple):
    prior: Penalty
    level: float
    tight: bool = False


class Trial(NamedTuple):
    """The rungs that lead to one setting, and its held-out loss."""

    route: list[Rung]
    loss: float


class Foothold(NamedTuple):
    """Where a walk down a ladder stands."""

    sizes: np.ndarray
    solution: Solution


def tune(
    problem: GraphProblem, prior: Penalty, tol: float, max_iter: int, n_jobs: int | None
) -> tuple[Penalty, Mode, dict[str, np.ndarray]]:
    """The chosen prior, the mode under it, and all that was tried."""
    ladders = _ladders(problem, prior)
    trials = [Trial(ladders[0][:1], np.nan)]
    if sum(map(len, ladders)) > 1 and problem.dof >= _FEWEST_ROWS and problem.factor.any():
        trials = _cross_validate(problem, ladders, n_jobs if problem.n_nodes >= _THREADED else 1)
    *approach, last = _best(trials).route
    foothold = _top(problem, last)
    for rung in approach:
        foothold = _step(rung, (problem, foothold))
    return *_fit(problem, last, foothold, tol, max_iter), _tabulate(trials, last, prior)


def _tabulate(trials: list[Trial], chosen: Rung, stated: Penalty) -> dict[str, np.ndarray]:
    """Each trial's last rung, the shapes that were guessed for it, and its loss."""
    rungs = [trial.route[-1] for trial in trials]
    table = {name: np.array([getattr(rung, name) for rung in rungs]) for name in ("level", "tight")}
    for name in set(stated.unset()) - set(chosen.prior.unset()):
        table[name] = np.array([getattr(rung.prior, name) for rung in rungs])
    table["loss"] = np.array([trial.loss for trial in trials])
    table["chosen"] = np.array([rung is chosen for rung in rungs])
    return table


def _cross_validate(problem: GraphProblem, ladders: list[list[Rung]], n_jobs: int | None) -> list[Trial]:
    # Noise averages out over nodes as well as folds. A fold may be singular where the whole is not.
    count = int(np.clip(np.ceil(500 / problem.n_nodes), 2, N_FOLDS))
    folds = make_folds(replace(problem, diagonal_rate=problem.diagonal_rate or DIAGONAL_RATE), count)
    trials = [trial for ladder in ladders for trial in _descend(folds, ladder, n_jobs)]
    prior = ladders[0][0].prior
    if isinstance(prior, SpikeSlabLasso) and prior.slab_scale is None:
        best = len(_best(trials).route) - 1
        nearby = ladders[0][max(best - 1, 0) : best + 2]
        trials += _descend(folds, [rung._replace(tight=True) for rung in nearby], n_jobs)
    return trials


def _descend(folds: list[Fold], ladder: list[Rung], n_jobs: int | None) -> Iterator[Trial]:
    """Walk all folds down together. Sparse rungs are cheap and can be alike, so those never end the walk."""
    trains = [fold.train for fold in folds]
    footholds = [_top(train, ladder[0]) for train in trains]
    least = np.inf
    with progress(len(ladder), "Tuning the graph") as bar:
        for index, rung in enumerate(ladder):
            walks = list(zip(trains, footholds, strict=True))
            footholds = parallel_map(partial(_step, rung), walks, n_jobs, None)
            loss = sum(fold.loss(foothold.solution) for fold, foothold in zip(folds, footholds, strict=True))
            yield Trial(ladder[: index + 1], loss)
            if rung.level < 1.1 and loss > least - MARGIN / 2 * (rung.level < 0.5):
                return
            least = min(least, loss)
            bar.update()


def _best(trials: Iterable[Trial]) -> Trial:
    best, *others = trials
    for trial in others:
        if trial.loss < best.loss - MARGIN:
            best = trial
    return best


def _top(problem: GraphProblem, rung: Rung) -> Foothold:
    convex = rung.tight or isinstance(rung.prior, L1 | Laplace)
    sizes = np.zeros(len(problem.factor)) if convex else first_guess(problem)
    return Foothold(sizes, empty_graph(problem.sample))


def _step(rung: Rung, walk: tuple[GraphProblem, Foothold]) -> Foothold:
    problem, foothold = walk
    _, mode = _fit(problem, rung, foothold, *_ROUGH)
    return Foothold(mode.sizes, mode.solution)


def _fit(
    problem: GraphProblem, rung: Rung, foothold: Foothold, tol: float, max_iter: int
) -> tuple[Penalty, Mode]:
    if isinstance(rung.prior, SpikeSlabLasso):
        prior = _spike_and_slab(problem, rung.prior, rung.level, None if rung.tight else foothold.sizes)
        gradual = rung.prior.spike_scale is None
    else:
        prior = _at_level(problem, rung.prior, rung.level)
        gradual = bool(rung.prior.unset()) and not is_sharp(problem, prior)
    if gradual:
        return prior, climb(problem, prior, *foothold, tol, max_iter)
    return prior, find_mode(problem, prior, tol, max_iter)


def _ladders(problem: GraphProblem, prior: Penalty) -> list[list[Rung]]:
    """One for each guess at the unset shapes. A strength that is given leaves a single rung."""
    levels = LEVELS if dial(prior) in prior.unset() else LEVELS[:1]
    if isinstance(prior, SpikeSlabLasso):
        return [[Rung(prior, level) for level in levels]]
    shapes = shape_candidates(prior, 2 * problem.typical_stretch)
    return [[Rung(shape, level) for level in levels] for shape in shapes]


def _spike_and_slab(
    problem: GraphProblem, prior: SpikeSlabLasso, level: float, sizes: np.ndarray | None
) -> Penalty:
    """Fill in what `prior` leaves unset. Without `sizes` the slab is tight."""
    stretch = problem.typical_stretch
    spike_at_level = stretch / (level * problem.noise_level * problem.dof)
    spike: float = prior.spike_scale or min(spike_at_level, prior.slab_scale or np.inf)
    slab = prior.slab_scale or 2 * spike
    if prior.slab_scale is None and sizes is not None:
        edges = (sizes > problem.noise_level) & (problem.factor > 0)
        # One imagined edge of size 1/2 stands in when there are none.
        slab = max((sizes[edges] @ problem.stretch[edges] + stretch / 2) / (edges.sum() + 1), slab)
    prob = expit(np.log(slab / spike) - stretch * problem.noise_level * (1 / spike - 1 / slab))
    if prior.expected_size is not None:
        prob = prior.expected_size / max(problem.n_shrunk, 1)
    prob = prior.slab_prob or float(np.clip(prob, 1e-12, 1 - 1e-6))
    return prior.replace(spike_scale=float(spike), slab_scale=float(slab), slab_prob=prob)


def _at_level(problem: GraphProblem, prior: Penalty, level: float) -> Penalty:
    """Set the strength, if it is unset, so that edges enter at `level`."""
    if not prior.unset():
        return prior

    def turned(exponent: float) -> Penalty:
        lam = np.exp(exponent) * problem.noise_level / problem.typical_stretch
        return at_lam(prior, lam, strength(problem, prior))

    def gap(exponent: float) -> float:
        return threshold(problem, turned(exponent)) - level * problem.noise_level

    # A heavy tail lets edges in at any scale, so the level may be out of reach.
    return turned(brentq(gap, -60, 60, xtol=1e-9) if gap(-60) < 0 < gap(60) else np.copysign(60, -gap(60)))
