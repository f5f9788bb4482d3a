"""A fit as a JSON tree and a set of flat arrays, and back.

An object is its class's name and its attributes. Reading one back calls none of its code, and only for
classes that a fit can hold, so a file cannot make the reader run anything.
"""

import sys
from enum import Enum
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesreg.priors.base import Penalty

_INLINE = 1000  # smaller arrays stay in the tree, because each netCDF variable costs milliseconds
_TRUSTED = ("bayesreg.", "sklearn.model_selection.")
_BIT_GENERATORS = {kind.__name__: kind for kind in np.random.BitGenerator.__subclasses__()}


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A JSON scalar, or a list that starts with the value's kind. Large arrays go to `arrays`."""

    def node(kind: str, *parts: Any) -> list[Any]:
        return [kind, *(encode(part, arrays) for part in parts)]

    if isinstance(value, Enum):
        return node("enum", type(value), value.value)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        return _encode_array(value, arrays)
    if isinstance(value, dict):
        return node("dict", list(value), list(value.values()))
    if hasattr(value, "_fields"):
        return node("record", type(value), *value)
    if isinstance(value, list | tuple | range):
        return node("tuple" if isinstance(value, tuple) else "list", *value)
    if sparse.issparse(value):
        value = value if value.format == "csr" else value.tocsc()
        return node(value.format, value.data, value.indices, value.indptr, value.shape)
    if isinstance(value, pd.DataFrame):
        return node("frame", {name: column.to_numpy() for name, column in value.items()}, value.index)
    if isinstance(value, pd.Index):
        levels = [value.get_level_values(k).to_numpy() for k in range(value.nlevels)]
        return node("index", levels, list(value.names))
    if isinstance(value, np.random.Generator):
        return node("generator", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return node("random_state", value.get_state(legacy=False))
    if hasattr(value, "kwds") and type(value.dist) is type(_scipy_distribution(value.dist.name)):
        return node("distribution", value.dist.name, value.args, value.kwds)
    if isinstance(value, type) and _is_allowed(value):
        return ["class", value.__module__, value.__name__]
    if _is_allowed(type(value)):
        return node("object", type(value), value.__getstate__() or {})
    if hasattr(value, "__array__"):  # a series, given as a parameter
        return _encode_array(np.asarray(value), arrays)
    raise TypeError(
        f"The fit holds a {type(value).__name__}, which cannot be saved without pickle. Replace that "
        "parameter with plain values, using set_params, and save again."
    )


def decode(tree: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The inverse of `encode`."""
    if not isinstance(tree, list):
        return tree
    kind, *parts = tree
    if kind == "array":
        dtype, shape, order, values = parts
        flat = arrays[values] if isinstance(values, str) else values
        return np.asarray(flat, dtype).reshape(shape, order=order)
    return _BUILDERS[kind](*(decode(part, arrays) for part in parts))


def _encode_array(array: np.ndarray, arrays: dict[str, np.ndarray]) -> list[Any]:
    order: Any = "F" if np.isfortran(array) else "C"
    flat = np.asarray(array).ravel(order)
    if array.size < _INLINE or array.dtype.kind not in "biuf":
        return ["array", array.dtype.str, array.shape, order, flat.tolist()]
    name = f"array{len(arrays)}"
    arrays[name] = flat
    return ["array", array.dtype.str, array.shape, order, name]


def _is_allowed(kind: Any) -> bool:
    from bayesreg.estimators.workflow import Workflow

    return isinstance(kind, type) and (
        kind.__module__.startswith(_TRUSTED) or issubclass(kind, Penalty | Workflow)
    )


def _find_class(module: str, name: str) -> type:
    """A user's own subclass is looked for only among the modules that they have imported."""
    home = import_module(module) if module.startswith(_TRUSTED) else sys.modules.get(module)
    kind: Any = vars(home).get(name) if home else None
    if not _is_allowed(kind):
        raise ValueError(
            f"The fit uses the class {module}.{name}. If it is yours, define or import it first."
        )
    return kind


def _scipy_distribution(name: str) -> Any:
    from scipy import stats

    found = vars(stats).get(name)
    return found if isinstance(found, stats.rv_continuous | stats.rv_discrete) else None


def _object(kind: type, attributes: dict[str, Any]) -> Any:
    instance: Any = object.__new__(kind)
    attributes.pop("_sklearn_version", None)
    vars(instance).update(attributes)
    return instance


def _index(levels: list[np.ndarray], names: list[Any]) -> pd.Index:
    if len(levels) == 1:
        return pd.Index(levels[0], name=names[0])
    return pd.MultiIndex.from_arrays(levels, names=names)


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return np.random.Generator(bits)


def _random_state(state: Any) -> np.random.RandomState:
    return np.random.RandomState(_generator(state).bit_generator)


_BUILDERS: dict[str, Any] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "csr": lambda *parts: sparse.csr_array(parts[:3], parts[3]),
    "csc": lambda *parts: sparse.csc_array(parts[:3], parts[3]),
    "frame": pd.DataFrame,
    "index": _index,
    "generator": _generator,
    "random_state": _random_state,
    "distribution": lambda name, args, keywords: _scipy_distribution(name)(*args, **keywords),
    "class": _find_class,
    "enum": lambda kind, value: Enum.__new__(kind, value),
    "record": lambda kind, *fields: tuple.__new__(kind, fields),
    "object": _object,
}
