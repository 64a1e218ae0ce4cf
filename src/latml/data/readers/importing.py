"""Plan the ensemble that files make, and read it into memory."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from latml.data.coverage import INVENTED, Tally, tally
from latml.data.ensemble import as_ensemble
from latml.data.readers.alignment import Planned, align
from latml.data.readers.assembly import assemble, blocks, locate
from latml.data.readers.consistency import check_pieces
from latml.data.readers.files import File, Files, find
from latml.data.readers.layout import Layout
from latml.data.readers.pieces import Piece
from latml.data.readers.scanning import Scan, batches, scan
from latml.data.zeros import KEPT
from latml.errors import LatmlError, LatmlWarning, listing
from latml.progress import say

# Runs calls that do not depend on each other, under a title, and returns their results.
Runner = Callable[[Sequence[Callable[[], Any]], str], list[Any]]


def read(files: Files, **layout: Any) -> xr.Dataset:
    """Read other tools' files as an ensemble, in memory.

    `files` is a path or pattern, or a list of them. It may also be an `Obs` or a `Corr` of
    pyerrors, or a dictionary of them by name. The options are those of `latml import`: `var`,
    `dims`, `columns`, `blocks`, `configs`, `labels`, `stream`, `same_order`, `header`,
    `skip_lines`, `zeros` and `name`. Each takes its command-line text, or a list or mapping.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for config in (2, 10):
    ...         np.save(f"{folder}/pion.{config}.npy", np.ones((4, 16)))
    ...     ensemble = read(folder + "/pion.{config}.npy", dims="source,t")
    >>> ensemble.pion.dims, ensemble.config.values.tolist()
    (('config', 'source', 't'), [2, 10])
    """
    options = Layout(**layout)
    frame, planned = plan_import(find(files), options, [], None, in_turn)
    variables = {}
    for variable in planned:
        (block,) = blocks(variable, frame, variable.sizes["config"])
        values = assemble(block, options.zeros)
        warn_of_holes([tally_block(block, values)])
        variables[variable.name] = (tuple(variable.sizes), values, variable.attrs)
    return as_ensemble(frame.assign(variables))


def in_turn(calls: Sequence[Callable[[], Any]], title: str) -> list[Any]:
    """The Runner that needs no scheduler."""
    return [call() for call in calls]


def plan_import(
    files: list[File], layout: Layout, kept: list[Piece], scratch: Path | None, run: Runner
) -> tuple[xr.Dataset, list[Planned]]:
    """The coordinates and attributes of the ensemble, and its variables, yet to be assembled."""
    calls = [partial(scan, batch, layout, scratch, not i) for i, batch in enumerate(batches(files))]
    scans = run(calls, f"reading {len(files)} file{'s' * (len(files) > 1)}")
    _report(scans, layout, {piece.name for piece in kept})
    pieces = kept + [piece for each in scans for piece in each.pieces]
    named = {name: file for each in scans for name, file in each.ensembles.items()}
    if len(named) > 1:
        which = listing(f"{name} ({file})" for name, file in named.items())
        raise LatmlError(f"these are different ensembles: {which}; import each on its own")
    check_pieces(pieces, same_order=layout.same_order)
    frame, planned = align(pieces)
    if any("config" in piece.counted for piece in pieces):
        frame.attrs[INVENTED] = 1
    if name := layout.name or next(iter(named), None):
        frame.attrs["ensemble_name"] = name
    if layout.zeros == "keep":
        fresh = {piece.name for piece in pieces if not piece.stored}
        planned = [replace(p, attrs={KEPT: 1}) if p.name in fresh else p for p in planned]
    return frame, planned


def _report(scans: list[Scan], layout: Layout, stored: set[str]) -> None:
    """Refuse options that applied to nothing, and tell what was left out.

    An option may be for a variable that is `stored` already, of which these files hold nothing.
    """
    used = set().union(*(each.used for each in scans))
    skipped = list(dict.fromkeys(key for each in scans for key in each.skipped))
    seen = f"; the files hold {listing(skipped)}" if skipped else "; `latml info` lists a file"
    for i, variable in enumerate(layout.variables):
        if i not in used:
            message = f"--var: nothing matches {variable.pattern.text!r}"
            if variable.name not in stored:
                raise LatmlError(message + seen)
            say(f"{message}, so nothing is added to {variable.name} from there")
    names = {piece.name for each in scans for piece in each.pieces}
    if not names:
        raise LatmlError(f"there are no arrays of numbers to import{seen}")
    for scope in layout.dims.keys() - names - stored - {""}:
        raise LatmlError(f"--dims {scope}=...: there is no such variable, only {listing(names)}")
    for given in layout.given:
        if (given.scope, given.dim) not in used and given.scope not in stored - names:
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


def tally_block(block: Planned, values: np.ndarray) -> tuple[Tally, str]:
    """What the block holds, and where it first lacks time slices, if it does."""
    found = tally(block.name, block.start, tuple(block.sizes), values)
    for config in found.holes[:1]:
        sources = block.sizes.get("source", 1)
        measured = ~np.isnan(values[config]).reshape(sources, -1).all(axis=1)
        origin, _ = locate(block, config * sources + np.argmax(measured))
        return found, f"configuration {block.labels['config'][config]}, from {origin}"
    return found, ""


def warn_of_holes(results: Sequence[tuple[Tally, str]]) -> None:
    """Warn once of each variable that lacks time slices."""
    lacking = defaultdict(list)
    for found, place in results:
        if place:
            lacking[found.name].append((len(found.holes), place))
    for name, own in lacking.items():
        warnings.warn(
            f"{name} lacks time slices on {sum(count for count, _ in own)} of its configurations, "
            f"first on {own[0][1]}; they are kept as not measured",
            LatmlWarning,
            stacklevel=3,
        )
