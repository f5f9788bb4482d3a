"""Compiling with numba: cached kernels, and formulas that any kernel can call.

A formula is a plain function ``(t, params) -> (value, slope, curvature)``. Kernels receive its address
as an integer, so one cached kernel serves every penalty and likelihood, a user's own included.
"""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils, event
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, register_jitable

# Reordering lets sums vectorise. Infinities and NaN keep their meaning: slopes can be infinite.
OPTIONS: Any = {"fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}
LEAF_OPTIONS: Any = OPTIONS | {"_nrt": False, "forceinline": True}
_POINTER = types.CPointer(types.float64)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use, without the GIL, and keep the machine code on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **OPTIONS)(function)  # type: ignore[call-overload]
    _keep_on_disk(compiled, function.__module__)
    return compiled


def inner_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that only other kernels call. It compiles faster, having no entry from Python."""
    return register_jitable(**OPTIONS)(function)


def leaf_kernel(function: Callable[..., Any]) -> Any:
    """An inner kernel that allocates nothing, and so can skip counting references to its arrays."""
    return register_jitable(**LEAF_OPTIONS)(function)


def address(formula: Callable[..., Any]) -> int:
    """Where the compiled `formula` lives in this process. It means nothing in another."""
    return _compile_formula(formula).address


def _evaluate(typing_context: Any, address: Any, t: Any, params: Any) -> Any:
    """``evaluate(address, t, params)`` in a kernel: `params` is a contiguous float64 array."""
    triple = types.UniTuple(types.float64, 3)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(signature.args[2])(context, builder, args[2])
        out = cgutils.alloca_once(builder, context.get_value_type(triple))
        arguments = [args[1], array.data, array.nitems, builder.bitcast(out, array.data.type)]
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.inttoptr(args[0], function.as_pointer()), arguments)
        return builder.load(out)

    return triple(types.intp, types.float64, params), generate


evaluate: Any = intrinsic(_evaluate)


@cache
def _compile_formula(formula: Callable[..., Any]) -> Any:
    register_jitable(error_model="numpy")(formula)

    def call(t: float, params: Any, size: int, out: Any) -> None:
        out[0], out[1], out[2] = formula(t, numba.carray(params, size))

    call.__qualname__ = formula.__qualname__  # names the symbol and the cache file, which must not be shared
    signature = (types.float64, _POINTER, types.intp, _POINTER), types.void
    compiled = CFunc(call, signature, locals={}, options={"error_model": "numpy"})
    if _is_ours(formula.__module__):  # we cannot tell when a user's formula has changed
        _keep_on_disk(compiled, formula.__module__)
    compiled.compile()
    return compiled


def _keep_on_disk(compiled: Any, module: str) -> None:
    with suppress(RuntimeError):  # no writable folder: every process then compiles for itself
        compiled.enable_caching()
        # numba watches only the defining file, and would go on using stale copies of imported kernels.
        compiled._cache._cache_file._source_stamp = _fingerprint(module)


@cache
def _fingerprint(module: str) -> bytes:
    """A hash of a module's source and that of the modules whose functions it has imported."""
    namespace = vars(sys.modules[module])
    functions = [value for value in namespace.values() if callable(value) and not isinstance(value, type)]
    imported = {getattr(function, "__module__", None) for function in functions} - {module}
    parts = [_fingerprint(name) for name in sorted(map(str, imported)) if _is_ours(name)]
    return hashlib.sha256(b"".join([Path(namespace["__file__"]).read_bytes(), *parts])).digest()


def _is_ours(module: str) -> bool:
    return module.startswith(f"{__package__}.")


class _CompileNotice(event.Listener):
    """Explains the first long pause of a process."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and _is_ours(str(started.data["dispatcher"].py_func.__module__)):
            self.given = True
            print("bayesreg is compiling its kernels, which it keeps for next time.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
