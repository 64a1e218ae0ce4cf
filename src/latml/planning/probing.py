"""Evaluating a user's quantities on estimates with made-up replicas."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import Any

import dask
import numpy as np
import xarray as xr

from latml.analysis.estimation import estimate
from latml.data.table import Table, flattened
from latml.errors import LatmlError, LatmlWarning
from latml.planning.pilot import Pilot
from latml.progress import Reporter, reporting
from latml.results.coordinates import check_replicas
from latml.results.dependence import dof_of
from latml.results.naming import own_name
from latml.stats.resampling import effective_count

Function = Callable[[xr.Dataset], Any]
_REPLICAS = 600
# Derivatives are taken over this part of an error: linear, and still far above rounding.
STEP = 0.1
# Steps of length 0 show what rounding and a fit's tolerance do. A real response is far larger.
_NULL_STEPS, _ABOVE_NULL = 16, 10
# A floor below this part of the pilot's error is such rounding too.
_LEAST_FLOOR = 1e-3


@dataclass(frozen=True)
class Response:
    """The entries' `values`, their `changes` (step, entry), and their errors' `floor`."""

    names: list[str]
    values: np.ndarray
    changes: np.ndarray
    floor: np.ndarray


@dataclass(frozen=True)
class Point:
    """Means `centre` (column), whose covariance is `root`ᵀ `root` with `dof` degrees of freedom.

    A fit takes its weights from these, and so they decide which rows it needs most.
    """

    centre: np.ndarray
    root: np.ndarray
    dof: float

    @classmethod
    def of_pilot(cls, pilot: Pilot) -> "Point":
        """From the complete rows alone."""
        centre = pilot.mean(pilot.factors * pilot.values) / pilot.mean(
            np.broadcast_to(pilot.factors, (*pilot.complete.shape, 1))
        )
        means = (pilot.deviations(centre) * pilot.stands_for[..., None]).mean(axis=1)
        root = means / np.sqrt(len(means) * (len(means) - 1))
        return cls(centre, root, effective_count(pilot.stands_for.sum(axis=1)) - 1)

    @classmethod
    def of_estimate(cls, est: xr.Dataset, table: Table) -> "Point":
        """From an estimate. It knows the cheap columns far better than the complete rows do."""
        check_replicas(est)
        same_cells = set(table.fields) <= set(est.data_vars) and all(
            dim in est.dims and est.get_index(dim).equals(table.indexes[dim])
            for field in table.fields.values()
            for dim in field.sizes
        )
        if est.sizes.get("estimator") != 1 or not same_cells:
            raise LatmlError(
                "so_far must be an estimate of all the pilot's cells by one estimator, such "
                'as latml.estimate(pilot).sel(estimator=["crossfit"])'
            )
        (columns,) = columns_of(est, table, np.arange(table.width))
        deviations = np.nan_to_num(columns[1:] - columns[1:].mean(axis=0))
        root = deviations / np.sqrt(len(deviations) - 1)
        return cls(columns[0], root, float(dof_of(est).min()))


class Probe:
    """Evaluates the quantities on estimates with made-up replicas.

    Most replicas are noise with the covariance of the `point`, which gives a fit its weights.
    The others are the small steps whose effect is wanted.
    """

    def __init__(
        self, pilot: Pilot, point: Point, functions: Mapping[str, Function], seed: int
    ) -> None:
        self.pilot, self.point, self.functions = pilot, point, functions
        # Each direction's noise is whitened, so that few replicas give the pilot's own covariance.
        normal = np.random.default_rng(seed).standard_normal((_REPLICAS, len(point.root)))
        left, _, right = np.linalg.svd(normal - normal.mean(axis=0), full_matrices=False)
        normal = left @ right * np.sqrt(max(normal.shape) - 1)
        self.noise = normal @ point.root
        spread = np.where(pilot.live, pilot.deviations(point.centre).std(axis=(0, 1)), 0)
        self.errors = spread / np.sqrt(pilot.complete.sum())

    def along(self, steps: np.ndarray) -> Response:
        """How the quantities change with each of the `steps` (step, column)."""
        steps = np.vstack([np.zeros((_NULL_STEPS, steps.shape[1])), steps])
        # The steps hardly add to the replicas' covariance, so the noise makes up for them.
        noise = self.noise * np.sqrt(1 + len(steps) / _REPLICAS)
        moves = np.vstack([noise, steps])
        coords = self._coords(len(moves))
        # A constant or a prior gives a replica the same noise in each evaluation. So it cancels
        # between opposite steps, and it is all that differs if the moves only change places.
        names, forth = self._evaluated(moves, coords)
        back = self._evaluated(np.vstack([noise, -steps]), coords)[1]
        shifted = self._evaluated(np.roll(moves, 1, axis=0), coords)[1]
        null, changes = np.split((forth - back)[1 + _REPLICAS :] / 2, [_NULL_STEPS])
        with _quietly():
            size = np.maximum(_ABOVE_NULL * np.abs(null).max(axis=0), 1e-14 * np.abs(forth[0]))
            floor = np.nanstd(forth[1:] - np.roll(shifted[1:], -1, axis=0), axis=0) / np.sqrt(2)
            errors = np.nanstd(forth[1:], axis=0)
        if (erratic := size > np.maximum(STEP * errors / 4, 1e-12 * np.abs(forth[0]))).any():
            raise LatmlError(
                f"{names[erratic.argmax()]} changes between two evaluations on the same data, so "
                "nothing can be planned for it; seed its random numbers, or use a stabler fit"
            )
        floor = np.where(floor > _LEAST_FLOOR * errors, floor, 0)
        return Response(names, forth[0], np.where(np.abs(changes) <= size, 0, changes), floor)

    def _coords(self, replicas: int) -> dict[Any, Any]:
        """The coordinates of a real estimate of the pilot, with so many replicas."""
        real = cheap_means(self.pilot, replicas)
        dof = own_name(real, "dof")
        real = real.assign_coords({dof: real[dof].variable.clip(max=self.point.dof)})
        cells = self.pilot.ensemble.drop_dims(["config", "source"], errors="ignore")
        return {name: each.variable for name, each in {**cells.coords, **real.coords}.items()}

    def _evaluated(self, moves: np.ndarray, coords: dict[Any, Any]) -> tuple[list[str], np.ndarray]:
        """The names of the quantities' entries, and their values (replica, entry)."""
        data = self.point.centre + np.vstack([0 * moves[0], moves])
        variables = {
            name: field.restored(data[None, :, field.span], ("estimator", "replica"))
            for name, field in self.pilot.table.fields.items()
        }
        made_up = xr.Dataset(variables, coords, self.pilot.ensemble.attrs)
        found: dict[Any, Any] = {}
        with _quietly():
            for name, function in self.functions.items():
                result = function(made_up)
                found |= result if isinstance(result, Mapping) else {name: result}
        entries = [_entries(name, x) for name, x in found.items()]
        return [name for names, _ in entries for name in names], np.hstack([x for _, x in entries])


def cheap_means(pilot: Pilot, replicas: int) -> xr.Dataset:
    """The estimate of the variables that every row has."""
    cheap = [f.name for f in pilot.table.fields_of(np.flatnonzero(pilot.everywhere))]
    # The pilot is in memory here, and sending it to a cluster would take longer than this.
    with _quietly(), dask.config.set(scheduler="synchronous"):
        return estimate(
            pilot.ensemble[cheap],
            estimators="direct",
            replicas=replicas,
            weights=pilot.weights,
            zeros="keep",
            trust_start=True,
        )


def _entries(name: str, x: Any) -> tuple[list[str], np.ndarray]:
    """A quantity's entries by name, and their values (replica, entry)."""
    if not isinstance(x, xr.DataArray) or "replica" not in x.dims or x.dtype.kind == "c":
        raise LatmlError(
            f"the quantity {name!r} must be a real DataArray with the dimension 'replica'"
        )
    x = x.isel(estimator=0, missing_dims="ignore").transpose("replica", ...)
    return entry_names(name, x), x.values.reshape(len(x), -1)


def entry_names(name: str, x: xr.DataArray) -> list[str]:
    """Such as "g[gamma=A]", for each entry of `x` (replica, ...)."""
    labels = [[f"{dim}={label}" for label in x[dim].values] for dim in x.dims[1:]]
    return [f"{name}[{', '.join(each)}]" if each else name for each in product(*labels)]


@contextmanager
def _quietly() -> Iterator[None]:
    """Progress and warnings would be about made-up data."""
    with reporting(Reporter()), warnings.catch_warnings():
        warnings.simplefilter("ignore", LatmlWarning)
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def columns_of(est: xr.Dataset, table: Table, needed: np.ndarray) -> np.ndarray:
    """An estimate as (estimator, replica, column); 0 in the variables that are not `needed`."""
    columns = np.zeros((est.sizes["estimator"], est.sizes["replica"], table.width))
    for field in table.fields_of(needed):
        cells = est[field.name].transpose("estimator", "replica", *field.sizes).values
        columns[..., field.span] = flattened(cells.astype(complex if field.parts == 2 else float))
    return columns
