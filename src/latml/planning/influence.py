"""How much each row of the pilot moves each quantity, to first order."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.options import one_of
from latml.planning.pilot import Pilot
from latml.planning.probing import STEP, Function, Point, Probe, cheap_means, columns_of

Quantities: TypeAlias = str | Function | Mapping[str, Function]
_MOST_COLUMNS, _MOST_ENTRIES = 1500, 512


@dataclass(frozen=True)
class Influence:
    """The quantities' entries, as `values` + (means − `centre`) @ `slopes` (column, entry).

    `floor` is the part of each error that comes from constants and priors, and not from the data.
    """

    names: list[str]
    values: np.ndarray
    centre: np.ndarray
    slopes: np.ndarray
    floor: np.ndarray

    @property
    def needed(self) -> np.ndarray:
        """The columns on which the quantities depend."""
        return np.flatnonzero(self.slopes.any(axis=1))

    def of(self, values: np.ndarray) -> np.ndarray:
        """The quantities' deviation (..., entry), if `values` (..., column) were the means."""
        needed = self.needed
        return (values[..., needed] - self.centre[needed]) @ self.slopes[needed]


def influence(
    pilot: Pilot, quantities: Quantities, seed: int, so_far: xr.Dataset | None = None
) -> Influence:
    """Differentiate the quantities numerically, which works for any function of an estimate.

    That is done around the pilot's means, or, if it has gaps, around its estimate `so_far`.
    """
    cheap_means(pilot, 2)  # `estimate` refuses unsound weights, before they are used here
    if so_far is None or pilot.complete.all():
        point = Point.of_pilot(pilot)
    else:
        point = Point.of_estimate(so_far, pilot.table)
    probe = Probe(pilot, point, _functions(quantities, pilot), seed)
    columns = np.flatnonzero(probe.errors > 0)
    if len(columns) > _MOST_COLUMNS:
        columns = _narrowed(probe, columns)
    steps = np.zeros((len(columns), pilot.table.width))
    steps[np.arange(len(columns)), columns] = STEP * probe.errors[columns]
    found = probe.along(steps)
    kept = np.isfinite(found.values) & found.changes.any(axis=0)
    if not np.isfinite(found.values).any() or not np.isfinite(found.changes[:, kept]).all():
        raise LatmlError(
            "the quantities cannot be computed reliably from the pilot; it may be too small"
        )
    if not kept.any():
        raise LatmlError("the quantities do not depend on the pilot's data")
    if kept.sum() > _MOST_ENTRIES:
        raise LatmlError(
            f"the quantities have {kept.sum()} entries, and the limit is {_MOST_ENTRIES}"
        )
    slopes = np.zeros((pilot.table.width, kept.sum()))
    slopes[columns] = found.changes[:, kept] / (STEP * probe.errors[columns, None])
    names = np.array(found.names)[kept].tolist()
    return Influence(names, found.values[kept], point.centre, slopes, found.floor[kept])


def linearised(
    ensemble: xr.Dataset, quantities: Quantities
) -> Callable[[xr.Dataset], xr.DataArray]:
    """The quantities to first order about their value on `ensemble`, along `quantity`.

    This compares designs fairly. A fit's own error moves by tens of percent with the excited
    state that it happens to find, which would drown their differences.

    >>> import latml
    >>> full = latml.synthetic(50, 2, taus=[8])
    >>> first_order = linearised(full, lambda est: latml.ratio(est).sel(t=4))
    >>> first_order(latml.estimate(full)).dims
    ('estimator', 'replica', 'quantity')
    """
    pilot = Pilot.of(ensemble)
    found, dims = influence(pilot, quantities, 0), ("estimator", "replica")

    def function(est: xr.Dataset) -> xr.DataArray:
        columns = columns_of(est, pilot.table, found.needed)
        coords = {name: each for name, each in est.coords.items() if set(each.dims) <= set(dims)}
        values = found.values + found.of(columns)
        return xr.DataArray(values, coords | {"quantity": found.names}, (*dims, "quantity"))

    return function


def _functions(quantities: Any, pilot: Pilot) -> Mapping[str, Function]:
    if isinstance(quantities, str):
        one_of(quantities, pilot.table.fields, "quantities")
        return {quantities: itemgetter(quantities)}
    functions = {"quantity": quantities} if callable(quantities) else quantities
    if (
        not isinstance(functions, Mapping)
        or not functions
        or not all(map(callable, functions.values()))
    ):
        raise LatmlError(
            "quantities must be a function of an estimate, {name: function}, or a variable's name"
        )
    return functions


def _narrowed(probe: Probe, columns: np.ndarray) -> np.ndarray:
    """Of too many `columns`, those in the stretches that move the quantities at all."""
    stretches = np.array_split(columns, 256)
    steps = np.zeros((len(stretches), len(probe.errors)))
    for step, stretch in zip(steps, stretches, strict=True):
        step[stretch] = STEP * probe.noise[0, stretch]
    found = probe.along(steps)
    moves = found.changes[:, np.isfinite(found.values)].any(axis=1)
    columns = columns[np.repeat(moves, [len(stretch) for stretch in stretches])]
    if len(columns) > _MOST_COLUMNS:
        raise LatmlError(
            f"the quantities depend on about {len(columns)} numbers per row, and the limit is "
            f"{_MOST_COLUMNS}; select the momenta or other labels that matter from the pilot"
        )
    return columns
