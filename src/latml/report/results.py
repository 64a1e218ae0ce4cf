"""All that a run found, and its Zarr store: the estimate at the root, and the rest in groups."""

import os
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import tomli_w
import xarray as xr
import zarr

from latml.data.result_store import ORDER, damaged, find_store, open_group
from latml.data.store import write_zarr
from latml.errors import LatmlError, listing

FORMAT_VERSION = 1
_FORMAT, _RECIPE, _GROUPS = "latml_results", "recipe", "groups"


@dataclass(frozen=True)
class Results:
    """An `estimate`, the `groups` computed from it by their paths, and the resolved `recipe`."""

    estimate: xr.Dataset
    groups: Mapping[str, xr.Dataset] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)

    def __getitem__(self, path: str) -> xr.Dataset:
        if path not in self.groups:
            raise LatmlError(f"the results have no {path!r}, only {listing(self.groups, 30)}")
        return self.groups[path]

    def having(self, groups: Mapping[str, xr.Dataset]) -> "Results":
        """These results and further `groups`, which take the estimate's labels where they share
        a dimension, as the groups of an `xarray.DataTree` must."""
        aligned = {
            path: group.reindex(
                {dim: index for dim, index in self.estimate.indexes.items() if dim in group.indexes}
            )
            for path, group in groups.items()
        }
        return replace(self, groups={**self.groups, **aligned})

    @property
    def physics(self) -> dict[str, xr.Dataset]:
        """The derived quantities by name. The attribute `kind` says what made each."""
        return {path: group for path, group in self.groups.items() if "kind" in group.attrs}

    @property
    def diagnostics(self) -> dict[str, xr.Dataset]:
        """What `diagnose` says of each estimator that learns."""
        return {
            group.attrs["estimator"]: group
            for path, group in self.groups.items()
            if path.startswith("diagnostics/")
        }

    def write(self, store: Path) -> None:
        """Write a new store, which xarray opens without latml."""
        marks = {
            _FORMAT: FORMAT_VERSION,
            _RECIPE: tomli_w.dumps(self.recipe),
            _GROUPS: list(self.groups),
        }
        for path, group in [(None, self.estimate.assign_attrs(marks)), *self.groups.items()]:
            write_zarr(group.assign_attrs({ORDER: list(group.data_vars)}), store, path)
        with warnings.catch_warnings():
            # Zarr warns that this is no part of its specification, and xarray if it is missing.
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(store)


def open_results(path: str | os.PathLike[str]) -> Results:
    """Read a results folder, or its `results.zarr`, into memory."""
    store = find_store(path)
    try:
        attrs = dict(zarr.open_group(store, mode="r").attrs)
    except ValueError as error:
        raise damaged(store, error) from error
    if _FORMAT not in attrs:
        raise LatmlError(f"{path} was not written by `latml run`")
    if attrs[_FORMAT] != FORMAT_VERSION:
        raise LatmlError(
            f"the results at {path} have format {attrs[_FORMAT]}, and this latml reads format "
            f"{FORMAT_VERSION}; upgrade latml"
        )
    estimate = _group(store, None)
    groups = {name: _group(store, name) for name in estimate.attrs.pop(_GROUPS)}
    del estimate.attrs[_FORMAT]
    return Results(estimate, groups, tomllib.loads(estimate.attrs.pop(_RECIPE)))


def _group(store: Path, path: str | None) -> xr.Dataset:
    group = open_group(store, path)
    try:
        return group[[*group.attrs.pop(ORDER), *group.coords]].load()
    except (OSError, ValueError, RuntimeError, KeyError) as error:
        raise damaged(store, error) from error
