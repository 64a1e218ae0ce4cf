"""The second pass: put a range of configurations of one variable together, and check its values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latml.data.readers.alignment import Placed, Planned
from latml.data.readers.formats import blaming
from latml.data.readers.views import View
from latml.errors import LatmlError


@dataclass(frozen=True)
class Share:
    """The rows of a piece that fall in a block, and no more of it, so that a task stays small."""

    values: np.ndarray | View
    rows: np.ndarray
    origins: list[str]
    places: np.ndarray  # (row, source) -> the block's flattened (config, source), or -1
    cells: dict[str, np.ndarray]
    part: str
    stored: bool


@dataclass(frozen=True)
class Block:
    """Configurations `start` onwards of a variable. `labels` serve messages."""

    name: str
    start: int
    sizes: dict[str, int]
    dtype: np.dtype
    shares: list[Share]
    labels: dict[str, np.ndarray]

    def origin(self, config: int) -> str:
        """A file that holds some of the block's `config`-th configuration."""
        sources = self.sizes.get("source", 1)
        for share in self.shares:
            for row in np.flatnonzero((share.places // sources == config).any(axis=1)):
                return share.origins[row]
        return ""


def blocks(variable: Planned, labels: dict[str, np.ndarray], length: int) -> Iterator[Block]:
    """Cut a variable into blocks of `length` configurations."""
    total, sources = variable.sizes["config"], variable.sizes.get("source", 1)
    shares: list[list[Share]] = [[] for _ in range(0, total, length)]
    # What the store holds comes last, so that new values are compared with each other first.
    for placed in sorted(variable.placed, key=lambda placed: placed.piece.stored):
        which = placed.configs // length
        order = np.argsort(which, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(which[order])) + 1):
            shares[which[rows[0]]].append(_share(placed, rows, length, sources))
    for i, own in enumerate(shares):
        configs = labels["config"][i * length : (i + 1) * length]
        sizes = variable.sizes | {"config": len(configs)}
        named = {dim: labels[dim] for dim in sizes} | {"config": configs}
        yield Block(variable.name, i * length, sizes, variable.dtype, own, named)


def _share(placed: Placed, rows: np.ndarray, length: int, sources: int) -> Share:
    piece, slots = placed.piece, placed.slots[rows]
    places = np.where(slots < 0, -1, (placed.configs[rows] % length)[:, None] * sources + slots)
    origins = [piece.origins[row] for row in rows]
    return Share(piece.values, rows, origins, places, placed.cells, piece.part, piece.stored)


def assemble(block: Block, zeros: str) -> np.ndarray:
    """The block's values, with NaN where nothing is measured."""
    dims = [dim for dim in block.sizes if dim not in ("config", "source")]
    rows = block.sizes["config"] * block.sizes.get("source", 1)
    shape = (rows, *(block.sizes[dim] for dim in dims))
    values = None
    touched = np.zeros(rows, dtype=bool)
    for i, share in enumerate(block.shares):
        new, places = _read(block, share, dims, zeros), share.places.ravel()
        cells = [share.cells[dim] for dim in dims]
        if len(block.shares) == 1 and not share.part and new.shape == shape:
            ordered = all(np.array_equal(c, np.arange(len(c))) for c in (places, *cells))
            if ordered:
                return new.astype(block.dtype, copy=False).reshape(*block.sizes.values())
        if values is None:
            values = _unmeasured(shape, block.dtype)
        if share.stored:
            _check_parts(block, values)
        for layer in _layers(places):
            index, part = _index(places[layer], cells), new[layer]
            target = {"re": values.real, "im": values.imag}[share.part] if share.part else values
            if touched[places[layer]].any():
                part = _merged(
                    replace(block, shares=block.shares[: i + 1]), target[index], part, layer
                )
            target[index], touched[places[layer]] = part, True
    if values is None:
        values = _unmeasured(shape, block.dtype)
    _check_parts(block, values)
    return values.reshape(*block.sizes.values())


def _unmeasured(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.full(shape, complex(np.nan, np.nan) if dtype.kind == "c" else np.nan, dtype)


def _read(block: Block, share: Share, dims: list[str], zeros: str) -> np.ndarray:
    """The share's values along (row and source, *dims)."""
    with blaming(share.origins[0]):
        source = share.values
        values = source.read(share.rows) if isinstance(source, View) else source[share.rows]
    values = values.reshape(share.places.size, *map(len, share.cells.values()))
    values = values.transpose(0, *(1 + list(share.cells).index(dim) for dim in dims))
    if share.stored:
        return values
    if share.part and values.dtype.kind == "c":
        raise LatmlError(f"{share.origins[0]}: {block.name}.{share.part} is complex itself")
    flat = values.reshape(len(values), -1)
    # A sum is the quickest look at every value; NaN and overflow send it to the exact test.
    with np.errstate(all="ignore"):
        if not np.isfinite(flat.sum()) and (infinite := np.isinf(flat).any(axis=1)).any():
            raise LatmlError(f"{_place(block, share, np.argmax(infinite))} holds an infinite value")
    if zeros != "keep" and share.part != "im" and len(blank := _zero_rows(flat, share)):
        if zeros == "refuse":
            raise LatmlError(
                f"{_place(block, share, blank[0])} is exactly zero, as what was never written "
                "is; pass --zeros missing if it is not measured, or --zeros keep"
            )
        values = values.copy()
        values[blank] = np.nan
    return values


def _zero_rows(flat: np.ndarray, share: Share) -> np.ndarray:
    """The rows that hold only zeros, where chance is no likely reason."""
    rows = np.flatnonzero((flat[:, 0] == 0) & (share.places.ravel() >= 0))
    rows = rows[(np.nan_to_num(flat[rows]) == 0).all(axis=1)]
    if not len(rows):
        return rows
    others = np.delete(flat, rows, axis=0)[:1000].ravel()
    others = others[(others != 0) & ~np.isnan(others)]
    if share.part and not len(others):
        return rows[:0]  # purely imaginary numbers
    # Counts, charges and rounded values repeat, and are zero at times.
    repeating = len(np.unique(others)) < len(others) and flat.shape[1] < 4
    whole = len(others) and (others == np.round(others)).all()
    return rows[:0] if repeating or whole or (flat.shape[1] < 4 and len(others) < 8) else rows


def _layers(places: np.ndarray) -> list[Any]:
    """Selections of rows, within each of which no place occurs twice."""
    used = places >= 0
    if len(np.unique(places[used])) == used.sum():
        return [slice(None) if used.all() else used]
    turn = pd.Series(places).groupby(places).cumcount().to_numpy()
    return [used & (turn == i) for i in range(turn[used].max() + 1)]


def _index(rows: np.ndarray, cells: list[np.ndarray]) -> tuple[Any, ...]:
    if all((np.diff(places) == 1).all() for places in cells):
        return (rows, *(slice(places[0], places[-1] + 1) for places in cells))
    return np.ix_(rows, *cells)


def _merged(block: Block, old: np.ndarray, new: np.ndarray, layer: Any) -> np.ndarray:
    """Join the last share's values with those placed before, which it may not overlap."""
    share = block.shares[-1]
    clash = ~np.isnan(old) & ~np.isnan(new)
    if share.stored:
        clash &= old != new
    if not clash.any():
        return np.where(np.isnan(new), old, new)
    where = np.unravel_index(np.argmax(clash), clash.shape)
    row = np.arange(share.places.size)[layer][where[0]]
    dims = [dim for dim in block.sizes if dim in share.cells]
    cell = {dim: share.cells[dim][i] for dim, i in zip(dims, where[1:], strict=True)}
    other = next(
        each.origins[np.argmax((each.places == share.places.flat[row]).any(axis=1))]
        for each in block.shares
        if (each.places == share.places.flat[row]).any()
        and all(place in each.cells[dim] for dim, place in cell.items())
    )
    place = _place(block, share, row) + "".join(
        f", {d} {block.labels[d][i]}" for d, i in cell.items()
    )
    if share.stored:
        raise LatmlError(f"{place} is {new[where]}, but {other} has {old[where]}; nothing changed")
    raise LatmlError(
        f"{place} is read twice, also from {other}; remove one, or tell them apart by a placeholder"
    )


def _place(block: Block, share: Share, row: Any) -> str:
    config, slot = divmod(share.places.flat[row], block.sizes.get("source", 1))
    source = f", source {block.labels['source'][slot]}" if "source" in block.sizes else ""
    origin = share.origins[row // share.places.shape[1]]
    return f"{origin}: {block.name} at configuration {block.labels['config'][config]}{source}"


def _check_parts(block: Block, values: np.ndarray) -> None:
    """Refuse half a complex number."""
    if block.dtype.kind != "c" or not any(share.part for share in block.shares):
        return
    # A real NaN that was made complex has the imaginary part 0, as has a row of zeros.
    halves = (np.isnan(values.real) != np.isnan(values.imag)) & (values.imag != 0)
    if halves.any():
        config = np.argwhere(halves)[0, 0] // block.sizes.get("source", 1)
        raise LatmlError(
            f"{block.origin(config)}: {block.name} at configuration "
            f"{block.labels['config'][config]} has only one of its real and imaginary parts"
        )
