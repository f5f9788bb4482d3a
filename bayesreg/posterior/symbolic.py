"""Runs a formula written for NumPy on PyTensor variables, so that no density is written twice."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.lib.mixins import NDArrayOperatorsMixin

# The ufuncs that PyTensor calls by another name.
_RENAMED = {
    "absolute": "abs",
    "divide": "true_div",
    "equal": "eq",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "neq",
    "subtract": "sub",
}


class _Traced(NDArrayOperatorsMixin):
    """A tensor that answers NumPy's ufuncs, and so Python's operators, with PyTensor's."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        operation = getattr(pt, _RENAMED.get(ufunc.__name__, ufunc.__name__))
        return _Traced(operation(*map(_untraced, inputs)))


def as_tensor(value: Any) -> Any:
    """A float64 tensor. PyTensor by itself gives a small constant the narrowest type that holds it."""
    return value.astype(float) if is_symbolic(value) else pt.as_tensor(np.asarray(value, float))


def is_symbolic(value: Any) -> bool:
    return isinstance(value, pt.TensorVariable)


def symbolic(function: Callable[..., Any], *args: Any) -> Any:
    """``function(*args)`` as a tensor, for a function made of arithmetic and ufuncs."""
    return _untraced(function(*[_Traced(as_tensor(arg)) if is_symbolic(arg) else arg for arg in args]))


def _untraced(value: Any) -> Any:
    return value.tensor if isinstance(value, _Traced) else as_tensor(value)
