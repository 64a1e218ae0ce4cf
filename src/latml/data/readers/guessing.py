"""Guesses at what the numbers in names and the columns of a table mean, for `latml info`."""

import re
from collections.abc import Sequence

from latml.data.readers.columns import table_width
from latml.data.readers.fields import is_number
from latml.data.readers.labels import as_number
from latml.data.readers.roles import is_label_name
from latml.data.readers.rows import Rows

# The text before a number -> the dimension that it suggests.
_BEFORE = {
    r"(?i:cfg|conf|config|traj|ckpoint)[_./-]?": "config",
    r"(?i:tsep|tau|dt|sep)_?|T": "tau",
    r"(?i:src|source)_?|[_/]t|t0_": "source",
    r"[./]|^": "config",
}
# Chroma's programs spell these in every path, even where a file has only one of each.
_CHROMA = {
    r"x[0-9]+_?y[0-9]+_?z[0-9]+_?t[0-9]+": "{source}",
    r"_t0_[0-9]+_tsep_-?[0-9]+": "_t0_*_tsep_{tau}",
}


def guess_pattern(names: Sequence[str]) -> str:
    """A pattern for names that differ only in their numbers.

    >>> guess_pattern(["pion_t0.20.h5", "pion_t8.20.h5"])
    'pion_t{source}.{config}.h5'
    """
    for text, placeholder in _CHROMA.items():
        names = [re.sub(text, placeholder, name) for name in names]
    split = [re.split("([0-9]+)", name) for name in names]
    parts = list(split[0])
    for i in range(1, len(parts), 2):
        varies = len({each[i] for each in split}) > 1
        # Grid ends its files in ".CONFIG.h5", even if only one configuration is at hand.
        ending = parts[i - 1].endswith(".") and "".join(split[0][i + 1 :]) == ".h5"
        # An expensive solve may have a single source, which the cheap ones share.
        source = re.search("(?i:src|source)_?$", parts[i - 1])
        if varies or ending or source:
            fitting = (d for text, d in _BEFORE.items() if re.search(f"({text})$", parts[i - 1]))
            dim = next(fitting, "config" if len(names) > 8 else f"n{i // 2}")
            twin = next((j for j in range(1, i, 2) if all(e[j] == e[i] for e in split)), None)
            if varies and twin:
                parts[i] = parts[twin]
            else:
                parts[i] = f"{{{dim if f'{{{dim}}}' not in parts else f'n{i // 2}'}}}"
    return "".join(parts)


def guess_columns(
    rows: Rows, known: set[str]
) -> tuple[list[str], list[tuple[str, ...]], list[str]]:
    """Lines that describe a table, options that would import it, and what to check in them."""
    width, header = table_width(rows), rows.header
    sample = [fields for _, fields in next(rows.batches) if len(fields) >= width]
    shown = [fields for fields in (header, *sample[:2]) if fields]
    lines = [f"  {width} columns"]
    lines += [f"  {'  '.join(fields[:7])}{' …' * (width > 7)}" for fields in shown]
    numbered = sum(bool(re.fullmatch(r"\D*[0-9]+", name)) for name in header or ())
    if header and any(map(is_label_name, header)) and numbered < max(3, width - 3):
        return lines, [], []
    columns = list(zip(*sample, strict=False))[:width]
    whole = [i for i, column in enumerate(columns) if _labels(column)]
    counts = {i: len(set(columns[i])) for i in whole}
    wanted = [dim for dim in ("config", "t") if dim not in known]
    if width - len(whole) > 8 or (header and numbered >= 3):
        leading = next(i for i in range(width) if i not in whole or i == width - 1)
        names = [name.lower() for name in (header or [])[:leading] if is_label_name(name)]
        if len(names) < leading or not leading:
            by_time = leading == 1 and set(columns[0]) >= {"0", "1"} and len(sample) < width
            names = ["t"] if by_time else ["config", "source", *["_"] * width][:leading]
        names.append("{config}" if "t" in names else "{t}")
    else:
        names = ["_"] * width
        # Of two numberings of the configurations, the trajectory is the larger.
        order = sorted(whole, key=lambda i: (-counts[i], -len(columns[i][-1])))
        for i in order:
            taken = [columns[j] for j in order if names[j] != "_"]
            news = len(set(zip(*taken, columns[i], strict=True))) > len(
                set(zip(*taken, strict=True))
            )
            if news and wanted:
                names[i] = wanted.pop(0)
        if {"config", "t"} <= set(names):
            config, t = names.index("config"), names.index("t")
            if columns[config][0] != columns[config][1] and columns[t][0] == columns[t][1]:
                names[config], names[t] = "t", "config"
        values = [i for i in range(width) if i not in whole]
        stems = [""] if len(values) < 3 else [f"c{k // 2}." for k in range(0, len(values), 2)]
        for k, i in enumerate(values):
            names[i] = f"c{k}" if len(values) % 2 else stems[k // 2] + ("re", "im")[k % 2]
        names = ["value" if len(values) == 1 and name == "c0" else name for name in names]
    options: list[tuple[str, ...]] = [("--columns", ",".join(names))]
    if not {"config", "t"} & set(names):
        options.append(("--dims", "t" if "config" in known and "{t}" not in names else "config"))
    return lines, options, [f"the columns are {', '.join(names)} (_ is skipped)"]


def _labels(column: Sequence[str]) -> bool:
    """Whether a column holds words or whole numbers, and more than one of them."""
    distinct = set(column)
    if len(distinct) == 1:
        return column[0].isdecimal() or not is_number(column[0])
    return all(isinstance(as_number(field), int) or not is_number(field) for field in distinct)
