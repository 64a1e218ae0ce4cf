"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from latml.progress import Reporter, Update, reporting


class Lines(Reporter):
    """A line when a stage starts, at each tenth, and when what it waits for changes."""

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str, total: int) -> Iterator[Update]:
        start = time.monotonic()
        shown = None

        def update(done: int, note: str = "") -> None:
            nonlocal shown
            elapsed = time.monotonic() - start
            # A stage that is over in a moment needs only its first and last line.
            tenth = 10 * done // max(total, 1) if elapsed > 2 or done == total else 0
            if (tenth, note) != shown:
                shown = (tenth, note)
                line = f"{title}: {done}/{total} after {elapsed:.0f} s"
                self.say(f"{line}, {note}" if note else line)

        update(0)
        yield update


class Bar(Lines):
    """A bar that disappears when its stage is over."""

    @contextmanager
    def stage(self, title: str, total: int) -> Iterator[Update]:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[note]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            row = bar.add_task(title, total=total, note="")
            yield lambda done, note="": bar.update(row, completed=done, note=note)


def showing_progress() -> AbstractContextManager[None]:
    """Show the progress of everything within the block."""
    return reporting(Bar() if sys.stderr.isatty() else Lines())
