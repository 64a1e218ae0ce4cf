"""Files in; an ensemble in memory, or a store, out."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from latml.data import store
from latml.data.atomic import whole_copy
from latml.data.coverage import INVENTED, Tally, describe, tally
from latml.data.ensemble import as_ensemble
from latml.data.readers.alignment import Planned, align
from latml.data.readers.assembly import Block, assemble, blocks
from latml.data.readers.consistency import check_pieces
from latml.data.readers.files import File, Files, find
from latml.data.readers.layout import Layout
from latml.data.readers.naming import Destination
from latml.data.readers.netcdf import store_entries
from latml.data.readers.pieces import Piece, pieces_of
from latml.data.readers.scanning import Scan, batches, scan
from latml.errors import LatmlError, LatmlWarning, listing
from latml.progress import say, stage

# Runs calls that do not depend on each other, under a title, and returns their results.
Runner = Callable[[Sequence[Callable[[], Any]], str], list[Any]]


def read(files: Files, **layout: Any) -> xr.Dataset:
    """Read other tools' files as an ensemble, in memory.

    `files` is a path or pattern, or a list of them. The options are those of `latml import`:
    `var`, `dims`, `columns`, `configs`, `labels`, `stream`, `same_order`, `header`, `skip_lines`
    and `zeros`. Each takes its command-line text, or a list or mapping that says the same.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for config in (2, 10):
    ...         np.save(f"{folder}/pion.{config}.npy", np.ones((4, 16)))
    ...     ensemble = read(folder + "/pion.{config}.npy", dims="source,t")
    >>> ensemble.pion.dims, ensemble.config.values.tolist()
    (('config', 'source', 't'), [2, 10])
    """
    options = Layout.of(**layout)
    frame, planned = _plan(find(files), options, [], None, in_turn)
    for variable in planned:
        (block,) = blocks(variable, _labels(frame), variable.sizes["config"])
        values = assemble(block, options.zeros)
        _warn_of_holes([_tally(block, values)])
        frame[variable.name] = (tuple(variable.sizes), values)
    return as_ensemble(frame)


def in_turn(calls: Sequence[Callable[[], Any]], title: str) -> list[Any]:
    """The Runner that needs no scheduler."""
    results = []
    with stage(title, len(calls)) as update:
        for call in calls:
            results.append(call())
            update(len(results))
    return results


def import_files(
    files: Files,
    path: store.Location,
    layout: Layout,
    *,
    append: bool = False,
    overwrite: bool = False,
    run: Runner = in_turn,
) -> str:
    """Stream files into a store, and return a description of all that it then holds.

    With `append`, the store is built anew beside the old one from both its values and the files,
    so it is unchanged unless all of that succeeds.
    """
    if append and overwrite:
        raise LatmlError("--append adds to a store and --overwrite replaces it; give only one")
    if not append and not overwrite and store.is_store(path):
        raise LatmlError(f"{path} exists; --append adds to it, and --overwrite replaces it")
    found = find(files)
    with store.replacing_store(path, overwrite=append or overwrite) as folder:
        old = store.open_ensemble(path) if append else None
        kept = [] if old is None else _stored_pieces(old, path)
        frame, planned = _plan(found, layout, kept, store.scratch_in(folder), run)
        for each in planned:
            frame[each.name] = (
                tuple(each.sizes),
                da.empty(tuple(each.sizes.values()), dtype=each.dtype, chunks=-1),
            )
        frame = as_ensemble(frame if old is None else _with_metadata(frame, old))
        store.start_store(frame, folder)
        work = [
            block
            for each in planned
            for block in blocks(each, _labels(frame), store.shard_length(each.sizes, each.dtype))
        ]
        results = run([partial(_write, block, layout.zeros, folder) for block in work], "writing")
        store.seal_store(folder)
    _warn_of_holes(results)
    return describe(frame, [found for found, _ in results])


def _plan(
    files: list[File], layout: Layout, kept: list[Piece], scratch: Path | None, run: Runner
) -> tuple[xr.Dataset, list[Planned]]:
    calls = [partial(scan, batch, layout, scratch, not i) for i, batch in enumerate(batches(files))]
    scans = run(calls, f"reading {len(files)} file{'s' * (len(files) > 1)}")
    _report(scans, layout)
    pieces = kept + [piece for each in scans for piece in each.pieces]
    check_pieces(pieces, same_order=layout.same_order)
    frame, planned = align(pieces)
    if any("config" in piece.counted for piece in pieces):
        frame.attrs[INVENTED] = 1
    return frame, planned


def _report(scans: list[Scan], layout: Layout) -> None:
    """Refuse options that applied to nothing, and tell what was left out."""
    used = set().union(*(each.used for each in scans))
    skipped = list(dict.fromkeys(key for each in scans for key in each.skipped))
    seen = f"; the files hold {listing(skipped)}" if skipped else "; `latml info` lists a file"
    for i, variable in enumerate(layout.variables):
        if i not in used:
            raise LatmlError(f"--var: nothing matches {variable.pattern.text!r}{seen}")
    names = {piece.name for each in scans for piece in each.pieces}
    if not names:
        raise LatmlError(f"there are no arrays of numbers to import{seen}")
    for scope in {scope for scope, _ in layout.dims} - names - {""}:
        raise LatmlError(f"--dims {scope}=...: there is no such variable, only {listing(names)}")
    for given in layout.given:
        if (given.scope, given.dim) not in used:
            raise LatmlError(
                f"the labels given for {given.scope + '.' if given.scope else ''}{given.dim} apply "
                f"to nothing: none of {listing(sorted(names))} lacks labels along {given.dim}"
            )
    notes = {text: file for each in reversed(scans) for text, file in each.notes.items()}
    for text, file in list(notes.items())[:10]:
        say(f"{file}: {text}")
    if skipped:
        say(f"not imported as variables: {listing(skipped)}")
    if empty := [file for each in scans for file in each.empty]:
        warnings.warn(f"nothing to import in {listing(empty)}", LatmlWarning, stacklevel=4)


def _stored_pieces(old: xr.Dataset, path: store.Location) -> list[Piece]:
    counted = frozenset(["config"] if old.attrs.get(INVENTED) else [])
    return [
        replace(piece, counted=counted, stored=True)
        for entry in store_entries(whole_copy(path))
        for piece in pieces_of(entry, Destination(entry.key, "", {}), str(path), Layout(), set())
    ]


def _with_metadata(frame: xr.Dataset, old: xr.Dataset) -> xr.Dataset:
    """Carry over a store's attributes and further coordinates, which new labels have as NaN."""
    for name in old.coords.keys() - frame.coords.keys() - {"stream", "number", "source_id"}:
        extra = old[name].reset_coords(drop=True)
        if "config" in extra.dims and frame["config"].dtype == object != old["config"].dtype:
            streams = old["stream"].values if "stream" in old.coords else [""] * len(extra.config)
            pairs = zip(streams, old["config"].values, strict=True)
            extra["config"] = np.array([f"{s}/{n}".lstrip("/") for s, n in pairs], dtype=object)
        missing = "" if extra.dtype == object else np.nan
        labels = {dim: frame[dim].values for dim in extra.dims}
        frame.coords[name] = extra.reindex(labels, fill_value=missing).variable
    for name in old.variables.keys() & frame.variables.keys():
        frame[name].attrs = old[name].attrs
    return frame.assign_attrs(old.attrs)


def _labels(frame: xr.Dataset) -> dict[str, np.ndarray]:
    return {str(dim): frame[dim].values for dim in frame.dims}


def _write(block: Block, zeros: str, folder: Path) -> tuple[Tally, str]:
    values = assemble(block, zeros)
    store.write_shard(folder, block.name, block.start, values)
    return _tally(block, values)


def _tally(block: Block, values: np.ndarray) -> tuple[Tally, str]:
    """What the block holds, and where it first lacks time slices, if it does."""
    found = tally(block.name, block.start, tuple(block.sizes), values)
    for config in found.holes[:1]:
        label = block.labels["config"][config]
        return found, f"configuration {label}, from {block.origin(config)}"
    return found, ""


def _warn_of_holes(results: Sequence[tuple[Tally, str]]) -> None:
    for name in dict.fromkeys(found.name for found, _ in results if len(found.holes)):
        own = [(len(found.holes), at) for found, at in results if found.name == name and at]
        warnings.warn(
            f"{name} lacks time slices on {sum(count for count, _ in own)} of its configurations, "
            f"first on {own[0][1]}; they are kept as not measured",
            LatmlWarning,
            stacklevel=3,
        )
