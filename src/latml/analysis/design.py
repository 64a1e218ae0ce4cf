"""Which cells are targets, and on which rows each may be seen."""

import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from numbers import Real
from operator import and_
from typing import Any

import numpy as np
import xarray as xr

from latml.data.ensemble import GREEK, ROW_DIMS, as_ensemble
from latml.data.rowsets import RowSet, as_mask, as_set, evenly_spaced
from latml.data.table import Field, Table
from latml.errors import LatmlError, listing
from latml.stats.resampling import Chains

# A variable that lacks no more than this share of the rows is cheap, and its job crashed there.
CRASHED = 0.02


@dataclass(frozen=True)
class Design:
    """Per column: the rows where it is `measured`, those still `visible`, and if it is a `target`.

    `composites` pairs columns of derived variables with the columns they are computed from.
    """

    table: Table
    configs: np.ndarray
    chains: Chains
    rows: RowSet
    measured: np.ndarray
    visible: np.ndarray
    target: np.ndarray
    composites: tuple[tuple[np.ndarray, np.ndarray], ...] = ()

    @cached_property
    def live(self) -> np.ndarray:
        """Whether each column is measured anywhere."""
        return self.measured.astype(bool)

    @cached_property
    def primary(self) -> np.ndarray:
        """Whether each column is measured, and not derived."""
        primary = self.live.copy()
        for columns, _ in self.composites:
            primary[columns] = False
        return primary

    def mask(self, rows: RowSet) -> np.ndarray:
        """The boolean array (config, source) of `rows`."""
        return as_mask(rows, self.table.grid)

    def count(self, rows: RowSet) -> int:
        """The number of configurations that have some of `rows`."""
        return int(self.mask(rows).any(axis=1).sum())

    def name(self, columns: np.ndarray) -> str:
        """Name columns in a message."""
        return self.table.describe(columns, np.flatnonzero(self.live))

    def is_cheap(self, rows: RowSet) -> bool:
        """Whether `rows` are all rows, but for a crashed job."""
        return (self.rows & ~rows).bit_count() <= CRASHED * self.rows.bit_count()

    def touched(self, rows: RowSet) -> RowSet:
        """All rows of the configurations that have some of `rows`."""
        return as_set(self.mask(self.rows) & self.mask(rows).any(axis=1, keepdims=True))

    def whole(self, rows: RowSet) -> RowSet:
        """The rows of those configurations that have all their rows among `rows`."""
        return self.rows & ~self.touched(self.rows & ~rows)

    def showing(self, columns: np.ndarray) -> "Design":
        """The design in which nothing of `columns` is hidden."""
        return replace(self, visible=np.where(columns, self.measured, self.visible)).propagated()

    def propagated(self) -> "Design":
        """The design in which derived columns exist just where all their parts do."""
        measured, visible, target = self.measured.copy(), self.visible.copy(), self.target.copy()
        for columns, parts in self.composites:
            sourced = self.table.fields_of(columns)[0].sourced
            for sets in (measured, visible):
                rows = reduce(and_, (rows for rows, _ in by_rows(sets, parts)), self.rows)
                sets[columns] = rows if sourced else self.whole(rows)
            target[columns] = target[parts].any()
        return replace(self, measured=measured, visible=visible, target=target)


def by_rows(sets: np.ndarray, columns: np.ndarray) -> list[tuple[RowSet, np.ndarray]]:
    """Group `columns` by their entry of `sets`, in the order of first appearance."""
    # Columns share a few large integers, and hashing each anew would take longer than the estimate.
    identities = np.fromiter(map(id, sets[columns]), np.int64, len(columns))
    _, first, which = np.unique(identities, return_index=True, return_inverse=True)
    groups: dict[RowSet, list[int]] = {}
    for number in np.argsort(first):
        groups.setdefault(sets[columns[first[number]]], []).append(number)
    return [(rows, columns[np.isin(which, numbers)]) for rows, numbers in groups.items()]


def with_targets(
    design: Design, named: np.ndarray | None, labeled: Any, ensemble: xr.Dataset
) -> Design:
    """Make the `named` columns targets, or else those with gaps; hide what is not `labeled`."""
    target = np.zeros_like(design.live)
    if named is None:
        for rows, columns in by_rows(design.measured, np.flatnonzero(design.live)):
            target[columns] = not design.is_cheap(rows)
    elif not (target := named & design.live).any():
        raise LatmlError(f"targets: {design.name(np.flatnonzero(named))} is measured nowhere")
    if labeled is None:
        return replace(design, target=target)
    if not target.any():
        raise LatmlError(
            "labeled hides part of the targets, but nothing has gaps: name the targets"
        )
    visible = design.measured.copy()
    for field in design.table.fields_of(np.flatnonzero(target)):
        for shown, among in _labels(labeled, field, design, ensemble):
            for rows, columns in by_rows(design.measured, among[target[among]]):
                visible[columns] = rows & shown(rows)
    return replace(design, visible=visible, target=target)


def _labels(
    labeled: Any, field: Field, design: Design, ensemble: xr.Dataset
) -> Iterator[tuple[Any, np.ndarray]]:
    """Columns of `field`, with a function from their measured rows to their labeled ones."""
    columns = np.arange(field.span.start, field.span.stop)
    if isinstance(labeled, Real) and not isinstance(labeled, bool) and 0 < float(labeled) <= 1:
        yield lambda rows: _evenly_spaced(float(labeled), rows, design), columns
        return
    pattern = _aligned(labeled, field, ensemble)
    cells = {dim: size for dim, size in pattern.sizes.items() if dim not in ROW_DIMS}
    grid = dict(zip(ROW_DIMS, design.table.grid, strict=True))
    masks = pattern.set_dims(cells | grid).values.reshape(-1, *design.table.grid)
    which = field.per_column(
        xr.Variable(cells, np.arange(len(masks)).reshape(*cells.values(), 1)[..., 0])
    )
    for number, mask in enumerate(masks):
        shown = as_set(mask if field.sourced else mask.any(axis=1, keepdims=True) | mask)
        yield lambda _, shown=shown: shown, columns[which == number]


def _evenly_spaced(share: float, rows: RowSet, design: Design) -> RowSet:
    """A share of the configurations that have `rows`, evenly spaced through the chains."""
    mask = design.mask(rows)
    return as_set(mask & evenly_spaced(mask.max(axis=1), share)[:, None])


def _aligned(labeled: Any, field: Field, ensemble: xr.Dataset) -> xr.Variable:
    """The boolean array `labeled`, in the order of the ensemble's labels."""
    if (
        not isinstance(labeled, xr.DataArray)
        or labeled.dtype != bool
        or "config" not in labeled.dims
    ):
        given = (
            f"{labeled.dtype} over {labeled.dims}"
            if hasattr(labeled, "dims")
            else reprlib.repr(labeled)
        )
        raise LatmlError(
            "labeled must be a share above 0 and at most 1, or a boolean DataArray over 'config', "
            f"not {given}"
        )
    labeled = labeled.rename({old: new for old, new in GREEK.items() if old in labeled.dims})
    for dim in labeled.dims:
        if dim not in (*ROW_DIMS, *field.sizes) or dim not in ensemble.dims:
            raise LatmlError(f"labeled has the dimension {dim!r}, which {field.name!r} has not")
        if dim not in labeled.coords and labeled.sizes[dim] != ensemble.sizes[dim]:
            raise LatmlError(
                f"labeled has {labeled.sizes[dim]} entries along {dim!r} and no labels for them; "
                f"the ensemble has {ensemble.sizes[dim]}"
            )
    if "config" in labeled.coords:
        labeled = as_ensemble(labeled.to_dataset(name="labeled"))["labeled"]
    for dim, index in labeled.indexes.items():
        wanted = ensemble.get_index(dim)
        if dim == "config" and len(unknown := index.difference(wanted)):
            raise LatmlError(f"labeled: the ensemble has no configuration {listing(unknown)}")
        if len(absent := wanted.difference(index)):
            raise LatmlError(f"labeled says nothing of {dim} = {listing(absent)}")
        labeled = labeled.isel({dim: index.get_indexer(wanted)})
    return labeled.variable.load()
