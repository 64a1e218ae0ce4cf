"""Tables that set the estimators side by side."""

from collections.abc import Iterator, Mapping, Sequence

import xarray as xr

from latml.physics.quality import is_fit
from latml.report.cells import Cell, central, in_paper, other_cells, target_cells
from latml.report.headlines import (
    COMBINED,
    Headline,
    cells_of_group,
    kinds_of,
    leader,
    mixes,
    name_of,
    published,
)
from latml.report.page import Table
from latml.report.results import Results
from latml.report.verdicts import costs_of, unit_costs
from latml.results.naming import own_coord, own_name
from latml.results.notation import format_value, written

_IN_PAPER = {"charges": "Table 4", "cp_phase": "Table 5"}
_MOST_ROWS = 64


def _by_estimator(x: xr.DataArray, costs: Mapping[str, float] | None = None) -> dict[str, str]:
    """One number by every estimator, with its cost if that is known."""
    texts = {
        name + " (biased)" * bool(biased): text
        for (name, kind), biased, text in zip(
            kinds_of(x).items(), own_coord(x, "biased").values, written(x), strict=True
        )
        if kind != "thinned"
    }
    if mixes(x):
        texts[COMBINED] = written(published(x)).item()
    return texts | {name: f"{texts[name]}, {share:.0%}" for name, share in (costs or {}).items()}


def _table(caption: str, cells: Mapping[str, Mapping[str, str]], note: str) -> Table:
    """A table of {cell: {estimator: text}}, turned so that it stays narrow."""
    names = list(dict.fromkeys(name for texts in cells.values() for name in texts))
    grid = [["", *names]]
    grid += [[label, *(texts.get(name, "") for name in names)] for label, texts in cells.items()]
    if len(cells) <= max(4, len(names) // 2):
        grid = [list(column) for column in zip(*grid, strict=True)]
    return Table(caption, grid[0], grid[1:], note)


def unit_of(results: Results, cell: Cell) -> tuple[float, str]:
    """What a three-point function is divided by for display, as in the paper: ⟨C2(τ)⟩."""
    estimate, tau = results.estimate, cell.where.get("tau")
    if "c2pt" in estimate and set(estimate["c2pt"].dims) == {"estimator", "replica", "t"}:
        c2pt = central(estimate["c2pt"].sel(estimator=leader(estimate))).real.to_series()
        if abs(c2pt.get(tau, 0)) > 0:
            return float(c2pt[tau]), f" / ⟨c2pt[t={tau}]⟩"
    return 1.0, ""


def _shared(cells: Sequence[Cell]) -> tuple[str, list[str]]:
    """What the cells of one variable have in common, and what tells each apart."""
    varying = [dim for dim in cells[0].where if len({cell.where[dim] for cell in cells}) > 1]
    if not varying or len({cell.part for cell in cells}) > 1:
        return cells[0].name, [cell.label() for cell in cells]
    labels = [", ".join(f"{dim}={cell.where[dim]}" for dim in varying) for cell in cells]
    return cells[0].label(varying), labels


def by_variable(cells: Sequence[Cell]) -> Iterator[tuple[str, dict[str, Cell]]]:
    """For each variable a title, and its cells under short labels."""
    for name in dict.fromkeys(cell.name for cell in cells):
        own = [cell for cell in cells if cell.name == name]
        title, labels = _shared(own)
        yield title, dict(zip(labels, own, strict=True))


def distinct_models(results: Results) -> dict[str, xr.Dataset]:
    """The diagnostics, with those of estimators that share their model, as P1 and P2 do, joined."""
    names: dict[bytes, list[str]] = {}
    for name, found in results.diagnostics.items():
        key = b"".join(x.sel(statistic="r").values.tobytes() for x in found.values())
        names.setdefault(key, []).append(name)
    return {", ".join(same): results.diagnostics[same[-1]] for same in names.values()}


def target_tables(results: Results) -> Iterator[Table]:
    """The predicted means by every estimator, and the bias that each model had."""
    for title, cells in by_variable(target_cells(results)):
        texts = {}
        for label, cell in cells.items():
            unit, divided = unit_of(results, cell)
            texts[label] = _by_estimator(cell.of(results.estimate[cell.name]) / unit)
            for name, found in distinct_models(results).items():
                if cell.name in found:
                    bias = cell.of(found[cell.name]).sel(statistic=["bias", "bias_error"]).values
                    texts[label][f"bias of {name}"] = format_value(
                        bias[0] / unit, bias[1] / abs(unit)
                    )
        yield _table(
            f"{title}{divided}" + in_paper(results, "Table 1") * ("tau" in cell.where),
            texts,
            "The bias is the correction that an estimator has added."
            + " The divisor is a constant here, so these are not the errors of a ratio."
            * bool(divided),
        )


def mean_table(results: Results) -> Iterator[Table]:
    """The variables that are only averaged."""
    texts = {
        cell.label(): _by_estimator(cell.of(results.estimate[cell.name]))
        for cell in other_cells(results)
    }
    if texts:
        yield _table("Means that need no prediction", texts, "")


def quantity_tables(results: Results) -> Iterator[Table]:
    """Each derived quantity by every estimator, with its cost if the recipe gives unit costs."""
    priced = "Percentages are the cost at equal error. " * bool(unit_costs(results))
    for name, group in results.physics.items():
        texts = {}
        for cell in cells_of_group(results, name)[:_MOST_ROWS]:
            each = Headline(name_of(group, name, cell), name, cell, cell.of(group[cell.name]))
            texts[each.name] = _by_estimator(each.x, costs_of(results, each))
        place = _IN_PAPER.get(group.attrs["kind"])
        caption = f"{name} by every estimator{in_paper(results, place) if place else ''}"
        yield _table(caption, texts, f"{priced}All of it is in the group {name} of results.zarr.")
        if is_fit(group):
            yield _quality_table(group, name)


def _quality_table(group: xr.Dataset, name: str) -> Table:
    """χ², degrees of freedom and Q of each estimator's fit."""
    q = own_name(group, "Q")
    frame = group.reset_coords()[["chi2", "ndof", q, "correlated"]].to_dataframe()
    dims = [dim for dim in frame.index.names if dim != "estimator"]
    texts: dict[str, dict[str, str]] = {}
    for row in frame.reset_index().to_dict("records"):
        label = ", ".join(f"{dim}={row[dim]}" for dim in dims) or name
        text = f"{row['chi2']:.1f}/{row['ndof']:.0f}, Q = {row[q]:.2f}"
        texts.setdefault(label, {})[row["estimator"]] = text + " *" * (not row["correlated"])
    shown = dict(list(texts.items())[:_MOST_ROWS])
    return _table(
        f"χ²/dof of {name}", shown, "" if frame["correlated"].all() else "* Uncorrelated fit."
    )
