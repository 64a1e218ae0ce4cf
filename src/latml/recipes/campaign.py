"""`next_round`: where a recipe's campaign stands, and what to measure now."""

import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latml.analysis.estimation import estimate
from latml.data.coverage import INVENTED
from latml.data.orders import Unit
from latml.data.rounds import recorded
from latml.data.selection import cells_of
from latml.data.store import Stored
from latml.errors import LatmlError, LatmlWarning, listing
from latml.options import number
from latml.physics.costs import prices
from latml.planning.campaign import history, lists, pacing
from latml.planning.campaign.deciding import Week
from latml.planning.campaign.ledger import Ledger
from latml.planning.campaign.status import Round
from latml.planning.result import Plan
from latml.planning.units import free_pions
from latml.progress import Reporter, reporting
from latml.recipes.context import Run
from latml.recipes.pipeline import quantities
from latml.recipes.planning import plan_of, planned_cells
from latml.recipes.reading import load
from latml.recipes.schema import Recipe
from latml.recipes.selections import selection
from latml.report.headlines import published
from latml.report.results import Results
from latml.results import errors, format_value

Location = str | os.PathLike[str]


def next_round(
    recipe: Recipe | Location,
    *,
    budget: float | None = None,
    configs: Any = None,
    give_up: pd.DataFrame | Location | None = None,
    withdraw: bool = False,
) -> Round:
    """Say where a campaign stands, list the rows to measure now, and record them in its store.

    The recipe needs `[costs]`, and under `[plan]` the target `error` or the whole `budget`.

    - `budget`: the most that this round may cost.
    - `configs`: the configurations that there are to measure on, as for `latml import`. By
      default each chain goes on by its usual step.
    - `give_up`: some of the `outstanding` rows that will never arrive, as a table or a CSV file.
    - `withdraw`: take back the last round, of which nothing has arrived, and decide it again.

    Until more measurements arrive, asking again gives the same rows.

    >>> import latml, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pilot = latml.synthetic(40, 2, taus=[4], gammas=["A"]).sel(t=[2])
    ...     latml.write_ensemble(pilot, store := f"{folder}/pilot.zarr")
    ...     plan = {"error": 1e-4, "quantities": ["c3pt"]}
    ...     recipe = {"ensemble": store, "costs": {"c2pt": 1, "c3pt": 9}, "plan": plan}
    ...     asked = next_round(latml.recipes.parse(recipe), budget=100)
    >>> asked.done, int(asked.rows.config.min())
    (False, 40)
    """
    recipe = recipe if isinstance(recipe, Recipe) else load(recipe)
    _check(recipe, budget)
    store = Stored.at(recipe.ensemble)
    ledger = _ledger(recipe, store.ensemble())
    if give_up is not None:
        rows = give_up if isinstance(give_up, pd.DataFrame) else lists.read_list(Path(give_up))
        lists.give_up(ledger, rows)
    if withdraw:
        if not _untouched(ledger):
            raise LatmlError("a round can be withdrawn only until more measurements arrive")
        ledger.withdraw()
    run = _estimated(Run.of(_with_sources(recipe, ledger.ensemble), raw=ledger.with_record()))
    week = Week(ledger, _plan(run), run.ensemble, partial(_stored_units, recipe))
    standing = _standing(run, week)
    finish = _finish(run, week, standing)

    repeated, weekly, left = _untouched(ledger), budget or np.inf, _budget_left(recipe, ledger)
    if not repeated:
        limits = {"offered": configs, "most": recipe.plan.max_configs, "seed": recipe.seed}
        week.ask(finish, min(weekly, left), **limits)
    answer = _answer(week, standing, finish, repeated=repeated, last_money=left < weekly)
    if repeated and answer.cost > weekly:
        raise LatmlError(
            f"round {answer.number} is listed already, at a cost of {answer.cost:,.0f}; if none "
            "of it is running, --withdraw (withdraw=True) decides it again for this budget"
        )
    record = ledger.record().assign_attrs(history.extended(ledger.ensemble, answer.spent, standing))
    if not ledger.holds(record):
        store.assign(record)
    return answer


def _check(recipe: Recipe, budget: float | None) -> None:
    if not recipe.costs:
        raise LatmlError("a campaign needs the unit costs of its measurements: [costs] in a recipe")
    if (recipe.plan.error is None) == (recipe.plan.budget is None):
        raise LatmlError("a campaign needs either a target `error` or a `budget`, under [plan]")
    if recipe.labeled is not None:
        raise LatmlError("`labeled` hides measurements, to try a method; a campaign has none")
    if budget is not None and number(budget, "budget") <= 0:
        raise LatmlError(f"budget is {budget}; it must be positive")


def _ledger(recipe: Recipe, raw: xr.Dataset) -> Ledger:
    """The store's record, with what was measured on some rows only entered as round 0."""
    if raw.attrs.get(INVENTED):
        raise LatmlError("a campaign needs configuration numbers; import the store with --configs")
    record = [f"{name}_{part}" for name in recorded(raw) for part in ("round", "request")]
    prepared = recipe.preparation.apply(raw.drop_vars(record))
    labels = {
        str(name): {str(dim): list(map(str, x.get_index(dim))) for dim in x.dims[1:]}
        for name, x in prepared.data_vars.items()
    }
    inputs = [selection(each, "inputs") or () for each in (recipe.inputs, recipe.plan.inputs)]
    free = {name: 0 for each in inputs for name in cells_of(prepared, each)}
    free |= dict.fromkeys(free_pions(labels, recipe.costs), 0)
    if recipe.weights in labels:
        free[recipe.weights] = 0
    unit_prices: dict[Unit, float] = {}
    for name, dim, label, amount in prices(free | recipe.costs, labels):
        units = _stored_units(recipe, Unit(name, dim, label))
        unit_prices |= dict.fromkeys(units, amount / len(units))
    for name, dim, label in unit_prices:
        if dim is not None and label not in set(map(str, raw[name].get_index(dim))):
            raise LatmlError(
                f"costs.{name}: the store has no {dim} = {label} that a job could measure"
            )
    ledger = Ledger(raw, unit_prices, recipe.plan.config_cost, recipe.weights)
    ledger.adopt(ledger.with_gaps(), raw.get_index("config").isin(prepared.get_index("config")))
    return ledger


def _stored_units(recipe: Recipe, unit: Unit) -> list[Unit]:
    """A variable that `[prepare]` sums from others is measured by measuring those."""
    return [unit._replace(name=str(n)) for n in recipe.prepare.linear.get(unit.name, [unit.name])]


def _with_sources(recipe: Recipe, raw: xr.Dataset) -> Recipe:
    """A campaign has the store's sources on each configuration, or the first few of them."""
    stored = raw.sizes.get("source", 1)
    sources = recipe.plan.sources or min(stored, recipe.plan.max_sources or stored)
    if sources > stored:
        raise LatmlError(f"plan.sources is {sources}, but the store names only {stored} sources")
    return replace(recipe, plan=replace(recipe.plan, sources=sources, max_sources=None))


def _estimated(run: Run) -> Run:
    """The run with its estimate and its quantities, as `latml run` has them."""
    run = replace(run, results=Results(run.call(estimate), {}, run.recipe.table()))
    return replace(run, results=run.results.having(quantities(run)))


def _plan(run: Run) -> Plan:
    """This week's plan. If there is none, the user still learns where the campaign stands."""
    try:
        return plan_of(run, quantities)
    except LatmlError as error:
        so_far = listing(f"{name} = {format_value(*pair)}" for name, pair in _quoted(run).items())
        raise LatmlError(f"{error}. So far the campaign has {so_far}") from error


def _quoted(run: Run) -> dict[str, tuple[float, float]]:
    """The value that the report would quote of each planned quantity, and its error."""
    quoted = {}
    for label, (group, cell) in planned_cells(run.results, run.recipe.plan.quantities).items():
        x = published(cell.of((run.results[group] if group else run.results.estimate)[cell.name]))
        quoted[label] = float(x.isel(replica=0)), float(errors(x))
    return quoted


def _standing(run: Run, week: Week) -> pd.DataFrame:
    """Each planned quantity's value, error and target."""
    quoted, targets = _quoted(run), week.plan.table["target"].to_series()
    rows = {label: (*quoted[str(label)], target) for label, target in targets.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "error", "target"])


def _finish(run: Run, week: Week, standing: pd.DataFrame) -> pacing.Finish:
    """The cheapest way from the finished configurations to the target, or to the budget's end."""
    finished, budget = week.finished, run.recipe.plan.budget
    if budget is None and (standing["error"] <= standing["target"]).all():
        return pacing.Finish(0, 1.0, 0.0)
    reached = standing["error"]
    if not finished[week.usable].all():
        # The cheap rows of unfinished configurations lower the error too, and must not count twice.
        part = replace(run, ensemble=run.ensemble.isel(config=finished[week.usable]))
        # What there is to say or warn of has been said of the whole.
        with reporting(Reporter()), warnings.catch_warnings(action="ignore", category=LatmlWarning):
            reached = _standing(_estimated(part), week)["error"]
    if reached.isna().any():
        raise LatmlError(f"{reached.isna().idxmax()} has no error yet; measure a larger pilot")
    outlook = week.outlook(reached.to_numpy())
    if budget is None:
        return outlook.to_target(standing["target"].to_numpy())
    return outlook.for_budget(budget - week.ledger.spent[finished].sum())


def _untouched(ledger: Ledger) -> bool:
    """Whether the last round waits for rows, and nothing at all has arrived since it was asked."""
    waiting = (lists.awaited(ledger)["round"] == ledger.state["round"]).any()
    return bool(waiting) and ledger.state.get("seen") == ledger.measurements


def _budget_left(recipe: Recipe, ledger: Ledger) -> float:
    if recipe.plan.budget is None:
        return np.inf
    return recipe.plan.budget - ledger.spent.sum() - lists.cost_of(lists.awaited(ledger), ledger)


def _answer(
    week: Week, standing: pd.DataFrame, finish: pacing.Finish, *, repeated: bool, last_money: bool
) -> Round:
    """With `last_money`, the campaign's own budget has limited this round."""
    ledger = week.ledger
    awaited = lists.awaited(ledger)
    current = (awaited["round"] == ledger.state["round"]) & _untouched(ledger)
    rows, outstanding = (awaited[each].reset_index(drop=True) for each in (current, ~current))
    done = not finish.configs or (last_money and awaited.empty)
    return Round(
        number=ledger.state["round"],
        done=done,
        repeated=repeated,
        standing=standing,
        spent=float(ledger.spent.sum()),
        remaining=max(0 if done else week.remaining(finish), lists.cost_of(awaited, ledger)),
        rows=rows,
        cost=lists.cost_of(rows, ledger),
        outstanding=outstanding,
    )
