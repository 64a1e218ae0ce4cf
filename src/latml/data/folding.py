"""The average of forward and backward propagation."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import xarray as xr

from latml.data.selection import variable_of
from latml.data.unfilled import resolved
from latml.data.zeros import Zeros, check_zeros
from latml.errors import LatmlError, listing

Correlators = TypeVar("Correlators", xr.DataArray, xr.Dataset)


def fold(
    x: Correlators,
    variables: str | Sequence[str] | None = None,
    *,
    period: int | None = None,
    sign: int = 1,
    backward: xr.DataArray | None = None,
    zeros: Zeros = "refuse",
) -> Correlators:
    """(C(t) + sign · C(period − t)) / 2 for t = 0 to period / 2, lazily if `x` is lazy.

    `period` defaults to the length of `t`. The slice t = 0 has no mirror image and is kept as it
    is; where only one direction is measured, that one is used. `backward` gives C(period − t) when
    it is another correlator, such as a baryon's parity partner. Their sum would hide zeros that
    were never filled in, so both are then read at once, and `zeros` applies as in `estimate`.

    In a Dataset, `variables` default to those with `t` and without `tau`. If others share `t`,
    it keeps its length, and the folded ones are NaN beyond period / 2.

    >>> fold(xr.DataArray([9.0, 4.0, 1.0, 2.0], dims="t")).values
    array([9., 3., 1.])
    """
    if sign not in (1, -1):
        raise LatmlError(f"fold: sign must be 1 or -1, not {sign!r}")
    check_zeros(zeros)
    if backward is not None:
        backward = _filled(backward, zeros)
    if isinstance(x, xr.DataArray):
        return _fold_array(x, backward, period, sign, zeros)
    with_t = [str(name) for name in x.data_vars if "t" in x[name].dims]
    if variables is None:
        variables = [name for name in with_t if "tau" not in x[name].dims]
    names = [variables] if isinstance(variables, str) else list(variables)
    if not names:
        raise LatmlError("fold: there is no two-point function, with 't' and without 'tau'")
    folded = {
        name: _fold_array(variable_of(x, name, "fold"), backward, period, sign, zeros)
        for name in names
    }
    result = x.assign_coords(t=x["t"]).assign(folded)
    return result.sel(t=folded[names[0]]["t"].values) if set(names) == set(with_t) else result


def _filled(x: xr.DataArray, zeros: Zeros) -> xr.DataArray:
    """Measurements, with the zeros that stand for "not measured" treated as `zeros` says."""
    name = str(x.name or "the correlator")
    # The first configuration nearly always settles it, and spares reading the rest.
    if all((each == 0).all() for each in (x.isel(config=0, missing_dims="ignore"), x)):
        raise LatmlError(f"fold: {name} is zero everywhere, and would only halve its partner")
    if zeros == "keep" or "config" not in x.dims or not (x == 0).any():
        return x
    return resolved(x.to_dataset(name=name), [name], zeros)[name].rename(x.name)


def _fold_array(
    x: xr.DataArray, backward: xr.DataArray | None, period: int | None, sign: int, zeros: Zeros
) -> xr.DataArray:
    x, backward = (x, x) if backward is None else (_filled(x, zeros), backward)
    if "t" not in x.dims or "tau" in x.dims:
        raise LatmlError(
            f"fold needs a two-point function, with 't' and without 'tau', but "
            f"{x.name or 'this array'} has the dimensions {listing(x.dims)}"
        )
    if set(backward.dims) != set(x.dims):
        raise LatmlError(f"fold: the backward correlator has {backward.dims}, not {x.dims}")
    t = x["t"].values
    if period is None:
        if not np.array_equal(np.sort(t), np.arange(len(t))):
            raise LatmlError(f"fold: t is {listing(t)}, not 0, 1, 2, …, so give the period")
        period, ends = len(t), (x.isel(t=np.argsort(t)[i], drop=True) for i in (len(t) // 4, -1))
        x = x.where(
            xr.apply_ufunc(_reaches_the_end, *ends, dask="parallelized", output_dtypes=[bool])
        )
    if t.dtype.kind not in "iuf" or t.min() < 0 or not period / 2 <= t.max() < period:
        raise LatmlError(
            f"fold: with period {period}, t must lie between 0 and {period - 1} and reach the "
            f"second half, but it is {listing(t)}"
        )
    half = np.unique(np.minimum(t, period - t))
    forward = x.assign_coords(t=t).reindex(t=half)
    mirrored = sign * backward.assign_coords(t=period - backward["t"].values).reindex(t=half)
    mean = (forward.fillna(mirrored) + mirrored.fillna(forward)) / 2
    return mean.transpose(*x.dims).rename(x.name).assign_attrs(x.attrs)


def _reaches_the_end(early: np.ndarray, last: np.ndarray) -> np.ndarray:
    """True everywhere, unless a correlator is padded to another's length. It runs with the data."""
    if (np.isnan(last) & ~np.isnan(early)).any():
        raise LatmlError(
            "fold: the correlator ends before the last t; give the period, or cut t to its length"
        )
    return np.ones(np.shape(last), dtype=bool)
