"""The one way latml makes a Dask task."""

from collections.abc import Callable
from typing import Any

from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from latml.compute.checkpoints import Checkpoints, restore
from latml.compute.threads import on_one_thread


def task(
    name: str,
    function: Callable[..., Any],
    *args: Any,
    key: Any = None,
    checkpoint: Checkpoints | None = None,
) -> Delayed:
    """A pure task `function(*args)`, which the dashboard shows as `name`.

    An argument is a Delayed, a list that holds some, or anything else, which is passed as it is.
    `key` identifies the result among all tasks of this name, and defaults to the function and its
    arguments. With `checkpoint`, the function returns a dict of arrays, which is kept on disk;
    if it is there already, the task only reads it and depends on nothing.

    >>> task("add", sum, [task("count", len, "abc"), 4]).compute()
    7
    """
    label = f"{name}-{tokenize((function, args) if key is None else key)}"
    needs: list[Any] = []
    if checkpoint is None:
        node = Task(label, on_one_thread, function, *_refer(args, needs))
    elif checkpoint.load(label) is None:
        node = Task(label, on_one_thread, checkpoint.keep, label, function, *_refer(args, needs))
    else:
        node = Task(label, restore, checkpoint.path(label))
    return Delayed(label, HighLevelGraph.from_collections(label, {label: node}, needs))


def _refer(args: tuple[Any, ...] | list[Any], needs: list[Delayed]) -> list[Any]:
    """Replace each Delayed by a reference to its result, and add it to `needs`."""
    referred = []
    for arg in args:
        if isinstance(arg, Delayed):
            needs.append(arg)
            arg = TaskRef(arg.key)
        elif type(arg) is list:
            before = len(needs)
            items = _refer(arg, needs)
            if len(needs) > before:
                arg = Task(None, _as_list, *items)
        referred.append(arg)
    return referred


def _as_list(*items: Any) -> list[Any]:
    return list(items)
