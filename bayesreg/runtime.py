"""Cores, memory and progress bars."""

import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any

import joblib
import numba
import psutil
from threadpoolctl import ThreadpoolController
from tqdm import tqdm


def is_interactive() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def progress(total: int, description: str | None) -> Any:
    """A bar that appears after a second, in a terminal or a notebook, if it has a description."""
    if description and is_interactive():
        return tqdm(total=total, desc=description, delay=1, leave=False)
    return nullcontext(SimpleNamespace(update=lambda steps=1: None))  # even a disabled bar slows a small path


def cores(n_jobs: int | None) -> int:
    """How many threads `n_jobs` asks for. None is all that ``NUMBA_NUM_THREADS`` allows."""
    return numba.config.NUMBA_NUM_THREADS if n_jobs is None else joblib.effective_n_jobs(n_jobs)  # type: ignore[attr-defined]


def one_blas_thread() -> Any:
    """A context that keeps BLAS from competing with our own threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


def parallel_map(
    function: Callable[[Any], Any], tasks: Sequence[Any], n_jobs: int | None, description: str | None
) -> list[Any]:
    """`function` of each task, in order: on threads, or on the backend that joblib has been given."""
    results = []
    pool = joblib.Parallel(cores(n_jobs), prefer="threads", return_as="generator")
    with one_blas_thread(), progress(len(tasks), description) as bar:
        for result in pool(joblib.delayed(function)(task) for task in tasks):
            results.append(result)
            bar.update()
    return results


def require_memory(n_bytes: float, purpose: str, remedy: str) -> None:
    """Refuse a request that this machine cannot hold, before anything is allocated."""
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise ValueError(
            f"{purpose} would take {n_bytes / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available. {remedy}"
        )


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the libraries takes milliseconds
