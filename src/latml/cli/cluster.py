"""`latml cluster`: a scheduler that outlives the shell, for notebooks to attach to."""

from typing import TYPE_CHECKING, Annotated

import typer

from latml.cli.attach import silence_dask
from latml.cli.placement import Nodes, SingleJob, Walltime, placed
from latml.errors import LatmlError

if TYPE_CHECKING:
    from latml.compute.cluster.folder import ClusterFolder

app = typer.Typer(no_args_is_help=True, help="Manage a cluster that notebooks can attach to.")

Name = Annotated[str | None, typer.Argument(help="The cluster, if there are several.")]
Least = Annotated[
    int | None,
    typer.Option("--jobs", min=0, help="How many worker jobs (`local`: processes) to keep."),
]
Most = Annotated[
    int | None,
    typer.Option("--max-jobs", min=1, help="Follow the load, from --jobs (or 0) up to this many."),
]


@app.command()
def start(
    cluster: Annotated[
        str | None,
        typer.Argument(help="`local`, or a section of dask-jobqueue's configuration."),
    ] = None,
    name: Annotated[str | None, typer.Option(help="Its name, if not the section's.")] = None,
    jobs: Least = None,
    max_jobs: Most = None,
    in_job: Annotated[
        bool, typer.Option("--in-job", help="Run the scheduler in a job, not on this machine.")
    ] = False,
    single_job: SingleJob = False,
    nodes: Nodes = None,
    walltime: Walltime = None,
    idle_timeout: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Stop after so long without work: 24h; 0 for never."),
    ] = None,
) -> None:
    """Start a scheduler and its workers, and return."""
    from latml.compute.batch.profiles import load_profile
    from latml.compute.cluster import lasting

    silence_dask()
    profile, request = lasting.with_idle_timeout(load_profile(cluster), idle_timeout), None
    if in_job or single_job or nodes is not None:
        request, profile = placed(profile, single_job=single_job, nodes=nodes, walltime=walltime)
    elif walltime is not None:
        raise LatmlError("--walltime is that of the scheduler's job; add --in-job")
    name = profile.name if name is None else name
    _show(lasting.start(name, profile, profile.size(jobs, max_jobs), host_job=request))
    typer.echo(f"attach with latml.connect({name!r})")


@app.command()
def status(name: Name = None) -> None:
    """Show jobs, workers and the dashboard. Exits with 1 if a cluster is dead or there is none."""
    from latml.compute.cluster.folder import ClusterFolder

    silence_dask()
    names = [folder.name for folder in ClusterFolder.all()] if name is None else []
    faults = []
    for each in names or [name]:  # type: ignore[list-item]
        try:
            _show(ClusterFolder.find(each))
        except LatmlError as error:
            faults.append(str(error))
    if faults:
        raise LatmlError("\n".join(faults))


@app.command()
def scale(name: Name = None, jobs: Least = None, max_jobs: Most = None) -> None:
    """Change the number of worker jobs."""
    from latml.compute.cluster import lasting
    from latml.compute.cluster.folder import ClusterFolder

    silence_dask()
    if jobs is None and max_jobs is None:
        raise LatmlError("give the new size with --jobs, --max-jobs or both")
    folder = ClusterFolder.find(name)
    lasting.scale(folder, size := folder.profile().size(jobs, max_jobs))
    typer.echo(f"cluster {folder.name!r} now keeps {size} jobs")


@app.command()
def stop(name: Name = None) -> None:
    """End the scheduler and cancel its jobs, or clear what a dead cluster left."""
    from latml.compute.cluster import lasting
    from latml.compute.cluster.folder import ClusterFolder

    silence_dask()
    lasting.stop(folder := ClusterFolder.find(name))
    typer.echo(f"cluster {folder.name!r} is stopped")


def _show(folder: "ClusterFolder") -> None:
    from latml.compute.cluster.lasting import describe
    from latml.compute.connection import announce

    typer.echo("\n".join(describe(folder)))
    if folder.read("contact"):
        announce(folder)
