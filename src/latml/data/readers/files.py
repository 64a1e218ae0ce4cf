"""Find the files that a user's patterns mean."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from latml.data.ensemble import natural_key
from latml.data.readers import limits
from latml.data.readers.layout import variable_name
from latml.data.readers.patterns import Pattern
from latml.errors import LatmlError, listing
from latml.progress import say

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_SUFFIX = re.compile(r"(\.[A-Za-z][A-Za-z0-9]{0,4})?(\.gz|\.bz2|\.xz)?$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class File:
    """A file: as the user spelled it, where any worker finds it, and the labels in its name.

    `stem` is the name for an array that has none.
    """

    shown: str
    path: str
    stem: str
    size: int = 0
    labels: dict[str, str] = field(default_factory=dict)


def find(patterns: Files) -> list[File]:
    """All files of the patterns, each pattern's in natural order. None may occur twice."""
    texts = [patterns] if isinstance(patterns, str | os.PathLike) else patterns
    found: dict[tuple[int, int], File] = {}
    here = str(Path.cwd())
    for text in texts:
        for shown, stem, labels in _matches(os.path.expanduser(text)):  # noqa: PTH111
            # pathlib would take a tenth of the time that reading a small file does.
            status, path = os.stat(shown), os.path.join(here, shown)  # noqa: PTH116, PTH118
            file = File(shown, path, stem, status.st_size, labels)
            if (first := found.setdefault((status.st_dev, status.st_ino), file)) is not file:
                also = "" if first.shown == shown else f", also as {first.shown}"
                raise LatmlError(f"{shown} would be read twice{also}")
    if not found:
        raise LatmlError("no files to read")
    return list(found.values())


def _matches(text: str) -> list[tuple[str, str, dict[str, str]]]:
    if Path(text).exists():
        return [(text, _stem(text), {})]
    pattern = Pattern(re.sub("/+", "/", text).rstrip("/"))
    if pattern.literal:
        raise LatmlError(f"there is no file {text}")
    matches, others = [], []
    for shown in glob.iglob(pattern.glob(), recursive=True):  # noqa: PTH207
        if (labels := pattern.match(shown)) is None:
            others.append(shown)
        else:
            matches.append((shown, _stem(pattern.without_labels(shown)), labels))
            limits.check("files", len(matches), limits.FILES)
    if not matches:
        raise LatmlError(f"no file matches {text}" + (f"; not {listing(others)}" if others else ""))
    if others:
        say(f"not read, as they do not fit {text}: {listing(sorted(others))}")
    return sorted(matches, key=lambda match: natural_key(match[0]))


def _stem(path: str) -> str:
    """The file's name without suffixes, or the folder's where nothing is left of it."""
    parts = [part.strip("_.- ") for part in _SUFFIX.sub("", path, count=1).split("/")]
    return variable_name(next(filter(None, reversed(parts)), ""))
