"""Least squares sees the data only through their means and covariances.

So any number of rows can be replaced by ``p + 2`` weighted rows with the same moments, and every
solver, sampler and selection rule then runs on those unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from bayesreg.design import DenseDesign, Design, make_design
from bayesreg.problem import Problem

# The Gram matrix costs about one pass over X for every 35 columns. Up to these sizes it saves more.
_MAX_FEATURES, _MAX_FEATURES_FOR_ONE_FIT = 1500, 150


class Moments(NamedTuple):
    """Of the columns of X followed by y."""

    n_obs: float
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, design: Design, y: np.ndarray, n_obs: float, dtype: Any = float) -> "Moments":
        """Moments about the design's centre. Products are taken in `dtype` and summed as float64."""
        assert isinstance(design, DenseDesign)
        weights, p = design.weights, design.shape[1]
        origin = y[np.argmax(weights)]
        mean = origin + weights @ (y - origin) if design.centered else 0.0
        root, covariance = np.sqrt(weights * len(y)), np.zeros((p + 1, p + 1))
        outcome, uneven = root * (y - mean), np.ptp(weights) > 0
        spread = np.linalg.norm(outcome) or 1.0
        for rows, block in design.row_blocks(np.arange(p), dtype):
            if uneven:
                block *= root[rows].astype(dtype)
            covariance[:p, :p] += block @ block.T
            covariance[p, :p] += block @ (outcome[rows] / spread).astype(dtype)
        covariance[:p, p], covariance[p, p] = covariance[p, :p], outcome.any()
        unit = np.append(design.to_standard_units(np.ones(p)), spread) / np.sqrt(len(y))
        covariance *= np.outer(unit, unit)
        return cls(n_obs, np.append(design.center, mean), covariance)

    @classmethod
    def of_rows(cls, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Moments":
        return cls.of(make_design(X, weights, centered=True, standardize=True), y, weights.sum())

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        """The moments of several sets of rows together."""
        counts, means = np.array([part.n_obs for part in parts]), np.array([part.mean for part in parts])
        shares = counts / counts.sum()
        mean = means[0] + shares @ (means - means[0])
        within = sum(share * part.covariance for share, part in zip(shares, parts, strict=True))
        return cls(counts.sum(), mean, within + (means - mean).T * shares @ (means - mean))

    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X, y and weights with these moments: a Cholesky factor, reflected so that its rows sum to zero."""
        factor = pivoted_root(self.covariance)[0].T
        size, total = factor.shape[1] + 1, factor.sum(axis=1, keepdims=True)
        columns = np.hstack([factor - total / (size - np.sqrt(size)), total / np.sqrt(size)])
        columns = np.ascontiguousarray(self.mean[:, None] + columns * np.sqrt(size))
        return columns[:-1].T, columns[-1], np.full(size, self.n_obs / size)


def pivoted_root(products: np.ndarray, tol: float = -1.0) -> tuple[np.ndarray, np.ndarray]:
    """A matrix with the given Gram matrix and no spare rows, and the columns that make it triangular.

    A column is spare if the others explain all but `tol` of its square; by default, all but rounding.
    """
    norms = np.sqrt(products.diagonal())
    unit = np.where(norms > 0, norms, 1.0)
    factor, order, rank, _ = lapack.dpstrf(products / np.outer(unit, unit), tol=tol)
    return np.triu(factor[: max(rank, 1)])[:, np.argsort(order)] * norms, order[:rank] - 1


def rows_by_fold(parts: list[Moments]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X, y and weights with the moments of each part, and the part that each row stands for."""
    X, y, weights = zip(*(part.rows() for part in parts), strict=True)
    labels = np.repeat(np.arange(len(parts)), list(map(len, y)))
    return np.concatenate(X), np.concatenate(y), np.concatenate(weights), labels


def is_tall(problem: Problem, one_fit: bool = False) -> bool:
    """Whether it pays to replace the rows, for much work on them or for just `one_fit`."""
    (n, p), most = problem.design.shape, _MAX_FEATURES_FOR_ONE_FIT if one_fit else _MAX_FEATURES
    return problem.is_gaussian and not problem.design.is_sparse and p <= most and n > 3 * p + 500


def with_rows(problem: Problem, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Problem:
    """`problem` on other rows, whose `y` is net of any offset, in the same units."""
    plain = make_design(X, weights, centered=problem.fit_intercept, standardize=False)
    design = plain.rescaled(problem.design.inverse_scale)
    return replace(problem, design=design, y=np.array(y), weights=weights, offset=np.zeros(len(y)))


def condensed(problem: Problem, dtype: Any = float, one_fit: bool = False) -> Problem:
    """An equivalent problem with few rows, if this one is tall."""
    if not is_tall(problem, one_fit):
        return problem
    return with_rows(
        problem, *Moments.of(problem.design, problem.y - problem.offset, problem.n_obs, dtype).rows()
    )
