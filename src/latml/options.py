"""Checks of an option's value. Each error names the option, the value and what is allowed."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from latml.errors import LatmlError, listing


def one_of(value: Any, allowed: Iterable[Any], option: str) -> None:
    if value not in list(allowed):
        raise LatmlError(f"{option} is {value!r}; it must be one of {listing(allowed, most=20)}")


def whole_number(value: Any, option: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise LatmlError(f"{option} is {value!r}; it must be a whole number of at least {least}")
    return int(value)


def number(value: Any, option: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise LatmlError(f"{option} is {value!r}; it must be a finite number")
    return float(value)


def pair(value: Any, option: str, meaning: str) -> tuple[float, float]:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != 2:
        raise LatmlError(f"{option} is {value!r}; it must be two numbers, [{meaning}]")
    return number(value[0], option), number(value[1], option)


def interval(value: Any, option: str) -> tuple[float, float]:
    first, last = pair(value, option, "first, last")
    if first > last:
        raise LatmlError(f"{option} is {value!r}, which ends before it starts")
    return first, last


def table(value: Any, option: str) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise LatmlError(f"{option} is {value!r}; it must be a table of names and values")
    return value or {}
