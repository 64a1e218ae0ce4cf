"""Selections: which cells of which variables a user means."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.ensemble import GREEK, ROW_DIMS
from latml.errors import LatmlError, listing

Selection: TypeAlias = str | Sequence[str] | Mapping[str, Mapping[str, Any] | None]


def cells_of(
    ensemble: xr.Dataset, selection: Selection, option: str = "selection"
) -> dict[str, xr.DataArray]:
    """Per selected variable, a boolean array over its dimensions other than config and source.

    A selection is a name, a list of names, or `{name: {dim: labels}}`, where `labels` is one
    label, several, or a slice of labels. `option` names the selection in error messages.

    >>> import latml
    >>> cells = cells_of(latml.synthetic(10, 2), {"c2pt": {"t": [1, 2]}})
    >>> int(cells["c2pt"].sum())
    2
    """
    if isinstance(selection, str):
        selection = [selection]
    if not isinstance(selection, Mapping):
        if not np.iterable(selection) or not all(isinstance(name, str) for name in selection):
            raise LatmlError(
                f"{option} must be a name, a list of names or {{name: {{dim: labels}}}}, "
                f"not {selection!r}"
            )
        selection = dict.fromkeys(selection)
    return {
        name: _cells(variable_of(ensemble, name, option), where or {}, option)
        for name, where in selection.items()
    }


def variable_of(ensemble: xr.Dataset, name: str, option: str) -> xr.DataArray:
    """The variable `name`, or an error that lists those there are."""
    if name not in ensemble.data_vars:
        raise LatmlError(
            f"{option}: the ensemble has no variable {name!r}, "
            f"only {listing(ensemble.data_vars, 20)}"
        )
    return ensemble[name]


def _cells(variable: xr.DataArray, where: Mapping[str, Any], option: str) -> xr.DataArray:
    if not isinstance(where, Mapping):
        raise LatmlError(f"{option}: {variable.name!r} needs {{dim: labels}}, not {where!r}")
    dims = [dim for dim in variable.dims if dim not in ROW_DIMS]
    cells = xr.DataArray(
        np.ones([variable.sizes[dim] for dim in dims], dtype=bool),
        {dim: variable[dim].values for dim in dims if dim in variable.coords},
        dims,
    )
    for given, labels in where.items():
        dim = GREEK.get(given, given)
        if dim not in dims:
            raise LatmlError(
                f"{option}: {variable.name!r} has no dimension {given!r} to select from, "
                f"only {listing(dims) or 'config and source'}"
            )
        index = variable.get_index(dim)
        chosen = np.zeros(len(index), dtype=bool)
        if isinstance(labels, slice):
            try:
                chosen[_within(index, labels)] = True
            except (KeyError, TypeError) as error:
                raise LatmlError(
                    f"{option}: {variable.name!r} has no range of {dim} from {labels.start!r} to "
                    f"{labels.stop!r}, only {listing(index, 20)}"
                ) from error
        else:
            wanted = np.atleast_1d(np.array(labels, dtype=object)).tolist()
            if absent := [label for label in wanted if label not in index]:
                raise LatmlError(
                    f"{option}: {variable.name!r} has no {dim} = {listing(map(repr, absent))}, "
                    f"only {listing(index, 20)}"
                )
            chosen = np.asarray(index.isin(wanted))
        if not chosen.any():
            raise LatmlError(f"{option}: {dim} = {labels!r} selects nothing of {variable.name!r}")
        cells = cells & xr.DataArray(chosen, dims=dim)
    return cells


def _within(index: pd.Index, labels: slice) -> np.ndarray:
    """The positions of a range of labels. Unordered numbers go by value, and text by position."""
    by_value = index.dtype.kind in "iuf" and not index.is_monotonic_decreasing
    order = index.argsort() if by_value else np.arange(len(index))
    return order[index[order].slice_indexer(labels.start, labels.stop, labels.step)]
