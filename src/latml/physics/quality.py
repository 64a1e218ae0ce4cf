"""The coordinates that say how a fit went, and what they mean in words."""

import warnings

import numpy as np
import xarray as xr

from latml.errors import LatmlWarning, listing

QUALITY = {
    "chi2": "chi2",
    "ndof": "ndof",
    "Q": "q",
    "correlated": "correlated",
    "inflation": "inflation",
    "failed": "failed",
}
"""Each coordinate of a result, and the attribute of `Fit` that fills it."""

DESCRIPTIONS = ("window", "priors", "method", "normalisation")
POOR_Q = 0.01


def fit_flags(result: xr.Dataset | xr.DataArray) -> list[str]:
    """What a careful analyst should know about a result of `fit`, `charges` or `cp_phase`.

    >>> quality = {"chi2": 40.0, "Q": 1e-4, "correlated": True, "failed": 0}
    >>> fit_flags(xr.Dataset(coords=quality))
    ['Poor fit, with Q below 0.01. Try another window or model.']
    """
    if "Q" not in result.coords:
        return []
    flags = _failures(result)
    if (poor := result["Q"] < POOR_Q).any():
        flags.append(
            f"Poor fit, with Q below {POOR_Q}{_places(poor)}. Try another window or model."
        )
    if (diagonal := ~result["correlated"].astype(bool) & result["chi2"].notnull()).any():
        flags.append(
            f"Uncorrelated fit{_places(diagonal)}. Errors and Q come from the replicas and allow "
            "for the correlations; χ²/dof does not."
        )
    return flags


def warn_of_failures(result: xr.Dataset) -> None:
    for message in _failures(result):
        warnings.warn(message, LatmlWarning, stacklevel=3)


def _failures(result: xr.Dataset | xr.DataArray) -> list[str]:
    lost = result["chi2"].isnull()
    partly = (result["failed"] > 0) & ~lost
    messages = []
    if lost.any():
        messages.append(
            f"The fit failed{_places(lost)}: data are missing, it did not converge, or the data do "
            "not determine every parameter. Try fewer parameters, priors, or other starting values."
        )
    if partly.any():
        messages.append(
            f"Up to {int(result['failed'].where(partly).max())} replicas could not be fitted, and "
            f"are NaN{_places(partly)}. An error from the others may be too small."
        )
    return messages


def _places(mask: xr.DataArray) -> str:
    if not mask.dims:
        return ""
    labels = (
        " ".join(
            f"{dim}=" * (dim != "estimator") + str(mask[dim].values[i])
            for dim, i in zip(mask.dims, index, strict=True)
        )
        for index in np.argwhere(mask.values)
    )
    return f" ({listing(labels)})"
