"""How a recipe selects cells, and the rows that stay labeled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

import numpy as np
import xarray as xr

from latml.data.ensemble import GREEK
from latml.errors import LatmlError, listing
from latml.recipes.checking import checked

Label = int | float | str
Cells = str | list[str] | dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Range:
    """The labels from `first` to `last`, both included."""

    first: Label | None = None
    last: Label | None = None


def selection(spec: Any, key: str) -> Any:
    """A selection as `estimate` takes it.

    >>> selection({"c2pt": {"t": {"last": 8}}}, "inputs")
    {'c2pt': {'t': slice(None, 8, None)}}
    """
    if spec is not None and not spec:
        raise LatmlError(f"{key} is empty")
    if not isinstance(spec, Mapping):
        return spec
    return {
        name: {
            dim: slice(at.first, at.last) if isinstance(at, Range) else at
            for dim, at in where.items()
        }
        for name, where in checked(
            spec, dict[str, dict[str, Label | list[Label] | Range]], key
        ).items()
    }


@dataclass(frozen=True)
class Labels:
    """The rows that meet all of these conditions, for the target cells `where`."""

    every: int = 1
    offset: int = 0
    configs: list[int | str] | None = None
    sources: list[int | str] | None = None
    where: dict[str, Label | list[Label]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 <= self.offset < self.every:
            raise LatmlError(
                "labeled.every must be at least 1, and labeled.offset from 0 to every − 1"
            )

    def mask(self, ensemble: xr.Dataset) -> xr.DataArray:
        """A boolean array over `config`, and the other dimensions that are named."""
        place = ensemble["config"].copy(data=np.arange(ensemble.sizes["config"]))
        mask = place % self.every == self.offset
        named = {"configs": ("config", self.configs), "sources": ("source", self.sources)}
        chosen = {key: pair for key, pair in named.items() if pair[1] is not None}
        for key, (dim, labels) in (
            chosen | {f"where.{d}": (GREEK.get(d, d), at) for d, at in self.where.items()}
        ).items():
            if dim not in ensemble.dims:
                raise LatmlError(f"labeled.{key}: the ensemble has no dimension {dim!r}")
            index, wanted = (
                ensemble.get_index(dim),
                labels if isinstance(labels, list) else [labels],
            )
            if absent := [label for label in wanted if label not in index]:
                raise LatmlError(f"labeled.{key}: the ensemble has no {dim} = {listing(absent)}")
            mask = mask & ensemble[dim].copy(data=index.isin(wanted))
        return mask


def labeled_of(spec: float | Labels | list[Labels] | None, ensemble: xr.Dataset) -> Any:
    """`estimate`'s `labeled`: a share, or the union of the masks."""
    if isinstance(spec, Labels):
        return spec.mask(ensemble)
    return reduce(or_, (each.mask(ensemble) for each in spec)) if isinstance(spec, list) else spec
