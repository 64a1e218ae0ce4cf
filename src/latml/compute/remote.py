"""Follow a graph on a `distributed` scheduler, which need not be one of latml's."""

import pickle
import time
from concurrent.futures import CancelledError
from typing import Any, ClassVar

import cloudpickle
from dask.highlevelgraph import HighLevelGraph
from dask.typing import Key
from dask.utils import key_split
from distributed import Client, KilledWorker, Scheduler

from latml.errors import LatmlError
from latml.progress import Update

# Where a cluster's supervisor leaves word for every client: {"waiting": text, "failure": text}.
NOTICE = "latml-notice"


class AttachedClient(Client):
    """A client whose loss is reported. Dask alone would go on to compute on this machine."""

    latest: ClassVar["AttachedClient | None"] = None

    def __init__(self, address: str, *, set_as_default: bool = True, **options: Any) -> None:
        super().__init__(address, set_as_default=set_as_default, **options)
        if set_as_default:
            AttachedClient.latest = self

    def close(self, *args: Any, **options: Any) -> Any:
        if AttachedClient.latest is self:
            AttachedClient.latest = None
        return super().close(*args, **options)

    @classmethod
    def check(cls) -> None:
        """Raise if the latest client has lost its scheduler, and has not been closed since."""
        if cls.latest is not None and cls.latest.status != "running":
            raise LatmlError(
                "lost the Dask scheduler; call latml.connect() again, or close the client to "
                "compute in this process"
            )


def check_unpacks(client: Client, code: Any) -> None:
    """Refuse users' `code` that the cluster cannot import. As part of a task it kills workers."""
    packed = cloudpickle.dumps(code)
    found = client.run(_import_fault, packed, on_error="ignore")
    faults = [("scheduler", client.run_on_scheduler(_import_fault, packed))]
    for place, fault in faults + [("workers", each) for each in found.values()]:
        if fault:
            raise LatmlError(
                f"the cluster's {place} cannot load your model or function: {fault}. Install its "
                'module there, or send it with client.upload_file("NAME.py")'
            )


def _import_fault(packed: bytes) -> str:
    try:
        pickle.loads(packed)
    except (ImportError, AttributeError) as error:
        return str(error)
    return ""


def run_on(
    client: Client,
    tasks: dict[Key, Any],
    keys: list[Key],
    update: Update,
    held: dict[Key, Any],
    new: list[Key],
    spent: list[Key],
) -> Any:
    """Compute `keys`, and end with the cluster's own message if they can never be computed.

    The futures that are `held` gain those of the tasks `new`, and lose those that are `spent` after
    this graph. The scheduler keeps what is held, and computes it again if a worker is lost.
    """
    futures = []
    try:
        # Of a plain dict Dask would first make a digest, with all the data in it.
        graph = HighLevelGraph({"latml": tasks}, {"latml": set()})
        futures, kept = client.get(graph, [keys, new], sync=False)
        held.update(zip(new, kept, strict=True))
        for key in spent:
            held.pop(key).release()
        while not _finishes(futures, seconds=0.5):
            left, workers, notice = client.run_on_scheduler(_look, keys)
            if notice.get("failure") and not workers:
                raise LatmlError(notice["failure"])
            waiting = "" if workers else notice.get("waiting") or "waiting for workers"
            update(0 if left is None else max(len(tasks) - left, 0), waiting)
        return client.gather(futures)
    except KilledWorker as error:
        raise LatmlError(
            f"workers keep dying before they finish the task {key_split(error.task)!r}; "
            "give them more memory or time, and keep finished work with checkpoint="
        ) from error
    except (CancelledError, OSError, RuntimeError) as error:
        if any(future.status == "error" for future in futures):
            raise
        raise LatmlError(
            "lost the Dask scheduler during the run; checkpoints written so far are kept"
        ) from error
    finally:
        # Unlike cancelling, this spares tasks that another run is waiting for too.
        for future in futures:
            future.release()


def _finishes(futures: list[Any], *, seconds: float) -> bool:
    """Whether all are done, or one has failed."""
    # Each `distributed.wait` that times out leaves a waiter behind for every future.
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        states = {future.status for future in futures}
        if states <= {"finished"} or states & {"error", "cancelled"}:
            return True
        time.sleep(0.02)
    return False


def _look(keys: list[Key], dask_scheduler: Scheduler) -> tuple[int | None, int, dict[str, str]]:
    """On the scheduler: the number of unfinished tasks behind `keys`, workers, and any notice."""
    left = None
    if all(key in dask_scheduler.tasks for key in keys):
        unfinished, frontier = set(), {dask_scheduler.tasks[key] for key in keys}
        frontier = {task for task in frontier if task.state != "memory"}
        while frontier:
            unfinished |= frontier
            frontier = {need for task in frontier for need in task.waiting_on or ()} - unfinished
        left = len(unfinished)
    return left, len(dask_scheduler.workers), dask_scheduler.task_metadata.get(NOTICE, {})
