"""Compute a graph wherever the user has pointed Dask, and report its progress."""

import sys
from itertools import count
from typing import Any

import dask
from dask.base import get_scheduler, named_schedulers
from dask.callbacks import Callback
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.local import get_sync
from dask.optimization import cull
from dask.utils import ensure_dict

from latml.compute.checkpoints import restore
from latml.compute.threads import inside_task, one_thread
from latml.progress import say, stage


def run(graph: Delayed | list[Delayed], title: str) -> Any:
    """Compute `graph` on the current Dask client, or else on local threads.

    A list gives the list of results, which no worker holds as a whole.
    Dask's `scheduler` setting takes precedence over both.

    >>> run(dask.delayed(len)("abc"), "counting")
    3
    """
    if isinstance(graph, Delayed):
        return run([graph], title)[0]
    keys = [each.key for each in graph]
    whole = HighLevelGraph.from_collections("all", {}, graph)  # type: ignore[arg-type]
    tasks, _ = cull(ensure_dict(whole), keys)
    if inside_task():
        # Waiting for other workers from within one could leave none to do the work.
        return list(get_sync(tasks, keys, callbacks=[]))
    get = _scheduler()
    if kept := sum(getattr(node, "func", None) is restore for node in tasks.values()):
        say(f"{title}: {kept} tasks come from checkpoints")
    with stage(title, len(tasks)) as update:
        client: Any = getattr(get, "__self__", None)
        if hasattr(client, "run_on_scheduler"):
            from latml.compute.remote import run_on

            result = run_on(client, tasks, keys, update)
        else:
            done = count(1)
            counter = (None, None, None, lambda *_: update(next(done)), None)
            with one_thread():
                result = get(tasks, keys, callbacks=[*Callback.active, counter])
        update(len(tasks))
    return list(result)


def _scheduler() -> Any:
    if remote := sys.modules.get("latml.compute.remote"):
        remote.AttachedClient.check()
    # Dask's own choice imports `distributed`, which takes longer than a small estimate.
    if "distributed" not in sys.modules:
        setting = dask.config.get("scheduler", None) or "threads"
        if isinstance(setting, str) and setting in named_schedulers:
            return named_schedulers[setting]
    return get_scheduler() or named_schedulers["threads"]
