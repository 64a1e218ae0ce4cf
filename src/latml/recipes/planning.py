"""The plan for a recipe: its costs, its quantities, and its ensemble as the pilot."""

import json
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import xarray as xr

from latml.analysis.estimation import estimate
from latml.data.selection import cells_of
from latml.errors import LatmlError, listing
from latml.physics.costs import prices
from latml.planning import Plan, plan
from latml.recipes.context import Run
from latml.recipes.selections import selection
from latml.report.cells import Cell, other_cells, target_cells
from latml.report.headlines import cells_of_group, headlines, kinds_of, leader
from latml.report.results import Results
from latml.results.naming import own_coord

Derive = Callable[[Run], dict[str, xr.Dataset]]


def plan_of(run: Run, derive: Derive, pilot: xr.Dataset | None = None) -> Plan:
    """Plan for the quantities of `run.results`, which `derive` computes from an estimate.

    The `pilot` is by default the run's ensemble, or its first `plan.pilot` configurations.
    """
    options = asdict(run.recipe.plan)
    del options["quantities"]
    first = options.pop("pilot")
    options["inputs"] = selection(options["inputs"], "plan.inputs")
    if options["budget"] is None and options["error"] is None:
        options["budget"] = _direct_cost(run)
    options |= {key: getattr(run.recipe, key) for key in ("weights", "zeros", "seed")}
    # As for `cost`, an input without a price is free.
    free = dict.fromkeys(cells_of(run.ensemble, run.arguments["inputs"] or ()), 0)
    means = run.results.estimate
    if pilot is None and first is None and kinds_of(means)[leader(means)] != "direct":
        options["so_far"] = means.sel(estimator=[leader(means)])
    pilot = run.ensemble.isel(config=slice(first)) if pilot is None else pilot
    return plan(pilot, free | run.recipe.costs, planned_function(run, derive), **options)


def measured_directly(run: Run, derive: Derive) -> Run:
    """The run with plain means and their quantities as its results, which is all a plan needs."""
    results = Results(
        direct_means(run).assign_coords(run.recipe.coordinates), {}, run.recipe.table()
    )
    return replace(run, results=results.having(derive(replace(run, results=results))))


def direct_means(run: Run, **changes: Any) -> xr.Dataset:
    """The estimator `direct` on all that the run's ensemble has."""
    nothing = dict.fromkeys(["targets", "inputs", "labeled"])
    return run.call(estimate, estimators="direct", baselines=False, **nothing, **changes)


def planned_function(run: Run, derive: Derive) -> Callable[[xr.Dataset], dict[str, xr.DataArray]]:
    """The function from an estimate to the quantities that the recipe plans for."""
    cells = planned_cells(run.results, run.recipe.plan.quantities)

    def quantities(means: xr.Dataset) -> dict[str, xr.DataArray]:
        means = means.assign_coords(run.recipe.coordinates)
        derived = any(name for name, _ in cells.values())
        groups = derive(replace(run, results=Results(means))) if derived else {}
        return {
            label: cell.of((groups[name] if name else means)[cell.name])
            for label, (name, cell) in cells.items()
        }

    return quantities


def step(run: Run, derive: Derive) -> dict[str, xr.Dataset]:
    """The group `plan` of a run that has costs. If there can be none, it says why."""
    if not run.recipe.costs or "plan" in run.results.groups:
        return {}
    try:
        return {"plan": as_group(plan_of(run, derive))}
    except LatmlError as error:
        return {"plan": xr.Dataset(attrs={"verdict": f"No plan: {error}."})}


def as_group(found: Plan) -> xr.Dataset:
    """A plan as the results keep it."""
    texts = {"verdict": found.verdict, "steps": found.steps(), "notes": " ".join(found.notes)}
    return found.table.assign_attrs(texts)


def planned_cells(results: Results, wanted: list[str] | None) -> dict[str, tuple[str, Cell]]:
    """By label, the group and cell of each quantity; by default the report's final ones."""
    groups = results.physics
    if not groups and wanted is None and {"c2pt", "c3pt"} <= set(results.estimate):
        raise LatmlError(
            "say which quantity to plan for: [ratio] or [charges] in a recipe, with the part of a "
            "complex c3pt that holds the signal, or the quantity c3pt for the correlator itself"
        )
    cells = {
        _label(results, name, c): (name, c)
        for name in groups
        for c in cells_of_group(results, name)
    }
    cells = cells or {c.label(): ("", c) for c in target_cells(results) or other_cells(results)}
    if wanted is None:
        shown = {each.label for each in headlines(results)}
        steps = [
            name
            for name, group in groups.items()
            if group.attrs["kind"] in ("ratio", "effective_mass")
        ]
        final = {
            label: pair for label, pair in cells.items() if label in shown and pair[0] not in steps
        }
        return final or cells
    chosen: dict[str, tuple[str, Cell]] = {}
    for key in wanted:
        found = {
            label: (name, c)
            for label, (name, c) in cells.items()
            if key in (label, c.label(), name, c.name)
        }
        if not found:
            raise LatmlError(f"plan.quantities: {key!r} is none of {listing(cells, 20)}")
        chosen |= found
    return chosen


def _label(results: Results, name: str, cell: Cell) -> str:
    """Such as "g[gamma=A]", or "main: g[gamma=A]" if the fit has a name of its own."""
    plain = name == results[name].attrs["kind"] or name in results[name]
    return cell.label() if plain else f"{name}: {cell.label()}"


def _direct_cost(run: Run) -> float:
    """What it costs to measure everything on an ensemble of this size."""
    usage = json.loads(own_coord(run.results.estimate, "usage").values[0])
    paid = prices(run.recipe.costs, {name: own["by"] for name, own in usage.items()})
    per_config = sum(
        price.amount * run.ensemble[price.name].sizes.get("source", 1) for price in paid
    )
    return run.ensemble.sizes["config"] * (per_config + run.recipe.plan.config_cost)
