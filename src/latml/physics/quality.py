"""The coordinates that say how a fit went, and what they mean in words."""

import warnings

import numpy as np
import xarray as xr

from latml.errors import LatmlWarning, listing
from latml.progress import announce
from latml.results.naming import own_among, own_coord, own_name

QUALITY = (
    "chi2",
    "ndof",
    "Q",
    "evidence",
    "correlated",
    "inflation",
    "raised",
    "failed",
    "nonlinear",
)
DESCRIPTIONS = ("window", "priors", "svd_cut", "method", "normalisation")
POOR_Q = 0.01


def fit_coords(x: xr.DataArray | xr.Dataset) -> set[str]:
    """The names in `x` that would describe a fit from which it came, and are not the data's."""
    names = own_among(x, (*QUALITY, *DESCRIPTIONS))
    # A fit's Q comes with its χ². Alone it is the data's, such as a momentum transfer.
    is_label = "Q" in x.coords and x["Q"].ndim and "chi2" not in x.coords
    return names - {"Q"} if is_label else names


def is_fit(x: xr.DataArray | xr.Dataset) -> bool:
    """Whether `x` says how a fit went."""
    return "chi2" in x.coords and own_coord(x, "Q") is not None


def fit_flags(result: xr.Dataset | xr.DataArray) -> list[str]:
    """What a careful analyst should know about a result of `fit`, `charges` or `cp_phase`.

    >>> quality = {"chi2": 40.0, "Q": 1e-4, "correlated": True, "failed": 0}
    >>> fit_flags(xr.Dataset(coords=quality))
    ['Poor fit, with Q below 0.01. Try another window or model.']
    """
    if not is_fit(result):
        return []
    flags = _failures(result)
    if (poor := own_coord(result, "Q") < POOR_Q).any():
        flags.append(
            f"Poor fit, with Q below {POOR_Q}{places(poor, result)}. Try another window or model."
        )
    if (diagonal := ~result["correlated"].astype(bool) & result["chi2"].notnull()).any():
        flags.append(
            f"Uncorrelated fit{places(diagonal, result)}. Errors and Q come from the replicas "
            "and allow for the correlations; χ²/dof does not."
        )
    return flags


def described(result: xr.Dataset, **texts: str) -> xr.Dataset:
    """`result` with `texts` as scalar coordinates."""
    coords = {own_name(result, key): np.array(text, dtype=object) for key, text in texts.items()}
    return result.assign_coords(coords)


def announce_defaults(title: str, result: xr.Dataset) -> None:
    """Print the windows and priors that were chosen for the user, and how the fit went."""
    share = float(result["correlated"].mean())
    weights = {0.0: "uncorrelated", 1.0: "correlated"}.get(share, "correlated where supported")
    words = [own_coord(result, "window").item(), own_coord(result, "priors").item(), weights]
    if ((q := own_coord(result, "Q")) < POOR_Q).any():
        words.append(f"poor fit: Q = {float(q.min()):.1g}")
    announce(f"{title}: {'; '.join(filter(None, words))}")


def warn_of_failures(result: xr.Dataset) -> None:
    for message in _failures(result):
        warnings.warn(message, LatmlWarning, stacklevel=4)


def _failures(result: xr.Dataset | xr.DataArray) -> list[str]:
    coords = result.coords.variables
    lost = coords["chi2"].isnull()
    partly = (coords["failed"] > 0) & ~lost
    messages = []
    if lost.values.any():
        messages.append(
            f"The fit failed{places(lost, result)}: data are missing, it did not converge, or the "
            "data do not determine every parameter. Try fewer parameters, priors, or other "
            "starting values."
        )
    if partly.values.any():
        messages.append(
            f"Up to {int(coords['failed'].where(partly).max())} replicas lack data to fit, and "
            f"are NaN{places(partly, result)}. An error from the others may be too small."
        )
    if "nonlinear" in coords and (bent := coords["nonlinear"] != "").values.any():
        names = dict.fromkeys(", ".join(coords["nonlinear"].values[bent.values]).split(", "))
        messages.append(
            f"The fit is far from linear in {listing(names)}{places(bent, result)}: the error is "
            "that of the minimum's curvature, and the true interval is lopsided or wider. Try a "
            "wider window, priors, or fewer parameters."
        )
    return messages


def places(mask: xr.DataArray | xr.Variable, x: xr.Dataset | xr.DataArray) -> str:
    """The labels of `x` where `mask` holds, in brackets, for a message."""
    if not mask.dims:
        return ""
    labels = (
        " ".join(
            f"{dim}=" * (dim != "estimator") + str(x[dim].values[i])
            for dim, i in zip(mask.dims, index, strict=True)
        )
        for index in np.argwhere(mask.values)
    )
    return f" ({listing(labels)})"
