"""BLAS and OpenMP on one thread, in tasks and in the caller's own fits and plans.

Dask already uses every core. And on small matrices those threads gain nothing, but wait for each
other many times as long as the work takes if the machine is busy, as a login node is.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()


@lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> ThreadpoolController:
    # A scan takes milliseconds, and only an import can bring a new library. Before threadpoolctl
    # 3.7, a scan during another thread's import could deadlock.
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
