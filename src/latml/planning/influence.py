"""How much each row of the pilot moves each quantity, to first order."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError, LatmlWarning
from latml.planning.pilot import Pilot, Unit
from latml.progress import Reporter, reporting
from latml.results import estimate_coords
from latml.stats.resampling import Resampling

Quantities = Mapping[str, Callable[[xr.Dataset], Any]]
_MOST_DIRECTIONS, _MOST_ENTRIES, _PROBE_REPLICAS = 1500, 512, 60


@dataclass(frozen=True)
class Influence:
    """`rows` (config, source, entry): their mean over any rows is the quantities' deviation."""

    names: list[str]
    values: np.ndarray
    rows: np.ndarray
    needs: list[bool]  # for each unit, whether a quantity depends on it


def influence(pilot: Pilot, units: list[Unit], quantities: Quantities, seed: int) -> Influence:
    """Regress the quantities' replicas on those of the data, which works for any function."""
    rng, (configs, sources, _) = np.random.default_rng(seed), pilot.values.shape
    centre = pilot.values.mean(axis=(0, 1))
    deviations = np.nan_to_num(pilot.values - centre)
    means = deviations.mean(axis=1)

    def replicas(count: int) -> np.ndarray:
        # Some of the noise between sources is added, so that every direction of the rows occurs.
        between = rng.standard_normal((count, configs)) @ means / np.sqrt(configs * (configs - 1))
        within = (deviations - means[:, None]).reshape(configs * sources, -1)
        if len(within) > within.shape[1]:
            size = np.maximum(np.abs(within).max(axis=0), 1e-300)
            within = np.linalg.qr(within / size, mode="r") * size
        noise = between + 0.3 * rng.standard_normal((count, len(within))) @ within / (
            configs * sources
        )
        return centre + np.vstack([np.zeros(len(centre)), noise])

    needs = _needs(pilot, units, quantities, replicas(_PROBE_REPLICAS))
    used = np.concatenate(
        [unit.columns for unit, needed in zip(units, needs, strict=True) if needed]
    )
    directions = min(len(used), configs * sources)
    if directions > _MOST_DIRECTIONS:
        raise LatmlError(
            f"the quantities depend on variables with {len(used)} numbers, and the limit is "
            f"{_MOST_DIRECTIONS}; select the momenta or other labels that matter from the pilot"
        )
    data = replicas(4 * directions + 400)
    names, found = _evaluated(pilot, quantities, data)
    kept, whole = np.isfinite(found[0]) & (np.nanstd(found, axis=0) > 0), np.isfinite(found)
    whole = whole[:, kept].all(axis=1)
    if not kept.any() or whole.mean() < 0.9:
        raise LatmlError(
            "the quantities cannot be computed reliably from the pilot; it may be too small"
        )
    if kept.sum() > _MOST_ENTRIES:
        raise LatmlError(
            f"the quantities have {kept.sum()} entries, and the limit is {_MOST_ENTRIES}"
        )
    unit = np.maximum(np.abs(deviations[..., used]).max(axis=(0, 1)), 1e-300)
    moved, results = (data[whole][1:, used] - centre[used]) / unit, found[whole][1:, kept]
    slopes = np.linalg.lstsq(
        moved - moved.mean(axis=0), results - results.mean(axis=0), rcond=1e-9
    )[0]
    return Influence(
        np.array(names)[kept].tolist(), found[0, kept], deviations[..., used] / unit @ slopes, needs
    )


def _needs(pilot: Pilot, units: list[Unit], quantities: Quantities, data: np.ndarray) -> list[bool]:
    """Whether the quantities change with each unit. Refuse a dependence that has no cost."""
    usual = _evaluated(pilot, quantities, data)[1]

    def matters(columns: np.ndarray | slice) -> bool:
        nudged = data.copy()
        nudged[:, columns] += 1e-3 * np.roll(data[:, columns] - data[0, columns], 1, axis=0)
        return not np.array_equal(_evaluated(pilot, quantities, nudged)[1], usual, equal_nan=True)

    for name in set(pilot.table.fields) - {unit.price.name for unit in units}:
        if matters(pilot.table.fields[name].span):
            raise LatmlError(f"costs has no entry for {name!r}, on which the quantities depend")
    needs = [matters(unit.columns) for unit in units]
    if not any(needs):
        raise LatmlError("the quantities do not depend on the pilot's data")
    return needs


def _evaluated(
    pilot: Pilot, quantities: Quantities, data: np.ndarray
) -> tuple[list[str], np.ndarray]:
    """The names of the quantities' entries, and their values (replica, entry) for `data`."""
    resampling = Resampling(pilot.chains, 1, len(data) - 1, 0)
    coords = estimate_coords(resampling, ["direct"], dof=[resampling.dof()], combined=[True])
    dims = ("estimator", "replica")
    estimate = xr.Dataset(
        {
            name: field.restored(data[None, :, field.span], dims)
            for name, field in pilot.table.fields.items()
        },
        pilot.coords | coords,
    )
    names: list[str] = []
    columns = []
    with reporting(Reporter()), warnings.catch_warnings():
        warnings.simplefilter("ignore", LatmlWarning)
        found: dict[Any, Any] = {}
        for name, function in quantities.items():
            result = function(estimate)
            found |= result if isinstance(result, Mapping) else {name: result}
        for name, x in found.items():
            if not isinstance(x, xr.DataArray) or "replica" not in x.dims or x.dtype.kind == "c":
                raise LatmlError(
                    f"the quantity {name!r} must be a real DataArray with the dimension 'replica'"
                )
            x = x.isel(estimator=0, missing_dims="ignore").transpose("replica", ...)
            for place in np.ndindex(x.shape[1:]):
                labels = [
                    f"{dim}={x[dim].values[i]}" for dim, i in zip(x.dims[1:], place, strict=True)
                ]
                names.append(f"{name}[{', '.join(labels)}]" if labels else name)
            columns.append(x.values.reshape(len(data), -1))
    return names, np.hstack(columns)
