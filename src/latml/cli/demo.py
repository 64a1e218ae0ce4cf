"""`latml demo`: both experiments of the paper on the bundled ensemble."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from latml.cli.attach import Cluster, Jobs, SchedulerAddress, attached
from latml.cli.run import Overwrite, print_summary


def command(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="DIR",
            help="By default latml-demo, then latml-demo-2, and so on.",
        ),
    ] = None,
    overwrite: Overwrite = False,
    cluster: Cluster = None,
    scheduler: SchedulerAddress = None,
    jobs: Jobs = None,
) -> None:
    """Estimate nucleon charges and phases from 30 % of their measurements, and write a report."""
    from dataclasses import replace

    from latml.progress import say
    from latml.recipes.context import Run
    from latml.recipes.demo import REDUCED, demo_recipes
    from latml.recipes.pipeline import analyse
    from latml.recipes.running import write
    from latml.report.folder import check_output
    from latml.report.sections import build

    names = (Path("latml-demo" + f"-{n}" * (n > 1)) for n in count(1))
    folder = check_output(
        output or next(name for name in names if overwrite or not name.exists()),
        overwrite=overwrite,
    )
    typer.echo(
        f"70 % of the expensive measurements are hidden; `direct` alone sees them.\n{REDUCED}"
    )
    runs = {}
    with attached(cluster, scheduler, jobs):
        for name, recipe in demo_recipes().items():
            runs[name] = analyse(Run.of(recipe))
            print_summary(runs[name])
    say("drawing the report")
    page = replace(build(*runs.values(), title="latml demo"), subtitle=REDUCED)
    write(runs, page, folder, overwrite=overwrite)
    typer.echo(f"\nreport: {folder / 'report.html'}")
