"""Figures of the derived quantities: the paper's Figures 3 and 5, effective masses and fits."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from latml.physics import charge_curve, ratio
from latml.physics.arguments import real_part
from latml.report.cells import Cell, cells_in, central, labels_asked, written
from latml.report.drawing import drawing, grid_of, style_of
from latml.report.headlines import leader
from latml.report.page import Figure
from latml.report.results import Results
from latml.results import errors


def compared(x: xr.DataArray | xr.Dataset, most: int) -> list[str]:
    """The estimators worth a place in a figure: `labeled`, `direct`, then those that predict."""
    kinds = dict(zip(x["estimator"].values, x["kind"].values, strict=True))
    order = ("labeled", "direct", "p2", "crossfit", "ama")
    names = [name for kind in order for name in kinds if kinds[name] == kind]
    names = names[: most - (leader(x) not in names[:most])]
    return list(dict.fromkeys([*names, leader(x)]))


def points(ax: Any, x: xr.DataArray, index: int, label: object, shift: float = 0.0) -> None:
    """Draw an estimate (replica, t) with its errors."""
    x = x.isel(t=np.isfinite(central(x).values))
    ax.errorbar(x["t"] + shift, central(x), errors(x), linestyle="", **style_of(index, label))


def _band(ax: Any, x: xr.DataArray, color: str) -> None:
    value, error = central(x).item(), errors(x).item()
    if np.isfinite(value + error):
        ax.axhspan(value - error, value + error, color=color, alpha=0.25, linewidth=0)


def _frame(ax: Any, x: xr.DataArray) -> None:
    """Set the vertical range by the precise points, so that noise does not hide them."""
    value, error = central(x).values.ravel(), errors(x).values.ravel()
    known = np.isfinite(value + error)
    if known.any() and (error[known] > 0).any():
        near = known & (error <= 3 * np.median(error[known]))
        low, high = (value - 2 * error)[near].min(), (value + 2 * error)[near].max()
        ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))


def _ratio_grid(ratios: xr.DataArray, cells: list[Cell], fitted: xr.Dataset | None) -> Any:
    names = compared(ratios, 6)
    taus = ratios.dropna("tau", how="all")["tau"].values
    with drawing(
        len(cells), len(names), panel=(max(2.0, 5 / len(names)), 1.9), sharey="row", sharex=True
    ) as (figure, axes):
        for (row, column), ax in np.ndenumerate(axes):
            cell, name = cells[row], names[column]
            own = cell.of(ratios, ("tau", "t")).sel(estimator=name)
            for index, tau in enumerate(taus):
                inside = own.sel(tau=tau).where((own["t"] > 0) & (own["t"] < tau))
                points(ax, inside, index, f"τ = {tau}", -tau / 2)
            title = name
            if fitted is not None:
                fit = fitted.sel({"estimator": name, **cell.where})
                _band(ax, fit["g"], "grey")
                title = f"{name}: {written(fit['g'])}"
                for index, tau in enumerate(taus if "g01" in fit else ()):
                    t = np.linspace(1, tau - 1, 25)
                    curve = charge_curve(fit.isel(replica=0).reset_coords(drop=True), [tau], t)
                    ax.plot(t - tau / 2, curve.values.ravel(), color=style_of(index)["color"])
            where = replace(cell, name="C3/C2").label(("tau", "t")).removesuffix("]")
            ax.set(title=title, xlabel="t − τ/2", ylabel=where.replace("[", "\n", 1))
            ax.label_outer()
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=8)
    return figure


def _charges(results: Results, name: str, options: dict[str, Any]) -> Iterator[Figure]:
    group = results[name]
    named = {key: options[key] for key in ("two_point", "three_point", "part") if key in options}
    if cells := cells_in(group["g"], labels_asked(results)):
        ratios = ratio(results.estimate, **named)
        ratios = ratios.sel(tau=sorted(set(options.get("taus", ratios["tau"].values))))
        lines = ", the two-state fit as in the paper's Figure 3," if "g01" in group else ""
        yield Figure(
            name,
            f"The ratio C3/C2 by each estimator{lines} and the bare charge as a grey band. "
            f"Fitted: {group['window'].item()}.",
            _ratio_grid(ratios, cells, group),
        )


def _ratio(results: Results, name: str, options: dict[str, Any]) -> Iterator[Figure]:
    ratios = results[name]["ratio"]
    cells = cells_in(ratios, labels_asked(results))
    if cells and all(group.attrs["kind"] != "charges" for group in results.physics.values()):
        yield Figure(name, "The ratio C3/C2 by each estimator.", _ratio_grid(ratios, cells, None))


def against_t(x: xr.DataArray, cells: list[Cell], plateau: xr.DataArray | None = None) -> Any:
    """A panel for each cell, with the estimators side by side at every t."""
    names = compared(x, 5)
    with drawing(*grid_of(len(cells), 2), panel=(4.2, 2.8)) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=False):
            rows = cell.of(x, ["t"])
            for index, name in enumerate(names):
                points(ax, rows.sel(estimator=name), index, name, 0.12 * (index - len(names) // 2))
                if plateau is not None:
                    level, color = cell.of(plateau).sel(estimator=name), style_of(index)["color"]
                    ax.axhline(central(level).item(), color=color, linewidth=0.7)
                    if name == leader(x):
                        _band(ax, level, color)
            _frame(ax, rows.sel(estimator=leader(x)))
            ax.set(xlabel="t", ylabel=cell.label(["t"]))
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
    return figure


def _phases(results: Results, name: str, options: dict[str, Any]) -> Iterator[Figure]:
    group = results[name]
    if cells := cells_in(group["alpha_t"], labels_asked(results)):
        yield Figure(
            name,
            "The CP-violating phase against t, with each estimator's plateau as a line and the "
            f"error of {leader(group)} as a band (the paper's Figure 5). Noisy points may lie "
            f"outside. Fitted: {group['window'].item()}.",
            against_t(group["alpha_t"], cells, group["alpha"]),
        )


def _along_t(results: Results, name: str, options: dict[str, Any]) -> Iterator[Figure]:
    for x in results[name].values():
        if "t" in x.dims and (cells := cells_in(x, labels_asked(results))):
            yield Figure(
                name, f"{name} against t. Noisy points may lie outside.", against_t(x, cells)
            )


def _fit(results: Results, name: str, options: dict[str, Any]) -> Iterator[Figure]:
    group, best = results[name], leader(results.estimate)
    panels = {}
    for variable in options["models"]:
        data = (
            results.estimate[variable]
            if variable in results.estimate
            else next(iter(results[variable].values()))
        )
        part = options.get("parts", {}).get(variable, "real")
        curve = central(group[f"{variable}_fit"]).reset_coords(drop=True)
        quotient = (real_part(data, part, "parts") / curve).rename(variable)
        for cell in cells_in(quotient, labels_asked(results), most=2) if "t" in data.dims else ():
            panels[cell.label(["t"])] = cell.of(quotient, ["t"]).sel(estimator=best)
    if not panels:
        return
    with drawing(*grid_of(len(panels), 2), panel=(4.2, 2.3)) as (figure, axes):
        for ax, (label, quotient) in zip(axes.flat, panels.items(), strict=False):
            ax.axhline(1, color="grey")
            points(ax, quotient, 0, best)
            ax.set(title=label, xlabel="t", ylabel="data / fit")
    yield Figure(name, f"The data of {best} over the fitted curve, within the windows.", figure)


FIGURES: dict[str, Callable[[Results, str, dict[str, Any]], Iterator[Figure]]] = {
    "ratio": _ratio,
    "effective_mass": _along_t,
    "charges": _charges,
    "cp_phase": _phases,
    "fit": _fit,
    "quantity": _along_t,
}


def figures_of(results: Results, name: str) -> Iterator[Figure]:
    """The figures of one derived quantity."""
    attrs = results[name].attrs
    return FIGURES[attrs["kind"]](results, name, json.loads(attrs["options"]))
