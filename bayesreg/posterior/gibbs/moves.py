"""The moves of a plain iteration, behind one call: on small problems a call costs as much as a move."""

import numpy as np
from numpy.random import Generator

from bayesreg.compiled import kernel
from bayesreg.posterior.gibbs.rows import Rows
from bayesreg.posterior.gibbs.scales import gather_evidence, rescale
from bayesreg.posterior.gibbs.selection import select
from bayesreg.posterior.gibbs.state import State
from bayesreg.posterior.gibbs.sweep import sweep
from bayesreg.posterior.hyperpriors import Law

SWEEP, RESCALE, SELECT = range(3)


@kernel
def make_moves(
    rng: Generator, law: Law, rows: Rows, state: State, moves: np.ndarray, reflections: int, swaps: int
) -> None:
    """Make `moves` in turn. Each is reversible."""
    for move in moves:
        if move == SWEEP:
            sweep(rng, law, rows, state, reflections)
        elif move == RESCALE:
            rescale(rng, law, state, gather_evidence(rows, state))
        else:
            select(rng, law, rows, state, swaps)
