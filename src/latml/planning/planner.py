"""`plan`."""

from collections.abc import Callable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import xarray as xr

from latml.data.selection import Selection, cells_of
from latml.errors import LatmlError, listing
from latml.estimators.ama import sloppy_of
from latml.options import number, one_of, whole_number
from latml.planning.influence import Quantities, influence
from latml.planning.pilot import Pilot, Unit
from latml.planning.result import Measurement, Plan
from latml.planning.search import FEWEST_LABELED, Designs, Search
from latml.planning.variance import Variances

_LEAST_SAVING = 0.05
_ALL = slice(None)


def plan(
    pilot: xr.Dataset,
    costs: Mapping[str, Any],
    quantities: str | Callable[[xr.Dataset], Any] | Quantities,
    *,
    budget: float | None = None,
    error: float | Mapping[str, float] | None = None,
    config_cost: float = 0.0,
    inputs: Selection | None = None,
    max_configs: int | None = None,
    max_sources: int | None = None,
    seed: int = 0,
) -> Plan:
    """What to measure where, to get the most from a `budget` or to reach an `error` cheaply.

    `costs` are per source, as for `cost`, and `config_cost` is that of one more configuration.
    `quantities` is a function of an estimate that returns an array or `{name: array}`; or
    `{name: function}`; or the name of a variable.
    `error` is one absolute error for all their entries, or `{name or entry: error}`.

    `c2pt` (or else the cheapest variable) and all that costs nothing are measured on every row, and
    the plan chooses what else predicts. With `inputs`, just those are on every row, and predict.
    `max_sources` defaults to eight times the pilot's.

    >>> import latml
    >>> pilot = latml.synthetic(100, 4, correlation=0.99, taus=[8])
    >>> c3pt = lambda est: est.c3pt.sel(t=4, gamma="A")
    >>> plan(pilot, {"c2pt": 1, "c3pt": 10}, c3pt, budget=1e5, config_cost=5).predicts
    True
    """
    if (budget is None) == (error is None):
        raise LatmlError("a plan needs either a budget or a target error")
    if budget is not None and number(budget, "budget") <= 0:
        raise LatmlError(f"budget is {budget}; it must be positive")
    if number(config_cost, "config_cost") < 0:
        raise LatmlError("config_cost is negative")
    data = Pilot.of(pilot)
    units = data.units(costs)
    found = influence(data, units, _functions(quantities, data), whole_number(seed, "seed"))
    always = _always(units, data, None if inputs is None else cells_of(pilot, inputs, "inputs"))
    sources = data.values.shape[1]
    search = Search(
        units,
        found.needs,
        always,
        [inputs is None or each for each in always],
        Variances(data, units, found, seed),
        float(config_cost),
        np.inf if max_configs is None else whole_number(max_configs, "max_configs", FEWEST_LABELED),
        # One source cannot show how much more of them would help.
        1
        if sources == 1
        else 8 * sources
        if max_sources is None
        else whole_number(max_sources, "max_sources", 1),
        budget,
        None if error is None else _errors(error, found.names),
    )
    direct = search.designs(search.simple(0))
    if not search.cost(direct).all():
        raise LatmlError("costs sum to zero")
    direct_loss, best_direct = search.cheapest(direct)
    candidates = search.designs(search.best_tiers())
    loss, best = search.cheapest(candidates)
    if not np.isfinite(min(loss, direct_loss)):
        raise _impossible(search, direct)
    paper = search.designs(search.simple(1))
    paper = search.cheapest(paper[np.isclose(paper.shares[:, -1], 0.3 if any(paper.tiers) else 1)])[
        1
    ]
    compared = _compared(
        search, {"prediction": best, "direct": best_direct, "30 %": paper}, found.names
    )
    ratio = compared["relative_cost"].sel(design="prediction").values
    predicts = any(best.tiers) and (
        not np.isfinite(direct_loss) or bool(ratio[0] < 1 - max(_LEAST_SAVING, ratio[1]))
    )
    chosen = best if predicts else best_direct
    notes = [data.note]
    if unpriced := sorted(set(data.table.fields) - set(costs)):
        notes.append(f"Left out, for having no cost: {listing(unpriced)}.")
    if not config_cost and max_configs is None and sources > 1:
        notes.append(
            "Configurations cost nothing here, which favours few sources; set config_cost."
        )
    if (
        search.errors is not None
        and (compared["error"][:2, 0] < 0.9 * search.errors).all("quantity").any()
    ):
        notes.append("The smallest possible design beats the target, so errors are not equal.")
    if (block := search.variances.resampling).block >= len(block.chains) // 6:
        notes.append(
            "The pilot is short for its autocorrelation, so errors may be larger than predicted."
        )
    measurements = tuple(
        Measurement(
            unit.price, unit.sourced, float(chosen.shares[0, tier]), int(chosen.sources[0, tier])
        )
        for unit, tier in zip(units, chosen.tiers, strict=True)
        if tier is not None
    )
    taken = {each.price.name for each in measurements}
    if any(sloppy_of(name, taken) for name in taken):
        notes.append("The saving includes that of all-mode averaging, which needs no model.")
    table = compared.assign(
        value=("quantity", found.values), **_curve(search, candidates, direct_loss)
    )
    return Plan(
        predicts,
        int(search.configs(chosen)[0]),
        int(chosen.sources[0, 0]),
        measurements,
        table,
        tuple(notes),
    )


def _functions(quantities: Any, pilot: Pilot) -> Quantities:
    if isinstance(quantities, str):
        one_of(quantities, pilot.table.fields, "quantities")
        return {quantities: itemgetter(quantities)}
    functions = {"quantity": quantities} if callable(quantities) else quantities
    if (
        not isinstance(functions, Mapping)
        or not functions
        or not all(map(callable, functions.values()))
    ):
        raise LatmlError(
            "quantities must be a function of an estimate, {name: function}, or a variable's name"
        )
    return functions


def _always(units: list[Unit], pilot: Pilot, inputs: dict[str, xr.DataArray] | None) -> list[bool]:
    """Whether each unit is measured on every row in any design."""
    names = [unit.price.name for unit in units]
    if inputs is not None:
        if unpriced := [name for name in inputs if name not in names]:
            raise LatmlError(f"costs has no entry for the input {listing(unpriced)}")
        chosen = pilot.table.chosen(inputs)
        return [bool(chosen[unit.columns].any()) for unit in units]
    totals = {
        name: sum(unit.price.amount for unit in units if unit.price.name == name) for name in names
    }
    cheap = "c2pt" if "c2pt" in totals else min(totals, key=lambda name: totals[name])
    return [unit.price.name == cheap or unit.price.amount == 0 for unit in units]


def _errors(error: Any, names: list[str]) -> np.ndarray:
    given = error if isinstance(error, Mapping) else dict.fromkeys(names, error)
    wholes = [name.partition("[")[0] for name in names]
    for key, value in given.items():
        one_of(key, dict.fromkeys(wholes + names), "a quantity in error")
        if number(value, "error") <= 0:
            raise LatmlError(f"error is {value}; it must be positive")
    if not given:
        raise LatmlError("error is empty")
    return np.array(
        [
            given.get(name, given.get(whole, np.inf))
            for name, whole in zip(names, wholes, strict=True)
        ]
    )


def _impossible(search: Search, direct: Designs) -> LatmlError:
    if search.errors is None:
        return LatmlError(
            f"the budget of {search.budget:g} is too small: measuring {FEWEST_LABELED} "
            "configurations, the fewest that give an honest error, costs "
            f"{FEWEST_LABELED * search.cost(direct).min():g}"
        )
    needed = (search.variance(direct)[:, 0] * (search.variances.unit / search.errors) ** 2).max(
        axis=1
    )
    return LatmlError(
        f"the target error is out of reach with {search.most_configs:g} configurations: even with "
        f"{search.most_sources} sources it takes {np.ceil(needed.min()):g}"
    )


def _compared(search: Search, designs: dict[str, Designs], names: list[str]) -> xr.Dataset:
    """Each design's size, errors and cost, with the uncertainty that the pilot leaves."""
    configs = np.array([search.configs(each)[0] for each in designs.values()])
    variances = (
        np.stack([search.variance(each, _ALL)[0] for each in designs.values()])
        / configs[:, None, None]
    )
    errors = np.sqrt(np.maximum(variances, 1e-300)) * search.variances.unit
    spent = configs * [search.cost(each)[0] for each in designs.values()]
    # What it would take to reach the predicted errors, if a replica of the pilot were the truth.
    if search.errors is None:
        level = np.exp(2 * np.log(errors).mean(axis=2))
    else:
        level = ((errors / search.errors) ** 2).max(axis=2)
    costs = spent[:, None] * level / level[:, :1]
    effort = costs * level[:, :1] if search.errors is None else costs

    def with_uncertainty(x: np.ndarray) -> np.ndarray:
        return np.stack([x[:, 0], x[:, 1:].std(axis=1)], axis=1)

    return xr.Dataset(
        {
            "configs": ("design", configs),
            "sources": ("design", [int(each.sources[0, 0]) for each in designs.values()]),
            "error": (("design", "statistic", "quantity"), with_uncertainty(errors)),
            "cost": (("design", "statistic"), with_uncertainty(costs)),
            "relative_cost": (("design", "statistic"), with_uncertainty(effort / effort[1])),
        },
        {
            name: np.array(labels, dtype=object)
            for name, labels in {
                "design": list(designs),
                "statistic": ["value", "error"],
                "quantity": names,
            }.items()
        },
    )


def _curve(search: Search, designs: Designs, direct_loss: float) -> dict[str, Any]:
    """The least relative cost for each share of the rows in the last tier, by how it is taken."""
    shares = (designs.shares[:, -1] * designs.sources[:, -1] / designs.sources[:, 0]).round(4)
    by_source = designs.shares[:, -1] == designs.shares[:, max(designs.shares.shape[1] - 2, 0)]
    bins = (
        np.exp(np.log(np.maximum(shares, 1e-4)).round(1)) if designs.shares.shape[1] > 2 else shares
    )
    labels, which = np.unique(np.r_[bins, 1], return_inverse=True)
    curve = np.full((2, len(labels)), np.inf)
    np.minimum.at(curve, (by_source.astype(int), which[:-1]), search.loss(designs))
    curve[:, -1] = direct_loss
    coords = {"by": np.array(["configuration", "source"], dtype=object), "share": labels}
    with np.errstate(invalid="ignore"):
        return {
            "curve": xr.DataArray(np.where(np.isfinite(curve), curve / direct_loss, np.nan), coords)
        }
