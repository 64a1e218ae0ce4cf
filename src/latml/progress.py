"""How long computations say where they are. Silent unless a reporter is installed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Protocol


class Update(Protocol):
    """Tells how many steps of a stage are done, and optionally what it is waiting for."""

    def __call__(self, done: int, note: str = "") -> None: ...


class Reporter:
    """Receives progress. This one shows nothing; the command line installs others."""

    def stage(self, title: str, total: int) -> AbstractContextManager[Update]:
        """Follow a stage of `total` steps."""
        return nullcontext(lambda done, note="": None)

    def say(self, text: str) -> None:
        """Show one line that is no result."""


_reporters = [Reporter()]


@contextmanager
def reporting(reporter: Reporter) -> Iterator[None]:
    """Send all progress within the block to `reporter`."""
    _reporters.append(reporter)
    try:
        yield
    finally:
        _reporters.remove(reporter)


def stage(title: str, total: int) -> AbstractContextManager[Update]:
    """Report a stage of `total` steps.

    >>> with stage("reading", 2) as update:
    ...     update(1)
    """
    return _reporters[-1].stage(title, total)


def say(text: str) -> None:
    """Report one line that is no result."""
    _reporters[-1].say(text)


def announce(text: str) -> None:
    """Like `say`, for what users must see: without a reporter it is printed."""
    (say if len(_reporters) > 1 else print)(text)
