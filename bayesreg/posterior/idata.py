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

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    try:
        import arviz as az
    except OSError:  # 0.23 records that notice in the user's cache, and fails where it cannot
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp()
        import arviz as az

LEGACY = az.__version__.startswith("0.")


def from_groups(groups: Mapping[str, xr.Dataset]) -> Any:
    """An `InferenceData` under ArviZ 0.23 and a `DataTree` under ArviZ 1. The arrays are not copied."""
    return az.InferenceData(**groups) if LEGACY else xr.DataTree.from_dict(dict(groups))


def to_groups(idata: Any) -> dict[str, xr.Dataset]:
    """The inverse of `from_groups`."""
    return dict(idata.items()) if LEGACY else {name: node.to_dataset() for name, node in idata.items()}


def hdi(draws: np.ndarray, prob: float) -> np.ndarray:
    """Highest-density intervals, (variable, 2), of draws shaped (chain, draw, variable)."""
    return az.hdi(_labelled(draws), **{"hdi_prob" if LEGACY else "prob": prob})["x"].to_numpy()


def diagnose(draws: np.ndarray) -> pd.DataFrame:
    """Rank-normalised `ess_bulk` and `r_hat` of draws shaped (chain, draw, variable); NaN if constant."""
    table = pd.DataFrame(np.nan, index=range(draws.shape[-1]), columns=["ess_bulk", "r_hat"])
    if draws.shape[1] >= 4 and (varies := np.ptp(draws, axis=(0, 1)) > 0).any():
        data = _labelled(draws[..., varies])
        with np.errstate(divide="ignore", invalid="ignore"):  # a stuck chain has no variance
            table.loc[varies, "ess_bulk"] = az.ess(data, method="bulk")["x"].to_numpy()
            if len(draws) > 1:
                table.loc[varies, "r_hat"] = az.rhat(data, method="rank")["x"].to_numpy()
    return table


def _labelled(draws: np.ndarray) -> xr.Dataset:
    return xr.Dataset({"x": (("chain", "draw", "variable"), draws)})
