"""Users' text in CSV files."""

import re
from typing import Any


def inert(cell: Any) -> Any:
    """Spreadsheets run a cell that starts like a formula, even in quotes.

    >>> inert("=1+1"), inert(-2)
    ("'=1+1", -2)
    """
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell
