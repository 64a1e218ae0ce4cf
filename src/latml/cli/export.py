"""`latml export`: a results folder's numbers for other programs."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    results: Annotated[Path, typer.Argument(help="A folder that `latml run -o` wrote.")],
    output: Annotated[
        list[Path],
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Summaries as .csv, .json or .tex, or replicas as .h5. Repeatable.",
        ),
    ],
    var: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this quantity or group. Repeatable."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the files.")] = False,
) -> None:
    """Write summaries as CSV, JSON or LaTeX, or replicas as HDF5."""
    from latml.errors import listing
    from latml.export.files import quantities_in, write
    from latml.export.tables import warnings_of

    quantities = quantities_in(results, var or ())
    for path in output:
        write(quantities, path, overwrite=overwrite)
        typer.echo(f"{path}: {listing(quantities, 20)}")
    for text in warnings_of(quantities):
        typer.echo(f"warning: {text}", err=True)
