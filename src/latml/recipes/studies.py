"""The scan over sample sizes, and the comparison of models."""

from dataclasses import replace

import numpy as np
import xarray as xr

from latml.analysis.diagnostics import diagnose
from latml.analysis.estimation import estimate
from latml.errors import LatmlError
from latml.estimators import P1, Direct, Estimator, Labeled
from latml.recipes.checking import at_key, known
from latml.recipes.context import Run, one_stage
from latml.report.cells import Cell, central
from latml.report.headlines import leader
from latml.results import errors


def scan(run: Run) -> dict[str, xr.Dataset]:
    """`value` and `error` of the targets shown, for each of the recipe's sample sizes."""
    if (spec := run.recipe.scan) is None:
        return {}
    cells = _shown(run, "scan")
    there: dict[str, Estimator] = {"direct": Direct(), "labeled": Labeled(), **run.estimators}
    names = spec.estimators or list(dict.fromkeys(["direct", "labeled", *run.learners]))
    for name in names:
        known(name, there, f"scan.estimators: there is no {name!r}")
    # Any share will do here: it says that the targets are hidden.
    hiding = replace(run, arguments=run.arguments | {"labeled": 1.0})
    narrow = hiding.narrowed(there[name] for name in names)
    measured = run.results["history"]["mean"].sel(shown_cell=cells[0].label()).notnull().values
    totals, found = [size.total or len(measured) for size in spec.sizes], []
    with one_stage("scanning sample sizes", len(totals)) as update:
        for number, (size, total) in enumerate(zip(spec.sizes, totals, strict=True), 1):
            chosen = {name: _training_on(there[name], size.train) for name in names}
            with at_key(f"scan.sizes[{number}]"):
                if size.labeled > (available := int(measured[:total].sum())):
                    raise LatmlError(
                        f"{cells[0].name} is measured on {available} of these configurations"
                    )
                part = replace(narrow, ensemble=narrow.ensemble.isel(config=slice(total)))
                result = part.call(
                    estimate, labeled=size.labeled / available, estimators=chosen, baselines=False
                )
            numbers = [cell.of(result[cell.name]) for cell in cells]
            found.append([[central(x).values, errors(x).values] for x in numbers])
            update(number)
    dims, values = ("scan_size", "shown_cell", "scan_estimator"), np.array(found)
    coords = {
        "total": ("scan_size", totals),
        "labeled": ("scan_size", [size.labeled for size in spec.sizes]),
        "train": ("scan_size", [size.train or 0 for size in spec.sizes]),
        "shown_cell": np.array([cell.label() for cell in cells], dtype=object),
        "scan_estimator": np.array(names, dtype=object),
        "scan_kind": (
            "scan_estimator",
            np.array([there[name].kind for name in names], dtype=object),
        ),
    }
    return {
        "scan": xr.Dataset(
            {"value": (dims, values[:, :, 0]), "error": (dims, values[:, :, 1])}, coords
        )
    }


def _training_on(estimator: Estimator, train: int | None) -> Estimator:
    return replace(estimator, train=train) if isinstance(estimator, P1) else estimator


def comparison(run: Run) -> dict[str, xr.Dataset]:
    """σ_PE/σ_DM of the targets shown, at every t, for each of the recipe's models."""
    if (spec := run.recipe.comparison) is None:
        return {}
    _shown(run, "comparison")
    name = spec.estimator or leader(run.results.estimate)
    known(name, run.learners, f"comparison.estimator: no estimator {name!r} learns")
    narrow, found = run.narrowed([run.learners[name]], free=["t"]), []
    with one_stage("comparing models", len(spec.built)) as update:
        for label, model in spec.built.items():
            with at_key(f"comparison.models.{label}"):
                result = narrow.call(diagnose, estimator=replace(run.learners[name], model=model))
            found.append(result.sel(statistic="pe_over_dm", drop=True))
            update(len(found))
    models = xr.DataArray(np.array(list(spec.built), dtype=object), dims="compared_model")
    return {"comparison": xr.concat(found, models).assign_attrs(estimator=name)}


def _shown(run: Run, key: str) -> list[Cell]:
    if not (cells := run.shown):
        raise LatmlError(f"{key} needs a target that is predicted; name targets and labeled")
    return cells
