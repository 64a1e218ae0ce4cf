"""BLAS and OpenMP on one thread while tasks run, since Dask already uses every core."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from latml.compute.allocator import tidy_memory

_lock = threading.Lock()
_running: list[int] = []  # the thread of each running task


@lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> ThreadpoolController:
    # A scan takes milliseconds, and only an import can bring a new library.
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit the libraries that are not limited yet.

    Some limits hold for the calling thread only. Others hold for the process and can be lifted
    only by the thread that set them, so both a graph's caller and its tasks enter this.
    """
    with _lock:
        libraries = _libraries(len(sys.modules))
        unlimited = [each.filepath for each in libraries.lib_controllers if each.num_threads != 1]
        limit = libraries.select(filepath=unlimited).limit(limits=1) if unlimited else nullcontext()
    with limit:
        yield


def on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` as a task."""
    tidy_memory()
    _running.append(threading.get_ident())
    try:
        with one_thread():
            return function(*args)
    finally:
        _running.remove(threading.get_ident())


def inside_task() -> bool:
    """Whether the caller is itself part of a task."""
    return threading.get_ident() in _running
