"""How the final results came about: each step's figures and fit, then the error budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.physics import fit_summary
from latml.report import curves, fits
from latml.report.headlines import (
    headlines,
    leader,
    name_of,
    options_of,
    published,
    results_of_group,
)
from latml.report.page import Item, Listing, Table
from latml.report.results import Results
from latml.results import budget, errors
from latml.results.coordinates import is_bookkeeping
from latml.results.naming import own_coord
from latml.results.notation import written
from latml.results.origins import ENSEMBLE, origins_of

Step = Callable[[Results, str], Iterable[Item]]


def _definition(results: Results, name: str) -> Iterator[Item]:
    """An expression of the recipe, or a quantity of every ensemble, with its values."""
    group = results[name]
    expression = options_of(group).get("expression")
    caption = f"{name} = {expression}" if expression else f"{name} on each ensemble"
    if "t" in group.dims:
        yield caption
        return
    # Such as each ensemble's lattice spacing.
    keys = [k for k, x in group.coords.items() if x.dims == ("ensemble",) and x.dtype.kind == "f"]
    keys = [key for key in keys if not is_bookkeeping(key)]
    rows = []
    for cell in results_of_group(results, name):
        value = written(published(cell.of(group[cell.name])), split=True).item()
        coordinates = [f"{cell.of(group[key]).item():g}" for key in keys]
        rows.append([name_of(group, name, cell), *coordinates, value])
    yield Table(caption, ["", *keys, "value"], rows)


def _account(results: Results, name: str) -> Iterator[Item]:
    """What was fitted, and all of the fit's figures behind a click."""
    group = results[name].sel(estimator=leader(results[name]))
    models = options_of(group).get("models", {})
    forms = "".join(f"{key} = {form}. " for key, form in models.items() if isinstance(form, str))
    q = own_coord(group, "Q").values
    q = q[np.isfinite(q)]
    span = dict.fromkeys(f"{each:.2f}" for each in (q.min(), q.max())) if q.size else ["unknown"]
    yield f"{forms}Fitted: {own_coord(group, 'window').item()}. Q = {' to '.join(span)}."
    # Format 1 did not store all that a summary prints.
    if "evidence" in group.coords:
        yield Listing("The fit in full", fit_summary(group), folded=True)


# What is shown of each kind of derived quantity.
STEPS: dict[str, Sequence[Step]] = {
    "effective_mass": [curves.along_t],
    "gevp": [curves.along_t],
    "ratio": [curves.ratios],
    "charges": [curves.ground_state, curves.ratios, fits.stability, _account],
    "cp_phase": [curves.phases, fits.stability, _account],
    "fit": [fits.data_and_fit, fits.extrapolation, fits.stability, _account],
    "quantity": [_definition, curves.along_t],
}


def derivation(results: Results) -> Iterator[Item]:
    """Every derived quantity, in the order in which they were computed."""
    for name, group in results.physics.items():
        for step in STEPS[group.attrs["kind"]]:
            yield from step(results, name)


def error_budget(results: Results) -> Iterator[Table]:
    """The parts of each final result's error, where it has several."""
    found = {each.name: parts for each in headlines(results) if (parts := _parts(each.best))}
    if not found:
        return
    origins = list(dict.fromkeys(origin for parts in found.values() for origin in parts))
    origins.sort(key=lambda origin: origin == "total")
    rows = [[origin, *(parts.get(origin, "") for parts in found.values())] for origin in origins]
    note = "Each part of the error, and its share of the variance. The parts add in quadrature."
    yield Table("", ["origin", *found], rows, note)


def _parts(x: xr.DataArray) -> dict[str, str]:
    origins, whole = origins_of(x), errors(x).item()
    if len({origin.key for origin in origins}) < 2 or not whole > 0:
        return {}
    try:
        parts = budget(x).to_series()
    except LatmlError:
        return {}
    ensembles = {origin.label for origin in origins if origin.kind == ENSEMBLE}
    names = {"model": "choice of fit", "svd cut": "SVD cut"}
    names |= {
        name: f"statistics, {name}" if len(ensembles) > 1 else "statistics" for name in ensembles
    }
    # All to the last digit of the whole's two, so that the column reads as one.
    digits = 1 - int(np.floor(np.log10(whole)))
    form = f".{max(digits, 0)}f" if abs(digits) < 7 else ".1e"
    texts = {
        names.get(str(origin), str(origin)): f"{part:{form}} ({(part / whole) ** 2:.0%})"
        for origin, part in parts.items()
    }
    return texts | {"total": f"{whole:{form}}"}
