"""The file: ArviZ's own groups, so that it opens the draws directly, and one more for the rest of the fit."""

import json
import os
import tempfile
from copy import copy
from pathlib import Path
from typing import Any

import xarray as xr
from sklearn.utils.validation import check_is_fitted

from bayesreg.storage.codec import decode, encode

FORMAT_VERSION = 1
_GROUP = "bayesreg"


def save(fit: Any, path: str | os.PathLike) -> None:
    """Write a fit. Whatever happens, `path` holds either what it held before or the whole new file."""
    check_is_fitted(fit)
    fit = copy(fit)
    groups = {}
    if "idata_" in vars(fit):
        from bayesreg.posterior.idata import to_groups

        groups = to_groups(vars(fit).pop("idata_"))
    arrays: dict[str, Any] = {}
    header = {"format_version": FORMAT_VERSION, "fit": json.dumps(encode(fit, arrays))}
    variables = {name: (f"{name}_entry", array) for name, array in arrays.items()}
    groups[_GROUP] = xr.Dataset(variables, attrs=header)
    _write_atomically(groups, Path(path))


def _write_atomically(groups: dict[str, xr.Dataset], path: Path) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {path.parent} does not exist.")
    with tempfile.TemporaryDirectory(prefix=".saving", dir=path.parent) as folder:
        draft = Path(folder, "fit.nc")
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf")
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.replace(path)


def load(path: str | os.PathLike) -> Any:
    """The fit that ``fit.save(path)`` wrote."""
    try:
        with xr.open_datatree(Path(path), engine="h5netcdf") as tree:
            groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
    except (FileNotFoundError, PermissionError):
        raise
    except OSError as error:
        raise ValueError(
            f"{path} is truncated, damaged or not netCDF. Copy or save it again. ({error})"
        ) from None
    if _GROUP not in groups:
        raise ValueError(
            f"{path} holds no bayesreg fit. If it holds only draws, open it with az.from_netcdf."
        )
    stored = groups.pop(_GROUP)
    if (version := stored.attrs["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this bayesreg reads up to {FORMAT_VERSION}. "
            "Upgrade bayesreg."
        )
    arrays = {str(name): array.to_numpy() for name, array in stored.items()}
    fit = decode(json.loads(stored.attrs["fit"]), arrays)
    if groups:
        from bayesreg.posterior.idata import from_groups

        fit.idata_ = from_groups(groups)
    return fit
