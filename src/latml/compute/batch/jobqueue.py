"""dask-jobqueue, without the side effect of importing it."""

import signal
from functools import cache
from importlib import import_module
from types import ModuleType


@cache
def dask_jobqueue() -> ModuleType:
    """The package. Call this from the main thread first.

    Its import makes Ctrl-C end the process with status 0, so an interrupted run would pass for
    a finished one.
    """
    usual = signal.getsignal(signal.SIGINT)
    try:
        return import_module("dask_jobqueue")
    finally:
        signal.signal(signal.SIGINT, usual)
