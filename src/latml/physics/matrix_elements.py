"""Charges: the ground state's matrix elements, from two- and three-point functions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.options import interval, one_of, pair, whole_number
from latml.physics.arguments import variable
from latml.physics.fitting import fit
from latml.physics.frame import Frame
from latml.physics.models import Constant
from latml.physics.quality import POOR_Q, warn_of_failures
from latml.physics.ratios import ratio
from latml.physics.two_state import ELEMENTS, SPECTRUM, TwoState
from latml.physics.windows import first_acceptable, forward_range, most_precise
from latml.progress import announce
from latml.stats.replica_fit import Fit, Problem

METHODS = ("joint", "sequential", "plateau", "summation")
Priors = dict[str, tuple[float, float]]


def charges(
    estimate: xr.Dataset,
    *,
    method: str = "joint",
    skip: int | None = None,
    taus: Sequence[int] | None = None,
    window: Sequence[int] | None = None,
    gap: Sequence[float] | Literal[False] | None = None,
    two_point: str = "c2pt",
    three_point: str = "c3pt",
    part: str | Mapping[str, str] | None = None,
    correlated: bool | None = None,
    svd_cut: float | None = None,
) -> xr.Dataset:
    """The bare charges `g` (estimator, replica, gamma, ...), by a two-state fit over all `taus`.

    The method "joint" fits C2 and each gamma's C3 together, and "sequential" fits C2 first. Both
    also return `g01`, `g11`, `M0`, `M1`, `A0` and `A1`. "plateau", at the largest τ, and
    "summation" are cross-checks. The quality of each fit is in the coordinates, as for `fit`.

    `window` is C2's [first, last] t, and `skip` slices of C3 are left out at each end. Their
    defaults are chosen from the data and printed. `gap` is the prior on M1 − M0, as [value, width
    of its logarithm]; the default is [0.75 M0, 0.7], and False is none. A complex C3 needs `part`:
    "real", "imag", or one for each gamma.

    >>> import latml
    >>> g = charges(latml.estimate(latml.synthetic(400)), skip=1, window=(1, 10))["g"]
    >>> round(latml.summary(g).value.sel(gamma="V").item(), 1)
    1.0
    """
    one_of(method, METHODS, "method")
    weighting: dict[str, Any] = {"correlated": correlated, "svd_cut": svd_cut}
    ratios = ratio(estimate, three_point=three_point, two_point=two_point, part=part)
    c2pt = variable(estimate, two_point, "t").real
    two_state = method in METHODS[:2]
    defaults = skip is None or (two_state and window is None)
    first, last, backward = forward_range(c2pt)
    if window is not None:
        first, last = map(int, interval(window, "window"))
    ratios = _chosen_taus(ratios, taus, max(backward, last))
    longest = int(ratios["tau"].max())
    if two_state:
        priors = _gap_prior(gap, c2pt, first, last)
        if window is None:
            first = _first_slice(c2pt, first, last, priors)
        # A third state matters as far from the operator as it does from C2's source.
        skip = min(first, max(1, (longest - 2) // 2)) if skip is None else skip
    elif skip is None:
        skip = max(1, longest // 3) if method == "plateau" else 1
    skip = whole_number(skip, "skip")
    ratios = ratios.where((ratios["t"] >= skip) & (ratios["t"] <= ratios["tau"] - skip))
    ratios = ratios.dropna("tau", how="all").dropna("t", how="all")
    roomy = ratios["tau"] >= 2 * skip + 2
    if taus is None and two_state and roomy.sum() >= 3:
        # The points of a shorter τ are all next to the source or the sink.
        ratios = ratios.sel(tau=roomy)
    if ratios.sizes["tau"] < (1 if method == "plateau" else 2):
        raise LatmlError(
            f"the method {method!r} needs more values of tau than the {ratios.sizes['tau']} that "
            f"have points with skip = {skip}; lower skip, or use the method 'plateau'"
        )
    ratios = ratios.isel(tau=[-1]) if method == "plateau" else ratios
    text = f"{three_point}: tau = {listing(ratios['tau'].values)}, skip {skip}"
    if two_state:
        result = _two_state(c2pt, ratios, (first, last), priors, method == "joint", weighting)
        text = f"{two_point}: t = {first}..{last}; {text}"
    elif method == "plateau":
        result = fit(ratios.isel(tau=0, drop=True), Constant("g"), **weighting)[["g"]]
    else:
        sums = _sums(ratios, skip, three_point)
        result = fit(sums, lambda tau, g, constant: g * tau + constant, **weighting)[["g"]]
    texts = {"window": text, "method": method, "normalisation": "bare"}
    result = result.assign_coords({k: np.array(v, dtype=object) for k, v in texts.items()})
    if defaults:
        share = float(result["correlated"].mean())
        weights = {0.0: "uncorrelated", 1.0: "correlated"}.get(share, "correlated where supported")
        poor = f"poor fit: Q = {float(result['Q'].min()):.1g}" * bool((result["Q"] < POOR_Q).any())
        words = [text, result["priors"].item(), weights, poor]
        announce(f"charges ({method}): {'; '.join(filter(None, words))}")
    return result


def _chosen_taus(ratios: xr.DataArray, taus: Sequence[int] | None, backward: float) -> xr.DataArray:
    ratios = ratios.dropna("tau", how="all")
    present = ratios["tau"].values.tolist()
    if taus is None:
        if not (taus := [tau for tau in present if tau <= backward]):
            raise LatmlError(
                f"the backward state matters beyond t = {backward:g}, so at every tau; name taus"
            )
    elif absent := [tau for tau in np.atleast_1d(taus) if tau not in present]:
        raise LatmlError(f"taus: there is no tau = {listing(absent)}, only {listing(present)}")
    return ratios.sel(tau=np.unique(taus))


def _sums(ratios: xr.DataArray, skip: int, name: str) -> xr.DataArray:
    """The ratios summed over t = skip to τ − skip."""
    # A slice that no τ has would be left out of every sum, and so change their slope.
    wanted = np.arange(skip, int(ratios["tau"].max()) - skip + 1)
    if len(absent := np.setdiff1d(wanted, ratios["t"])):
        raise LatmlError(
            f"the method 'summation' sums over t, and {name} lacks t = {listing(absent)}; "
            "raise skip, or name shorter taus"
        )
    inside = (ratios["t"] >= skip) & (ratios["t"] <= ratios["tau"] - skip)
    return ratios.where(inside, 0).sum("t", skipna=False)


def _steps(c2pt: xr.DataArray, first: int, last: int) -> xr.DataArray:
    """C2(t + 1) / C2(t) within the window."""
    inside = c2pt.reindex(t=np.arange(first, last + 1))
    steps = (inside.shift(t=-1) / inside).dropna("t", how="all")
    if steps.sizes["t"] < 2:
        raise LatmlError(
            f"{c2pt.name} has fewer than 3 adjacent slices of signal in t = {first}..{last}, "
            "too few for two states; give a wider window, or use the method 'plateau'"
        )
    return steps


def _gap_prior(gap: Any, c2pt: xr.DataArray, first: int, last: int) -> Priors:
    if gap is False:
        return {}
    if gap is None:
        steps = _steps(most_precise(c2pt), first, last).isel(replica=0)
        mass = -np.log(float(abs(steps).isel(t=slice(steps.sizes["t"] // 2, None)).median()))
        gap = float(f"{max(0.75 * mass, 0.05):.1g}"), 0.7
    value, width = pair(gap, "gap", "value, width of its logarithm")
    if min(value, width) <= 0:
        raise LatmlError(f"gap is {gap!r}; its value and width must be positive")
    return {SPECTRUM[0]: (float(np.log(value)), width)}


def _starts(steps: np.ndarray, priors: Priors) -> np.ndarray:
    """Starting points (attempt, parameter) of the spectrum, from the central steps."""
    with np.errstate(all="ignore"):
        masses = -np.log(np.abs(steps[np.isfinite(steps)]))
    early, late = (masses[0], np.median(masses[len(masses) // 2 :])) if masses.size else (1, 1)
    gaps = np.exp(priors.get(SPECTRUM[0], (np.log(max(late, 0.1)),))[0]) * np.array([1, 0.4, 2.5])
    return np.column_stack(
        [np.log(gaps), np.full(3, late), np.clip((early - late) / gaps, 0.02, 1)]
    )


def _spectra(frame: Frame, steps: xr.DataArray, priors: Priors) -> list[Fit]:
    model = TwoState(steps["t"].values.astype(float), np.empty(0), np.empty(0))
    problem = Problem(model.masses, SPECTRUM, priors)
    groups = enumerate(frame.flatten(steps, ["t"]))
    return [frame.fit(group, problem, data, _starts(data[0], priors)) for group, data in groups]


def _first_slice(c2pt: xr.DataArray, first: int, last: int, priors: Priors) -> int:
    """The earliest t from which two states describe C2."""

    def worst_q(start: int) -> float:
        steps = _steps(most_precise(c2pt), start, last)
        fits = _spectra(Frame.around((steps, ["t"])), steps, priors)
        return min(min(each.q * len(fits), 1) for each in fits)

    return first_acceptable(range(first, max(first, min(last - 4, last // 2)) + 1), worst_q, 0.01)


def _two_state(
    c2pt: xr.DataArray,
    ratios: xr.DataArray,
    window: tuple[int, int],
    priors: Priors,
    joint: bool,
    weighting: dict[str, Any],
) -> xr.Dataset:
    steps, along = _steps(c2pt, *window), ["tau", "t"]
    frame = Frame.around((steps, ["t"]), (ratios, along), **weighting)
    points = frame.flatten(ratios, along)
    used = np.isfinite(points[:, 0]).any(axis=0)
    tau, t = (grid.ravel()[used] for grid in np.meshgrid(ratios["tau"], ratios["t"], indexing="ij"))
    model = TwoState(*(each.astype(float) for each in (steps["t"].values, tau, t)))
    points, linear = points[..., used], frozenset(ELEMENTS)
    if joint:
        problem = Problem(model.both, SPECTRUM + ELEMENTS, priors, linear)
        fits = [
            frame.fit(
                group,
                problem,
                np.hstack([c2, c3]),
                np.pad(_starts(c2[0], priors), ((0, 0), (0, 3))),
            )
            for group, (c2, c3) in enumerate(zip(frame.flatten(steps, ["t"]), points, strict=True))
        ]
    else:
        problem, fits = Problem(model.ratios, ELEMENTS, linear=linear), []
        for group, spectrum in enumerate(_spectra(frame, steps, priors)):
            own = frame.fit(group, problem, points[group], np.zeros((1, 3)), spectrum.parameters)
            fits.append(replace(own, parameters=np.hstack([spectrum.parameters, own.parameters])))
    first = frame.flatten(c2pt.sel(t=steps["t"].values[:1]), ["t"])[..., 0]
    values = model.physical(np.stack([each.parameters for each in fits]), first)
    stated = "; ".join(
        f"{name} = log({np.exp(m):.3g}) ± {w:.3g}" for name, (m, w) in priors.items()
    )
    result = frame.result(fits, {name: frame.wrap(v) for name, v in values.items()}, priors=stated)
    warn_of_failures(result)
    return result
