"""Dask arrays and frames: one pass over their blocks gives the moments, and the rows never meet."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesreg import inputs
from bayesreg.moments import Moments, rows_by_fold
from bayesreg.runtime import require_memory


class Rows(NamedTuple):
    """A few weighted rows with the moments of many. `shares` says which random share each stands for."""

    X: Any
    y: np.ndarray
    weights: np.ndarray
    shares: np.ndarray


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__") and hasattr(X, "npartitions")


def condense(X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, n_folds: int = 1) -> Rows:
    """Read X once. The other arguments are split into X's blocks, or are vectors that can be."""
    import dask

    if X.ndim != 2:
        raise ValueError(f"X must have two dimensions, not {X.ndim}.")
    names, p = inputs.column_names(X), X.shape[1]
    require_memory(48.0 * n_folds * p**2, f"The covariances of {p:,} columns", "Pass X.compute() instead.")
    vectors = {"y": y, "sample_weight": sample_weight, "offset": offset}
    aligned = [_blocks_like(X, vector, name) for name, vector in vectors.items()]
    parts = [
        dask.delayed(_block_moments)(*block, n_folds, seed)
        for seed, block in enumerate(zip(_row_blocks(X), *aligned, strict=True))
    ]
    while len(parts) > 1:  # a fixed tree, so the result does not depend on which worker finishes first
        parts = [dask.delayed(_pool)(parts[i : i + 8]) for i in range(0, len(parts), 8)]
    found = parts[0].compute()
    if not found:
        raise ValueError("X has no rows with a positive weight.")
    X, y, weights, folds = rows_by_fold([found[fold] for fold in sorted(found)])
    if names is not None:
        import pandas as pd

        X = pd.DataFrame(X, columns=names)
    return Rows(X, y, weights, folds)


def map_rows(function: Callable[[Any, Any], np.ndarray], X: Any, offset: Any) -> Any:
    """A Dask array of ``function(X, offset)``, which gives a number for each row, block by block."""
    import dask
    import dask.array as da

    lengths = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
    pairs = zip(_row_blocks(X), _blocks_like(X, offset, "offset"), lengths, strict=True)
    return da.concatenate([da.from_delayed(dask.delayed(function)(*pair), (n,), float) for *pair, n in pairs])


def _row_blocks(X: Any) -> list[Any]:
    return list(np.ravel((X.rechunk({1: -1}) if hasattr(X, "chunks") else X).to_delayed()))


def _blocks_like(X: Any, vector: Any, name: str) -> list[Any]:
    import dask.array as da

    count = X.numblocks[0] if hasattr(X, "chunks") else X.npartitions
    if vector is None:
        return [None] * count
    if (
        hasattr(X, "chunks")
        and np.isfinite(X.shape[0])
        and np.ndim(vector)
        and not hasattr(vector, "divisions")
    ):
        if len(vector) != X.shape[0]:
            raise ValueError(f"{name} has {len(vector)} values, but X has {X.shape[0]} rows.")
        vector = da.asarray(vector).rechunk({0: X.chunks[0]})
    if not is_lazy(vector) or vector.npartitions != count:
        raise ValueError(
            f"{name} must be a Dask collection with the partitions of X, such as a column of its frame."
        )
    return list(np.ravel(vector.to_delayed()))


def _block_moments(X: Any, y: Any, weights: Any, offset: Any, n_folds: int, seed: int) -> dict[int, Moments]:
    n, names = X.shape[0], inputs.column_names(X)
    if n == 0:
        return {}
    X = inputs.as_matrix(X)
    inputs.refuse_non_finite(inputs.finite_columns(X), names)
    y, offset = (
        np.zeros(n) if v is None else inputs.as_vector(v, name, n)
        for v, name in ((y, "y"), (offset, "offset"))
    )
    weights = np.ones(n) if weights is None else inputs.as_counts(weights, n)
    folds = np.where(weights > 0, np.random.default_rng(seed).permutation(n) % n_folds, -1)
    masks = {fold: folds == fold for fold in range(n_folds)}
    return {
        k: Moments.of_rows(X[rows], (y - offset)[rows], weights[rows])
        for k, rows in masks.items()
        if rows.any()
    }


def _pool(parts: list[dict[int, Moments]]) -> dict[int, Moments]:
    folds = {fold for part in parts for fold in part}
    return {fold: Moments.pooled([part[fold] for part in parts if fold in part]) for fold in folds}
