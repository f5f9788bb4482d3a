"""The one module that imports ArviZ, and so the one that knows 0.23 (PyMC 5) from 1 (PyMC 6).

Importing ArviZ takes seconds, so import this module inside the function that needs it.
"""

import os
import tempfile
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    try:
        import arviz as az
    except OSError:  # 0.23 records that notice in the user's cache, and fails where it cannot
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
        import arviz as az

LEGACY = az.__version__.startswith("0.")
_BLOCK = 256  # variables diagnosed at once


def from_groups(groups: Mapping[str, xr.Dataset]) -> Any:
    """An `InferenceData` under ArviZ 0.23 and a `DataTree` under ArviZ 1. The arrays are not copied."""
    return az.InferenceData(**groups) if LEGACY else xr.DataTree.from_dict(dict(groups))


def to_groups(idata: Any) -> dict[str, xr.Dataset]:
    """The inverse of `from_groups`."""
    return dict(idata.items()) if LEGACY else {name: node.to_dataset() for name, node in idata.items()}


def labelled(arrays: Mapping[str, np.ndarray], **axes: tuple[str, Any]) -> xr.Dataset:
    """Arrays shaped (chain, draw, ...). `axes` gives, by array, the name and labels of a third axis."""
    chains, length = next(iter(arrays.values())).shape[:2]
    coords = {"chain": np.arange(chains), "draw": np.arange(length), **dict(axes.values())}
    variables = {name: (("chain", "draw", *axes.get(name, ())[:1]), array) for name, array in arrays.items()}
    return xr.Dataset(variables, coords)


def posterior_group(sampler: str, arrays: Mapping[str, np.ndarray], **axes: tuple[str, Any]) -> xr.Dataset:
    """`labelled` draws that say what made them."""
    return labelled(arrays, **axes).assign_attrs(inference_library="bayesreg", sampler=sampler)


def hdi(draws: np.ndarray, prob: float) -> np.ndarray:
    """Highest-density intervals, (variable, 2), of draws shaped (chain, draw, variable)."""
    dataset = xr.Dataset({"x": (("chain", "draw", "variable"), draws)})
    return az.hdi(dataset, **{"hdi_prob" if LEGACY else "prob": prob})["x"].to_numpy()


def diagnose(draws: np.ndarray) -> pd.DataFrame:
    """ArviZ's `ess_bulk` and `r_hat` of draws shaped (chain, draw, variable); NaN for a constant.

    Both are classical diagnostics of normal scores (Vehtari et al. 2021). ArviZ spends most of its time
    on those scores, one variable at a time, so it is handed them ready made.
    """
    chains, length, size = draws.shape
    table = np.full((size, 2), np.nan)
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0) if length >= 4 else np.empty(0, int)
    halves = np.r_[: length // 2, length - length // 2 : length]  # splitting a chain drops an odd middle draw
    for start in range(0, len(varying), _BLOCK):
        which = varying[start : start + _BLOCK]
        values = np.moveaxis(draws[..., which][:, halves], -1, 0).reshape(len(which), -1)
        bulk = _normal_scores(values, chains)
        with np.errstate(divide="ignore", invalid="ignore"):  # a stuck chain has no variance
            table[which, 0] = az.ess(bulk, method="mean")["x"]
            if chains > 1:
                folded = _normal_scores(np.abs(values - np.median(values, axis=1, keepdims=True)), chains)
                table[which, 1] = np.fmax(*(az.rhat(each, method="split")["x"] for each in (bulk, folded)))
    return pd.DataFrame(table, columns=["ess_bulk", "r_hat"])


def _normal_scores(values: np.ndarray, chains: int) -> xr.Dataset:
    """Each row's ranks as quantiles of the normal distribution, with the chains apart again."""
    count = values.shape[1]
    half_ranks = np.arange(2, 2 * count + 1) / 2  # ties share their ranks
    quantiles = special.ndtri((half_ranks - 3 / 8) / (count + 1 / 4))
    order = np.argsort(values, axis=1)
    scores = np.empty_like(values)
    np.put_along_axis(scores, order, quantiles[::2], axis=1)
    tied = ~np.diff(np.take_along_axis(values, order, axis=1)).all(axis=1)
    scores[tied] = quantiles[(2 * stats.rankdata(values[tied], axis=1)).astype(int) - 2]
    return xr.Dataset({"x": (("variable", "chain", "draw"), scores.reshape(len(values), chains, -1))})
