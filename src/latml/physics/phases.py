"""The CP-violating phases of the nucleon state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.options import table
from latml.physics.arguments import intervals, real_part, variable
from latml.physics.excited import Excitations, numbers_of_states
from latml.physics.fitting import fit
from latml.physics.models import Constant
from latml.physics.quality import announce_defaults
from latml.physics.quotients import Mixing
from latml.physics.result import as_dataset
from latml.physics.scanning import Scan
from latml.physics.windows import first_acceptable, forward_range, most_precise
from latml.results.naming import own_coord

Windows = Sequence[tuple[float, float]]
OPERATORS = {"cedm": "c2pt_g5_cedm", "gamma5": "c2pt_g5_gamma5"}


def cp_phase(
    estimate: xr.Dataset,
    *,
    operators: Mapping[str, str] | None = None,
    two_point: str = "c2pt",
    states: int | Sequence[int] | None = None,
    window: Sequence[int] | Sequence[Sequence[int]] | None = None,
    part: str = "imag",
    correlated: bool | None = None,
) -> xr.Dataset:
    """`alpha_t` = Im C2^(P,ε)(t) / Re C2(t) and its limit `alpha`, along a dimension `operator`.

    By default `alpha_t` is fitted together with C2, and fits of five and six `states` are
    averaged, from a first slice that is chosen from the data and printed. A `window` [first, last]
    without `states` asks for the plateau there, as does `states=1`. Lists of windows or states make
    a scan, as for `fit`.

    `operators` is {label: variable}; by default "cedm" is `c2pt_g5_cedm` and "gamma5" is
    `c2pt_g5_gamma5`. `part="real"` is for variables that hold the imaginary part alone.

    >>> import latml
    >>> phases = cp_phase(latml.estimate(latml.example()), window=(5, 5))
    >>> latml.summary(phases.alpha).value.values.round(3)
    array([[-0.061, -0.09 ]])
    """
    c2pt = variable(estimate, two_point, "t").real
    if operators is None:
        operators = {label: name for label, name in OPERATORS.items() if name in estimate}
    if not table(operators, "operators"):
        raise LatmlError(
            f"the estimate has none of {listing(OPERATORS.values())}; name the CP-violating "
            "correlators with operators={label: variable}"
        )
    parts = [real_part(variable(estimate, name, "t"), part, "part") for name in operators.values()]
    labels = xr.DataArray(np.array(list(operators), dtype=object), dims="operator")
    alpha_t = xr.concat(
        [part / c2pt for part in parts], labels, coords="minimal", compat="override"
    )
    alpha_t = alpha_t.transpose("estimator", "replica", ..., missing_dims="ignore").rename(
        "alpha_t"
    )

    windows = None if window is None else intervals(window, "window")
    counts = [1] if states is None and windows else numbers_of_states(states, 1)
    if counts == [1]:
        result = _plateau(
            alpha_t, windows or [_plateau_window(c2pt, alpha_t, correlated)], correlated
        )
    elif counts[0] == 1:
        raise LatmlError("states=1 is a plateau, which does not fit C2, so it cannot join a scan")
    else:
        result = _states(c2pt, alpha_t, counts, windows, correlated)
    if window is None:
        announce_defaults("cp_phase", result)
    return result.assign(alpha_t=alpha_t.variable).assign_coords(t=alpha_t["t"].values)


def _plateau(alpha_t: xr.DataArray, windows: Windows, correlated: bool | None) -> xr.Dataset:
    result = fit(alpha_t, Constant("alpha"), windows={"t": windows}, correlated=correlated)
    return result.drop_dims("t")


def _plateau_window(
    c2pt: xr.DataArray, alpha_t: xr.DataArray, correlated: bool | None
) -> tuple[float, float]:
    first, last, _ = forward_range(c2pt)
    best = most_precise(alpha_t.sel(t=slice(first, last)))
    starts = range(first, max(first, last - 2) + 1)

    def worst_q(start: int) -> float:
        return float(own_coord(_plateau(best, [(start, last)], correlated), "Q").min())

    first = first_acceptable(starts, worst_q, 0.05)
    # The first window that passes still hides excited states of about an error's size.
    return min(first + 1, starts[-1]), last


def _states(
    c2pt: xr.DataArray,
    alpha_t: xr.DataArray,
    counts: Sequence[int],
    windows: Windows | None,
    correlated: bool | None,
) -> xr.Dataset:
    """Fit `alpha_t` in each window, and C2 wherever any of them reaches."""
    widest = windows and [(windows[0][0], max(last for _, last in windows))]
    spectrum = Excitations.of("source", c2pt, counts, widest, None)
    [(first, last)] = spectrum.windows
    priors, words = dict(spectrum.priors), [spectrum.describe()]
    if counts[-1] > 2:
        terms, text = spectrum.mixing_priors(alpha_t)
        priors, words = {**priors, **terms}, [*words, text]
    outcome = Scan.of(
        {"source": spectrum.steps, "alpha_t": alpha_t},
        {n: {"source": spectrum.model(n), "alpha_t": Mixing(spectrum.model(n))} for n in counts},
        windows={"source": spectrum.step_windows, "alpha_t": {"t": windows or spectrum.windows}},
        priors=priors,
        correlated=correlated,
        own_priors=True,
    ).run(watched={"source_c0": "alpha"})
    texts = [
        f"{c2pt.name}: t = {first}..{last}; alpha_t: {choice.windows[1].text}"
        for choice in outcome.choices
    ]
    spans = listing(each.text for each in outcome.pieces[1].windows)
    return as_dataset(
        replace(outcome, convert=lambda choice, fitted: {"alpha": fitted["source_c0"]}),
        windows=texts,
        window=f"{c2pt.name}: t = {first}..{last}; alpha_t: {spans}; {listing(counts)} states",
        priors="; ".join(words),
    )
