"""An array with every axis named and labeled: the one form that all formats are brought to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latml.data.readers import limits
from latml.data.readers.entries import Entry
from latml.data.readers.labels import CONFIG_NAMES, PART, Label, as_labels, split_config
from latml.data.readers.layout import Given, Layout
from latml.data.readers.naming import Destination
from latml.data.readers.views import View, number_type
from latml.errors import LatmlError, listing

# Opening a file again costs about as much as copying this many bytes.
_EAGER_BYTES = 2**19

Labels = tuple[Label, ...]


@dataclass(frozen=True, slots=True)
class Piece:
    """Part of a variable, with values along (row, source, *cells).

    Each row has an origin for messages, a stream, a number and, unless the variable has no
    sources, their labels. Along the dimensions in `counted`, labels are mere positions.
    """

    name: str
    part: str
    origins: list[str]
    streams: list[str]
    numbers: list[int]
    sources: list[Labels] | None
    cells: dict[str, Labels]
    counted: frozenset[str]
    values: np.ndarray | View
    stored: bool = False

    @property
    def size(self) -> int:
        """The number of values."""
        rows = len(self.numbers) * (len(self.sources[0]) if self.sources else 1)
        return rows * math.prod(map(len, self.cells.values()))


def pieces_of(
    entry: Entry, to: Destination, origin: str, layout: Layout, used: set[Any]
) -> Iterator[Piece]:
    """The array as a piece, or as one for each chain if it has an axis of chains.

    The scope and dimension of each `--labels` that applies are added to `used`.
    """
    shape, dims = entry.values.shape, _dims(entry, to, layout)
    dtype = number_type(entry.values.dtype, paired=PART in dims)
    if dtype is None:
        raise LatmlError(f"{entry.key!r} holds {entry.values.dtype}, not numbers")
    sizes = dict(zip(dims, shape, strict=True))
    if sizes.pop(PART, 2) != 2 or 0 in shape or (PART in dims and entry.values.dtype.kind in "cV"):
        raise LatmlError(
            f"{entry.key!r}, {entry.values.dtype} {shape}, cannot have the axes {dims}"
        )
    limits.check("configurations", sizes.get("config", 1), limits.CONFIGS)
    each_config = math.prod(size for dim, size in sizes.items() if dim != "config")
    limits.check(
        f"bytes of {entry.key!r} per configuration",
        each_config * dtype.itemsize,
        limits.CONFIG_BYTES,
    )
    labels, counted = _labels(entry, to, sizes, layout, used)
    if "config" not in labels:
        raise LatmlError(
            f"nothing tells the configuration of {entry.key!r}: name its axis in --dims or its "
            "column in --columns, put {config} in a pattern, or give its number with --configs"
        )
    chains, numbers = zip(*map(split_config, labels.pop("config")), strict=True)
    streams = [str(stream) for stream in labels.pop("stream", ("",))]
    sources = _sources(labels.pop("source", None), len(numbers), sizes.get("source", 1))
    origins = [origin] * len(numbers)
    if entry.lines is not None:
        origins = [f"{origin}, line {line}" for line in entry.lines]
    lazy = entry.reopen and math.prod(shape) * dtype.itemsize > _EAGER_BYTES
    for i in range(sizes.get("stream", 1)):
        own = streams[i : i + 1] if "stream" in sizes else streams
        own = own * len(numbers) if len(own) == 1 else own
        # An axis or column `stream` may repeat what labels such as "b/1020" say.
        own = [
            s if c in ("", s) else f"{s}/{c}" if s else c for s, c in zip(own, chains, strict=True)
        ]
        view = View(entry.reopen, dims, dtype, i)  # type: ignore[arg-type]
        values = view if lazy else view.take(entry.values, slice(None))
        yield Piece(to.name, to.part, origins, own, list(numbers), sources, labels, counted, values)


def _dims(entry: Entry, to: Destination, layout: Layout) -> tuple[str, ...]:
    shape, offered = entry.values.shape, [] if entry.table else layout.dims_for(to.name)
    # A placeholder's dimension may be listed along with those of the axes.
    offered = [
        dims if len(dims) == len(shape) else tuple(d for d in dims if d not in to.labels)
        for dims in offered
    ]
    fitting = list(dict.fromkeys(dims for dims in offered if len(dims) == len(shape)))
    if len(fitting) > 1:
        raise LatmlError(f"several --dims fit {entry.key!r}; choose with --dims {to.name}=...")
    dims = fitting[0] if fitting else entry.dims if shape else ()
    if dims is None:
        pairs = f"; an axis of real and imaginary parts is called {PART}" if 2 in shape else ""
        raise LatmlError(
            f"{entry.key!r} has the shape {shape}; give each axis a name with --dims, such as "
            f"config, source or t{pairs}"
        )
    if entry.dims and set(dims) == set(entry.dims):
        return entry.dims
    return dims


def _labels(
    entry: Entry, to: Destination, sizes: dict[str, int], layout: Layout, used: set[Any]
) -> tuple[dict[str, Labels], frozenset[str]]:
    """The labels of every dimension, those of placeholders first, and which are only counted."""
    own = dict(entry.labels)
    if entry.dims and not entry.table and set(entry.dims) - {PART} != set(sizes):
        renamed = dict(zip(entry.dims, _dims(entry, to, layout), strict=True))
        own = {renamed.get(dim, dim): labels for dim, labels in own.items()}
    if "stream" in own and not any(as_labels(own["stream"])):
        del own["stream"]
    labels: dict[str, Labels] = {dim: (label,) for dim, label in to.labels.items()}
    if "config" in sizes and not {"stream"} & {*own, *sizes, *labels}:
        streams = entry.lookup("stream")
        if streams is not None and np.size(streams) in (1, sizes["config"]):
            own["stream"] = np.asarray(streams)
    counted: set[str] = set()
    for dim in dict.fromkeys((*(given.dim for given in layout.given), *own, *sizes)):
        offered = layout.given_for(to.name, dim)
        if dim in own:
            found = tuple(as_labels(own[dim]))
        elif dim in to.labels and dim not in sizes:
            continue
        else:
            rows = sizes.get("config", 1)
            found, by_position = _supplied(entry, dim, sizes.get(dim), rows, offered)
            counted |= {dim} if by_position else set()
            used.update((given.scope, dim) for given in offered if found)
        if found and dim in to.labels:
            if dim not in counted and {_plain(dim, x) for x in found} != {
                _plain(dim, to.labels[dim])
            }:
                raise LatmlError(
                    f"{dim} is {to.labels[dim]} in a name, but {listing(found)} within"
                )
            if sizes.get(dim, 1) > 1 and dim in counted:
                raise LatmlError(f"{dim} is both a placeholder and an axis of {entry.key!r}")
            if dim in counted:
                found = labels[dim]
                counted.remove(dim)
        if found:
            labels[dim] = found
    cells = [dim for dim in labels if dim not in sizes] + list(sizes)
    return {dim: labels[dim] for dim in cells}, frozenset(counted)


def _plain(dim: str, label: Label) -> Any:
    return split_config(label)[1] if dim == "config" else str(label).lstrip("0")


def _supplied(
    entry: Entry, dim: str, size: int | None, rows: int, offered: Sequence[Given]
) -> tuple[Labels, bool]:
    """Labels from the options, else from an array named after the dimension, else positions."""
    fitting = {size or 1, *([rows * (size or 1)] if dim in ("source", "stream") else [])}
    sizes = []
    for given in offered:
        if given.start is not None and size:
            stop = given.start + size * given.step
            return tuple(range(given.start, stop, given.step)), dim not in ("config", "source")
        found = entry.lookup(given.word) if given.word else None
        labels = given.labels or tuple(
            as_labels(np.asarray(given.word if found is None else found))
        )
        if given.start is None and len(labels) in fitting:
            return labels, False
        sizes.append(len(labels))
    if offered and (size or dim == "config"):
        raise LatmlError(
            f"{entry.key!r} has {size or 1} along {dim}, but the labels given number "
            f"{listing(sizes)}; labels are FIRST:LAST:STEP, a list, @FILE or an array's name"
        )
    if not size:
        return (), False
    last = entry.key.rpartition("/")[2]
    names = {"source": ["source_id", "source"]}.get(dim, [dim])
    if dim == "config":
        names = [f"{last}_{word}" for word in ("configs", "cfgs")]
        names += [f"{word}_{last}" for word in ("configs", "cfgs")] + list(CONFIG_NAMES)
    for name in names:
        if name != last and (found := entry.lookup(name)) is not None and np.ndim(found):
            if np.size(found) not in fitting:
                raise LatmlError(
                    f"{entry.key!r} has {size} along {dim}, but the array {name!r} has "
                    f"{np.size(found)} labels; give the right ones with --labels VARIABLE.{dim}=..."
                )
            return tuple(as_labels(found)), False
    return tuple(range(size)), True


def _sources(labels: Labels | None, rows: int, size: int) -> list[Labels] | None:
    if labels is None:
        return None
    if len(labels) == size:
        return [labels] * rows
    return [labels[start : start + size] for start in range(0, len(labels), size)]
