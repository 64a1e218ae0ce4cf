"""Which numbers a report is about, what each is called, and which estimator it is quoted from."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import xarray as xr

from latml.physics.phases import OPERATORS
from latml.physics.quality import QUALITY, is_fit
from latml.report.cells import Cell, cells_in, labels_asked, other_cells, target_cells
from latml.report.results import Results
from latml.results import combine
from latml.results.naming import own_among, own_name

COMBINED = "combined"
MOST_CELLS = 16
LEARNING = ("crossfit", "p2", "p1")
_MAIN = {"charges": "g", "cp_phase": "alpha", "gevp": "energy"}
# These are steps on the way, and are results only where a recipe asks for nothing else.
_STEPS = ("ratio", "effective_mass")
_SYMBOLS = {"ratio": "C3/C2", "effective_mass": "m_eff", "cp_phase": "α", "gevp": "E"}
# Of a fit with more parameters than this, only the ground state's are results.
_FEW_PARAMETERS = 6


@dataclass(frozen=True)
class Headline:
    """One final number `x` (estimator, replica): a `cell` of the `group`, or of the estimate.

    `name` is what a physicist calls it, such as "g_A".
    """

    name: str
    group: str
    cell: Cell
    x: xr.DataArray

    @property
    def label(self) -> str:
        """Its key in a recipe: "g[gamma=A]", or "NAME: g[gamma=A]" of a fit with its own name."""
        plain = self.group in ("", self.cell.name, *_MAIN, "fit")
        return self.cell.label() if plain else f"{self.group}: {self.cell.label()}"

    @cached_property
    def best(self) -> xr.DataArray:
        """The number to publish, with its replicas."""
        return published(self.x)


def leader(x: xr.DataArray | xr.Dataset) -> str:
    """The estimator to quote, if only one can be. It is chosen by kind, never by its error."""
    ranks = [*LEARNING, "ama", "matched_ratio", "direct", "labeled"]
    return min(
        kinds_of(x).items(),
        key=lambda pair: (
            ranks.index(pair[1]) if pair[1] in ranks else len(ranks),
            pair[0] != pair[1],
        ),
    )[0]


def kinds_of(x: xr.DataArray | xr.Dataset) -> dict[str, str]:
    """Each estimator's kind, by its name."""
    names, kinds = (x.coords.variables[key].values for key in ("estimator", own_name(x, "kind")))
    return dict(zip(names, kinds, strict=True))


def mixes(x: xr.DataArray | xr.Dataset) -> bool:
    """Whether `combine` has both a cross-fit and `labeled` to mix."""
    return {"crossfit", "labeled"} <= set(kinds_of(x).values()) and own_name(
        x, "no_baseline"
    ) not in x.coords


def quoted_name(x: xr.DataArray | xr.Dataset) -> str:
    """The name of the estimator that `published` takes."""
    return COMBINED if mixes(x) else leader(x)


def published(x: xr.DataArray) -> xr.DataArray:
    """The numbers to publish, without the dimension `estimator`."""
    return combine(x) if mixes(x) else x.sel(estimator=leader(x))


def with_estimator(results: Results) -> Results:
    """Results of several ensembles have no dimension `estimator`; give them one of length 1."""
    if not results.ensembles:
        return results
    own = {"kind": COMBINED, "biased": False}
    coords = {key: ("estimator", [value]) for key, value in own.items()}
    groups = {}
    for path, group in results.groups.items():
        if "replica" in group.dims and "estimator" not in group.dims:
            group = group.drop_vars(["estimator", *own], errors="ignore")
            figures = own_among(group, QUALITY) if is_fit(group) else set()
            quality = [key for key in group.coords if key in figures]
            group = group.reset_coords(quality).expand_dims(estimator=[COMBINED])
            group = group.set_coords(quality).assign_coords(coords)
        groups[path] = group
    return replace(results, groups=groups)


def main_variables(group: xr.Dataset) -> list[str]:
    """The variables of a derived quantity that are results, rather than curves or by-products."""
    if group.attrs["kind"] in _MAIN:
        return [_MAIN[group.attrs["kind"]]]
    names = [str(name) for name in group]
    if group.attrs["kind"] == "fit":
        return [n for n in names if not n.endswith("_fit") and "scan" not in group[n].dims]
    return names


def options_of(group: xr.Dataset) -> dict[str, Any]:
    """What the recipe said of a derived quantity."""
    return json.loads(group.attrs["options"])


def point_of(group: xr.Dataset) -> str:
    """The point to which a fit extrapolates, as in "a = 0, mpi = 0.135"."""
    return ", ".join(f"{key} = {value:g}" for key, value in options_of(group).get("at", {}).items())


def cells_of_group(results: Results, name: str, variable: str = "") -> list[Cell]:
    """The cells shown of one derived quantity, or of one of its variables."""
    group, at = results[name], labels_asked(results)
    names = [variable] if variable else main_variables(group)
    return [cell for key in names for cell in cells_in(group[key], at, most=MOST_CELLS)]


def results_of_group(results: Results, name: str) -> list[Cell]:
    """Those of `cells_of_group` that a reader wants first."""
    cells = cells_of_group(results, name)
    if "at" in options_of(results[name]):
        cells = [cell for cell in cells if cell.name.endswith("_at")]
    elif results[name].attrs["kind"] == "fit" and len(cells) > _FEW_PARAMETERS:
        cells = [cell for cell in cells if re.search(r"_(E0|nn_0_0)$", cell.name)] or cells
    return cells[:MOST_CELLS]


def sources(results: Results, name: str) -> set[str]:
    """The derived quantities and variables that `name` was computed from, at any remove."""
    if name not in results.physics:
        return set(re.findall(r"\w+", results.recipe.get("derived", {}).get(name, ""))) - {name}
    kind, options = results[name].attrs["kind"], options_of(results[name])
    if kind == "quantity":
        used = set(re.findall(r"(?<![.\w])\w+", options.get("expression", "")))
    elif kind == "fit":
        used = {*options["models"], *(key.partition(".")[0] for key in options["models"])}
    else:
        used = {options.get("two_point", "c2pt"), str(options.get("sink"))}
        if kind in ("ratio", "charges"):
            used.add(options.get("three_point", "c3pt"))
        if kind == "cp_phase":
            used.update(options.get("operators", OPERATORS).values())
    # A quantity can use only those before it; a later one of the same name is something else.
    order = list(results.physics)
    used -= set(order[order.index(name) :])
    return used.union(*(sources(results, each) for each in used))


def headlines(results: Results) -> list[Headline]:
    """The results that the recipe marks as final, or else those that nothing else is made from."""
    final = results.recipe.get("final") or ()
    names = final if isinstance(final, Mapping) else dict.fromkeys(final, "")
    if names:
        return [each for key, name in names.items() for each in _of(results, key, name)]
    groups = results.physics
    used = set().union(*(sources(results, name) for name in groups))
    ends = [name for name in groups if name not in used]
    ends = [name for name in ends if groups[name].attrs["kind"] not in _STEPS] or ends
    found = [each for name in ends for each in _of(results, name)]
    derived = [name for name in results.recipe.get("derived", ()) if name not in used]
    if found and not derived:
        return found
    targets, others = target_cells(results), other_cells(results)
    if found or targets:
        means = [c for c in targets + others if c.name in derived or (c in targets and not found)]
    else:
        means = others
    return found + [_mean(results, cell) for cell in means]


def _of(results: Results, key: str, title: str = "") -> list[Headline]:
    """The numbers of "group", of "group.variable", or of a variable of the estimate."""
    name, _, variable = key.partition(".")
    if name not in results.physics:
        cells = cells_in(results.estimate[key], labels_asked(results), most=MOST_CELLS)
        return [_mean(results, cell, title) for cell in cells]
    group = results[name]
    cells = cells_of_group(results, name, variable) if variable else results_of_group(results, name)
    return [
        Headline(name_of(group, name, cell, title), name, cell, cell.of(group[cell.name]))
        for cell in cells
    ]


def _mean(results: Results, cell: Cell, title: str = "") -> Headline:
    return Headline(cell.title(title), "", cell, cell.of(results.estimate[cell.name]))


def name_of(group: xr.Dataset, name: str, cell: Cell, title: str = "") -> str:
    """A cell of the derived quantity `name` in a physicist's words, unless it has a `title`."""
    kind = group.attrs["kind"]
    if title or kind == "quantity":
        return cell.title(title)
    if cell.name.endswith("_at") and (point := point_of(group)):
        return cell.title(f"{cell.name.removesuffix('_at')} at {point}")
    own = [name] * (name != kind)
    if kind == "charges" and cell.name == "g":
        if "gamma" not in cell.where:
            return cell.title("g", ["bare", *own])
        return cell.without("gamma").title(f"g_{cell.where['gamma']}", ["bare", *own])
    if kind == "fit" and (found := re.fullmatch(r"(.+)_(E0|nn_0_0)", cell.name)):
        if found[2] == "E0":
            return cell.title("E_0", [found[1], *own])
        return cell.title(f"⟨0|{found[1]}|0⟩", own)
    is_main = kind in _SYMBOLS and cell.name in main_variables(group)
    return cell.title(_SYMBOLS[kind] if is_main else "", own)
