"""The edge: data as users hold it becomes plain arrays, or an error that names the cause."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

_FLOATS = (np.float64, np.float32)
_NOT_NUMBERS = ("date", "time", "duration", "period", "categor", "enum", "str")  # of pandas or Polars


def column_names(X: Any) -> np.ndarray | None:
    """The names of a data frame's columns, as text."""
    return np.array(list(map(str, X.columns)), object) if hasattr(X, "columns") else None


def default_names(count: int) -> np.ndarray:
    """Names for columns that have none."""
    return np.array([f"x{j}" for j in range(count)], object)


def as_matrix(X: Any, min_rows: int = 1) -> Any:
    """X as a float array or sparse matrix, not copied if it is one. Its values are not read."""
    if hasattr(X, "columns"):
        dtypes = set(X.dtypes)
        for dtype in dtypes:
            if str(dtype).lower().startswith(_NOT_NUMBERS):
                raise ValueError(_not_numeric(X.columns[list(X.dtypes).index(dtype)], dtype))
        if X.shape[1] and all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            X = np.asarray(X, np.float32 if dtypes == {np.dtype(np.float32)} else float)
    if type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size and len(X) >= min_rows:
        return X  # check_array can take longer to agree than a small fit takes
    if np.ma.is_masked(X):
        raise ValueError("X has masked values. Drop those rows or impute them.")
    try:
        return check_array(
            X,
            accept_sparse=("csc", "csr"),
            dtype=_FLOATS,
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
            input_name="X",
        )
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(_not_numeric(_first_text_column(X, column_names(X)), "text")) from None


def refuse_non_finite(finite: np.ndarray, names: Sequence[str] | np.ndarray | None) -> None:
    """`finite` says, for each column of X, whether all its values are."""
    if not finite.all():
        column = int(np.argmin(finite)) if names is None else names[int(np.argmin(finite))]
        raise ValueError(
            f"X contains NaN or infinity, or a value past 1e150, in column {column!r}. "
            "Drop those rows or impute them."
        )


def finite_columns(X: Any) -> np.ndarray:
    """For each column of an array or sparse matrix, whether all its values are finite."""
    with np.errstate(invalid="ignore"):
        return np.isfinite(X.T @ np.zeros(X.shape[0], X.dtype))  # zero times NaN or infinity is NaN


def as_vector(values: Any, name: str, length: int, of: str = "rows") -> np.ndarray:
    """A fresh float64 vector with one finite entry for each row, or each column, of X."""
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values. Drop those rows or fill them in.")
    if sparse.issparse(values) or np.asarray(values).dtype.kind == "c":
        raise ValueError(f"Complex data not supported, nor sparse: {name} must be a dense vector of reals.")
    try:
        vector = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, with none missing: {error}") from None
    if vector.shape not in ((length,), (length, 1)):
        raise ValueError(
            f"{name} has shape {vector.shape}, but X has {length} {of}. Give one value for each of them."
        )
    if not np.isfinite(vector).all():
        position = int(np.argmin(np.isfinite(vector)))
        raise ValueError(f"{name} contains NaN or infinity at position {position}. Drop or replace it.")
    return vector.ravel()


def check_labels(X: Any, axis: str, **vectors: Any) -> None:
    """Values are matched by position. pandas labels in another order say that the user expects otherwise."""
    for name, vector in vectors.items():
        ours, theirs = getattr(X, axis, None), getattr(vector, "index", None)
        labelled = hasattr(ours, "equals") and hasattr(theirs, "equals")
        if labelled and not ours.equals(theirs) and set(ours) == set(theirs):  # type: ignore[union-attr, arg-type]
            raise ValueError(
                f"{name} has the {axis} of X in another order. Pass {name}.loc[X.{axis}] to match by "
                f"label, or {name}.to_numpy() to match by position."
            )


def as_counts(sample_weight: Any, n_rows: int) -> np.ndarray:
    """The weights of some of the rows, which may all be zero."""
    weights = as_vector(sample_weight, "sample_weight", n_rows)
    if weights.min() < 0:
        raise ValueError("sample_weight has negative values. Weights count rows: use 0 to leave one out.")
    return weights


def as_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Frequency weights: a weight of 3 is three copies of the row."""
    if sample_weight is None:
        return np.ones(n_rows)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = as_counts(sample_weight, n_rows)
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    if weights.sum() < 2:
        raise ValueError(
            f"sample_weight sums to {weights.sum():.3g}, but weights count rows and a fit needs 2. "
            "For survey or importance weights w, pass w * w.sum() / (w @ w)."
        )
    return weights


def _not_numeric(name: Any, kind: Any) -> str:
    return f"X has a {kind} column, {name!r}. Encode it as numbers (pandas.get_dummies, say) or drop it."


def _first_text_column(X: Any, names: np.ndarray | None) -> Any:
    for j, column in enumerate(np.asarray(X, object).T):
        try:
            column.astype(float)
        except (TypeError, ValueError):
            return j if names is None else names[j]


def as_positions(columns: Any, name: str, n_features: int, names: np.ndarray | None) -> np.ndarray:
    """The positions of columns given by a mask, by position or by name."""
    columns = np.asarray(list(columns))
    if columns.dtype.kind in "iu" and len(columns) == n_features > 2 and set(columns) <= {0, 1}:
        columns = columns.astype(bool)
    if columns.dtype.kind in "OU":
        known = {} if names is None else {label: j for j, label in enumerate(names)}
        if unknown := [str(label) for label in columns if label not in known]:
            raise ValueError(f"{name} names a column that X lacks: {unknown[0]!r}.")
        columns = np.array([known[label] for label in columns])
    try:
        return np.unique(np.arange(n_features)[columns if columns.size else []])
    except IndexError as error:
        raise ValueError(f"{name} must be a mask, positions or names of X's columns: {error}") from None


def require_count(name: str, value: Any, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_share(name: str, value: Any) -> None:
    if not (isinstance(value, float | np.floating) and 0 < value < 1):
        raise ValueError(f"{name} must lie between 0 and 1, not {value!r}.")


def require_positive(**values: Any) -> None:
    """Refuse any of the named options that is given and is not a positive number."""
    for name, value in values.items():
        if value is not None and not (isinstance(value, int | float | np.number) and value > 0):
            raise ValueError(f"{name} must be a positive number, not {value!r}.")
