"""Figures of a fit: the data against the model, the stability plot, and the extrapolation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from latml.physics import effective_mass
from latml.physics.arguments import real_part
from latml.physics.quality import POOR_Q
from latml.report.cells import Cell, cells_in, central, labels_asked
from latml.report.drawing import COLORS, drawing, grid_of
from latml.report.headlines import (
    leader,
    main_variables,
    name_of,
    options_of,
    point_of,
    published,
    results_of_group,
)
from latml.report.page import Figure
from latml.report.panels import Points, draw_points, frame
from latml.report.results import Results

_MOST_PANELS = 8
_STEEP = 10  # a curve's largest value over its smallest
# A stability plot of more fits than this numbers them, as their names would overlap.
_MOST_NAMED = 24
_SHOWN_WEIGHT = 0.005  # a smaller one would be written as 0%


def data_and_fit(results: Results, name: str) -> Iterator[Figure]:
    """Each variable of a `fit` beside its model. Excluded points are open."""
    if f"{name}/curves" in results.groups:
        return
    group, best = results[name], leader(results[name])
    panels: dict[str, tuple[Any, list[xr.DataArray]]] = {}
    for variable, model in options_of(group)["models"].items():
        data, curve = _data_of(results, group, variable), group[f"{variable}_fit"]
        curve = curve.reset_coords(drop=True)
        # The dimensions that the model describes are those that its quality lacks.
        along = [str(dim) for dim in curve.dims if dim not in (*group["chi2"].dims, "replica")]
        if not along:
            continue
        dim = "t" if "t" in along else along[-1]
        for cell in cells_in(curve.rename(variable), labels_asked(results), most=_MOST_PANELS):
            pair = [cell.of(x, [dim]).sel(estimator=best) for x in (data, curve)]
            if len(panels) < _MOST_PANELS:
                panels[cell.without(dim).title()] = model, pair
    if not panels:
        return
    with drawing(*grid_of(len(panels), 2), panel=(4.8, 2.6)) as (figure, axes):
        for ax, (title, (model, pair)) in zip(axes.flat, panels.items(), strict=False):
            if (
                "t" in pair[0].dims
                and isinstance(model, dict)
                and model.get("model") == "two_point"
            ):
                pair = [_mass(x, model.get("period")) for x in pair]
                ax.set_ylabel("m_eff")
            _against_model(ax, *pair)
            ax.set_title(title)
    whose = "" if results.ensembles else f" by the estimator {best}"
    yield Figure(
        name, f"The data{whose}, and the fit in orange. Open points are not fitted.", figure
    )


def _data_of(results: Results, group: xr.Dataset, variable: str) -> xr.DataArray:
    if variable in results.estimate:
        data = results.estimate[variable]
    else:
        name, _, key = variable.partition(".")
        data = results[name][key or main_variables(results[name])[0]]
    return real_part(data, options_of(group).get("parts", {}).get(variable, "real"), "parts")


def _mass(correlator: xr.DataArray, period: int | None) -> xr.DataArray:
    return effective_mass(correlator, form="cosh" if period else "log", period=period)


def _against_model(ax: Any, data: xr.DataArray, curve: xr.DataArray) -> None:
    (dim,) = (str(each) for each in data.dims if each != "replica")
    labels, points = data[dim].values, Points.of(data, dim)
    model = central(curve).reindex({dim: labels}).values
    fitted, numeric = np.isfinite(model), labels.dtype.kind in "iuf"
    at = labels if numeric else np.arange(len(labels))
    if dim == "t" and (rate := _decay_rate(at[fitted], model[fitted])):
        flat = np.exp(rate * at)
        points, model = Points(points.value * flat, points.error * flat), model * flat
        ax.set_ylabel(f"× exp({rate:g} {dim})")
    draw_points(ax, at, points, fitted=fitted)
    ax.plot(at, model, "-" if numeric else "_", color=COLORS[1], markersize=16)
    frame(ax, points[fitted], Points(model, 0 * model))
    ax.set_xlabel(dim)
    if not numeric:
        ax.set_xticks(at, list(map(str, labels)))


def _decay_rate(at: np.ndarray, model: np.ndarray) -> float:
    """Of a curve that falls or rises so steeply that it would hide the errors; otherwise 0."""
    size = np.abs(model)
    if len(at) < 2 or np.ptp(np.sign(model)) or not size.max() > _STEEP * size.min() > 0:
        return 0
    return float(f"{-np.polyfit(at, np.log(size), 1)[0]:.3g}")


def stability(results: Results, name: str) -> Iterator[Figure]:
    """The result of every fit of a scan, its weight, and their average."""
    group = results[name]
    if "scan" not in group.dims:
        return
    cells = [cell for cell in results_of_group(results, name) if f"scan_{cell.name}" in group][:4]
    if not cells:
        return
    own, at = group.sel(estimator=leader(group)), np.arange(group.sizes["scan"])
    names = _names_of_fits(group) if len(at) <= _MOST_NAMED else list(map(str, at))
    step = -(-len(at) // _MOST_NAMED)
    size = (9.6 / max(len(cells), 1.5), 0.9 + 0.22 * min(len(at), _MOST_NAMED))
    with drawing(1, len(cells), panel=size, sharey=True) as (figure, axes):
        for ax, cell in zip(axes.flat, cells, strict=True):
            _stability_panel(ax, own, cell)
            ax.set_xlabel(name_of(group, name, cell))
        axes[0, 0].set_yticks(at[::step], names[::step])
        axes[0, 0].set_ylim(len(at) - 0.4, -0.6)
    caption = (
        f"Stability: every fit of the scan by the estimator {leader(group)}, with its weight in "
        f"the average, which is the band. Open points have Q below {POOR_Q}. Fits without "
        "weight may lie outside."
    )
    yield Figure(f"{name} stability", caption, figure)


def _stability_panel(ax: Any, fit: xr.Dataset, cell: Cell) -> None:
    each, mean = (
        Points.of(cell.of(fit[f"scan_{cell.name}"]), "scan"),
        Points.of(cell.of(fit[cell.name])),
    )
    weights, good = cell.of(fit["scan_weight"]).values, cell.of(fit["scan_Q"]).values >= POOR_Q
    at = np.arange(len(weights))
    if np.isfinite(mean.value + mean.error):
        ax.axvspan(mean.value - mean.error, mean.value + mean.error, color="grey", alpha=0.25, lw=0)
    for chosen, face in ((good, COLORS[0]), (~good, "white")):
        style = {"fmt": "o", "color": COLORS[0], "markerfacecolor": face}
        ax.errorbar(each.value[chosen], at[chosen], xerr=each.error[chosen], **style)
    for row in np.flatnonzero(weights >= _SHOWN_WEIGHT)[:_MOST_NAMED]:
        place = {"transform": ax.get_yaxis_transform(), "va": "center", "size": 7}
        ax.text(1.02, row, f"{weights[row]:.0%}", **place)
    _frame_weighted(ax, each[weights >= _SHOWN_WEIGHT], mean)


def _frame_weighted(ax: Any, weighted: Points, mean: Points) -> None:
    """Keep a wild fit without weight from squeezing the others into a line."""
    from matplotlib.ticker import MaxNLocator

    ends = [np.ravel(x.value + sign * x.error) for x in (weighted, mean) for sign in (-1, 1)]
    low, high = np.min(np.concatenate(ends)), np.max(np.concatenate(ends))
    if np.isfinite(reach := 3 * (high - low)) and reach > 0:
        left, right = ax.get_xlim()
        ax.set_xlim(max(left, low - reach), min(right, high + reach))
    ax.xaxis.set_major_locator(MaxNLocator(2, steps=[1, 2, 5, 10], min_n_ticks=2))


def _names_of_fits(group: xr.Dataset) -> list[str]:
    """What tells the fits of a scan apart: their states, and the windows that differ."""
    pieces = zip(*(text.split("; ") for text in group["scan_window"].values), strict=False)
    columns = [_shortened(column) for column in pieces]
    if "scan_states" in group.coords:
        columns.insert(
            0, [f"{n} state{'s' * (n != 1)}" for n in group["scan_states"].values.tolist()]
        )
    varying = [column for column in columns if len(set(column)) > 1] or columns
    return ["; ".join(words) for words in zip(*varying, strict=True)]


def _shortened(windows: Sequence[str]) -> list[str]:
    """Of windows such as "c3pt: tau = 4, 6, skip 1", the skips alone if only they vary."""
    starts, _, skips = zip(*(text.partition(", skip ") for text in windows), strict=True)
    only_skips = len(set(starts)) == 1 < len(set(skips))
    return [f"skip {skip}" for skip in skips] if only_skips else list(windows)


def extrapolation(results: Results, name: str) -> Iterator[Figure]:
    """A fitted expression against each of its coordinates, the others at the point `at`."""
    if (curves := results.groups.get(f"{name}/curves")) is None:
        return
    group, target = results[name], options_of(results[name]).get("at", {})
    keys = [str(key).removesuffix("_curve") for key in curves if str(key).endswith("_curve")]
    variable = next(name for name, m in options_of(group)["models"].items() if isinstance(m, str))
    # A fit that is repeated, as over Γ, is drawn for the first result only.
    if not keys or not (cells := cells_in(group[f"{variable}_at"], labels_asked(results), most=1)):
        return
    used = central(cells[0].of(group[f"{variable}_fit"]).sel(estimator=leader(group))).notnull()
    with drawing(*grid_of(len(keys), 2), panel=(4.8, 3.1), sharey=True) as (figure, axes):
        for ax, key in zip(axes.flat, keys, strict=False):
            curve, moved = (
                published(cells[0].of(curves[f"{key}_{n}"])) for n in ("curve", "moved")
            )
            grid, line = curves[f"{key}_grid"].values, Points.of(curve, f"{key}_grid")
            low, high = line.value - line.error, line.value + line.error
            ax.fill_between(grid, low, high, color=COLORS[1], alpha=0.2, linewidth=0)
            ax.plot(grid, line.value, color=COLORS[1])
            at = moved[key].variable.set_dims(used.sizes).values
            draw_points(ax, at, Points.of(moved, *map(str, used.dims)), fitted=used.values)
            if key in target:
                ax.axvline(target[key], color="black", linestyle=":", linewidth=0.8)
            ax.set(xlabel=key, ylabel=cells[0].title(variable))
    caption = (
        f"The extrapolation to {point_of(group)}, which is dotted. In each panel the fit has "
        "moved the data to that point in the other coordinates."
    )
    yield Figure(name, caption, figure)
