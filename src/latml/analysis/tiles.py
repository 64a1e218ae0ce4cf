"""The table in tiles, and the tasks that take rows and sums from them.

Tiles are cut by the ensemble's shape alone, so that nothing depends on how it is chunked.
"""

import uuid
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed

from latml.compute.tasks import task
from latml.data.table import Field, Table, flattened
from latml.estimators.crossfitting import MOST_TRAINING_ROWS
from latml.learn.learner import Rows

# 64 MB without gaps: enough to pay for a task on a cluster, while a small worker holds many.
_TILE_VALUES = 2**23
# Which (config, source) have any value, which columns do, and the values (row, column) of those.
Tile = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Slab:
    """Adjacent columns of one field, with a task that loads their tile for each block."""

    field: Field
    columns: range
    tiles: list[Delayed]


@dataclass(frozen=True)
class Tiles:
    """Slabs of columns, each in the same blocks of configurations."""

    blocks: list[slice]
    slabs: list[Slab]

    def split(self, columns: np.ndarray) -> list[tuple[Slab, np.ndarray]]:
        """Ascending `columns`, by the slab they lie in."""
        ends = columns.searchsorted([0, *(slab.columns.stop for slab in self.slabs)]).tolist()
        pieces = zip(self.slabs, pairwise(ends), strict=True)
        return [(slab, columns[start:stop]) for slab, (start, stop) in pieces if stop > start]

    def rows(self, columns: np.ndarray, mask: np.ndarray) -> list[Delayed]:
        """For each block, the values (row, column) where `mask` (config, source) is true."""
        return self._each_block("select-rows", _rows, columns, mask, [()] * len(self.blocks))

    def totals(
        self, columns: np.ndarray, mask: np.ndarray, weights: np.ndarray | None, bound: Any = None
    ) -> Delayed:
        """The same values, each put through `bound` and weighted, summed to (config, column)."""
        args = [(None if weights is None else weights[b][mask[b]], bound) for b in self.blocks]
        return joined(self._each_block("sum-sources", _totals, columns, mask, args))

    def _each_block(
        self, name: str, function: Callable, columns: np.ndarray, mask: np.ndarray, args: list
    ) -> list[Delayed]:
        pieces = self.split(columns)
        picks = tuple(as_slice(piece - slab.columns.start) for slab, piece in pieces)
        # Each task holds its own part of the mask. If it had to wait for a shared one, Dask would
        # keep its tiles, and so the whole ensemble, in memory.
        masks = [_packed(mask[block]) for block in self.blocks]
        return [
            task(name, function, [slab.tiles[i] for slab, _ in pieces], picks, own, *args[i])
            for i, own in enumerate(masks)
        ]


def joined(parts: list[Delayed]) -> Delayed:
    """The blocks' arrays, one below the other."""
    return parts[0] if len(parts) == 1 else task("join-blocks", np.concatenate, parts)


def cut(ensemble: xr.Dataset, table: Table) -> Tiles:
    """Cut the ensemble, so that a slab's series and its training rows fit in a task."""
    configs, sources = table.grid
    widest = min(4096, 2**22 // configs, 2**24 // min(configs * sources, MOST_TRAINING_ROWS))
    steps = {name: _step(field, widest) for name, field in table.fields.items()}
    length = max(1, _TILE_VALUES // (sources * max(width for _, width in steps.values())))
    blocks = [slice(start, min(start + length, configs)) for start in range(0, configs, length)]
    slabs = []
    for name, field in table.fields.items():
        labels, width = steps[name]
        starts, loads = _loads(ensemble.variables[name], field, length, labels)
        for number, pieces in enumerate(loads):
            columns = range(field.span.start, field.span.stop)[number * width :][:width]
            slabs.append(Slab(field, columns, [_tile(block, starts, pieces) for block in blocks]))
    return Tiles(blocks, slabs)


def _step(field: Field, widest: int) -> tuple[int, int]:
    """How many labels of the leading dimension a slab takes, and how many columns those are."""
    leading = next(iter(field.sizes.values()), 1)
    per_label = field.width // leading
    labels = min(leading, max(1, widest // per_label))
    return labels, labels * per_label


def _loads(
    variable: xr.Variable, field: Field, length: int, labels: int
) -> tuple[np.ndarray, list[list[Delayed]]]:
    """Tasks that load each slab, a chunk of configurations at a time, and where the chunks start.

    They drop what is not measured before anything travels between workers.
    """
    leading, size = next(iter(field.sizes.items()), (None, 1))
    cuts = [{leading: slice(start, start + labels)} for start in range(0, size, labels)]
    if variable.chunks is None:
        starts = np.r_[0 : variable.sizes["config"] : length, variable.sizes["config"]]
        own = [variable.isel(config=slice(*ends)).data for ends in pairwise(starts)]
        sources = [own] * len(cuts)
    else:
        chunks = variable.chunksizes
        wanted: dict[Any, Any] = {} if len(chunks.get(leading, ())) < 2 else {leading: labels}
        wanted["config"] = (
            chunks["config"] if variable.data.npartitions == len(chunks["config"]) else length
        )
        # A peer-to-peer shuffle would start again whenever a worker is lost.
        data = variable.data.rechunk([wanted.get(dim, -1) for dim in variable.dims], method="tasks")
        # A name of its own, or the scheduler would meet the same keys again, fused differently.
        data = data.map_blocks(
            np.asarray, name=f"read-{uuid.uuid4().hex}", meta=np.empty(0, data.dtype)
        )
        starts = np.cumsum([0, *data.chunks[variable.get_axis_num("config")]])
        grid = np.moveaxis(data.to_delayed(), variable.get_axis_num("config"), -1)
        sources = grid.reshape(-1, len(starts) - 1).tolist()
        sources, cuts = (
            (sources, [{}] * len(cuts)) if leading in wanted else (sources * len(cuts), cuts)
        )
    title = f"load {field.name}".replace("-", " ")
    return starts, [
        [task(title, _load, field, variable.dims, cut, each, key=uuid.uuid4().hex) for each in own]
        for cut, own in zip(cuts, sources, strict=True)
    ]


def _load(field: Field, dims: tuple[Any, ...], cut: dict[Any, slice], data: np.ndarray) -> Tile:
    arranged = field.arranged(xr.Variable(dims, data[tuple(cut.get(d, slice(None)) for d in dims)]))
    present = ~np.isnan(arranged).all(axis=tuple(range(2, arranged.ndim)))
    rows = arranged if present.all() else arranged[present][None]
    return _without_gaps(present, *tile_of(flattened(rows))[1:])


def _tile(block: slice, starts: np.ndarray, pieces: list[Delayed]) -> Delayed:
    """The tile of a block, from the `pieces` that begin at the configurations `starts`."""
    first, last = np.searchsorted(starts, [block.start, block.stop - 1], "right") - 1
    if (starts[first], starts[first + 1]) == (block.start, block.stop):
        return pieces[first]
    ends = [(max(block.start - start, 0), block.stop - start) for start in starts[first : last + 1]]
    return task("load tile", _stacked, pieces[first : last + 1], tuple(ends))


def _stacked(tiles: list[Tile], ends: tuple[tuple[int, int], ...]) -> Tile:
    live, masks, parts = np.max([tile[1] for tile in tiles], axis=0), [], []
    for (present, own, values), (start, stop) in zip(tiles, ends, strict=True):
        masks.append(present[start:stop])
        parts.append(widened(values[present[:start].sum() : present[:stop].sum()], own[live]))
    return _without_gaps(np.concatenate(masks), live, np.concatenate(parts))


def _without_gaps(present: np.ndarray, live: np.ndarray, values: np.ndarray) -> Tile:
    """Drop the columns that hold only NaN, as those of t > τ do."""
    if len(values) and not np.isnan(values[0]).any():
        return present, live, values
    kept, fewer = ~np.isnan(values).all(axis=0), live.copy()
    fewer[live] = kept
    return present, fewer, values.compress(kept, axis=1)


def widened(values: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The values (row, column) of the `live` columns, with NaN in the others."""
    if live.all():
        return values
    filled = np.full((len(values), len(live)), np.nan)
    filled[:, live] = values
    return filled


def tile_of(values: np.ndarray) -> Tile:
    """The tile with all of `values` (config, source, column)."""
    present, live = np.ones(values.shape[:2], dtype=bool), np.ones(values.shape[2], dtype=bool)
    return present, live, values.reshape(-1, len(live))


def dense(tile: Tile) -> np.ndarray:
    """The values as (config, source, column)."""
    present, live, values = tile
    if present.all():
        return widened(values, live).reshape(*present.shape, -1)
    filled = np.full((*present.shape, len(live)), np.nan)
    filled[present] = widened(values, live)
    return filled


def source_means(tile: Tile) -> np.ndarray:
    """The means (config, column) over the sources that are measured."""
    present, live, values = tile
    if present.shape[1] == 1:
        return dense(tile)[:, 0]
    measured, counts = ~np.isnan(values), present.sum(axis=1, keepdims=True)
    if not measured.all():
        values = np.where(measured, values, 0)
        counts = _per_config(measured.astype(np.float32), present)
    with np.errstate(invalid="ignore"):
        return widened(_per_config(values, present) / counts, live)


def as_slice(positions: np.ndarray) -> np.ndarray | slice:
    """Ascending positions as a slice if they are adjacent, which indexes without a copy."""
    adjacent = positions[-1] - positions[0] + 1 == len(positions)
    return slice(int(positions[0]), int(positions[-1]) + 1) if adjacent else positions


def _per_config(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Sum the `values` on the rows `mask` to (config, column)."""
    totals = np.zeros((len(mask), values.shape[1]))
    if len(values):
        totals[mask.any(axis=1)] = Rows(values, mask.nonzero()[0]).total(values)
    return totals


def _packed(mask: np.ndarray) -> tuple[bytes, tuple[int, ...]]:
    """A mask in few bytes, since thousands of tasks may each carry one."""
    return zlib.compress(np.packbits(mask).data, 1), mask.shape


def _unpacked(packed: bytes, shape: tuple[int, int]) -> np.ndarray:
    bits = np.frombuffer(zlib.decompress(packed), dtype=np.uint8)
    return np.unpackbits(bits, count=shape[0] * shape[1]).view(bool).reshape(shape)


def _rows(tiles: list[Tile], picks: tuple[Any, ...], rows: tuple[Any, Any]) -> np.ndarray:
    mask, parts = _unpacked(*rows), []
    for tile, pick in zip(tiles, picks, strict=True):
        present, live, values = tile
        if not mask.any():
            parts.append(np.empty((0, len(live[pick]))))
        elif present.shape[1] > mask.shape[1]:
            # A target without sources is predicted from the inputs' source averages.
            parts.append(source_means(tile)[mask[:, 0]][:, pick])
        else:
            if not np.array_equal(present, mask):
                places = np.cumsum(present).reshape(present.shape) - 1
                values = values.take(np.broadcast_to(places, mask.shape)[mask], axis=0)
            parts.append(values[:, as_slice(np.cumsum(live)[pick] - 1)])
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.hstack(parts))


def _totals(
    tiles: list[Tile], picks: Any, rows: tuple[Any, Any], weights: np.ndarray | None, bound: Any
) -> np.ndarray:
    values = _rows(tiles, picks, rows)
    values = values if bound is None else bound(values)
    return _per_config(values if weights is None else values * weights[:, None], _unpacked(*rows))
