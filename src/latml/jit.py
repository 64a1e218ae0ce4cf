"""The one way latml compiles a numba kernel."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` to run without the GIL, cached on disk where a folder is writable."""
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:
        # Compute nodes may mount both the install and the home directory read-only.
        return numba.njit(**options)(function)
