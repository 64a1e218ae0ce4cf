"""gvar's text format: each line is a key and one configuration's numbers."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from latml.data.readers.entries import Entry
from latml.data.readers.fields import MISSING, is_number, numbers
from latml.data.readers.roles import is_label_name
from latml.data.readers.rows import Rows
from latml.errors import LatmlError


def fits(rows: Rows) -> bool:
    """Whether the rows start with a key, and no header says that they are a table."""
    keyed = all(
        len(fields) > 1 and not is_number(fields[0]) and fields[0].lower() not in MISSING
        for _, fields in rows.head
    )
    return keyed and not any(map(is_label_name, rows.header or ()))


def entries(rows: Rows) -> Iterator[Entry]:
    """One array (config, t) per key, with the configurations in the order of their lines."""
    _check_unlabeled(rows)
    samples: dict[str, list[np.ndarray]] = defaultdict(list)
    first_line: dict[str, int] = {}
    for batch in rows.batches:
        for line, (key, *fields) in batch:
            sample, earlier = _sample(fields, line), samples[key]
            if first_line.setdefault(key, line) != line and sample.shape != earlier[0].shape:
                raise LatmlError(
                    f"line {line}: {key} has {sample.size} values here, and {earlier[0].size} "
                    f"in line {first_line[key]}"
                )
            earlier.append(sample)
    if len(samples) > 2 and all(len(each) == 1 for each in samples.values()):
        raise LatmlError(
            "every line starts with another word; if those are labels, "
            "say so, as in --columns 'config,{t}'"
        )
    for key in first_line:
        values = np.stack(samples.pop(key))
        yield Entry(key, values, ("config", "t")[: values.ndim] if values.ndim < 3 else None)


def _check_unlabeled(rows: Rows) -> None:
    """Refuse lines where a whole number, which may be a label, comes before the values."""
    if (
        all(
            len(fields) > 2 and fields[1].isdecimal() and not fields[2].lstrip("-").isdecimal()
            for _, fields in rows.head
        )
        and len({fields[1] for _, fields in rows.head}) > 1
    ):
        raise LatmlError(
            f"line {rows.head[0][0]}: {rows.head[0][1][1]} may be a label or a value; say which, "
            "with --columns 'var,config,{t}' or with --columns 'var,{t}' --dims config"
        )


def _sample(fields: list[str], line: int) -> np.ndarray:
    while fields and not fields[-1]:
        fields.pop()
    if not fields or not fields[0].startswith("["):
        values = numbers(fields, [line])
        return values[0] if len(values) == 1 else values
    text = " ".join(fields)
    values = numbers(re.findall(r"[^\s,\[\]]+", text), [line])
    inner = [len(re.findall(r"[^\s,]+", row)) for row in re.findall(r"\[([^\[\]]*)\]", text)]
    if text.count("[") != text.count("]") or len(set(inner)) > 1 or re.match(r"(\[\s*){3}", text):
        raise LatmlError(f"line {line}: the brackets must hold a list, or lists of equal length")
    return values.reshape(len(inner), -1) if text.count("[") > 1 else values
