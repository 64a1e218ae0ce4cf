"""Reading `results.zarr`, for the report and for exports."""

import os
from pathlib import Path

import xarray as xr
import zarr

from latml.data.atomic import whole_copy
from latml.data.store import open_zarr
from latml.errors import LatmlError

STORE = "results.zarr"
ORDER = "latml_order"  # the attribute that lists a group's variables


def find_store(path: str | os.PathLike[str]) -> Path:
    """The store that `path` is, or that it holds as a results folder."""
    folder = whole_copy(path)
    store = folder / STORE if (folder / STORE).is_dir() else folder
    if not (store / "zarr.json").is_file():
        raise LatmlError(f"there are no results at {path}; `latml run STORE -o DIR` writes them")
    return store


def open_group(store: Path, path: str | None) -> xr.Dataset:
    """One group, lazily. A lost file is refused, since it would read as "not measured"."""
    try:
        for name, array in zarr.open_group(store / (path or ""), mode="r").arrays():
            if array.nchunks_initialized < array.nchunks:
                raise ValueError(f"a file of {name!r} is missing")
        group = open_zarr(store, path)
        if lost := [name for name in group.attrs.get(ORDER, ()) if name not in group]:
            raise ValueError(f"the variable {lost[0]!r} is missing")
        return group
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        raise damaged(store, error) from error


def damaged(store: Path, error: Exception) -> LatmlError:
    """The error for a store that cannot be read."""
    return LatmlError(f"the results at {store} are damaged: {error}")
