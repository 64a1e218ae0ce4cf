"""Checks of the variables and options that the physics functions share."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing


def variable(estimate: xr.Dataset, name: str, *dims: str) -> xr.DataArray:
    """The variable `name` of an estimate, in memory, with sorted labels along `dims`."""
    if not isinstance(estimate, xr.Dataset):
        raise LatmlError(f"expected an estimate (a Dataset), not a {type(estimate).__name__}")
    if not isinstance(name, str) or name not in estimate.data_vars:
        raise LatmlError(f"no variable {name!r} in the estimate; it has {listing(estimate)}")
    x = estimate[name].compute()
    if "config" in x.dims:
        raise LatmlError(f"{name} holds measurements: pass the result of latml.estimate instead")
    for dim in dims:
        if dim not in x.dims:
            raise LatmlError(f"{name} needs a dimension {dim!r}; it has {listing(x.dims)}")
        if x[dim].dtype.kind not in "iuf":
            raise LatmlError(f"the labels of {dim!r} must be numbers, not {listing(x[dim].values)}")
        if dim not in x.indexes:
            x = x.assign_coords({dim: x[dim].values})
        if not x.indexes[dim].is_monotonic_increasing:
            x = x.sortby(dim)
    return x


def real_part(x: xr.DataArray, part: str | Mapping[str, str] | None, option: str) -> xr.DataArray:
    """The part of `x` that holds the signal: "real", "imag", or one of them for each gamma."""
    if part is None:
        if np.iscomplexobj(x):
            raise LatmlError(
                f"{x.name} is complex, and the wrong part gives a plausible zero: set {option} to "
                '"real", "imag", or one for each gamma, such as {"A": "imag", "V": "real"}'
            )
        return x
    if isinstance(part, Mapping):
        if "gamma" not in x.coords:
            raise LatmlError(f'{x.name} has no gamma, so {option} must be "real" or "imag"')
        chosen = {str(label): value for label, value in part.items()}
        labels = [str(label) for label in x["gamma"].values.ravel()]
        if missing := [label for label in labels if label not in chosen]:
            raise LatmlError(f"{option} does not say which part holds gamma {listing(missing)}")
        parts = [chosen[label] for label in labels]
    else:
        parts = [part]
    for each in parts:
        one_of(each, ("real", "imag"), option)
    if "imag" in parts and not np.iscomplexobj(x):
        raise LatmlError(f"{option} asks for the imaginary part of {x.name}, which is real")
    imaginary = np.array(parts) == "imag"
    return x.real.where(
        xr.DataArray(~imaginary, dims="gamma") if len(parts) > 1 else ~imaginary[0], x.imag
    )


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
