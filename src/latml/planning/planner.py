"""`plan`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from latml.blas import one_thread
from latml.data.selection import Selection, cells_of
from latml.data.zeros import Zeros
from latml.errors import LatmlError, listing
from latml.estimators.ama import sloppy_of
from latml.options import number, one_of, whole_number
from latml.planning.comparison import compared, curve
from latml.planning.influence import Influence, Quantities, influence
from latml.planning.pilot import Pilot
from latml.planning.residuals import Residuals
from latml.planning.result import Measurement, Plan
from latml.planning.rule import Rule
from latml.planning.search import FEWEST_LABELED, Designs, Search, source_counts
from latml.planning.tiers import Tiering
from latml.planning.units import Needs, units_of
from latml.planning.variance import SHARES, Variances

# A more involved design must save this much to be worth its trouble.
_LEAST_SAVING = 0.05
_PAPERS_SHARE = 0.3


@one_thread()
def plan(
    pilot: xr.Dataset,
    costs: Mapping[str, Any],
    quantities: Quantities,
    *,
    budget: float | None = None,
    error: float | Mapping[str, float] | None = None,
    choose: bool = False,
    config_cost: float = 0.0,
    inputs: Selection | None = None,
    needs: Needs | None = None,
    weights: str | None = None,
    zeros: Zeros = "refuse",
    max_configs: int | None = None,
    max_sources: int | None = None,
    sources: int | None = None,
    seed: int = 0,
    so_far: xr.Dataset | None = None,
) -> Plan:
    """What to measure where, to get the most from a `budget` or to reach an `error` cheaply.

    - `pilot`: at least 30 configurations with everything measured, or a campaign so far.
    - `costs`: per source, as for `cost`. `config_cost` is that of one more configuration.
    - `quantities`: a function of an estimate that returns an array or `{name: array}`; or
      `{name: function}`; or the name of a variable.
    - `error`: one absolute error for all their entries, or `{name or entry: error}`.
    - `choose`: let rules draw the expensive rows, as `choice` does, if that saves enough.
    - `inputs`: measure these on every row, and predict from them alone.
    - `needs`: `{name: names}`, the variables whose solves a variable uses. By default that is the
      `c2pt` of its own precision. What costs nothing is measured wherever those are.
    - `weights`, `zeros`: as for `estimate`.
    - `max_configs`, `max_sources`: what there is; by default up to 8 times the pilot's sources.
      `sources` fixes their number.
    - `so_far`: for a campaign, its estimate by one estimator. The plan is then for fits that weigh
      their points as they do in that estimate.

    >>> import latml
    >>> pilot = latml.synthetic(100, 4, correlation=0.99, taus=[8])
    >>> c3pt = lambda est: est.c3pt.sel(t=4, gamma="A")
    >>> plan(pilot, {"c2pt": 1, "c3pt": 10}, c3pt, budget=1e5, config_cost=5).predicts
    True
    """
    check_aim(budget, error, config_cost)
    seed = whole_number(seed, "seed")
    most_configs = (
        np.inf if max_configs is None else whole_number(max_configs, "max_configs", FEWEST_LABELED)
    )
    data = Pilot.of(pilot, weights, zeros)
    counts = _source_counts(data, sources, max_sources)
    found = influence(data, quantities, seed, so_far)
    data = data.narrowed(found.needed)
    targets = target_errors(error, found.names, found.floor)
    search = Search(
        _tiering(data, found, costs, needs, inputs),
        Variances(Residuals(data, found, seed), seed),
        float(config_cost),
        most_configs,
        counts,
        budget,
        None if error is None else np.sqrt(targets**2 - found.floor**2),
    )
    designs, table = _searched(search)
    name = _recommended(table, designs, choose)
    if not np.isfinite(table["configs"].sel(design=name)):
        raise _impossible(search)
    measurements = _measurements(search, designs[name])
    return Plan(
        name,
        int(table["configs"].sel(design=name)),
        int(designs[name].sources[0, 0]),
        measurements,
        table.assign(target=("quantity", targets)),
        tuple(_notes(search, measurements, table.sel(design=name))),
        _rules(search, designs[name], measurements),
        float(config_cost),
        weights,
        _recommended(table, designs, choose=True) == "choosing",
    )


def check_aim(budget: Any, error: Any, config_cost: Any) -> None:
    """Refuse an aim that makes no sense."""
    if (budget is None) == (error is None):
        raise LatmlError("a plan needs either a budget or a target error")
    if budget is not None and number(budget, "budget") <= 0:
        raise LatmlError(f"budget is {budget}; it must be positive")
    if number(config_cost, "config_cost") < 0:
        raise LatmlError("config_cost is negative")


def _source_counts(pilot: Pilot, sources: int | None, max_sources: int | None) -> list[int]:
    most = 8 * pilot.sources if max_sources is None else whole_number(max_sources, "max_sources", 1)
    if sources is None:
        return source_counts(most if pilot.sources > 1 else 1)
    if whole_number(sources, "sources", 1) > 1 and pilot.sources == 1:
        raise LatmlError(f"a pilot with one source cannot show what {sources} of them would gain")
    if max_sources is not None and sources > most:
        raise LatmlError(f"sources is {sources}, which is above max_sources, {most}")
    return [sources]


def target_errors(error: Any, names: list[str], floors: np.ndarray) -> np.ndarray:
    """The error to reach on each entry, or infinity."""
    if error is None:
        return np.full(len(names), np.inf)
    given = error if isinstance(error, Mapping) else dict.fromkeys(names, error)
    if not given:
        raise LatmlError("error is empty")
    # From the most to the least specific: "fit: g[gamma=A]", "fit: g", "g[gamma=A]" and "g".
    aliases = [
        [short for full in (name, name.split(": ")[-1]) for short in (full, full.partition("[")[0])]
        for name in names
    ]
    for key, value in given.items():
        one_of(key, dict.fromkeys(name for own in aliases for name in own), "a quantity in error")
        if number(value, "error") <= 0:
            raise LatmlError(f"error is {value}; it must be positive")
    targets = np.array([next((given[k] for k in own if k in given), np.inf) for own in aliases])
    for name, target, floor in zip(names, targets, floors, strict=True):
        if target <= floor:
            raise LatmlError(
                f"no plan brings the error of {name} to {target:g}: on this pilot, constants and "
                f"priors alone give it {floor:.2g}. Ask for more than that. A constant's part "
                "stays, so plan without it. A prior's part may fall once more data fix the fit, "
                "which a pilot cannot foresee, so lower the target as they arrive"
            )
    return targets


def _tiering(
    pilot: Pilot,
    found: Influence,
    costs: Mapping[str, Any],
    needs: Needs | None,
    inputs: Selection | None,
) -> Tiering:
    units = units_of(pilot, costs, needs)
    priced = {unit.name for unit in units} | {pilot.weights}
    for field in pilot.table.fields_of(found.needed):
        if field.name not in priced:
            raise LatmlError(
                f"costs has no entry for {field.name!r}, on which the quantities depend"
            )
    if inputs is None:
        return Tiering(units, found.needed, None)
    cells = cells_of(pilot.ensemble, inputs, "inputs")
    if unpriced := [name for name in cells if name not in priced]:
        raise LatmlError(f"costs has no entry for the input {listing(unpriced)}")
    chosen = pilot.table.chosen(cells)
    named = frozenset(n for n, unit in enumerate(units) if chosen[unit.columns].any())
    return Tiering(units, found.needed, named)


def _searched(search: Search) -> tuple[dict[str, Designs], xr.Dataset]:
    """The best design of each kind, and their table. The direct one stands in for any absent."""
    direct = search.even(search.tiering.direct())
    if not search.cost(direct).all():
        raise LatmlError("costs sum to zero")
    direct_loss, best_direct = search.cheapest(direct)
    even, drawn = search.best(drawn=False), search.best(drawn=True)
    plain = search.even(search.tiering.plain())
    papers = np.isclose(plain.shares[:, -1], _PAPERS_SHARE)
    designs = {
        "prediction": search.cheapest(even or direct)[1],
        "direct": best_direct,
        "30 %": search.cheapest(plain[papers] if papers.any() else direct)[1],
        "choosing": search.cheapest(drawn or direct)[1],
    }
    candidates = [each for each in (even, drawn) if each is not None]
    return designs, compared(search, designs).assign(curve=curve(search, candidates, direct_loss))


def _recommended(table: xr.Dataset, designs: dict[str, Designs], choose: bool) -> str:
    """The simplest design, unless another saves enough and surely beats measuring directly."""
    name = "direct"
    for other in ["prediction", "choosing"][: 1 + choose]:
        ratio = float(table["relative_cost"].sel(design=other, statistic="value"))
        high = float(table["relative_cost_interval"].sel(design=other, bound="high"))
        # The geometric middle between the value and the interval's end is about one error above it.
        surely_saves = ratio * high < 1
        so_far = float(table["relative_cost"].sel(design=name, statistic="value"))
        if not np.isfinite(table["configs"].sel(design=name)):
            name = other if any(designs[other].tiers) else name
        elif ratio < (1 - _LEAST_SAVING) * so_far and surely_saves:
            name = other
    return name


def _impossible(search: Search) -> LatmlError:
    direct = search.even(search.tiering.direct())
    if search.errors is None:
        return LatmlError(
            f"the budget of {search.budget:g} is too small: measuring {FEWEST_LABELED} "
            "configurations, the fewest that give an honest error, costs "
            f"{FEWEST_LABELED * search.cost(direct).min():g}"
        )
    return LatmlError(
        f"the target error is out of reach with {search.most_configs:g} configurations: even with "
        f"{search.sources[-1]} sources it takes {search.needed_configs(direct).min():g}. Raise "
        "the target or max_configs, or plan for a budget"
    )


def _measurements(search: Search, design: Designs) -> tuple[Measurement, ...]:
    shares, sources = design.shares[0].tolist(), design.sources[0].astype(int).tolist()
    return tuple(
        Measurement(unit.price, unit.sourced, shares[tier], sources[tier], tier)
        for unit, tier in zip(search.tiering.units, design.tiers, strict=True)
        if tier is not None
    )


def _rules(
    search: Search, design: Designs, measurements: tuple[Measurement, ...]
) -> tuple[Rule, ...]:
    if design.aims is None:
        return ()
    residuals, rules = search.variances.residuals, []
    for tier, stage in enumerate(search.tiering.stages(design.tiers), 1):
        targets: dict[str, dict[str, list[Any]]] = {}
        for name, dim, label, _ in (each.price for each in measurements if each.tier == tier):
            where = targets.setdefault(name, {})
            if dim is not None:
                labels = residuals.pilot.table.indexes[dim].tolist()
                where.setdefault(dim, []).extend(each for each in labels if str(each) == label)
        rules.append(residuals.rule(stage, targets, float(SHARES[design.aims[0, tier - 1]])))
    return tuple(rules)


def _notes(
    search: Search, measurements: tuple[Measurement, ...], expected: xr.Dataset
) -> Iterator[str]:
    pilot = search.variances.pilot
    yield pilot.note
    priced = {unit.name for unit in search.tiering.units} | {pilot.weights}
    if unpriced := sorted(set(pilot.table.fields) - priced):
        yield f"Left out, for having no cost: {listing(unpriced)}."
    if not search.config_cost and np.isinf(search.most_configs) and len(search.sources) > 1:
        yield "Configurations cost nothing here, which favours few sources; set config_cost."
    statistical = np.sqrt(expected["variance"] / expected["configs"])
    if search.errors is not None and (statistical < 0.9 * search.errors).all():
        yield "The smallest possible design beats the target, so errors are not equal."
    if expected["floor"].any():
        yield (
            "The errors include a floor from constants and priors, which is taken not to shrink. "
            "Costs are compared at equal statistical error."
        )
    if search.variances.block.too_short:
        yield "The pilot is short for its autocorrelation, so errors may be larger than predicted."
    taken = {each.price.name for each in measurements}
    if any(sloppy_of(name, taken) for name in taken):
        yield "The saving includes that of all-mode averaging, which needs no model."
