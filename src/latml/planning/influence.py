"""How much each row of the pilot moves each quantity, to first order."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from operator import itemgetter
from typing import Any, TypeAlias

import dask
import numpy as np
import xarray as xr

from latml.analysis.estimation import estimate
from latml.data.table import flattened
from latml.errors import LatmlError, LatmlWarning
from latml.options import one_of
from latml.planning.pilot import Pilot
from latml.progress import Reporter, reporting

Function = Callable[[xr.Dataset], Any]
Quantities: TypeAlias = str | Function | Mapping[str, Function]
_MOST_COLUMNS, _MOST_ENTRIES, _REPLICAS = 1500, 512, 600
# Derivatives are taken over this part of an error: linear, and still far above rounding.
_STEP = 0.1
# Steps of length 0 show what rounding and a fit's tolerance do. A real response is far larger.
_NULL_STEPS, _ABOVE_NULL = 16, 10
# A floor below this part of the pilot's error is such rounding too.
_LEAST_FLOOR = 1e-3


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


def influence(pilot: Pilot, quantities: Quantities, seed: int) -> Influence:
    """Differentiate the quantities numerically, which works for any function of an estimate."""
    probe = _Probe(pilot, _functions(quantities, pilot), seed)
    columns = np.flatnonzero(probe.errors > 0)
    if len(columns) > _MOST_COLUMNS:
        columns = _narrowed(probe, columns)
    steps = np.zeros((len(columns), pilot.table.width))
    steps[np.arange(len(columns)), columns] = _STEP * probe.errors[columns]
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
    slopes[columns] = found.changes[:, kept] / (_STEP * probe.errors[columns, None])
    names = np.array(found.names)[kept].tolist()
    return Influence(names, found.values[kept], probe.centre, slopes, found.floor[kept])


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
        columns = np.zeros((*(est.sizes[dim] for dim in dims), pilot.table.width))
        for field in pilot.table.fields_of(found.needed):
            cells = est[field.name].transpose(*dims, *field.sizes).values
            columns[..., field.span] = flattened(
                cells.astype(complex if field.parts == 2 else float)
            )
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


def _narrowed(probe: "_Probe", columns: np.ndarray) -> np.ndarray:
    """Of too many `columns`, those in the stretches that move the quantities at all."""
    stretches = np.array_split(columns, 256)
    steps = np.zeros((len(stretches), len(probe.errors)))
    for step, stretch in zip(steps, stretches, strict=True):
        step[stretch] = _STEP * probe.noise[0, stretch]
    found = probe.along(steps)
    moves = found.changes[:, np.isfinite(found.values)].any(axis=1)
    columns = columns[np.repeat(moves, [len(stretch) for stretch in stretches])]
    if len(columns) > _MOST_COLUMNS:
        raise LatmlError(
            f"the quantities depend on about {len(columns)} numbers per row, and the limit is "
            f"{_MOST_COLUMNS}; select the momenta or other labels that matter from the pilot"
        )
    return columns


@dataclass(frozen=True)
class _Response:
    """The entries' `values`, their `changes` (step, entry), and their errors' `floor`."""

    names: list[str]
    values: np.ndarray
    changes: np.ndarray
    floor: np.ndarray


class _Probe:
    """Evaluates the quantities on estimates with made-up replicas.

    Most replicas are noise with the covariance of the pilot's means, which gives a fit its weights.
    The others are the small steps whose effect is wanted.
    """

    def __init__(self, pilot: Pilot, functions: Mapping[str, Function], seed: int) -> None:
        self.pilot, self.functions = pilot, functions
        self._coords(2)  # `estimate` refuses unsound weights, before they are used here
        self.centre = pilot.mean(pilot.factors * pilot.values) / pilot.mean(
            np.broadcast_to(pilot.factors, (*pilot.complete.shape, 1))
        )
        deviations = np.nan_to_num(pilot.factors * (pilot.values - self.centre))
        means = (deviations * pilot.stands_for[..., None]).mean(axis=1)
        # Each direction's noise is whitened, so that few replicas give the pilot's own covariance.
        normal = np.random.default_rng(seed).standard_normal((_REPLICAS, len(means)))
        left, _, right = np.linalg.svd(normal - normal.mean(axis=0), full_matrices=False)
        normal = left @ right * np.sqrt(max(normal.shape) - 1)
        self.noise = normal @ means / np.sqrt(len(means) * (len(means) - 1))
        self.errors = np.where(pilot.live, deviations.std(axis=(0, 1)), 0) / np.sqrt(
            pilot.complete.sum()
        )

    def along(self, steps: np.ndarray) -> _Response:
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
        if (erratic := size > np.maximum(_STEP * errors / 4, 1e-12 * np.abs(forth[0]))).any():
            raise LatmlError(
                f"{names[erratic.argmax()]} changes between two evaluations on the same data, so "
                "nothing can be planned for it; seed its random numbers, or use a stabler fit"
            )
        floor = np.where(floor > _LEAST_FLOOR * errors, floor, 0)
        return _Response(names, forth[0], np.where(np.abs(changes) <= size, 0, changes), floor)

    def _coords(self, replicas: int) -> dict[Any, Any]:
        """The coordinates of a real estimate of the pilot, with so many replicas."""
        pilot = self.pilot
        cheap = [f.name for f in pilot.table.fields_of(np.flatnonzero(pilot.everywhere))]
        # The pilot is in memory here, and sending it to a cluster would take longer than this.
        with _quietly(), dask.config.set(scheduler="synchronous"):
            real = estimate(
                pilot.ensemble[cheap],
                estimators="direct",
                replicas=replicas,
                weights=pilot.weights,
                zeros="keep",
                trust_start=True,
            )
        cells = pilot.ensemble.drop_dims(["config", "source"], errors="ignore")
        return {name: each.variable for name, each in {**cells.coords, **real.coords}.items()}

    def _evaluated(self, moves: np.ndarray, coords: dict[Any, Any]) -> tuple[list[str], np.ndarray]:
        """The names of the quantities' entries, and their values (replica, entry)."""
        data = self.centre + np.vstack([0 * moves[0], moves])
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
