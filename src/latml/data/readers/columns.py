"""Tables of text: long, wide or transposed."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from latml.data.readers import limits
from latml.data.readers.entries import Entry, Request
from latml.data.readers.fields import MISSING, numbers
from latml.data.readers.labels import PART, PARTS, Label, as_number, in_order, split_config
from latml.data.readers.roles import NAME, Column, Roles, roles_of
from latml.data.readers.rows import Row, Rows
from latml.errors import LatmlError

_ROW_LABELS = ("stream", "config", "source")
_ORDER = {"tau": 0, "t": 1, "gamma": 2}
_HINT = "; if its column holds labels, name it in --dims"


def entries(rows: Rows, request: Request) -> Iterator[Entry]:
    """One array per column of values and batch of rows."""
    width = table_width(rows, request.layout.columns)
    header = rows.header and (rows.header + [""] * width)[:width]
    roles = roles_of(header, width, request.layout, set(request.file.labels))
    if header and not request.layout.columns:
        for i in (i for i, name in enumerate(header) if not name):
            request.note(f"skipped column {i + 1}, which has no name")
    found = (
        entry
        for batch in rows.batches
        for entry in _batch_entries(_cells(batch, width, rows.usual[0]), batch, roles, request)
    )
    return _joined(found) if roles.counted else found


def table_width(rows: Rows, columns: tuple[tuple[str, ...], ...] = ()) -> int:
    """The number of columns, without those that a separator at the end of each line makes."""
    lines = [rows.header or [], *(fields for _, fields in rows.usual)]
    filled = max(i + 1 for fields in lines for i, field in enumerate(fields) if field)
    return max([filled, *(len(names) for names in columns if len(names) == len(lines[1]))])


def _cells(batch: list[Row], width: int, first: Row) -> np.ndarray:
    for line, fields in batch:
        if len(fields) != len(first[1]) or len(fields) < width or any(fields[width:]):
            other = f"line {first[0]} has {len(first[1])}"
            raise LatmlError(
                f"line {line} has {len(fields)} fields, but "
                + (other if len(fields) != len(first[1]) else f"the table has {width} columns")
                + ("; --skip-lines skips lines above a table" if line < first[0] else "")
            )
    flat = list(chain.from_iterable(fields for _, fields in batch))
    return np.array(flat, dtype=object).reshape(len(batch), -1)


def _batch_entries(
    cells: np.ndarray, batch: list[Row], roles: Roles, request: Request
) -> Iterator[Entry]:
    lines = np.array([line for line, _ in batch])
    labels = {dim: _labels(dim, cells[:, i], lines) for dim, i in roles.labels.items()}
    names, parts = labels.pop(NAME, None), labels.pop(PART, None)
    kinds = [np.full(len(lines), "") if each is None else each for each in (names, parts)]
    for name, part in dict.fromkeys(zip(*kinds, strict=True)):
        chosen = (kinds[0] == name) & (kinds[1] == part)
        own = {dim: each[chosen] for dim, each in labels.items()}
        places = None if roles.counted else _Places(own, lines[chosen])
        for column in roles.values:
            key = "_".join(filter(None, (str(name), column.name)))
            variables = request.layout.variables
            if key and variables and not any(v.pattern.fits(key) for v in variables):
                yield Entry(key, np.empty(0))
                continue
            entry = _column_entry(cells[chosen, column.fields], lines[chosen], column, roles)
            entry = replace(
                entry, key=key or request.file.stem, named=bool(key), part=part or column.part
            )
            yield places.fill(entry) if places else entry


def _column_entry(cells: np.ndarray, lines: np.ndarray, column: Column, roles: Roles) -> Entry:
    """The values of a column, with the table's rows as the first axis."""
    values = numbers(cells.ravel().tolist(), lines.tolist(), _HINT)
    values = values.reshape(len(lines), *(-1, 2)[: len(column.spread)])
    if (infinite := np.isinf(values).reshape(len(lines), -1).any(axis=1)).any():
        raise LatmlError(f"line {lines[infinite][0]} holds an infinite value")
    labels = {column.spread[0]: column.labels} if column.labels else {}
    return Entry("", values, (roles.counted or "", *column.spread), labels, table=True)


def _labels(dim: str, fields: np.ndarray, lines: np.ndarray) -> np.ndarray:
    codes, texts = pd.factorize(fields)
    labels: list[Label] = []
    for code, text in enumerate(texts):
        try:
            labels.append(_label(dim, text))
        except LatmlError as error:
            raise LatmlError(f"line {lines[np.argmax(codes == code)]}: {error}") from None
    dotted = [i for i, text in enumerate(texts) if re.fullmatch(r"[1-9][0-9]{0,2}\.000", text)]
    if dotted and any(text.isdecimal() for text in texts):
        line = lines[np.argmax(codes == dotted[0])]
        raise LatmlError(f"line {line}: write {dim} = {texts[dotted[0]]} without the point")
    words = [code for code, label in enumerate(labels) if isinstance(label, str)]
    if 0 < len(words) < len(labels) and dim in ("t", "tau"):
        line = lines[np.argmax(codes == words[0])]
        raise LatmlError(f"line {line}: {dim} = {texts[words[0]]!r} is not a number")
    # Among words, "007" is a word too.
    return np.array(texts if words and dim not in ("config", PART) else labels, dtype=object)[codes]


def _label(dim: str, text: str) -> Label:
    if not text or (dim in ("config", "t") and text.lower() in MISSING):
        raise LatmlError(f"the label for {dim} is missing")
    if dim == "config":
        stream, number = split_config(text)
        return f"{stream}/{number}" if stream else number
    if dim == PART and text.lower() not in PARTS:
        raise LatmlError(f"{PART} must be re or im, not {text!r}")
    return (
        PARTS[text.lower()] if dim == PART else text if dim in (NAME, "stream") else as_number(text)
    )


class _Places:
    """Where the rows of a table go in an array whose axes are its label columns."""

    def __init__(self, labels: dict[str, np.ndarray], lines: np.ndarray) -> None:
        self.labels: dict[str, np.ndarray] = {}
        self.index: dict[str, np.ndarray] = {}
        self.sizes: dict[str, int] = {}
        self.lines = None
        together = [dim for dim in _ROW_LABELS if dim in labels and "config" in labels]
        if together:
            # Sources that differ between configurations would make their product huge.
            frame = pd.DataFrame({dim: pd.factorize(labels[dim])[0] for dim in together})
            self.index["config"] = frame.groupby(together).ngroup().to_numpy()
            first = np.unique(self.index["config"], return_index=True)[1]
            self.labels = {dim: labels[dim][first] for dim in together}
            self.sizes["config"], self.lines = len(first), lines[first]
        for dim in sorted(labels.keys() - set(together), key=lambda d: (_ORDER.get(d, 3), d)):
            self.labels[dim] = np.array(in_order(set(labels[dim])), dtype=object)
            self.index[dim] = pd.Index(self.labels[dim]).get_indexer(labels[dim])
            self.sizes[dim] = len(self.labels[dim])
        limits.check_padding("it", self.sizes, 8 * math.prod(self.sizes.values()), 8 * len(lines))
        flat = np.ravel_multi_index(tuple(self.index.values()), tuple(self.sizes.values()))
        if (again := pd.Index(flat).duplicated()).any():
            row = np.argmax(again)
            raise LatmlError(
                f"lines {lines[np.argmax(flat == flat[row])]} and {lines[row]} both hold "
                + ", ".join(f"{dim} = {each[row]}" for dim, each in labels.items())
                + "; remove one, or name in --dims the column that tells them apart"
            )

    def fill(self, entry: Entry) -> Entry:
        """Spread the first axis of `entry` over the label columns."""
        shape = (*self.sizes.values(), *entry.values.shape[1:])
        values = np.full(shape, np.nan, dtype=entry.values.dtype)
        values[tuple(self.index.values())] = entry.values
        dims = (*self.sizes, *(entry.dims or ())[1:])
        labels = {**self.labels, **entry.labels}
        return replace(entry, values=values, dims=dims, labels=labels, lines=self.lines)


def _joined(batches: Iterator[Entry]) -> Iterator[Entry]:
    """Rows without labels are counted, which takes all of them in one array."""
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in batches:
        groups.setdefault((entry.key, entry.part), []).append(entry)
    for group in groups.values():
        yield replace(group[0], values=np.concatenate([entry.values for entry in group]))
