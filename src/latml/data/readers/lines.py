"""The lines of a text file that hold something."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from latml.errors import LatmlError

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_COMMENT = re.compile(r'"?(#+|%+|!+|//+|```)')
_REAL = r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eEdD][-+]?[0-9]+)?)\s*"
_PAIR = re.compile(rf"(?<![\w)])\({_REAL},{_REAL}\)")
_TRAILING_COMMENT = re.compile(r"\s#")


def open_text(path: str | os.PathLike[str]) -> IO[str]:
    """Open UTF-8 text with any line ends, compressed or not. Other bytes show as escapes."""
    opener = _OPENERS.get(Path(path).suffix.lower(), open)
    return opener(path, "rt", encoding="utf-8-sig", errors="backslashreplace")


def content(
    path: str | os.PathLike[str], *, skip: int = 0, comments: list[tuple[int, str]] | None = None
) -> Iterator[tuple[int, str]]:
    """The number and text of each line that is neither blank nor a comment.

    A line keeps its newline, if it has one. `comments` collects the comments before the first.
    """
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if "\0" in line:
                raise LatmlError(
                    f"line {number} holds zero bytes: the file is damaged, binary or UTF-16; "
                    "text must be UTF-8"
                )
            # Joining files leaves their byte-order marks within the result.
            line = line.removeprefix("\ufeff")
            text = line.strip(' \t\r\n,;|"\x1a\xa0')
            if number <= skip or not text:
                continue
            if found := _COMMENT.match(text):
                if comments is not None:
                    comments.append((number, line.strip()[found.end() :]))
                continue
            comments = None
            if "#" in line and (found := _TRAILING_COMMENT.search(line)):
                line = line[: found.start()] + "\n"
            yield number, _PAIR.sub(_as_complex, line) if "(" in line else line


def _as_complex(pair: re.Match[str]) -> str:
    """C++ and Fortran write (re,im), whose comma would pass for a separator."""
    real, imag = (part.lower().replace("d", "e") for part in pair.groups())
    return f"{real}{'' if imag[0] in '+-' else '+'}{imag}j"
