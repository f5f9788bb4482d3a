"""Every move leaves the joint distribution of parameters and data as it is (Geweke 2004).

Parameters drawn from the prior, with data drawn given them, are an exact draw from that data's posterior.
So they must still be after any valid move, and no function of them and the data may change on average.
Replicates are independent, which makes the standard errors exact.
"""

import numpy as np
import pytest
from scipy import sparse, special, stats

import bayesreg as br
from bayesreg.design import make_design
from bayesreg.likelihoods import FAMILIES
from bayesreg.posterior.gibbs.chain import Chain
from bayesreg.posterior.gibbs.exchange import Exchange
from bayesreg.posterior.gibbs.moves import RESCALE, SELECT, SWEEP, make_moves
from bayesreg.posterior.gibbs.rows import make_rows
from bayesreg.posterior.gibbs.scalars import draw_polya_gamma
from bayesreg.posterior.gibbs.scales import recentre
from bayesreg.posterior.gibbs.schedule import Schedule
from bayesreg.posterior.gibbs.start import make_family
from bayesreg.posterior.gibbs.state import make_state
from bayesreg.posterior.gibbs.whitening import whiten, whitened_step
from bayesreg.posterior.hyperpriors import SIGMA, SLOTS, Hyperpriors

REPLICATES = 500
SPIKE_SLAB = br.SpikeSlabLasso(expected_size=2.5)


class World:
    """Seven correlated columns on five weighted rows, and one more with a normal prior."""

    def __init__(self, prior, family="gaussian", storage=np.asarray, height=5):
        self.rng = rng = np.random.default_rng(0)
        X = (rng.standard_normal((height, 8)) + rng.standard_normal((height, 1))) * (
            rng.random((height, 8)) < 0.8
        )
        self.weights, self.offset = 1.0 + np.arange(height) % 2, rng.normal(0, 0.3, height)
        design = make_design(storage(X), self.weights, centered=True, standardize=True)
        self.columns, self.Z = design.columns(np.arange(8)), design.block(np.arange(8)).T
        self.prior, self.family = prior, family
        sizes = {"gaussian": (1.0, 2.0), "binomial": (2.0, 2.0), "poisson": (0.4, 0.1)}[family]
        self.priors = Hyperpriors.from_sizes(
            prior,
            count=7,
            n_obs=7,
            spread=sizes[0],
            error=sizes[1],
            sigma=None if family == "gaussian" else 1.0,
        )

    def draw(self):
        """A state from the prior, and rows of data given it."""
        rng, hyper = self.rng, self.priors.quantiles(self.rng.random(5))
        prior = self.prior.replace(**{name: hyper[SLOTS[name]] for name in self.prior.unset()})
        if isinstance(prior, br.DoublePareto):
            coef = prior.scale * rng.pareto(prior.shape, 7) * rng.choice([-1, 1], 7)
        else:
            coef = prior.rvs(7, rng)
        coef, counts = np.append(coef, 0.5 * rng.standard_normal()), self.weights.astype(int)
        eta, n_obs, leftover = self.Z @ coef + self.offset, self.weights.sum(), 0.0
        if self.family == "gaussian":
            y = rng.normal(eta, hyper[SIGMA] / np.sqrt(counts))
            leftover = hyper[SIGMA] ** 2 * rng.chisquare(n_obs - len(y))
        elif self.family == "binomial":
            y = rng.binomial(counts, special.expit(eta)) / counts
        else:
            y = rng.poisson(counts * np.exp(np.minimum(eta, 30))) / counts
        rows = make_rows(self.columns, y, self.weights, np.array([4.0]), n_obs, leftover)
        return make_state(rng, self.priors.law, hyper, coef, 7), rows

    def features(self, state, data):
        eta, size = self.Z @ state.coef + self.offset, np.abs(state.coef[:7])
        misfit = self.weights @ (FAMILIES[self.family].mean(np.minimum(eta, 30)) - data.response) ** 2
        logs = np.log([*state.hyper, misfit / state.hyper[SIGMA] ** 2 + 1e-9, size.max(), np.median(size)])
        relative = (
            np.abs(state.dense[:7]).mean() / state.hyper[1],
            np.abs(state.slab[:7]).max() / state.hyper[2],
        )
        counts = np.count_nonzero(state.wide), np.count_nonzero(state.wide[:3]), state.narrow.mean()
        return [
            *logs,
            *np.arctan(logs) ** 2,
            *np.arctan(relative),
            *counts,
            state.coef[7] ** 2,
            *np.log(size),
        ]

    def worst_drift(self, advance):
        """The largest mean change in any feature, in standard errors."""
        changes = []
        for _ in range(REPLICATES):
            state, data = self.draw()
            before = self.features(state, data)
            changes.append(np.subtract(self.features(advance(state, data), data), before))
        spread = np.std(changes, axis=0)
        assert np.count_nonzero(spread) >= 4, "the move does nothing"
        return np.max(np.abs(np.mean(changes, axis=0))[spread > 0] / spread[spread > 0]) * np.sqrt(REPLICATES)

    def gaussian_rows(self, data):
        return make_family(data, self.offset, FAMILIES["gaussian"]).rows


def whitened_steps(rng, law, rows, state):
    rotated, basis = whiten(rng, law, rows, state)
    for _ in range(2):
        whitened_step(rng, law, rotated, state, basis, 3)


def plain(move):
    return lambda *arguments: make_moves(*arguments, np.array([move]), 1, 3)


MOVES = {
    "sweep": plain(SWEEP),
    "select": plain(SELECT),
    "rescale": plain(RESCALE),
    "recentre": lambda rng, law, rows, state: recentre(rng, law, state),
    "whitened": whitened_steps,
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("prior", [SPIKE_SLAB, br.DoublePareto(shape=None)], ids=["spike-slab", "pareto"])
def test_each_move_keeps_the_posterior(prior, move):
    world = World(prior)

    def advance(state, data):
        rows = world.gaussian_rows(data)
        for _ in range(3):
            MOVES[move](world.rng, world.priors.law, rows, state)
        return state

    assert world.worst_drift(advance) < 4


@pytest.mark.parametrize("prior", [SPIKE_SLAB, br.Laplace()], ids=["spike-slab", "laplace"])
def test_exchanges_keep_the_posterior(prior):
    world = World(prior)

    def advance(state, data):
        exchange = Exchange.of(world.gaussian_rows(data))
        for _ in range(6):
            state = exchange(world.rng, world.priors.law, state)
        return state

    assert world.worst_drift(advance) < 4


def test_a_slightly_wrong_move_is_caught():
    world = World(SPIKE_SLAB)

    def advance(state, data):
        plain(SWEEP)(world.rng, world.priors.law, world.gaussian_rows(data)._replace(variance=1.6), state)
        return state

    assert world.worst_drift(advance) > 4


@pytest.mark.parametrize(
    ("prior", "family", "storage", "height"),
    [
        (SPIKE_SLAB, "gaussian", sparse.csc_array, 5),
        (br.SpikeSlabLasso(slab_scale=1.0), "gaussian", np.asarray, 20),
        (br.Laplace(), "gaussian", sparse.csc_array, 30),
        (SPIKE_SLAB, "binomial", np.asarray, 5),
        (SPIKE_SLAB, "poisson", np.asarray, 5),
    ],
)
def test_whole_cycles_keep_the_posterior(prior, family, storage, height):
    world = World(prior, family, storage, height)
    whitened = 0 if storage is sparse.csc_array and height == 5 else 2

    def advance(state, data):
        chain = Chain(world.rng, world.priors.law, make_family(data, world.offset, FAMILIES[family]), state)
        chain.schedule = Schedule(
            plain=2, whitened=whitened, select_every=1, swaps=2, reflections=1, seconds=0.0
        )
        for _ in range(4):
            chain.step()
        return chain.state

    assert world.worst_drift(advance) < 4


@pytest.mark.parametrize(("count", "tilt"), [(1.0, 0.0), (0.3, 1.5), (4.5, -7.0)])
def test_polya_gamma_draws_have_the_right_laplace_transform(count, tilt):
    draws = draw_polya_gamma(np.random.default_rng(0), np.full(200_000, count), np.full(200_000, tilt))
    for rate in (0.3, 3.0, 30.0):
        exact = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + rate / 2))) ** count
        assert abs(np.exp(-rate * draws).mean() - exact) < 4 * stats.sem(np.exp(-rate * draws))
