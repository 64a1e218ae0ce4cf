"""What the benchmark scripts share: their options, the shared data, and how a figure is shown."""

import argparse
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask
import psutil
from threadpoolctl import threadpool_limits

from latml import LatmlWarning
from latml.progress import Reporter, reporting

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def options(description: str, parts: list[str]) -> argparse.Namespace:
    """`--quick`, and the `parts` to run, by default all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes: checks only the script")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    chosen = parser.parse_args()
    if unknown := set(chosen.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    chosen.parts = chosen.parts or parts
    return chosen


def shared(name: str) -> Path | None:
    """A file of the shared data beside the checkout, or None, with a word on what is skipped."""
    if (SHARED / name).exists():
        return SHARED / name
    print(f"skipped: {SHARED / name} is absent", file=sys.stderr)
    return None


@contextmanager
def quietly(*, one_core: bool = True) -> Iterator[None]:
    """No progress and no warnings, and by default one core."""
    scheduler = {"scheduler": "synchronous"} if one_core else {}
    with (
        reporting(Reporter()),
        warnings.catch_warnings(),
        dask.config.set(scheduler),
        threadpool_limits(1),
    ):
        warnings.simplefilter("ignore", LatmlWarning)
        yield


def seconds(job: Callable[[], object], repeats: int = 1) -> float:
    """The least wall time of some repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


@contextmanager
def peak_memory() -> Iterator[dict[str, float]]:
    """The peak GB of this process, the "driver", and of its largest child, the "worker"."""
    peaks, done, own = {"driver": 0.0, "worker": 0.0}, threading.Event(), psutil.Process()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                for role, processes in (
                    ("driver", [own]),
                    ("worker", own.children(recursive=True)),
                ):
                    peaks[role] = max(
                        [peaks[role], *(p.memory_info().rss / 1e9 for p in processes)]
                    )
            if done.wait(0.1):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def show(name: str, figure: float, least: float | None = None, most: float | None = None) -> None:
    """Print a figure beside its target, if it has one."""
    bounds = [
        f"{sign} {bound:.3g}" for sign, bound in (("≥", least), ("≤", most)) if bound is not None
    ]
    met = (least is None or figure >= least) and (most is None or figure <= most)
    verdict = f"target {' and '.join(bounds)}: {'met' if met else 'MISSED'}" if bounds else ""
    print(f"{name:68} {figure:9.4g}  {verdict}", flush=True)
