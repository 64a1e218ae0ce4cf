"""Follow a graph on a `distributed` scheduler, which need not be one of latml's."""

from concurrent.futures import CancelledError
from typing import Any

from dask.typing import Key
from distributed import Client, KilledWorker, Scheduler, wait

from latml.errors import LatmlError
from latml.progress import Update

# Where a cluster's supervisor leaves word for every client: {"waiting": text, "failure": text}.
NOTICE = "latml-notice"


def run_on(client: Client, tasks: dict[Key, Any], key: Key, update: Update) -> Any:
    """Compute `key`, and end with the cluster's own message if it can never be computed."""
    future = client.get(tasks, key, sync=False)
    try:
        while not _finishes(future, seconds=0.5):
            left, workers, notice = client.run_on_scheduler(_look, key)
            if notice.get("failure") and not workers:
                raise LatmlError(notice["failure"])
            waiting = "" if workers else notice.get("waiting") or "waiting for workers"
            update(0 if left is None else max(len(tasks) - left, 0), waiting)
        return future.result()
    except KilledWorker as error:
        raise LatmlError(
            f"every worker that ran the task {error.task} died; give workers more memory or time"
        ) from error
    except (CancelledError, OSError, RuntimeError) as error:
        if future.status == "error":
            raise
        raise LatmlError(
            f"lost the Dask scheduler during the run ({error}); checkpoints written so far are kept"
        ) from error
    finally:
        # Unlike cancelling, this spares tasks that another run is waiting for too.
        future.release()


def _finishes(future: Any, *, seconds: float) -> bool:
    try:
        wait(future, timeout=seconds)
    except TimeoutError:
        return False
    return True


def _look(key: Key, dask_scheduler: Scheduler) -> tuple[int | None, int, dict[str, str]]:
    """On the scheduler: the number of unfinished tasks behind `key`, workers, and any notice."""
    left = None
    if key in dask_scheduler.tasks:
        unfinished, frontier = set(), {dask_scheduler.tasks[key]}
        while frontier:
            unfinished |= frontier
            frontier = {need for task in frontier for need in task.waiting_on or ()} - unfinished
        left = len(unfinished)
    return left, len(dask_scheduler.workers), dask_scheduler.task_metadata.get(NOTICE, {})
