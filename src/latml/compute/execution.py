"""Compute a graph wherever the user has pointed Dask, and report its progress."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any

import dask
from dask.base import get_scheduler, named_schedulers
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.local import get_sync
from dask.task_spec import DataNode
from dask.typing import Key

from latml.blas import one_thread
from latml.compute.checkpoints import restore
from latml.compute.tasks import graph_of
from latml.compute.threads import inside_task
from latml.progress import say, stage


class _Held(dict[Key, Any]):
    """Results that are kept for later graphs: their values, or on a cluster their futures."""

    nbytes = 0
    holders = 0


_held: ContextVar[_Held | None] = ContextVar("held", default=None)
# So many bytes fit anywhere, and finding the real limit would take longer than reading them.
_SMALL = 2**28


@contextmanager
def holding() -> Iterator[None]:
    """Within the block, and any that encloses it, `run` may hold results for later graphs."""
    held = _held.get()
    held = _Held() if held is None else held
    token = _held.set(held)
    held.holders += 1
    try:
        yield
    finally:
        held.holders -= 1
        _held.reset(token)


def run(
    graph: Delayed | list[Delayed],
    title: str,
    hold: Sequence[Delayed] = (),
    nbytes: int = 0,
    last: bool = False,
) -> Any:
    """Compute `graph` on the current Dask client, or else on local threads.

    A list gives the list of results, which no worker holds as a whole. Dask's `scheduler` setting
    takes precedence over both. Within `holding`, the graph's tasks `hold` are not computed again
    by later graphs, if memory allows for their `nbytes`. The block's `last` graph frees each as
    soon as it has used it.

    >>> run(dask.delayed(len)("abc"), "counting")
    3
    """
    if isinstance(graph, Delayed):
        return run([graph], title)[0]
    if not graph:
        return []
    keys, held = [each.key for each in graph], _held.get()
    if inside_task():
        # Waiting for other workers from within one could leave none to do the work.
        return list(get_sync(graph_of(graph), keys, callbacks=[]))
    get = _scheduler()
    client = _client(get)
    if held is not None and hold and _fits(held.nbytes + nbytes, client):
        held.nbytes += nbytes
    else:
        held, hold = _Held() if held is None else held, ()
    new = [each.key for each in hold]
    tasks = graph_of(graph, held)
    if kept := sum(getattr(node, "func", None) is restore for node in tasks.values()):
        say(f"{title}: {kept} tasks come from checkpoints")
    with stage(title, len(tasks)) as update:
        if client is None:
            data = {key: DataNode(key, value) for key, value in held.items()}
            done = count(1)
            counter = (None, None, None, lambda *_: update(min(next(done), len(tasks))), None)
            with one_thread():
                results = get(tasks | data, keys + new, callbacks=[*Callback.active, counter])
            held.update(zip(new, results[len(keys) :], strict=True))
        else:
            from latml.compute.remote import run_on

            spent = list(held) if last and held.holders == 1 else []
            results = run_on(client, tasks, keys, update, held, new, spent)
        update(len(tasks))
    return list(results[: len(keys)])


def check_portable(code: Any) -> None:
    """Refuse users' models or functions that the current cluster, if any, could not run."""
    if code and not inside_task() and (client := _client(_scheduler())) is not None:
        from latml.compute.remote import check_unpacks

        check_unpacks(client, code)


def _client(get: Any) -> Any:
    client = getattr(get, "__self__", None)
    return client if hasattr(client, "run_on_scheduler") else None


def fits_in_memory(nbytes: float) -> bool:
    """Whether this process may take so much memory, given the limits of its job or container."""
    if nbytes <= _SMALL:
        return True
    from distributed.system import memory_limit

    return nbytes <= memory_limit()


def _fits(nbytes: int, client: Any) -> bool:
    """Whether to hold data of at most this size."""
    if nbytes <= _SMALL:
        return True
    if client is None:
        return fits_in_memory(4 * nbytes)
    # Expensive data is mostly gaps, which take no memory. If not, workers spill to their disks.
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    return nbytes <= 1.25 * sum(worker["memory_limit"] or 0 for worker in workers)


def _scheduler() -> Any:
    if remote := sys.modules.get("latml.compute.remote"):
        remote.AttachedClient.check()
    # Dask's own choice imports `distributed`, which takes longer than a small estimate.
    if "distributed" not in sys.modules:
        setting = dask.config.get("scheduler", None) or "threads"
        if isinstance(setting, str) and setting in named_schedulers:
            return named_schedulers[setting]
    return get_scheduler() or named_schedulers["threads"]
