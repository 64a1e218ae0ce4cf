"""Ratios of correlators, and effective masses."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.options import one_of, whole_number
from latml.physics.arguments import real_part, variable


def ratio(
    estimate: xr.Dataset,
    *,
    three_point: str = "c3pt",
    two_point: str = "c2pt",
    part: str | Mapping[str, str] | None = None,
) -> xr.DataArray:
    """C3(τ, t) / Re C2(τ), with the dimensions of C3: (estimator, replica, tau, t, ...).

    A complex C3 needs `part`: "real", "imag", or one of them for each gamma.

    >>> c2pt = xr.DataArray([8.0, 4.0, 2.0], {"t": [0, 1, 2]})
    >>> c3pt = xr.DataArray([[2.0, 2.5, 2.0]], {"tau": [2], "t": [0, 1, 2]})
    >>> ratio(xr.Dataset({"c2pt": c2pt, "c3pt": c3pt})).values
    array([[1.  , 1.25, 1.  ]])
    """
    c3 = real_part(variable(estimate, three_point, "tau", "t"), part, "part")
    c2 = variable(estimate, two_point, "t").real
    if missing := sorted(set(c3["tau"].values) - set(c2["t"].values)):
        raise LatmlError(f"{three_point} has tau = {listing(missing)}, but {two_point} no such t")
    return (c3 / c2.sel(t=c3["tau"]).drop_vars("t")).rename("ratio")


def effective_mass(
    estimate: xr.Dataset | xr.DataArray,
    *,
    two_point: str = "c2pt",
    form: str = "log",
    period: int | None = None,
) -> xr.DataArray:
    """The effective mass of Re C2 at each t; NaN where it is undefined.

    "log" is log(C(t) / C(t+1)). "cosh" is arccosh((C(t−1) + C(t+1)) / 2C(t)), or, given the
    lattice's `period` T, the m of C(t) / C(t+1) = cosh m(t − T/2) / cosh m(t + 1 − T/2).

    >>> c2pt = xr.DataArray(np.cosh(0.5 * np.arange(-2, 2)), {"t": [0, 1, 2, 3]})
    >>> effective_mass(c2pt, form="cosh", period=4).values.round(6)
    array([0.5, 0.5, 0.5, nan])
    """
    one_of(form, ("log", "cosh"), "form")
    if period is not None and form == "log":
        raise LatmlError('period has no meaning for the log effective mass: set form="cosh"')
    if isinstance(estimate, xr.DataArray):
        estimate = estimate.to_dataset(name=two_point)
    c = variable(estimate, two_point, "t").real
    t = c["t"].values
    # Neighbours are found by label, since slices may be missing.
    before, after = (c.reindex(t=t + step).assign_coords(t=t) for step in (-1.0, 1.0))
    with np.errstate(all="ignore"):
        if form == "log":
            mass = xr.ufuncs.log(c / after)
        elif period is None:
            mass = xr.ufuncs.arccosh((before + after) / (2 * c))
        else:
            distance = c["t"] - whole_number(period, "period", 2) / 2
            mass = xr.apply_ufunc(_cosh_mass, xr.ufuncs.log(c / after), distance)
    return mass.where(np.isfinite(mass)).rename("effective_mass")


def _cosh_mass(decay: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Solve log cosh(m d) − log cosh(m (d + 1)) = decay, by bisection."""
    far = np.maximum(np.abs(distance), np.abs(distance + 1))
    near = np.minimum(np.abs(distance), np.abs(distance + 1))
    decay = np.where(distance < -0.5, decay, -decay)
    low, high = np.zeros_like(decay), decay + np.log(2)
    for _ in range(52):
        m = (low + high) / 2
        above = np.logaddexp(m * far, -m * far) - np.logaddexp(m * near, -m * near) > decay
        low, high = np.where(above, low, m), np.where(above, m, high)
    return np.where((decay > 0) & (far > near), (low + high) / 2, np.nan)
