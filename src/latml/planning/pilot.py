"""The data that a plan or a rule learns from: a pilot, or a campaign so far."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import dask
import numpy as np
import xarray as xr

from latml.data.ensemble import ROW_DIMS, as_ensemble, chains
from latml.data.rounds import settled
from latml.data.selection import variable_of
from latml.data.table import Table, flattened
from latml.data.unfilled import resolved
from latml.data.zeros import Zeros, check_zeros
from latml.errors import LatmlError
from latml.estimators.draws import SUFFIX as PROBABILITY
from latml.stats.resampling import Chains

FEWEST_CONFIGS = 30
# This many complete rows fix a variance to about 2 %. More would only make planning slow.
_MOST_COMPLETE_ROWS, _MOST_VALUES = 8192, 2**24
# Of a larger ensemble, so many sources are kept before configurations are given up.
_SOURCES_KEPT = 16
# Variables on this share of the widest one's rows are cheap. Rows that lack them are left out.
_CHEAP = 0.9


@dataclass(frozen=True, eq=False)
class Pilot:
    """`values` (config, source, column) of an ensemble, NaN where they are not measured.

    Every row has the cheap variables. A row is *complete* if it has all `live` columns.
    `recorded` is the probability with which a row was drawn, if any was. `weights` names the
    variable of reweighting factors, and `sources` is the whole ensemble's number of them.
    """

    ensemble: xr.Dataset
    table: Table
    values: np.ndarray
    live: np.ndarray
    recorded: np.ndarray | None
    weights: str | None
    sources: int

    @classmethod
    def of(
        cls, ensemble: xr.Dataset, weights: str | None = None, zeros: Zeros = "refuse"
    ) -> "Pilot":
        """Load as much of the ensemble as is worth the time."""
        whole = as_ensemble(settled(ensemble))
        records = [f"{name}{PROBABILITY}" for name in whole]
        ensemble = whole.drop_vars(records, errors="ignore")
        check_zeros(zeros)
        if zeros == "missing":
            ensemble = resolved(ensemble, map(str, ensemble), zeros)
        if weights is not None:
            variable_of(ensemble, weights, "weights")
        table = Table.of(ensemble)
        cheap, complete = _coverage(ensemble, table)
        drawn = [_least(whole[name]) for name in records if name in whole]
        recorded = reduce(np.fmin, drawn) if drawn else None
        if recorded is not None:
            # Configurations that wait for their draw would only add noise to the variances.
            cheap &= ~np.isnan(recorded).all(axis=1, keepdims=True)
        _check_size(int((cheap & complete).any(axis=1).sum()))
        configs, slots, sources = _block(cheap, complete, table.width)
        used = {"config": configs, "source": slice(slots.max() + 1)}
        ensemble = ensemble.isel(used, missing_dims="ignore").compute()
        suspect = [str(name) for name, x in ensemble.items() if not x.values.all()]
        ensemble = resolved(ensemble, suspect, zeros)
        values = np.concatenate(
            [
                _taken(flattened(f.arranged(ensemble[n].variable)), slots)
                for n, f in table.fields.items()
            ],
            axis=2,
        )
        if np.isinf(values).any():
            infinite = np.flatnonzero(np.isinf(values).any(axis=(0, 1)))
            raise LatmlError(f"{table.fields_of(infinite)[0].name} has infinite values")
        recorded = None if recorded is None else _taken(recorded[configs], slots)
        live = ~np.isnan(values).all(axis=(0, 1))
        return cls(ensemble, table, values, live, recorded, weights, sources)

    def narrowed(self, needed: np.ndarray) -> "Pilot":
        """Give up the columns that are not `needed`, where they would cost many complete rows.

        A campaign may have stopped measuring a τ after its pilot, and gone on with the others.
        """
        useful = ~np.isnan(self.values[..., needed]).any(axis=2)
        common = (~np.isnan(self.values[useful])).mean(axis=0) > 2 / 3
        return replace(self, live=self.live & common)

    @cached_property
    def chains(self) -> Chains:
        """Where the configurations lie."""
        return Chains.of(*chains(self.ensemble))

    @cached_property
    def complete(self) -> np.ndarray:
        """Whether each (config, source) has everything, and is known to stand for others."""
        complete = ~np.isnan(self.values[..., self.live]).any(axis=2)
        if self.recorded is not None:
            complete &= self.recorded > 0
        _check_size(int(complete.any(axis=1).sum()))
        return complete

    @cached_property
    def stands_for(self) -> np.ndarray:
        """How many rows each complete one represents: 1 / p, with mean 1. For the others 0."""
        counts = 1 / np.where(self.complete, 1 if self.recorded is None else self.recorded, np.inf)
        return counts / counts.mean()

    @cached_property
    def factors(self) -> np.ndarray:
        """The reweighting factors (config, 1, 1), with mean 1."""
        if self.weights is None:
            return np.ones((len(self.values), 1, 1))
        factors = self.values[:, :1, self.table.fields[self.weights].span]
        return factors / factors.mean()

    @property
    def everywhere(self) -> np.ndarray:
        """Whether each column is measured on every row."""
        return ~np.isnan(self.values).any(axis=(0, 1))

    @property
    def note(self) -> str:
        """What was used, in a sentence."""
        configs, sources = self.complete.shape
        note = f"The pilot has {configs} configurations of {sources} source{'s' * (sources > 1)}"
        if self.complete.all():
            return f"{note}."
        return f"{note}, with everything measured on {self.complete.mean():.0%} of the rows."

    def columns(self, names: Iterable[str]) -> np.ndarray:
        """The live columns of some variables."""
        chosen = np.zeros_like(self.live)
        for name in names:
            chosen[self.table.fields[name].span] = True
        return np.flatnonzero(chosen & self.live)

    def deviations(self, centre: np.ndarray) -> np.ndarray:
        """The reweighted values' distance from `centre` (column); 0 where not measured."""
        return np.nan_to_num(self.factors * (self.values - centre))

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """The mean of (config, source, ...) over all rows, as the complete ones estimate it."""
        weights = self.stands_for[self.complete]
        return np.tensordot(weights, rows[self.complete], axes=1) / weights.sum()


def _check_size(configs: int) -> None:
    if configs < FEWEST_CONFIGS:
        raise LatmlError(
            f"the pilot has {configs} configurations on which everything is measured; "
            f"planning needs at least {FEWEST_CONFIGS}"
        )


def _coverage(ensemble: xr.Dataset, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The rows (config, source) that have the cheap variables, and those that have everything."""
    masks, widest = [], 0
    for name, field in table.fields.items():
        measured = ensemble[name].variable.notnull()
        rows = [dim for dim in ROW_DIMS if dim in measured.dims]
        live, cells = dask.compute(measured.any(rows), measured.sum(list(field.sizes)))
        if live.any():
            mask = cells == live.sum()
            masks.append(mask.set_dims(dict(zip(ROW_DIMS, table.grid, strict=True))).values)
            # A variable without sources says nothing of which sources exist.
            if field.sourced or "source" not in ensemble.dims:
                widest = max(widest, masks[-1].sum())
    cheap = [mask for mask in masks if mask.sum() >= _CHEAP * widest]
    if not masks:
        raise LatmlError("nothing is measured on the pilot")
    return np.all(cheap, axis=0), np.all(masks, axis=0)


def _block(
    cheap: np.ndarray, complete: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Configurations with equally many cheap rows, their source slots, and how many they had."""
    counts = cheap.sum(axis=1)
    sizes = np.arange(1, cheap.shape[1] + 1)
    having = (counts >= sizes[:, None]).sum(axis=1)
    available = int(sizes[np.argmax(sizes * having * (having >= FEWEST_CONFIGS))])
    configs = np.flatnonzero(counts >= available)
    most = max(_MOST_VALUES // width, 4 * FEWEST_CONFIGS * min(available, _SOURCES_KEPT))
    most = min(most, int(_MOST_COMPLETE_ROWS * cheap.sum() / complete.sum()))
    length = min(len(configs), most // min(available, _SOURCES_KEPT))
    so_far = np.r_[0, np.cumsum(complete[configs].sum(axis=1))]
    start = int(np.argmax(so_far[length:] - so_far[: len(so_far) - length]))
    configs = configs[start : start + length]
    slots = np.argsort(~cheap[configs], axis=1, kind="stable")[:, : min(available, most // length)]
    return configs, slots, available


def _taken(values: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Each configuration's `slots` of (config, source, ...); one source stands for all."""
    return values[np.arange(len(slots))[:, None], np.minimum(slots, values.shape[1] - 1)]


def _least(probability: xr.DataArray) -> np.ndarray:
    """The least probability (config, source) of any cell; tiers nest, so that of having all."""
    ordered = probability.transpose(*ROW_DIMS, ..., missing_dims="ignore").values
    rows = ordered.reshape(len(ordered), probability.sizes.get("source", 1), -1)
    return np.fmin.reduce(rows, axis=2)
