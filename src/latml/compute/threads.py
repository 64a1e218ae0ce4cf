"""What surrounds each task on the thread that runs it."""

import threading
from collections.abc import Callable
from typing import Any

from latml.blas import one_thread
from latml.compute.allocator import tidy_memory

_running: list[int] = []  # the thread of each running task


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
