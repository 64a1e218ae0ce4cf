"""One pass over the data: what is measured where, a digest, and series for the block length."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np
import xarray as xr
from dask.tokenize import tokenize

from latml.analysis.tiles import Slab, Tiles, cut, source_means
from latml.compute.execution import run
from latml.compute.tasks import task
from latml.data.rowsets import RowSet, as_mask, as_set
from latml.data.table import Table
from latml.errors import LatmlError
from latml.learn.learner import evenly

MOST_PATTERNS = 2000


@dataclass(frozen=True)
class Survey:
    """`measured` holds each column's rows. `series` are per-configuration means of some columns."""

    table: Table
    tiles: Tiles
    rows: RowSet
    measured: np.ndarray
    series: list[tuple[np.ndarray, np.ndarray]]
    data_hash: str
    zeros: dict[str, int]  # configurations on which a variable may hold 0 for NaN


@dataclass(frozen=True)
class _Look:
    """What one tile holds. `patterns` (pattern, config, source) are indexed by `pattern`."""

    digest: str
    shape: tuple[int, int]
    patterns: list[RowSet]
    pattern: np.ndarray
    means: np.ndarray
    infinite: tuple[int, int] | None


_known: ContextVar[dict[str, Survey] | None] = ContextVar("surveys", default=None)


@contextmanager
def surveying_once() -> Iterator[None]:
    """Within the block the data does not change, so no lazy ensemble is surveyed twice."""
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def survey(ensemble: xr.Dataset) -> Survey:
    """Read the ensemble once, and refuse infinities."""
    known = _known.get()
    if known is None or not all(variable.chunks for variable in ensemble.values()):
        return _survey(ensemble)
    if (key := tokenize(ensemble)) not in known:
        known[key] = _survey(ensemble)
    return known[key]


def _survey(ensemble: xr.Dataset) -> Survey:
    table = Table.of(ensemble)
    unnamed = cut(ensemble, table)
    budget = int(np.clip(2**22 // table.grid[0], 48, 768)) / len(table.fields)
    tasks = []
    for slab in unnamed.slabs:
        most = int(np.ceil(budget * len(slab.columns) / slab.field.width))
        sampled = _sampled(len(slab.columns), most)
        tasks += [task("survey", _look, tile, sampled) for tile in slab.tiles]
    looks, count = run(tasks, "reading the ensemble"), len(unnamed.blocks)
    by_slab = [looks[start : start + count] for start in range(0, len(looks), count)]
    measured = np.zeros(table.width, dtype=object)
    for slab, seen in zip(unnamed.slabs, by_slab, strict=True):
        _refuse_infinities(ensemble, table, slab, seen, unnamed.blocks)
        measured[slab.columns] = _row_sets(slab, seen)
    rows = _spread_over_sources(table, measured)
    if not rows:
        raise LatmlError("the ensemble holds nothing but NaN")
    digests = [look.digest for look in looks]
    layout = [[(field.name, field.sizes) for field in table.fields.values()], digests]
    layout += [ensemble["config"].values.tolist(), [i.tolist() for i in table.indexes.values()]]
    by_field: dict[str, list[np.ndarray]] = {}
    for slab, seen in zip(unnamed.slabs, by_slab, strict=True):
        by_field.setdefault(slab.field.name, []).append(np.vstack([look.means for look in seen]))
    means = {name: np.hstack(parts) for name, parts in by_field.items()}
    zeros = {name: count for name, own in means.items() if (count := _blank(own))}
    series = _series(np.hstack(list(means.values())))
    data_hash = hashlib.sha256(repr(layout).encode()).hexdigest()
    return Survey(table, cut(ensemble, table, digests), rows, measured, series, data_hash, zeros)


def _sampled(width: int, most: int) -> np.ndarray:
    """Scattered columns: a regular stride could miss a whole Γ, or every imaginary part."""
    return np.sort(np.random.default_rng(0).permutation(width)[:most])


def _look(tile: np.ndarray, sampled: np.ndarray) -> _Look:
    finite = np.isfinite(tile).reshape(-1, tile.shape[2])
    infinite = None
    if not finite.all() and (found := np.flatnonzero(np.isinf(tile))).size:
        infinite = int(found[0] // tile[0].size), int(found[0] % tile.shape[2])
    numbers: dict[bytes, int] = {}
    packed = np.packbits(np.ascontiguousarray(finite.T), axis=1, bitorder="little")
    pattern = np.array([numbers.setdefault(column.tobytes(), len(numbers)) for column in packed])
    digest = hashlib.sha256(repr(tile.shape).encode() + packed.tobytes())
    # NaN has many bit patterns, so only the numbers enter.
    digest.update((tile if finite.all() else tile.ravel()[finite.ravel()]).data)
    patterns = [int.from_bytes(column, "little") for column in numbers]
    means = source_means(tile)[:, sampled]
    return _Look(digest.hexdigest(), tile.shape[:2], patterns, pattern, means, infinite)


def _refuse_infinities(
    ensemble: xr.Dataset, table: Table, slab: Slab, looks: list[_Look], blocks: list[slice]
) -> None:
    for look, block in zip(looks, blocks, strict=True):
        if look.infinite is not None:
            config, column = look.infinite
            cell = table.describe(np.array([slab.columns[column]]), np.arange(table.width))
            raise LatmlError(
                f"{cell} is infinite on configuration {ensemble['config'].values[block][config]}; "
                "write NaN for what is not measured"
            )


def _row_sets(slab: Slab, looks: list[_Look]) -> np.ndarray:
    """Join the tiles' patterns to one set of rows for each column."""
    per_tile = np.stack([look.pattern for look in looks], axis=1)
    distinct, which = np.unique(per_tile, axis=0, return_inverse=True)
    if len(distinct) > MOST_PATTERNS:
        raise LatmlError(
            f"the cells of {slab.field.name!r} are measured on more than {MOST_PATTERNS} different "
            "sets of rows; set a row to NaN as a whole where part of it is missing"
        )
    sets = np.zeros(len(distinct), dtype=object)
    for number, choices in enumerate(distinct):
        for look, choice in zip(looks[::-1], choices[::-1], strict=True):
            sets[number] = sets[number] << (look.shape[0] * look.shape[1]) | look.patterns[choice]
    return sets[which.ravel()]


def _spread_over_sources(table: Table, measured: np.ndarray) -> RowSet:
    """Give each variable without sources all rows of its configurations; return the rows."""
    fields = table.fields.values()
    sourced = {rows for field in fields if field.sourced for rows in measured[field.span]}
    slots = as_mask(reduce(or_, sourced, 0), table.grid).copy()
    slots[~slots.any(axis=1), 0] = True
    for field in fields:
        if not field.sourced:
            spread = {
                configs: as_set(slots & as_mask(configs, (table.grid[0], 1)))
                for configs in set(measured[field.span])
            }
            measured[field.span] = [spread[configs] for configs in measured[field.span]]
    return reduce(or_, {id(rows): rows for rows in measured}.values())


def _blank(means: np.ndarray) -> int:
    """How many configurations are zero throughout, where the others' values never repeat."""
    blank = (means == 0).any(axis=1) & ~(np.abs(means) > 0).any(axis=1)
    others = np.nansum(means[~blank & ~np.isnan(means).all(axis=1)], axis=1)
    return int(blank.sum()) if 2 < len(others) == len(np.unique(others)) else 0


def _series(means: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Group the columns by the configurations that have them."""
    groups: dict[bytes, list[int]] = {}
    for column, present in enumerate(~np.isnan(means.T)):
        groups.setdefault(present.tobytes(), []).append(column)
    series = []
    for key, columns in groups.items():
        if (members := np.frombuffer(key, dtype=bool)).sum() > 1:
            chosen = np.array(columns)[evenly(len(columns), 256)]
            series.append((members, means[np.ix_(members, chosen)]))
    return series
