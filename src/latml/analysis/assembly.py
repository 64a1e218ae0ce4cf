"""From the tasks' arrays to a labeled estimate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from latml.data.table import Table
from latml.errors import LatmlError

# The estimators that a task's formulas are, and its replicas and columns.
Place = tuple[tuple[int, ...], slice, np.ndarray]


@dataclass(frozen=True)
class Assembly:
    """Where each task's values belong. `cheap` columns show how much more all rows are worth."""

    table: Table
    places: Sequence[Place]
    coords: dict[Any, Any]
    attrs: dict[str | None, dict[Any, Any]]
    cheap: np.ndarray

    def __call__(self, results: list[dict[str, np.ndarray]]) -> xr.Dataset:
        shape = len(self.coords["estimator"]), len(self.coords["replica"])
        values = {name: np.full((*shape, f.width), np.nan) for name, f in self.table.fields.items()}
        for (estimators, replicas, columns), result in zip(self.places, results, strict=False):
            (field,) = self.table.fields_of(columns)
            if not np.isfinite(result["values"][:, 0]).all():
                raise LatmlError(
                    f"the estimate of {field.name!r} is not finite; if it is derived, its function "
                    "must be finite on all measured and predicted values"
                )
            adjacent = columns[-1] - columns[0] + 1 == len(columns)
            own = columns - field.start
            where = slice(own[0], own[-1] + 1) if adjacent else own
            for estimator, formula in zip(estimators, result["values"], strict=True):
                values[field.name][estimator][replicas, where] = formula
        variables = {}
        for name in filter(None, self.attrs):
            variables[name] = self.table.fields[name].restored(
                values[name], ("estimator", "replica")
            )
            variables[name].attrs = self.attrs[name]
        return xr.Dataset(variables, self.coords | self._direct_share(values), self.attrs[None])

    def _direct_share(self, values: dict[str, np.ndarray]) -> dict[str, float]:
        """var(direct) / var(labeled), as the cheap columns show it."""
        labeled = self.coords["kind"][1] == "labeled"
        if not self.cheap.size or labeled.all() or not labeled.any():
            return {}
        ratios = []
        for column in self.cheap:
            (field,) = self.table.fields_of(np.array([column]))
            pair = values[field.name][[labeled.argmin(), labeled.argmax()], :, column - field.start]
            if np.ptp(pair[1]) > 1e-12 * np.abs(pair[1]).max():
                spreads = (pair / np.abs(pair).max())[:, 1:].var(axis=1)
                ratios.append(spreads[0] / spreads[1])
        return {"direct_share": min(float(np.median(ratios)), 1)} if ratios else {}
