"""The numbers that the fields of a text file spell."""

import re
from collections.abc import Sequence

import numpy as np

from latml.errors import LatmlError

MISSING = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--"))
_FORTRAN = re.compile(r"(?<=[0-9.])(?:[dq](?=[+-]?[0-9])|(?=[+-][0-9]{3}$))")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")


def number(field: str) -> float | complex | None:
    """The value of a field: NaN if it is marked as missing, None if it is no number.

    >>> number("1.5D-05"), number("1.5-105"), number("0,25"), number("NA"), number("1_0")
    (1.5e-05, 1.5e-105, 0.25, nan, None)
    """
    text = field.strip().lower().replace("−", "-")
    if text in MISSING:
        return np.nan
    if "_" in text or text == "j":
        return None
    try:
        if text.rstrip(")").endswith("j"):
            return complex(text)
        return float(_FORTRAN.sub("e", text.replace(",", ".")))
    except ValueError:
        return None


def is_number(field: str) -> bool:
    """Whether a field holds a number, rather than a word or nothing."""
    return field.strip().lower() not in MISSING - {"nan"} and number(field.strip("[],")) is not None


def numbers(fields: Sequence[str], lines: Sequence[int], hint: str = "") -> np.ndarray:
    """The values of fields that come evenly from `lines`."""
    if "_" not in "".join(fields):
        try:
            return np.array(fields, dtype=float)
        except ValueError:
            pass
    values = [number(field) for field in fields]

    def place(i: int) -> str:
        return f"line {lines[i * len(lines) // len(fields)]}: {fields[i].strip()!r}"

    if None in values:
        raise LatmlError(f"{place(values.index(None))} is not a number{hint}")
    commas = [i for i, field in enumerate(fields) if "," in field]
    if commas and (
        all(_THOUSANDS.fullmatch(fields[i].strip()) for i in commas)
        or any("." in field for field in fields)
    ):
        raise LatmlError(
            f"{place(commas[0])} may have a decimal comma or a thousands separator; "
            "write numbers with a decimal point only"
        )
    return np.array(values)
