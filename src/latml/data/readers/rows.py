"""Split a text file into its header and its rows of fields, whatever separates them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from latml.data.readers.entries import Request
from latml.data.readers.fields import MISSING, is_number
from latml.data.readers.labels import as_number
from latml.data.readers.lines import content
from latml.data.readers.roles import is_label_name
from latml.errors import LatmlError

_HEAD_LINES = 60
# Enough columns to tell a header from data, however wide the table.
_HEAD_COLUMNS = 24
_BATCH_CHARACTERS = 4 * 2**20

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Rows:
    """The first rows of data, for a look, and all of them in batches. A row has a line number."""

    header: list[str] | None
    head: list[Row]
    usual: list[Row]  # those of `head` with the most common number of fields
    batches: Iterator[list[Row]]


def split(request: Request) -> Rows:
    """Skip the titles above a table, and find its separator and its header."""
    comments: list[tuple[int, str]] = []
    lines = content(request.file.path, skip=request.layout.skip_lines, comments=comments)
    first = list(islice(lines, _HEAD_LINES))
    separator = _separator([line for _, line in first])
    head = [(number, _fields(line, separator)) for number, line in first]
    start, width = _start_of_data(head, request.layout.header)
    above = [(n, _fields(text, separator)) for n, text in comments[-3:]]
    header = _header(head[:start], above, width) if request.layout.header is not False else None
    for (_, line), row in zip(first[:start], head, strict=False):
        if row is not header:
            request.note(f"skipped a title line: {line.strip()[:60]!r}")
    names = header[1] if header else None
    rest = chain(first[start:], lines)
    usual = [row for row in head[start:] if len(row[1]) == width] or head[start:]
    return Rows(names, head[start:], usual, _batches(rest, separator, names))


def _separator(lines: list[str]) -> str | None:
    """The character between fields, or None for any blank space."""
    lines = [line.strip(" \r\n") for line in lines if re.search("[0-9]", line)][-20:]

    def mostly(test: str) -> bool:
        return 2 * sum(bool(re.search(test, line)) for line in lines) > len(lines)

    if mostly(r"\[\s*[-+.0-9]"):
        return None
    if mostly(";"):
        return ";"
    if mostly("[^\t]\t+[^\t]") and not mostly(r",\s*\t"):
        # Numbers that spaces separate too are merely aligned by tabs.
        return None if mostly(r"[0-9.] +[-+.0-9]") else "\t"
    if mostly(r"\|") and not mostly(","):
        return "|"
    # In "0 1,5" the comma is a decimal one.
    return "," if mostly(",") and not mostly(r"(^|[ ,])[-+.0-9]+ +[-+0-9]+,[0-9]") else None


def _fields(line: str, separator: str | None) -> list[str]:
    if '"' in line:
        text = line.rstrip("\n") if separator else " ".join(line.split())
        fields = next(csv.reader([text], delimiter=separator or " ", skipinitialspace=True))
    elif separator is None:
        return line.split()
    else:
        fields = line.rstrip("\n").split(separator)
        if " " not in line and "\t" not in line:
            return fields
    return [field.strip() for field in fields]


def _start_of_data(head: list[Row], header: bool | None) -> tuple[int, int]:
    """The first row that is neither title nor header, and the usual number of fields."""
    numeric = [[is_number(field) for field in fields[:_HEAD_COLUMNS]] for _, fields in head]
    widths = Counter(
        len(row[1]) for row, marks in zip(head[::-1], numeric[::-1], strict=True) if any(marks)
    )
    if not widths:
        where = f"line {head[-1][0]} has none" if head else "it is empty"
        raise LatmlError(f"there are no rows of numbers: {where}")
    width = widths.most_common(1)[0][0]
    usual = [m for row, m in zip(head, numeric, strict=True) if len(row[1]) == width and any(m)]
    of_numbers = [2 * sum(column) >= len(usual) for column in zip(*usual, strict=True)]
    for i, ((_, fields), marks) in enumerate(zip(head, numeric, strict=True)):
        words = [
            f for f, m in zip(fields, marks, strict=False) if not m and f.lower() not in MISSING
        ]
        misplaced = any(f in words for f, wanted in zip(fields, of_numbers, strict=False) if wanted)
        if not any(marks):
            continue
        if len(fields) != width:
            # A row that is too short, or a line of sizes, must not pass for a title.
            wordy = misplaced or len(words) > len(marks) - sum(of_numbers[: len(marks)])
            if wordy and not marks[0] and sum(marks) <= len(words):
                continue
            return i, width
        if header is False:
            return i, width
        if _names_columns(fields, misplaced, head[i + 1 :], header):
            return i + 1, width
        # With as many words as numbers it is a title, unless it starts as a row does.
        if marks[0] or not misplaced or sum(marks) > len(words) or "." in "".join(fields[1:]):
            return i, width
    raise LatmlError(f"there are no rows of numbers below line {head[-1][0]}")


def _names_columns(fields: list[str], misplaced: bool, below: list[Row], said: bool | None) -> bool:
    """Whether a row with numbers in it is a header, as in "t, 1000, 1010"."""
    if not below:
        return False
    if is_label_name(fields[0]) and (misplaced or not is_number(below[0][1][0])):
        return True
    whole = [as_number(field) for field in fields[1:] if re.fullmatch("[0-9]+", field)]
    rising = len(whole) == len(fields) - 1 > 1 and whole == sorted(set(whole))  # type: ignore[type-var]
    if said:
        return rising or not any("." in field for field in fields)
    if rising and all("." in field or "e" in field.lower() for field in below[0][1][1:]):
        if not fields[0] or misplaced:
            return True
        raise LatmlError(
            f"the first row, {' '.join(fields[:4])} …, may be a header or data; "
            "say which with --header or --no-header"
        )
    return False


def _header(titles: list[Row], comments: list[Row], width: int) -> Row | None:
    """The line that names the columns. A comment counts only if it names a known one."""
    fitting = [row for row in titles if len(row[1]) == width or _filled(row[1]) == width - 1]
    fitting = [row for row in fitting if len(row[1]) == width or any(map(is_label_name, row[1]))]
    for row in (*reversed(fitting), *(row for row in reversed(comments) if len(row[1]) == width)):
        if any(map(is_label_name, row[1])):
            return row
    # A spreadsheet pads a title with empty fields.
    return next(
        (row for row in reversed(fitting) if all(row[1][1 : width - 1]) and row[1][1:] != [""]),
        None,
    )


def _filled(fields: list[str]) -> int:
    return max((i + 1 for i, field in enumerate(fields) if field), default=0)


def _batches(
    lines: Iterator[tuple[int, str]], separator: str | None, header: list[str] | None
) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size, line = 0, "\n"
    for number, line in lines:
        if size > _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
        # Joined files repeat their header.
        if (fields := _fields(line, separator)) != header:
            batch.append((number, fields))
            size += len(line) + 20 * len(fields)
    if not line.endswith("\n") and len(batch) > 2:
        _check_last_number(batch)
    if batch:
        yield batch


def _check_last_number(batch: list[Row]) -> None:
    """Refuse a last line without newline whose last number is shorter than any above it."""
    number, fields = batch[-1]
    others = [row[-1] for _, row in batch[-200:-1] if len(row) == len(fields) and row[-1]]

    def form(field: str) -> tuple[int, int]:
        mantissa, *exponent = re.split("[ed]", field.lower(), maxsplit=1)
        return len("".join(exponent).lstrip("+-")), len(mantissa.partition(".")[2])

    exponent, decimals = form(fields[-1])
    forms = {form(field) for field in others}
    lost_exponent = len(others) > 1 and exponent < min(digits for digits, _ in forms)
    lost_decimals = len(others) > 7 and len(forms) == 1 and (exponent, decimals) < min(forms)
    if fields[-1] and is_number(fields[-1]) and (lost_exponent or lost_decimals):
        raise LatmlError(
            f"line {number}: the file seems cut off within the number {fields[-1]!r}; "
            "if it is whole, end it with a newline"
        )
