"""The results folder, which is written all at once and replaced only on request."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from latml.data.atomic import replacing, whole_copy
from latml.errors import LatmlError, listing

_OURS = ("results.zarr", "report.html", "figures", "recipe.toml", "experiment-a", "experiment-b")


def check_output(path: str | os.PathLike[str], *, overwrite: bool) -> Path:
    """Refuse a folder that may not be written, before any work is done; return its full path."""
    target, folder = Path(path).resolve(), whole_copy(path)
    if folder.is_file():
        raise LatmlError(f"{path} is a file, and the output is a folder; choose another name")
    parent = next(each for each in target.parents if each.exists()) if target.parents else target
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise LatmlError(f"cannot write {path}: {parent} is not a folder that you may write in")
    entries = sorted(entry.name for entry in folder.iterdir()) if folder.is_dir() else []
    if (
        entries
        and not any(folder.glob("results.zarr"))
        and not any(folder.glob("experiment-a/*.zarr"))
    ):
        raise LatmlError(f"{path} exists and holds no results, so it is never replaced")
    if foreign := [name for name in entries if name not in (*_OURS, ".DS_Store")]:
        raise LatmlError(
            f"{path} holds {listing(foreign)}, which replacing it would lose; move that, or "
            "choose another folder"
        )
    if entries and not overwrite:
        raise LatmlError(f"{path} exists; to replace it, pass --overwrite (overwrite=True)")
    return target


@contextmanager
def replacing_results(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `path` once the block has succeeded."""
    with replacing(check_output(path, overwrite=overwrite), overwrite=overwrite) as fresh:
        yield fresh
