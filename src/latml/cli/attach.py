"""The options that say where to compute, shared by the commands that do."""

import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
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
    if jobs is not None and cluster is None:
        raise LatmlError("--jobs is the size of the cluster that --cluster starts; name one")
    if cluster is None and scheduler is None:
        yield
        return

    from latml.compute.batch.profiles import load_profile
    from latml.compute.cluster.watched import watched_cluster
    from latml.compute.connection import connect

    silence_dask()
    if cluster is None:
        with connect(scheduler):
            yield
        return
    profile = load_profile(cluster)
    # A batch system kills what is left of a job, so a cancelled run must tidy up before it ends.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with watched_cluster(profile, profile.size(jobs)):
            yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def silence_dask() -> None:
    """Drop the tracebacks that Dask's client logs for faults which latml reports in one line."""
    import_module("latml.compute.connection")  # importing Dask's client sets these levels

    for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
