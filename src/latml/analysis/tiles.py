"""The table in tiles, and the tasks that take rows and sums from them.

Tiles are cut by the ensemble's shape alone, so that nothing depends on how it is chunked.
"""

import uuid
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed

from latml.compute.tasks import task
from latml.data.table import Field, Table, flattened
from latml.estimators.training import MOST_TRAINING_ROWS
from latml.learn.learner import Rows

_TILE_VALUES = 2**21
_Mask = tuple[np.ndarray, tuple[int, int]]  # packed bits, and their shape


@dataclass(frozen=True)
class Slab:
    """Adjacent columns of one field, with a task (config, source, column) for each block."""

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
        ends = np.searchsorted(columns, [slab.columns.stop for slab in self.slabs])
        pieces = zip(self.slabs, np.split(columns, ends), strict=False)
        return [(slab, piece) for slab, piece in pieces if piece.size]

    def rows(self, columns: np.ndarray, mask: np.ndarray) -> Delayed:
        """The values (row, column) where `mask` (config, source) is true."""
        return self._gathered("select-rows", _rows, columns, mask)

    def totals(self, columns: np.ndarray, mask: np.ndarray) -> Delayed:
        """The same values, summed to (config, column)."""
        return self._gathered("sum-sources", _totals, columns, mask)

    def _gathered(
        self, name: str, function: Callable[..., np.ndarray], columns: np.ndarray, mask: np.ndarray
    ) -> Delayed:
        pieces = self.split(columns)
        picks = tuple(_compact(piece - slab.columns.start) for slab, piece in pieces)
        # Each task holds its own part of the mask. If it had to wait for a shared one, Dask would
        # keep its tiles, and so the whole ensemble, in memory.
        masks = [(np.packbits(mask[block]), mask[block].shape) for block in self.blocks]
        parts = [
            task(name, function, [slab.tiles[i] for slab, _ in pieces], picks, own)
            for i, own in enumerate(masks)
        ]
        return parts[0] if len(parts) == 1 else task(name, np.concatenate, parts)


def cut(ensemble: xr.Dataset, table: Table, digests: Sequence[str] | None = None) -> Tiles:
    """Cut the ensemble. Tiles are known by the `digests` of their values, once those are known."""
    configs, sources = table.grid
    widest = min(4096, 2**22 // configs, 2**24 // min(configs * sources, MOST_TRAINING_ROWS))
    steps = {name: _step(field, widest) for name, field in table.fields.items()}
    length = max(1, _TILE_VALUES // (sources * max(width for _, width in steps.values())))
    blocks = [slice(start, start + length) for start in range(0, configs, length)]
    keys, slabs = iter(digests or ()), []
    for name, field in table.fields.items():
        labels, width = steps[name]
        variable = ensemble.variables[name]
        for number, pieces in enumerate(_pieces(variable, field, blocks, labels)):
            columns = range(field.span.start, field.span.stop)[number * width :][:width]
            title = f"load {name}".replace("-", " ")
            tiles = [
                task(title, _tile, field, variable.dims, piece, key=next(keys, uuid.uuid4().hex))
                for piece in pieces
            ]
            slabs.append(Slab(field, columns, tiles))
    return Tiles(blocks, slabs)


def constant(array: np.ndarray) -> Delayed:
    """A task that holds a mask or the like, compressed to keep the graph small."""
    packed = zlib.compress(np.ascontiguousarray(array).tobytes(), 1)
    return task("constants", _unpacked, packed, array.dtype.str, array.shape)


def _unpacked(packed: bytes, dtype: str, shape: tuple[int, ...]) -> np.ndarray:
    return np.frombuffer(zlib.decompress(packed), dtype).reshape(shape)


def _step(field: Field, widest: int) -> tuple[int, int]:
    """How many labels of the leading dimension a slab takes, and how many columns those are."""
    leading = next(iter(field.sizes.values()), 1)
    per_label = field.width // leading
    labels = min(leading, max(1, widest // per_label))
    return labels, labels * per_label


def _pieces(
    variable: xr.Variable, field: Field, blocks: list[slice], labels: int
) -> list[list[Any]]:
    """The data, or tasks that load it, by slab and block."""
    leading, size = next(iter(field.sizes.items()), (None, 1))
    slabs = [{leading: slice(start, start + labels)} for start in range(0, size, labels)]
    if variable.chunks is None:
        return [
            [
                variable.isel({"config": block, **slab}, missing_dims="ignore").data
                for block in blocks
            ]
            for slab in slabs
        ]
    lengths = {"config": blocks[0].stop, leading: labels}
    # A peer-to-peer shuffle would start again whenever a worker is lost.
    chunked = variable.data.rechunk(
        tuple(lengths.get(dim, -1) for dim in variable.dims), method="tasks"
    )
    tasks = np.moveaxis(chunked.to_delayed(), variable.get_axis_num("config"), -1)
    return tasks.reshape(len(slabs), len(blocks)).tolist()


def _tile(field: Field, dims: tuple[Any, ...], piece: np.ndarray) -> np.ndarray:
    return flattened(field.arranged(xr.Variable(dims, piece)))


def _compact(positions: np.ndarray) -> np.ndarray | slice:
    adjacent = positions[-1] - positions[0] + 1 == len(positions)
    return slice(int(positions[0]), int(positions[-1]) + 1) if adjacent else positions


def source_means(tile: np.ndarray) -> np.ndarray:
    """Average (config, source, column) over the sources that are measured."""
    measured = ~np.isnan(tile)
    with np.errstate(invalid="ignore"):
        return tile.sum(axis=1, where=measured) / measured.sum(axis=1)


def _unpacked_mask(rows: _Mask) -> np.ndarray:
    bits, shape = rows
    return np.unpackbits(bits, count=shape[0] * shape[1]).view(bool).reshape(shape)


def _rows(tiles: list[np.ndarray], picks: tuple[Any, ...], rows: _Mask) -> np.ndarray:
    mask, parts = _unpacked_mask(rows), []
    for tile, pick in zip(tiles, picks, strict=True):
        if tile.shape[1] > mask.shape[1]:
            # A target without sources is predicted from the inputs' source averages.
            tile = source_means(tile)[:, None]
        parts.append(np.broadcast_to(tile, (*mask.shape, tile.shape[2]))[mask][:, pick])
    return np.ascontiguousarray(parts[0] if len(parts) == 1 else np.hstack(parts))


def _totals(tiles: list[np.ndarray], picks: tuple[Any, ...], rows: _Mask) -> np.ndarray:
    sizes = _unpacked_mask(rows).sum(axis=1)
    values = _rows(tiles, picks, rows)
    totals = np.zeros((len(sizes), values.shape[1]))
    totals[sizes > 0] = Rows(values, np.repeat(np.arange(len(sizes)), sizes)).total(values)
    return totals
