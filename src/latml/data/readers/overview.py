"""What other tools' files hold, and the line that would import them.

This alone guesses, since a person reads its suggestion before using it.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from latml.data.readers import gvar_text
from latml.data.readers.entries import Entry, Request
from latml.data.readers.files import File, Files, find
from latml.data.readers.formats import blaming, entries_of, format_of
from latml.data.readers.guessing import guess_columns, guess_pattern
from latml.data.readers.labels import CONFIG_NAMES, PART
from latml.data.readers.layout import Layout, variable_name
from latml.data.readers.naming import is_metadata
from latml.data.readers.patterns import PLACEHOLDER, placeholders
from latml.data.readers.rows import split
from latml.errors import LatmlError, listing

_MOST_LINES = 30
_LABEL = re.compile(r"(?<![A-Za-z])[A-Za-z]?\{(tau|source|config)\}")
_LABEL_GROUP = re.compile(
    r"(?i:cfg|conf|config|traj|tsep|tau|dt|sep|src|source|t)?_?(\{\w+\}|[0-9]+)"
)


@dataclass(frozen=True)
class _Array:
    key: str
    shape: tuple[int, ...]
    dtype: np.dtype
    dims: tuple[str, ...] | None
    numbered: bool
    wanted: bool


@dataclass
class _Advice:
    lines: list[str] = field(default_factory=list)
    options: list[tuple[str, ...]] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)


def overview(patterns: Files) -> str:
    """Describe the files, or one of each family whose names differ only in numbers."""
    files, advice = find(patterns), _Advice()
    families = _families([file.shown for file in files])
    by_name = {file.shown: file for file in files}
    for pattern, names in families.items():
        file = by_name[names[0]]
        with blaming(file.shown):
            more = f", the first of {len(names)} files" if len(names) > 1 else ""
            advice.lines.append(f"{file.shown}: {format_of(file)}{more}")
            _look(file, set(placeholders(pattern)), advice)
    if len(set(advice.keys)) < len(advice.keys) and (joined := _joined(list(families), "_", "var")):
        # The files use the same names within, so theirs must tell the variables apart.
        families = {joined: []}
        advice.options = [
            (o[0], f"{{var}}_{o[1]}") if o[0] == "--var" else o for o in advice.options
        ]
    if len(families) > 1 and any("invented" in check for check in advice.checks):
        advice.options.append(("--same-order",))
        advice.checks.append("all files list the same configurations in the same order")
    options = [word for option in dict.fromkeys(advice.options) for word in option]
    line = shlex.join(["latml", "import", *families, *options, "-o", "ensemble.zarr"])
    checks = [f"  - {check}" for check in dict.fromkeys(advice.checks)]
    return "\n".join(
        [*advice.lines, "", "To import:", f"  {line}", *(["Check that"] if checks else []), *checks]
    )


def _families(names: Sequence[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(re.sub("[0-9]+", "0", name), []).append(name)
    families = {}
    for group in groups.values():
        pattern = guess_pattern(group)
        if {"config", "source", "tau"} & set(placeholders(pattern)):
            families[pattern] = group
        else:
            families.update({name: [name] for name in group})
    return families


def _look(file: File, known: set[str], advice: _Advice) -> None:
    request = Request(file, Layout(), everything=True)
    if format_of(file) == "text":
        try:
            rows = split(request)
        except LatmlError as error:
            if "--header" not in str(error):
                raise
            rows = split(Request(file, Layout(header=True)))
            advice.options.append(("--header",))
            advice.checks.append("the first row is a header")
        if not gvar_text.fits(rows):
            lines, options, checks = guess_columns(rows, known)
            advice.lines += lines
            advice.options += options
            advice.checks += checks
            return
    arrays = [_array(entry) for entry in entries_of(request)]
    shown = [
        f"  {array.key}: {'complex' if array.dtype.names else array.dtype} {array.shape}"
        + (f" along {', '.join(array.dims)}" if array.dims else "")
        for array in arrays
    ]
    advice.lines += shown[:_MOST_LINES]
    if len(shown) > _MOST_LINES:
        advice.lines.append(f"  and {len(shown) - _MOST_LINES} more")
    _suggest(arrays, known, Path(file.shown).name, advice)


def _array(entry: Entry) -> _Array:
    lists = any(entry.lookup(name) is not None for name in CONFIG_NAMES)
    wanted = not entry.extra and not is_metadata(entry, Layout())
    numbered = "config" in entry.labels or lists
    return _Array(entry.key, entry.values.shape, entry.values.dtype, entry.dims, numbered, wanted)


def _suggest(arrays: list[_Array], known: set[str], name: str, advice: _Advice) -> None:
    wanted = {array.key: array for array in arrays if array.wanted}
    if not wanted:
        raise LatmlError("there are no arrays of numbers to import")
    families = _families(list(wanted))
    # Beside correlators, such files keep whole fields or each source's share.
    if "config" in known or not any(len(array.shape) == 2 for array in wanted.values()):
        least = min(len(array.shape) for array in wanted.values())
        if least == 1 and any(
            array.dtype.names or array.dtype.kind == "c" for array in wanted.values()
        ):
            families = {p: keys for p, keys in families.items() if len(wanted[keys[0]].shape) == 1}
    if len(families) > 3 and (joined := _joined(list(families), "", "gamma")):
        families = {joined: next(iter(families.values()))}
    families = _by_gamma(families)
    names = _variable_names(list(families))
    advice.keys += families
    select = set(families) != set(wanted)
    for pattern, keys in families.items():
        array, labeled = wanted[keys[0]], known | set(placeholders(pattern))
        variable = names[pattern]
        if select:
            advice.options.append(("--var", f"{variable}={pattern}"))
        dims = array.dims or _axes(array, labeled)
        if array.dims is None or (
            "config" not in dims and "config" not in labeled and len(dims) > 1
        ):
            dims = _axes(array, labeled)
            taken = [o[1] for o in advice.options if o[0] == "--dims" and "=" not in o[1]]
            clash = any(t != ",".join(dims) and t.count(",") == len(dims) - 1 for t in taken)
            scope = f"{variable if select else variable_name(array.key)}=" if clash else ""
            advice.options.append(("--dims", scope + ",".join(dims)))
            advice.checks.append(
                f"the axes {array.shape} are {listing(dims)}: the file does not say"
            )
        if "config" not in labeled and "config" not in dims:
            advice.options.append(("--configs", "0"))
            advice.checks.append(f"{name} is one configuration; replace 0 by its number")
        elif "config" not in labeled and not array.numbered:
            advice.checks.append("invented configuration numbers will do; else add --configs")


def _by_gamma(families: dict[str, list[str]]) -> dict[str, list[str]]:
    """Join three-point patterns that differ in one group after that of τ."""
    groups: dict[str, list[str]] = {}
    for pattern in families:
        key = re.sub(r"(\{tau\}[^/]*/)[^/{]+(?=/)", r"\1{gamma}", pattern, count=1)
        groups.setdefault(pattern if "{gamma}" in pattern else key, []).append(pattern)
    return {key if len(own) > 1 else own[0]: families[own[0]] for key, own in groups.items()}


def _variable_names(patterns: list[str]) -> dict[str, str]:
    """Each pattern's last word that is no label, or as many words as tell them all apart."""
    words = {}
    for pattern in patterns:
        parts = [part for part in pattern.split("/") if not _LABEL_GROUP.fullmatch(part)]
        words[pattern] = [PLACEHOLDER.sub("", _LABEL.sub("", part)) for part in parts] or ["data"]
    for count in range(1, max(map(len, words.values())) + 1):
        names = {pattern: variable_name("_".join(own[-count:])) for pattern, own in words.items()}
        if len(set(names.values())) == len(names):
            return names
    return {pattern: f"{name}_{number}" for number, (pattern, name) in enumerate(names.items())}


def _joined(patterns: list[str], separator: str, dim: str) -> str | None:
    """One pattern for several that differ in one word between separators."""
    words = [re.split(f"([{separator}/.])", pattern) for pattern in patterns]
    if len({len(each) for each in words}) > 1:
        return None
    differing = [i for i, same in enumerate(zip(*words, strict=True)) if len(set(same)) > 1]
    if len(differing) != 1 or (dim == "gamma" and differing[0] == len(words[0]) - 1):
        return None
    words[0][differing[0]] = f"{{{dim}}}"
    return "".join(words[0])


def _axes(array: _Array, labeled: set[str]) -> tuple[str, ...]:
    paired = len(array.shape) > 1 and array.shape[-1] == 2 and array.dtype.kind == "f"
    count = len(array.shape) - paired
    correlator = count == 1 and (
        array.dtype.names or array.dtype.kind == "c" or "source" in labeled
    )
    dims = [] if "config" in labeled or correlator else ["config"]
    if count - len(dims) > 1 and "source" not in labeled:
        dims.append("source")
    dims += [f"axis{i}" for i in range(len(dims), count - 1)]
    return (*[*dims, "t"][:count], *[PART] * paired)
