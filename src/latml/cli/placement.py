"""The options of `submit` and `cluster start` that shape the job which holds the scheduler."""

from typing import TYPE_CHECKING, Annotated

import typer

from latml.errors import LatmlError

if TYPE_CHECKING:
    from latml.compute.batch.profiles import Profile

SingleJob = Annotated[
    bool,
    typer.Option(
        "--single-job", help="Run scheduler and workers in one job, on all its cores and nodes."
    ),
]
Nodes = Annotated[
    int | None, typer.Option(min=1, help="How many nodes that job has. Implies --single-job.")
]
Walltime = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Wall time of the scheduler's job, such as 12:00:00."),
]


def placed(
    profile: "Profile", *, single_job: bool, nodes: int | None, walltime: str | None
) -> tuple["Profile", "Profile"]:
    """The request for the scheduler's job, and the profile of its workers."""
    if not profile.is_batch:
        raise LatmlError(f"the cluster {profile.name!r} has no batch system to submit a job to")
    if single_job or nodes is not None:
        request, workers = profile.for_single_job(nodes), profile.inside_allocation()
    else:
        request, workers = profile.for_driver(), profile
    if walltime is None:
        return request, workers
    if not (walltime[:1].isdigit() and set(walltime) <= set("0123456789:-")):
        raise LatmlError(f"--walltime takes a time such as 12:00:00; got {walltime!r}")
    if profile.system == "htcondor":
        raise LatmlError("HTCondor has no standard wall time; set your site's in the profile")
    return request.having({"walltime": walltime}), workers
