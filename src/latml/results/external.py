"""Quantities from outside an estimate: other ensembles, and constants with errors."""

import hashlib
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.results.coordinates import check_replicas


def independent(
    x: Any, *, like: xr.DataArray | xr.Dataset, error: Any = None, name: str = ""
) -> xr.DataArray | xr.Dataset:
    """Give `x` the replicas of `like`, uncorrelated with them, so that the two can be combined.

    `x` is another ensemble's estimate, or a constant: a pair `(value, error)`, a value with
    `error=`, or a `summary`. Values and errors may be DataArrays, whose entries are independent.
    The same `x` always gets the same replicas, so it stays correlated with itself; `name` tells
    apart two constants that have the same numbers.

    >>> import latml
    >>> est = latml.estimate(latml.synthetic(50, 2))
    >>> z_a = independent((0.95, 0.02), like=est)
    >>> round(float(latml.summary(z_a).error), 6)
    0.02
    """
    check_replicas(like)
    labels = like["replica"].values
    if isinstance(x, xr.DataArray | xr.Dataset) and "replica" in x.dims:
        check_replicas(x)
        rng = _generator(name, labels, x["replica"].values[1], x.coords.get("data_hash", ""))
        order = np.resize(1 + rng.permutation(x.sizes["replica"] - 1), len(labels) - 1)
        return x.isel(replica=np.r_[0, order]).assign_coords(replica=labels, external=True)
    if isinstance(x, xr.Dataset) and {"value", "error"} <= set(x.data_vars):
        x, error = x["value"], x["error"]
    elif error is None and isinstance(x, tuple | list) and len(x) == 2:
        x, error = x
    if error is None:
        raise LatmlError("independent needs an estimate, or a constant as (value, error)")
    value, sigma = xr.broadcast(*xr.align(xr.DataArray(x), xr.DataArray(error), join="exact"))
    if value.dtype.kind not in "iuf" or sigma.dtype.kind not in "iuf" or not (sigma >= 0).all():
        raise LatmlError(f"a constant needs a real value and an error ≥ 0, not {x!r} and {error!r}")
    noise = _generator(name, labels, value, sigma).normal(size=(len(labels), *value.shape))
    noise[0] = 0
    noise[1:] = (noise[1:] - noise[1:].mean(axis=0)) / noise[1:].std(axis=0, ddof=1)
    return (
        xr.DataArray(noise, {"replica": labels, "external": True}, ("replica", *value.dims)) * sigma
        + value
    )


def _generator(*parts: Any) -> np.random.Generator:
    text = repr([np.asarray(part).tolist() for part in parts])
    return np.random.default_rng(list(hashlib.sha256(text.encode()).digest()))
