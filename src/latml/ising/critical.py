"""Temperatures read off a scan: the peak of a curve, and the crossing of two.

Both come from a polynomial through the points nearby, in every replica. The error includes how
far the result moves when the polynomial's degree is lowered, or an outer point is left out.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr
from numpy.polynomial import polynomial

from latml.errors import LatmlError
from latml.results import independent
from latml.results.coordinates import check_replicas

FEWEST_POINTS = 5
_GRID = np.linspace(-1, 1, 401)

# From the temperatures and (replica, temperature) to the located temperature (replica), and the
# distance to the results of other fits.
Locator = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, float]]


def peak(curve: xr.DataArray) -> xr.DataArray:
    """The temperature at which an estimate is largest: for `chi`, the pseudo-critical one.

    It is NaN for an estimator whose curve has no peak inside the scan.

    >>> import latml
    >>> scan = latml.ising.simulate((4, 4), np.linspace(2, 3.5, 7), 0.2, updates=200_000)
    >>> chi = latml.combine(latml.ising.observables(scan, "cluster").chi)
    >>> bool(abs(latml.summary(peak(chi)).value - 2.8517) < 0.02)
    True
    """
    return _locate(curve, _peak, "the curve has no peak")


def crossing(first: xr.DataArray, second: xr.DataArray) -> xr.DataArray:
    """The temperature at which the estimates of two lattices cross: for `binder` at h = 0, T_c.

    The two are taken as independent. The error does not include the shift of the crossing with
    the lattices' size.

    >>> import latml
    >>> temperatures = np.linspace(2, 2.4, 5)
    >>> scans = [latml.ising.simulate((n, n), temperatures, updates=50_000) for n in (4, 8)]
    >>> small, large = (latml.ising.observables(scan).binder for scan in scans)
    >>> round(float(latml.summary(latml.combine(crossing(small, large))).value), 1)
    2.2
    """
    check_replicas(second)
    return _locate(first - independent(second, like=first), _zero, "the curves do not cross")


def _locate(curve: xr.DataArray, locator: Locator, failure: str) -> xr.DataArray:
    check_replicas(curve)
    if not isinstance(curve, xr.DataArray) or curve.sizes.get("temperature", 0) < FEWEST_POINTS:
        raise LatmlError(
            f"this needs one variable of an estimate, at {FEWEST_POINTS} or more temperatures"
        )
    curve = curve.sortby("temperature")
    scan = curve["temperature"].values
    found, shift = xr.apply_ufunc(
        lambda values: locator(scan, values),
        curve,
        input_core_dims=[["replica", "temperature"]],
        output_core_dims=[["replica"], []],
        vectorize=True,
    )
    if found.isel(replica=0).isnull().all():
        raise LatmlError(
            f"{failure} well inside the scan, from T = {scan[0]:g} to {scan[-1]:g}; widen the "
            "scan, or run longer if it is noisy"
        )
    shift = shift.fillna(0).reset_coords(drop=True)
    found = found + independent(0.0, error=shift, like=found)
    return found.transpose(*(dim for dim in curve.dims if dim != "temperature")).rename(None)


def _peak(scan: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    centre = values[0]
    top = int(np.argmax(centre))
    # A fine scan has many points on the peak, and all of them help.
    high = np.count_nonzero(centre >= centre[top] - 0.1 * abs(centre[top]))
    near = np.argsort(np.abs(scan - scan[top]))[: max(high, 7)]
    return _falling_zero(scan[near], values[:, near], scan[top], derivative=1)


def _zero(scan: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, float]:
    # Far from T_c the difference of two Binder curves is noise; they cross where its sum turns.
    running = np.cumsum(values[0])
    rise, fall = running.max() - max(running[-1], 0), min(running[-1], 0) - running.min()
    sign = 1 if rise >= fall else -1
    before = int(np.argmax(sign * running))
    if before == len(scan) - 1 or not sign * running[before] > 0:
        return np.full(len(values), np.nan), np.nan
    guess = scan[before : before + 2].mean()
    near = np.argsort(np.abs(scan - guess))[:6]
    return _falling_zero(scan[near], sign * values[:, near], guess, derivative=0)


def _falling_zero(
    scan: np.ndarray, values: np.ndarray, guess: float, derivative: int
) -> tuple[np.ndarray, float]:
    """Where a derivative of the fitted polynomial falls through zero, nearest to `guess`."""
    order = np.argsort(scan)
    scan, values = scan[order], values[:, order]
    degree = min(len(scan) - 1, 4 + derivative)
    found = _fitted_zero(scan, values, guess, derivative, degree)
    fewer = min(degree, len(scan) - 2)
    others = [
        _fitted_zero(scan[kept], values[:1, kept], guess, derivative, lower)[0]
        for kept, lower in ((np.s_[:], degree - 1), (np.s_[1:], fewer), (np.s_[:-1], fewer))
    ]
    # A fit that has lost the point beyond the zero finds none.
    shift = np.fmax.reduce(np.abs(np.array(others) - found[0]))
    return found if np.isfinite(shift) else np.full(len(values), np.nan), shift


def _fitted_zero(
    scan: np.ndarray, values: np.ndarray, guess: float, derivative: int, degree: int
) -> np.ndarray:
    middle, half = (scan[0] + scan[-1]) / 2, np.ptp(scan) / 2
    fit = np.linalg.pinv(polynomial.polyvander((scan - middle) / half, degree))
    curves = polynomial.polyval(_GRID, polynomial.polyder(fit @ values.T, derivative))
    left, right = curves[:, :-1], curves[:, 1:]
    with np.errstate(invalid="ignore", divide="ignore"):
        places = middle + half * (_GRID[:-1] + np.diff(_GRID) * left / (left - right))
    places = np.where((left > 0) & (right <= 0), places, np.inf)
    nearest = places[np.arange(len(values)), np.abs(places - guess).argmin(axis=1)]
    return np.where(np.isfinite(nearest), nearest, np.nan)
