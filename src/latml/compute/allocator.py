"""Let a Dask worker reuse the memory of freed arrays, for as long as it has room."""

import ctypes
import os
import platform
from functools import cache

# The options of glibc's `mallopt`, and the most that it allows for the second.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX, _LARGEST = -1, -3, -8, 2**25
# Beyond 0.7 of its limit a worker moves results to disk, whether the rest is in use or not.
_CROWDED = 0.55


def tidy_memory() -> None:
    """On a worker that is short of memory, return what is free to the system."""
    if (libc := _reusing_allocator()) is None:
        return
    from distributed import get_worker

    try:
        worker = get_worker()
    except ValueError:
        return
    limit = worker.memory_manager.memory_limit
    if limit and worker.monitor.get_process_memory() > _CROWDED * limit:
        libc.malloc_trim(0)


@cache
def _reusing_allocator() -> ctypes.CDLL | None:
    """Undo Dask's default, which returns every freed array to the system.

    Each new array then has to fault its pages in again, which doubles the time of tasks that
    stream through data. A threshold that the user has set stays.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") != "65536" or platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST)
    libc.mallopt(_TRIM_THRESHOLD, 4 * _LARGEST)
    # With a pool of its own for each of Zarr's threads, little would be reused.
    libc.mallopt(_ARENA_MAX, 1)
    return libc
