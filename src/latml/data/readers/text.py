"""Text: a table of columns, or gvar's lines of a key and its numbers."""

from collections.abc import Iterator

from latml.data.readers import columns, gvar_text
from latml.data.readers.entries import Entry, Request
from latml.data.readers.rows import split


def entries(request: Request) -> Iterator[Entry]:
    """The arrays of a text file."""
    rows = split(request)
    if not request.layout.columns and gvar_text.fits(rows):
        return gvar_text.entries(rows)
    return columns.entries(rows, request)
