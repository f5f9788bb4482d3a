"""The few columns that a solver iterates on, held in the form that suits the problem."""

from typing import NamedTuple

import numpy as np

from bayesreg.compiled import address
from bayesreg.map.quadratic import Gram
from bayesreg.map.rungs import Features, Rows, Rungs, climb_gram, climb_newton
from bayesreg.problem import Problem
from bayesreg.runtime import require_memory


class Batch(NamedTuple):
    """Solutions on a working set. The last is unfinished if there are more than `solved`."""

    coefs: np.ndarray
    intercepts: np.ndarray
    scores: np.ndarray
    losses: np.ndarray
    solved: int
    sweeps: int


class GramSet:
    """For dense least squares: the columns and their Gram matrix, extended as columns join."""

    def __init__(self, problem: Problem) -> None:
        self.design = design = problem.design
        target = problem.y - problem.offset
        origin = target[np.argmax(design.weights)]  # so that a constant y leaves exact zeros
        self.intercept = origin + design.weights @ (target - origin) if problem.fit_intercept else 0.0
        self.root = np.sqrt(design.weights)
        self.target = self.root * (target - self.intercept)
        self.index = np.empty(0, np.intp)
        self.block, self.gram = np.empty((0, len(target))), np.empty((0, 0))

    @property
    def sweep_cost(self) -> int:
        return self.gram.size

    def update(self, keep: np.ndarray, new: np.ndarray) -> None:
        """Keep the members marked in `keep`, and append the columns `new`."""
        if not keep.all():
            self.index, self.block, self.gram = self.index[keep], self.block[keep], self.gram[keep][:, keep]
        if len(new):
            old, size = len(self.index), len(self.index) + len(new)
            if size > 5000:
                require_memory(24.0 * size**2, f"A model of {size:,} columns", "Use a stronger penalty.")
            self.index = np.concatenate([self.index, new])
            self.block = np.concatenate([self.block, self.design.block(new) * self.root])
            gram, joining = np.empty((size, size)), self.block[old:]
            gram[:old, :old], gram[old:, old:] = self.gram, joining @ joining.T
            gram[old:, :old] = joining @ self.block[:old].T
            gram[:old, old:] = gram[old:, :old].T
            self.gram = gram

    def solve(
        self, coef: np.ndarray, intercept: float, rungs: Rungs, features: Features, budget: int
    ) -> Batch:
        gradient = self.block @ (self.target - coef @ self.block)
        coefs = np.empty((len(rungs.strength), len(coef)))
        gram = Gram(self.gram, self.gram.diagonal().copy())
        solved, sweeps = climb_gram(gram, gradient, coef, rungs, features, budget, coefs)
        coefs = coefs[: solved + 1]
        used = coefs.any(axis=0)
        residuals = self.target - coefs[:, used] @ self.block[used]
        losses = np.einsum("ij,ij->i", residuals, residuals) / 2
        return Batch(
            coefs, np.full(len(coefs), self.intercept), residuals * self.root, losses, solved, sweeps
        )


class ColumnSet:
    """For sparse X and for other likelihoods: the columns alone."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.index = problem, np.empty(0, np.intp)
        weights, likelihood = problem.design.weights, problem.likelihood
        self.intercept = 0.0
        if problem.fit_intercept:
            level = (
                problem.offset[weights > 0].max()
                if likelihood.name == "poisson"
                else weights @ problem.offset
            )
            self.intercept = likelihood.link(weights @ problem.y) - level
        self.columns = problem.design.columns(self.index)

    @property
    def sweep_cost(self) -> int:
        return 4 * len(self.columns.values) + 10 * len(self.problem.y)

    def update(self, keep: np.ndarray, new: np.ndarray) -> None:
        if len(new) or not keep.all():
            self.index = np.concatenate([self.index[keep], new])
            self.columns = self.problem.design.columns(self.index)

    def solve(
        self, coef: np.ndarray, intercept: float, rungs: Rungs, features: Features, budget: int
    ) -> Batch:
        problem, count = self.problem, len(rungs.strength)
        formula = address(problem.likelihood.formula)
        rows = Rows(formula, problem.y, problem.design.weights, problem.fit_intercept)
        coefs, scores, losses = (
            np.empty((count, len(coef) + 1)),
            np.empty((count, len(rows.y))),
            np.empty(count),
        )
        start = np.append(coef, intercept)
        solved, sweeps = climb_newton(
            self.columns, rows, problem.offset, start, rungs, features, budget, coefs, scores, losses
        )
        done = slice(solved + 1)
        return Batch(coefs[done, :-1], coefs[done, -1], scores[done], losses[done], solved, sweeps)


def working_set(problem: Problem) -> GramSet | ColumnSet:
    return GramSet(problem) if problem.is_gaussian and not problem.design.is_sparse else ColumnSet(problem)
