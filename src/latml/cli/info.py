"""`latml info`: what a store or another tool's files hold."""

from typing import Annotated

import typer


def command(
    paths: Annotated[list[str], typer.Argument(help="A store, or files of any format to import.")],
) -> None:
    """Show what a store holds; for other files, also suggest the line that imports them."""
    from latml.data import store
    from latml.data.coverage import describe, tallies
    from latml.data.readers.overview import overview

    stores = [path for path in paths if store.is_store(path)]
    for path in stores:
        ensemble = store.open_ensemble(path)
        typer.echo(f"{path}: a latml store, {ensemble.nbytes / 1e6:,.1f} MB in memory")
        typer.echo(describe(ensemble, list(tallies(ensemble))))
    if others := [path for path in paths if path not in stores]:
        typer.echo(overview(others))
