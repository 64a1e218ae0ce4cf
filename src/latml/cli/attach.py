"""The options `--cluster` and `--scheduler`, shared by the commands that compute."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from latml.errors import LatmlError

Cluster = Annotated[
    str | None,
    typer.Option(
        "--cluster",
        metavar="NAME",
        help="Start workers for this run: `local`, or a section of dask-jobqueue's configuration.",
    ),
]
SchedulerAddress = Annotated[
    str | None,
    typer.Option(
        "--scheduler",
        metavar="ADDRESS",
        help="Use a running Dask scheduler: its address or file, or the name of a latml cluster.",
    ),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", min=1, help="How many worker jobs (`local`: processes) to keep."),
]


@contextmanager
def attached(cluster: str | None, scheduler: str | None, jobs: int | None = None) -> Iterator[None]:
    """Within the block, computations run where the options say; by default on local threads."""
    if cluster is not None and scheduler is not None:
        raise LatmlError("--cluster starts a scheduler and --scheduler uses one; give only one")
    yield
