"""The plans for a recipe of several ensembles, with one budget or target for its joint results."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from latml.errors import LatmlError, listing
from latml.planning import Plan
from latml.planning.dividing import divided
from latml.planning.planner import check_aim, target_errors
from latml.planning.probing import entry_names
from latml.planning.search import FEWEST_LABELED
from latml.recipes.checking import at_key
from latml.recipes.context import Run
from latml.recipes.joint import joint_groups
from latml.recipes.pipeline import analyse, quantities
from latml.recipes.planning import plan_of, planned_function
from latml.recipes.schema import Recipe
from latml.report.headlines import main_variables
from latml.results import budget


@dataclass(frozen=True, repr=False)
class Division:
    """Each ensemble's plan, and the `errors` (part, result) that they give the joint results."""

    plans: dict[str, Plan]
    errors: pd.DataFrame

    def __repr__(self) -> str:
        spent = {name: plan.configs * plan.config_price for name, plan in self.plans.items()}
        lines = []
        for name, plan in self.plans.items():
            share = spent[name] / sum(spent.values())
            lines.append(f"{name}: spend {spent[name]:.3g} ({share:.0%}). {plan.verdict}")
            lines += [f"  {step}" for step in plan.steps()]
        table = self.errors.to_string(float_format="{:.2g}".format)
        return "\n".join([*lines, "", f"Errors for a total of {sum(spent.values()):.3g}:", table])


def division(recipe: Recipe) -> Division:
    """Give each ensemble what the top-level `[plan]` needs of it, and plan how to spend that.

    The pilots' error budget tells how much each ensemble matters to the joint results.
    """
    aim = recipe.plan
    check_aim(aim.budget, aim.error, aim.config_cost)
    runs, first = {}, {}
    for name, member in recipe.members.items():
        with at_key(f"ensembles.{name}"):
            run = Run.of(replace(member, labeled=None, plan=replace(member.plan, pilot=None)))
            runs[name] = replace(run, results=analyse(run, steps=[quantities]))
            # Its size does not matter yet, only what a unit of variance costs.
            first[name] = _planned(runs[name], budget=None, max_configs=None)
    parts = _variance_parts(recipe, runs)
    floor = np.sqrt(parts.drop(list(runs)).sum().to_numpy())
    # M times each ensemble's part of the variance, on M configurations that follow its plan.
    unit = parts.loc[list(runs)].mul([_worth(runs[name], first[name]) for name in runs], axis=0)
    prices = np.array([plan.config_price for plan in first.values()])
    least = np.array([_least(plan) for plan in first.values()])
    if aim.budget is not None and aim.budget < least.sum():
        raise LatmlError(
            f"the budget of {aim.budget:g} is too small: {FEWEST_LABELED} configurations of each "
            f"ensemble, the fewest that give an honest error, cost {least.sum():g}"
        )
    targets = target_errors(aim.error, list(parts.columns), floor)
    statistical = None if aim.error is None else np.sqrt(targets**2 - floor**2)
    budgets = divided(unit.to_numpy() * prices[:, None], least, aim.budget, statistical)
    plans = {}
    for (name, run), own in zip(runs.items(), budgets, strict=True):
        with at_key(f"ensembles.{name}"):
            plans[name] = _planned(run, budget=float(own) * (1 + 1e-9))
        parts.loc[name] *= _worth(run, plans[name]) / plans[name].configs
    parts.loc["total"] = parts.sum()
    return Division(plans, parts**0.5)


def _planned(run: Run, **options: float | None) -> Plan:
    if not run.recipe.costs:
        raise LatmlError("a plan needs [costs]")
    own = replace(run.recipe.plan, error=None, **options)  # type: ignore[arg-type]
    return plan_of(replace(run, recipe=replace(run.recipe, plan=own)), quantities)


def _least(plan: Plan) -> float:
    return FEWEST_LABELED * float(plan.table["config_price"].sel(design="direct"))


def _worth(run: Run, plan: Plan) -> float:
    """How many configurations of the plan are as precise as the pilot's own estimate."""
    found = planned_function(run, quantities)(run.results.estimate)
    # The ensemble's own part comes first in a budget.
    reached = [budget(found[k]).isel(origin=0).min() for k in plan.variance["quantity"].values]
    return float(np.exp(np.log(plan.variance / np.square(reached)).mean()))


def _variance_parts(recipe: Recipe, runs: Mapping[str, Run]) -> pd.DataFrame:
    """The joint results' variances (part, result) on the pilots: by ensemble, and the rest."""
    groups = joint_groups(recipe, {name: run.results for name, run in runs.items()})
    if not (keys := recipe.final_names or list(recipe.joint.steps)[-1:]):
        raise LatmlError("to divide a budget, the recipe needs [joint] or `final` results")
    columns = []
    for key in keys:
        path, _, variable = key.partition(".")
        for name in [variable] if variable else main_variables(groups[path]):
            columns.append(_parts_of(name, groups[path][name], list(runs)))
    return pd.concat(columns, axis=1)


def _parts_of(name: str, x: xr.DataArray, members: list[str]) -> pd.DataFrame:
    x = x.transpose("replica", ...)
    parts = budget(x).transpose("origin", ...) ** 2
    if absent := [member for member in members if member not in parts["origin"]]:
        raise LatmlError(
            f"the error of {name} has no part that is known to be from {listing(absent)}"
        )
    rows = {member: parts.sel(origin=member) for member in members}
    rows["constants and priors"] = parts.drop_sel(origin=members).sum("origin")
    values = {row: each.values.ravel() for row, each in rows.items()}
    return pd.DataFrame.from_dict(values, orient="index", columns=entry_names(name, x))
