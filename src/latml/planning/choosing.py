"""`choice`."""

from typing import Any

import numpy as np
import xarray as xr

from latml.blas import one_thread
from latml.data.selection import Selection, cells_of
from latml.data.zeros import Zeros
from latml.errors import LatmlError
from latml.options import whole_number
from latml.planning.influence import Quantities, influence
from latml.planning.pilot import Pilot
from latml.planning.residuals import Residuals, Stage
from latml.planning.rule import Rule, checked_share


@one_thread()
def choice(
    pilot: xr.Dataset,
    quantities: Quantities,
    *,
    targets: Selection,
    inputs: Selection,
    share: float = 0.3,
    weights: str | None = None,
    zeros: Zeros = "refuse",
    seed: int = 0,
) -> Rule:
    """Learn on which rows to measure the `targets`, from cheap `inputs` that every row has.

    The rule favours the rows on which the predicted `quantities` are likely to miss most.

    - `pilot`: at least 30 configurations with everything measured, or a campaign so far.
    - `quantities`: what will be published, as for `plan`.
    - `targets`, `inputs`: a name, names, or `{name: {dim: labels}}`.
    - `share`: the share of the rows to measure.
    - `weights`: the variable of reweighting factors, which the rule then reads too.
    - `zeros`: as for `estimate`.

    >>> import latml
    >>> full = latml.example()[["c2pt", "c3pt"]]
    >>> ratio = lambda est: latml.ratio(est).sel(tau=6, t=3)
    >>> rule = choice(full.isel(config=slice(150)), ratio, targets="c3pt", inputs="c2pt")
    >>> round(float(rule.probability(full).mean()), 1)
    0.3
    >>> list(rule.apply(full))
    ['c2pt', 'c3pt', 'c3pt_probability']
    """
    share, seed = checked_share(share), whole_number(seed, "seed")
    data = Pilot.of(pilot, weights, zeros)
    hidden = cells_of(data.ensemble, targets, "targets")
    is_target = data.table.chosen(hidden) & data.live
    is_input = data.table.chosen(cells_of(data.ensemble, inputs, "inputs")) & data.live
    for option, chosen in (("targets", is_target), ("inputs", is_input)):
        if not chosen.any():
            raise LatmlError(f"{option} selects nothing that is measured")
    if (both := np.flatnonzero(is_target & is_input)).size:
        raise LatmlError(
            f"{data.table.describe(both, np.flatnonzero(data.live))} is both a target and an "
            "input, but a rule must decide before its targets are measured"
        )
    for name in hidden:
        if "source" in data.ensemble.dims and not data.table.fields[name].sourced:
            raise LatmlError(
                f"the target {name} has no sources, so it cannot be chosen row by row; "
                "average the inputs over their sources first"
            )
    found = influence(data, quantities, seed)
    if not is_target[found.needed].any():
        raise LatmlError("the quantities do not depend on the targets, so no row is better")
    stage = Stage.of(np.flatnonzero(is_input), found.needed[is_target[found.needed]])
    data = data.narrowed(np.union1d(found.needed, stage.inputs))
    labels = {name: _labels(cells) for name, cells in hidden.items()}
    return Residuals(data, found, seed).rule(stage, labels, share)


def _labels(cells: xr.DataArray) -> dict[str, list[Any]]:
    """The selected labels, along those dimensions that have others too."""
    along = {dim: cells.any(set(cells.dims) - {dim}).values for dim in cells.dims}
    return {
        str(dim): cells.get_index(dim)[chosen].tolist()
        for dim, chosen in along.items()
        if not chosen.all()
    }
