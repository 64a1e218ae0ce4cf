"""Default fit windows, from the data."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.results.naming import own_coord

_LEAST_SIGNAL, _MOST_SLICES = 4, 16


def most_precise(x: xr.DataArray) -> xr.DataArray:
    """The unbiased estimator with the smallest errors: it shows a wrong window best."""
    if "estimator" not in x.dims:
        return x
    if (biased := own_coord(x, "biased")) is not None and not biased.all():
        x = x.isel(estimator=~biased.values)
    values = x.transpose("estimator", "replica", ...).values.reshape(
        *(x.sizes[d] for d in ("estimator", "replica")), -1
    )
    with np.errstate(all="ignore"):
        logs = np.log((values / np.abs(values[0, 0])).std(axis=1))
    best = logs[:, np.isfinite(logs).all(axis=0)].sum(axis=1)
    return x.isel(estimator=[int(np.argmax(best < best.min() + 1e-9))])


def forward_range(c2pt: xr.DataArray) -> tuple[int, int, float]:
    """The first and last t ≥ 1 of clear forward signal, and the last free of the backward state.

    It holds for every label of any further dimension.
    """
    c2pt = most_precise(c2pt).sel(t=slice(1, None)).dropna("t", how="all")
    t = c2pt["t"].values
    rows = c2pt.transpose(..., "replica", "t").values.reshape(-1, c2pt.sizes["replica"], len(t))
    limits = [_limits(row, t) for row in rows if t.size and np.isfinite(row[0, 0])]
    if not limits:
        raise LatmlError(f"{c2pt.name} is not measured at any t ≥ 1")
    last, backward = np.min(limits, axis=0)
    return int(t[0]), int(min(last, backward, t[0] + _MOST_SLICES)), float(backward)


def _limits(c: np.ndarray, t: np.ndarray) -> tuple[float, float]:
    """From (replica, t): the last clear slice, and the last one free of the backward state."""
    c = c / c[0, 0]
    error = c[1:].std(axis=0)
    clear = int(
        np.argmin(np.r_[(c[0] > _LEAST_SIGNAL * error) & (t == t[0] + np.arange(len(t))), False])
    )
    if clear < 3:
        return t[max(clear - 1, 0)], np.inf
    with np.errstate(all="ignore"):
        masses = np.log(c[:, : clear - 1] / c[:, 1:clear])
    mass, noise = masses[0], np.nanstd(masses[1:], axis=0)
    # The correlator turns where it stops falling or changes sign. Folded data ends there, with
    # its effective mass collapsing or shooting up.
    later = np.flatnonzero(np.abs(c[0]) > _LEAST_SIGNAL * error)
    turn = int(np.argmin(np.abs(c[0, : later[-1] + 1])))
    usual = max(mass[min(turn, clear - 2) // 2], 1e-3)
    folded = abs(mass[-1] - usual) > 0.3 * usual + 4 * noise[-1]
    if turn == later[-1] and not folded and c[0, turn] > 0:
        return t[clear - 1], np.inf
    # Relative to the forward state, the backward one grows as e^(2 M t), and equals it at the turn.
    share = np.exp(-2 * usual * (t[turn] - t[1:clear]))
    clean = int(np.argmax(np.r_[share > 0.5 * noise, True]))
    return t[clear - 1], t[turn] - 1 if clean == clear - 1 else t[min(max(clean, 3), clear - 1)]


def first_acceptable(starts: Sequence[int], worst_q: Callable[[int], float], least: float) -> int:
    """The earliest start whose fits all have Q ≥ `least`; failing that, the one with the best Q."""
    found = []
    for start in starts:
        found.append(np.nan_to_num(worst_q(start), nan=-1))
        if found[-1] >= least:
            return start
    return starts[int(np.argmax(found))]
