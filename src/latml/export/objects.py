"""Estimates as the correlated numbers of gvar and pyerrors.

Each entry becomes `value + Σ_r d_r z_r`, with d_r its deviation in replica r and z_r independent
unit variables. All exports that share replicas share the z_r, so they keep their correlations
with each other, and no covariance matrix of the entries is ever formed.
"""

import copy
import hashlib
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.results import errors
from latml.results.coordinates import check_replicas


def to_gvar(x: xr.DataArray | xr.Dataset) -> Any:
    """An estimate as a GVar, an array of them along its other dimensions, or a BufferDict.

    Values and errors are those of `summary`. gvar has no complex numbers: a Dataset's complex
    variable becomes the keys "name.real" and "name.imag". Entries that are not measured are NaN.

    >>> import latml, pytest
    >>> _ = pytest.importorskip("gvar")
    >>> est = latml.estimate(latml.synthetic(50, 2)).sel(estimator="direct")
    >>> to_gvar(est.c2pt.real.sel(t=[1, 2, 3])).shape
    (3,)
    """
    gvar = _library("gvar")
    check_replicas(x)
    if isinstance(x, xr.Dataset):
        parts: dict[str, xr.DataArray] = {}
        for name, each in _with_replicas(x).items():
            split = {f"{name}.real": each.real, f"{name}.imag": each.imag}
            parts |= split if each.dtype.kind == "c" else {name: each}
        return gvar.BufferDict((name, to_gvar(each)) for name, each in parts.items())
    if x.dtype.kind == "c":
        raise LatmlError("gvar has no complex numbers; export x.real and x.imag")
    units = _gvar_units(gvar.gvar, _identity(x), x.sizes["replica"] - 1)

    def number(value: float, deviations: np.ndarray) -> Any:
        if np.isnan(deviations).any():
            return gvar.gvar(value, np.nan)
        return value + gvar.wsum_gvar(deviations, units)

    return _entries(x, number)[()]


def to_pyerrors(x: xr.DataArray | xr.Dataset) -> Any:
    """An estimate as a covariance Obs (CObs if complex), an array of them, or a dict of arrays.

    Values and errors are those of `summary`, and `gamma_method` leaves them so. An entry that is
    not measured, or has no error, is None, as `pyerrors.Corr` expects.

    >>> import latml, pytest
    >>> pyerrors = pytest.importorskip("pyerrors")
    >>> est = latml.estimate(latml.synthetic(50, 2)).sel(estimator="direct")
    >>> pyerrors.Corr(list(to_pyerrors(est.c2pt.real.sel(t=[1, 2, 3])))).T
    3
    """
    pyerrors = _library("pyerrors")
    check_replicas(x)
    if isinstance(x, xr.Dataset):
        return {name: to_pyerrors(each) for name, each in _with_replicas(x).items()}
    if x.dtype.kind == "c":
        join = np.frompyfunc(
            lambda a, b: None if a is None or b is None else pyerrors.CObs(a, b), 2, 1
        )
        return join(*(np.array(to_pyerrors(part), dtype=object) for part in (x.real, x.imag)))
    name = f"latml-{_identity(x)}"
    units = pyerrors.covobs.Covobs(0.0, np.ones(x.sizes["replica"] - 1), name, pos=0)

    def observable(value: float, deviations: np.ndarray) -> Any:
        if np.isnan(deviations).any():
            return None
        # `cov_Obs` would check and copy the unit matrix for every entry.
        result, own = pyerrors.cov_Obs(value, 1.0, name), copy.copy(units)
        own.value = value
        own._set_grad(deviations)
        result.covobs[name] = own
        result.gamma_method()
        return result

    return _entries(x, observable)[()]


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise LatmlError(f"this needs {name}: pip install 'latml[{name}]'") from error


def _with_replicas(x: xr.Dataset) -> dict[str, xr.DataArray]:
    return {str(name): each for name, each in x.data_vars.items() if "replica" in each.dims}


def _identity(x: xr.DataArray) -> str:
    """Equal for estimates that share their replicas."""
    return hashlib.sha256(x["replica"].values.tobytes()).hexdigest()[:12]


@cache
def _gvar_units(factory: Any, identity: str, count: int) -> np.ndarray:
    return factory(np.zeros(count), np.ones(count))


def _entries(x: xr.DataArray, make: Callable[[float, np.ndarray], Any]) -> np.ndarray:
    """`make(value, deviations)` for each entry; the deviations' squares add up to the variance."""
    ordered = x.transpose(..., "replica")
    values, sigma = ordered.values.astype(float), errors(ordered).values
    result = np.empty(values.shape[:-1], dtype=object)
    for index in np.ndindex(result.shape):
        value, replicas = values[index][0], values[index][1:]
        deviations = np.full(len(replicas), np.nan)
        if np.isfinite(sigma[index]):
            finite = np.isfinite(replicas)
            deviations = np.where(finite, replicas - replicas[finite].mean(), 0)
            deviations /= np.sqrt(finite.sum() - 1)
        result[index] = make(float(value), deviations)
    return result
