"""BLAS and OpenMP on one thread while tasks run, since Dask already uses every core."""

import sys
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_running: list[int] = []  # the thread of each running task
_usual: dict[str, tuple[LibController, int]] = {}


@lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> list[LibController]:
    # A scan takes milliseconds, and only an import can bring a new library.
    return ThreadpoolController().lib_controllers


def on_one_thread(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` under the limit. It is process-wide, so the last task to end lifts it."""
    with _lock:
        for library in _libraries(len(sys.modules)):
            if (threads := library.num_threads) != 1:
                _usual.setdefault(library.filepath, (library, threads))
                library.set_num_threads(1)
        _running.append(threading.get_ident())
    try:
        return function(*args)
    finally:
        with _lock:
            _running.remove(threading.get_ident())
            while _usual and not _running:
                _, (library, threads) = _usual.popitem()
                library.set_num_threads(threads)


def inside_task() -> bool:
    """Whether the caller is itself part of a task."""
    return threading.get_ident() in _running
