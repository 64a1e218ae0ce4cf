"""Which numbers a report is about, and which estimator each is quoted from."""

import re
from dataclasses import dataclass

import xarray as xr

from latml.report.cells import Cell, cells_in, labels_asked, other_cells, target_cells
from latml.report.results import Results
from latml.results import combine

COMBINED = "combined"
MOST_CELLS = 16
LEARNING = ("crossfit", "p2", "p1")
_MAIN = {"charges": "g", "cp_phase": "alpha"}


@dataclass(frozen=True)
class Headline:
    """One number (estimator, replica) that gets a verdict."""

    label: str
    x: xr.DataArray


def leader(x: xr.DataArray | xr.Dataset) -> str:
    """The estimator to quote, if only one can be. It is chosen by kind, never by its error."""
    names, kinds = x["estimator"].values.tolist(), x["kind"].values.tolist()
    ranks = [*LEARNING, "ama", "matched_ratio", "direct", "labeled"]
    return min(
        zip(names, kinds, strict=True),
        key=lambda pair: (
            ranks.index(pair[1]) if pair[1] in ranks else len(ranks),
            pair[0] != pair[1],
        ),
    )[0]


def learns(x: xr.DataArray | xr.Dataset) -> bool:
    """Whether the estimator to quote has a model."""
    return x["kind"].sel(estimator=leader(x)).item() in LEARNING


def mixes(x: xr.DataArray | xr.Dataset) -> bool:
    """Whether `combine` has both a cross-fit and `labeled` to mix."""
    return {"crossfit", "labeled"} <= set(
        x["kind"].values.tolist()
    ) and "no_baseline" not in x.coords


def quoted(x: xr.DataArray) -> tuple[str, xr.DataArray]:
    """The number to publish, and the name of its estimator."""
    return (COMBINED, combine(x)) if mixes(x) else (leader(x), x.sel(estimator=leader(x)))


def main_variables(group: xr.Dataset) -> list[str]:
    """The variables of a derived quantity that are results, rather than curves or by-products."""
    if group.attrs["kind"] in _MAIN:
        return [_MAIN[group.attrs["kind"]]]
    curves = group.attrs["kind"] == "fit"
    return [str(name) for name in group if not (curves and str(name).endswith("_fit"))]


def cells_of_group(results: Results, name: str) -> list[Cell]:
    """The cells shown of one derived quantity."""
    group, at = results[name], labels_asked(results)
    return [c for key in main_variables(group) for c in cells_in(group[key], at, most=MOST_CELLS)]


def means(results: Results, cells: list[Cell]) -> list[Headline]:
    """Cells of the estimate itself."""
    return [Headline(cell.label(), cell.of(results.estimate[cell.name])) for cell in cells]


def headlines(results: Results) -> list[Headline]:
    """The derived quantities; failing any, the targets; failing any, all means."""
    found = []
    steps = ("ratio", "effective_mass")
    for name, group in sorted(
        results.physics.items(), key=lambda item: item[1].attrs["kind"] in steps
    ):
        prefix = "" if name == group.attrs["kind"] or name in group else f"{name}: "
        own = [
            Headline(prefix + c.label(), c.of(group[c.name])) for c in cells_of_group(results, name)
        ]
        if group.attrs["kind"] == "fit" and len(own) > 6:
            own = [each for each in own if re.search(r"_(E0|nn_0_0)\b", each.label)] or own
        found += own[:MOST_CELLS]
    targets, others = target_cells(results), other_cells(results)
    derived = [cell for cell in targets + others if cell.name in results.recipe.get("derived", ())]
    if found:
        return found + means(results, derived)
    return means(results, targets + [c for c in derived if c not in targets] if targets else others)
