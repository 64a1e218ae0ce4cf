"""The CP-violating phases of the nucleon state."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.options import interval, table
from latml.physics.arguments import real_part, variable
from latml.physics.fitting import fit
from latml.physics.models import Constant
from latml.physics.windows import first_acceptable, forward_range, most_precise
from latml.progress import announce

OPERATORS = {"cedm": "c2pt_g5_cedm", "gamma5": "c2pt_g5_gamma5"}


def cp_phase(
    estimate: xr.Dataset,
    *,
    operators: Mapping[str, str] | None = None,
    two_point: str = "c2pt",
    window: Sequence[int] | None = None,
    part: str = "imag",
    correlated: bool | None = None,
) -> xr.Dataset:
    """`alpha_t` = Im C2^(P,ε)(t) / Re C2(t) and its plateau `alpha`, along a dimension `operator`.

    `operators` is {label: variable}; by default "cedm" is `c2pt_g5_cedm` and "gamma5" is
    `c2pt_g5_gamma5`. The plateau's `window` [first, last] is by default chosen from the data and
    printed. `part="real"` is for variables that hold the imaginary part alone.
    The quality of each fit is in the coordinates, as for `fit`.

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

    def plateau(x: xr.DataArray, first: float, last: float) -> xr.Dataset:
        return fit(x, Constant("alpha"), windows={"t": [first, last]}, correlated=correlated)

    if window is None:
        first, last, _ = forward_range(c2pt)
        best = most_precise(alpha_t.sel(t=slice(first, last)))
        starts = range(first, max(first, last - 2) + 1)
        first = first_acceptable(
            starts, lambda start: float(plateau(best, start, last)["Q"].min()), 0.05
        )
        # The first window that passes still hides excited states of about an error's size.
        window = min(first + 1, starts[-1]), last
        announce(f"cp_phase: plateau over t = {window[0]}..{window[1]}")
    return (
        plateau(alpha_t, *interval(window, "window"))[["alpha"]]
        .assign(alpha_t=alpha_t.variable)
        .assign_coords(t=alpha_t["t"].values)
    )
