"""Figures of correlators against t: effective masses, ratios with their fits, and phases."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from latml.physics import charge_curve, effective_mass, ratio
from latml.physics.quality import is_fit
from latml.report.cells import Cell, cells_in, in_paper, labels_asked
from latml.report.drawing import drawing, grid_of, style_of
from latml.report.headlines import kinds_of, leader, main_variables, name_of, options_of, published
from latml.report.page import Figure
from latml.report.panels import Points, add_legend, draw_band, draw_points, frame
from latml.report.results import Results
from latml.results.naming import own_coord
from latml.results.notation import written

_OPEN = "Open points are not fitted."
_BEYOND = 3.5  # time slices drawn after a window's last
_PANEL = (4.8, 2.6)


def along_t(results: Results, name: str) -> Iterator[Figure]:
    """A quantity that depends on t, such as an effective mass."""
    group = results[name]
    x = group[main_variables(group)[0]]
    if "t" not in x.dims or not (cells := cells_in(x, labels_asked(results))):
        return
    with drawing(*grid_of(len(cells), 2), panel=_PANEL) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=False):
            points = Points.of(published(cell.of(x, ["t"])), "t")
            draw_points(ax, x["t"].values, points)
            frame(ax, points)
            ax.set(xlabel="t", ylabel=name_of(group, name, cell.without("t")))
    yield Figure(name, f"{name} against t. Noisy points may lie outside.", figure)


def ground_state(results: Results, name: str) -> Iterator[Figure]:
    """The effective mass of the two-point function of `charges`, and the fitted mass."""
    group = results[name]
    if "M0" not in group or not (cells := cells_in(group["M0"], labels_asked(results), most=1)):
        return
    two_point = options_of(group).get("two_point", "c2pt")
    mass = cells[0].of(effective_mass(_leading(results.estimate), two_point=two_point))
    points, t = Points.of(mass, "t"), mass["t"].values
    fitted_mass = cells[0].of(_leading(group["M0"]))
    # The mass at t takes the next slice too.
    fitted = _in_window(group, two_point, t) & _in_window(group, two_point, t + 1)
    with drawing(panel=_PANEL) as (figure, axes):
        draw_points(axes[0, 0], t, points, fitted=fitted)
        draw_band(axes[0, 0], Points.of(fitted_mass))
        frame(axes[0, 0], points[fitted], Points.of(fitted_mass))
        axes[0, 0].set_xlim(t[0] - 0.5, t[fitted].max(initial=t[0]) + _BEYOND)
        title = f"{cells[0].title()} = {written(fitted_mass).item()}"
        axes[0, 0].set(xlabel="t", ylabel="m_eff", title=title)
    caption = f"The effective mass of {two_point}, with the fitted mass as a band. {_OPEN}"
    yield Figure(f"{name} mass", caption, figure)


def ratios(results: Results, name: str) -> Iterator[Figure]:
    """C3/C2 of `charges` with its fit, or of `ratio` where there is no such fit."""
    group = results[name]
    has_band = group.attrs["kind"] == "charges"
    if not has_band and any(each.attrs["kind"] == "charges" for each in results.physics.values()):
        return
    data, cells = _ratios_and_cells(results, group)
    if not cells:
        return
    best = leader(group)
    columns = 3 if len(cells) == 3 else 2
    with drawing(*grid_of(len(cells), columns), panel=(9.6 / columns, 2.6)) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=False):
            title = name_of(group, name, cell.without("tau", "t"))
            _ratio_panel(ax, cell.of(data.sel(estimator=best), ("tau", "t")), group, cell, best)
            if has_band:
                g = published(cell.of(group["g"]))
                draw_band(ax, Points.of(g))
                title += f" = {written(g, split=True).item()}"
            ax.set(title=title, xlabel="t − τ/2", ylabel="C3/C2")
        add_legend(figure, axes[0, 0])
    caption = f"The ratio C3/C2 by the estimator {best}."
    caption += f" The band is the charge that is quoted. {_OPEN}" * has_band
    yield Figure(name, caption + " Lines are the fit." * ("g01" in group), figure)


def phases(results: Results, name: str) -> Iterator[Figure]:
    """The CP-violating phase against t, and its limit."""
    group = results[name]
    if not (cells := cells_in(group["alpha"], labels_asked(results))):
        return
    t = group["t"].values
    fitted = _in_window(group, "alpha_t", t)
    with drawing(*grid_of(len(cells), 2), panel=_PANEL) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=False):
            points = Points.of(cell.of(_leading(group["alpha_t"])), "t")
            alpha = published(cell.of(group["alpha"]))
            draw_points(ax, t, points, fitted=fitted)
            draw_band(ax, Points.of(alpha))
            frame(ax, points, points[fitted], Points.of(alpha))
            title = f"{name_of(group, name, cell)} = {written(alpha, split=True).item()}"
            ax.set(title=title, xlabel="t", ylabel="α(t)")
    caption = f"The phase by the estimator {leader(group)}, and the quoted value as a band. {_OPEN}"
    yield Figure(name, caption, figure)


def paper_figures(results: Results) -> Iterator[Figure]:
    """The paper's Figures 3 and 5, which draw every estimator, for its own experiments."""
    if not in_paper(results, "figures"):
        return
    for name, group in results.physics.items():
        if group.attrs["kind"] == "charges":
            caption = f"C3/C2 and its fit by each estimator{in_paper(results, 'Figure 3')}."
            yield Figure(f"{name} by estimator", caption, _ratio_grid(results, name))
        if group.attrs["kind"] == "cp_phase":
            caption = f"The phase and its limit by each estimator{in_paper(results, 'Figure 5')}."
            yield Figure(f"{name} by estimator", caption, _phase_grid(results, name))


def _leading(x: Any) -> Any:
    return x.sel(estimator=leader(x))


def _in_window(group: xr.Dataset, variable: str, t: np.ndarray) -> np.ndarray:
    """Which slices some fit used, by its `window`, such as "c2pt: t = 1..7, 2..7; c3pt: ..."."""
    own = _window_of(group, variable)
    spans = [(float(a), float(b)) for a, b in re.findall(r"(-?\d+)\.\.(-?\d+)", own)]
    return (t >= min(spans)[0]) & (t <= max(b for _, b in spans)) if spans else t == t


def _window_of(group: xr.Dataset, variable: str) -> str:
    parts = own_coord(group, "window").item().split("; ")
    return next((p.removeprefix(variable) for p in parts if p.startswith(f"{variable}: ")), "")


def _fitted_ratios(group: xr.Dataset, measured: np.ndarray) -> tuple[list[int], int]:
    """The fitted τ and the least skip, from a `window` such as "c3pt: tau = 4, 5, skip 1, 2"."""
    options = options_of(group)
    taus, _, skips = _window_of(group, options.get("three_point", "c3pt")).partition("skip")
    numbers = [int(number) for number in re.findall(r"\d+", taus)]
    if "more" in taus:
        # A long list ends in "and 3 more", which are the next ones that the fit could choose.
        *numbers, more = numbers
        numbers += [tau for tau in sorted(options.get("taus", measured)) if tau > numbers[-1]][
            :more
        ]
    return numbers, int(re.findall(r"\d+", skips)[0])


def _ratios_and_cells(results: Results, group: xr.Dataset) -> tuple[xr.DataArray, list[Cell]]:
    if group.attrs["kind"] == "ratio":
        return group["ratio"], cells_in(group["ratio"], labels_asked(results))
    keys = ("two_point", "three_point", "part", "sink")
    options = {key: value for key, value in options_of(group).items() if key in keys}
    return ratio(results.estimate, **options), cells_in(group["g"], labels_asked(results))


def _ratio_panel(
    ax: Any, data: xr.DataArray, group: xr.Dataset, cell: Cell, estimator: str
) -> None:
    """One estimator's ratios (replica, tau, t), and its fit if the group has one."""
    points, taus, t = Points.of(data, "tau", "t"), data["tau"].values, data["t"].values
    # At t = 0 and τ the operator touches the source or the sink.
    inner = (t > 0) & (t < taus[:, None]) & np.isfinite(points.value)
    fitted, skip = inner, 1
    if is_fit(group):
        used, skip = _fitted_ratios(group, taus[inner.any(axis=1)])
        fitted = inner & np.isin(taus, used)[:, None] & (np.minimum(t, taus[:, None] - t) >= skip)
    fit = group.sel({"estimator": estimator, **cell.where}) if "g01" in group else None
    times = np.arange(0.5, taus.max(), 0.125)
    curves = None if fit is None else charge_curve(fit.isel(replica=[0]), taus, times).values[0]
    for index, row in enumerate(np.flatnonzero(inner.any(axis=1))):
        tau, own = taus[row], inner[row]
        draw_points(ax, t[own] - tau / 2, points[row, own], index, f"τ = {tau}", fitted[row, own])
        if curves is not None and fitted[row].any():
            within = np.minimum(times, tau - times) >= skip - 0.25
            ax.plot(times[within] - tau / 2, curves[row, within], color=style_of(index)["color"])


def _compared(x: xr.Dataset) -> Sequence[str]:
    """The estimators of the paper's figures, and the cross-fit."""
    kinds = kinds_of(x)
    return [
        n for kind in ("direct", "labeled", "p2", "crossfit") for n in kinds if kinds[n] == kind
    ]


def _ratio_grid(results: Results, name: str) -> Any:
    group = results[name]
    (data, cells), names = _ratios_and_cells(results, group), _compared(group)
    grid = len(cells), len(names)
    with drawing(*grid, panel=(2.0, 1.9), sharey="row", sharex=True) as (figure, axes):
        for (row, column), ax in np.ndenumerate(axes):
            cell, estimator = cells[row], names[column]
            g = cell.of(group["g"]).sel(estimator=estimator)
            _ratio_panel(ax, cell.of(data.sel(estimator=estimator)), group, cell, estimator)
            draw_band(ax, Points.of(g))
            ax.set(title=f"{estimator}: {written(g).item()}", xlabel="t − τ/2")
            ax.set_ylabel(name_of(group, name, cell))
            ax.label_outer()
        add_legend(figure, axes[0, 0])
    return figure


def _phase_grid(results: Results, name: str) -> Any:
    group = results[name]
    cells, names = cells_in(group["alpha"], labels_asked(results)), _compared(group)
    t, own = group["t"].values, group.sel(estimator=list(names))
    with drawing(*grid_of(len(cells), 2), panel=(4.2, 2.8)) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=False):
            points = Points.of(cell.of(own["alpha_t"]), "estimator", "t")
            limits = Points.of(cell.of(own["alpha"]), "estimator")
            for index, estimator in enumerate(names):
                shifted = t + 0.12 * (index - len(names) // 2)
                draw_points(ax, shifted, points[index], index, estimator)
                ax.axhline(limits.value[index], color=style_of(index)["color"], linewidth=0.7)
            frame(ax, points[-1])
            ax.set(xlabel="t", ylabel=name_of(group, name, cell))
        add_legend(figure, axes[0, 0])
    return figure
