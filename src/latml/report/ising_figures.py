"""The counterparts of Kim and Unger's Figures 1 to 9, and the figures that go beyond them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from latml.analysis.improvement import tree_predictions
from latml.ising.quantities import SYMBOLS
from latml.report.drawing import drawing, style_of
from latml.report.ising_study import Study, value_and_error
from latml.report.page import Figure

# An estimator has one colour and marker throughout.
_LOOKS = {"plain": 1, "baseline": 4, "tree": 0, "cluster": 2, "two_worm": 3, "two_worm_tree": 5}
_PANEL = (4.2, 3.0)
_SUBSCRIPTS = "₀₁₂₃₄"
# For each quantity, the estimators to draw and their labels.
_SERIES = {
    "m1": {"plain": "plain: f₁", "tree": "tree: G̃₁", "cluster": "cluster"},
    "m2": {"plain": "plain: f₂", "tree": "worm length: G₂", "cluster": "cluster"},
    "m3": {
        "plain": "plain: f₃",
        "tree": "tree: G̃₃ from G₂",
        "two_worm_tree": "two_worm_tree: G̃₃ from G₄",
        "cluster": "cluster",
    },
    "m4": {
        "plain": "plain: f₄",
        "tree": "tree: G̃₄",
        "two_worm": "two_worm: G₄",
        "cluster": "cluster",
    },
    "chi": {
        "plain": "plain: f₂ − f₁²",
        "baseline": "G₂ − f₁²",
        "tree": "tree: G₂ − G̃₁²",
        "cluster": "cluster",
    },
    "binder": {name: name for name in ("plain", "tree", "two_worm", "cluster")},
}


def paper_figures(study: Study) -> Iterator[Figure]:
    """Figures 1 to 9; they need `plain` and `tree`, and so a field."""
    yield _values(study, "m2", "1", "Figure 1. ⟨σ²⟩ from the monomers and from the worm's length")
    yield _errors(study, "m2", "2", "Figure 2. ⟨σ²⟩")
    yield from _learning(study)
    yield _values(study, "m1", "5", "Figure 5. The magnetisation")
    yield _errors(study, "m1", "6", "Figure 6. The magnetisation")
    yield _values(study, "chi", "7", "Figure 7. The susceptibility")
    yield _errors(study, "chi", "8", "Figure 8. The susceptibility")
    yield _pearson(study)


def further_figures(study: Study, names: tuple[str, ...]) -> Iterator[Figure]:
    """Each of the quantities `names` along the scan, with its errors."""
    for name in names:
        with drawing(1, 2, panel=_PANEL) as (figure, axes):
            _draw_values(axes[0, 0], study, name)
            for estimator, label in _series(study, name).items():
                error = study.numbers(name, estimator)[1]
                axes[0, 1].plot(study.temperatures, error, **_style(estimator, label))
            _logarithmic(axes[0, 1], "statistical error")
            _legend(figure, axes[0, 0])
        yield Figure(f"ising-{name}", f"{SYMBOLS[name]}, and its statistical error.", figure)


def _style(estimator: str, label: str) -> dict[str, Any]:
    return style_of(_LOOKS[estimator], label)


def _series(study: Study, name: str) -> Mapping[str, str]:
    present = study.estimators + ["baseline"] * ("plain" in study.estimators)
    return {each: label for each, label in _SERIES[name].items() if each in present}


def _legend(figure: Any, axes: Any) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5)


def _logarithmic(axes: Any, label: str) -> None:
    axes.set(xlabel="T", ylabel=label)
    siblings = axes.get_shared_y_axes().get_siblings(axes)
    drawn = np.concatenate([line.get_ydata() for each in siblings for line in each.lines])
    if (decades := np.log10(drawn[drawn > 0])).size:
        axes.set_yscale("log", nonpositive="mask")
        # Whole decades leave two labels at least, however flat the lines are.
        axes.set_ylim(10 ** np.floor(decades.min() - 0.05), 10 ** np.ceil(decades.max() + 0.05))
        axes.yaxis.set_major_formatter("{x:.0e}")
        axes.yaxis.set_minor_formatter("")


def _draw_values(axes: Any, study: Study, name: str) -> None:
    if study.curve is not None:
        lone = "_" if len(study.temperatures) == 1 else ""
        curve = study.curve["temperature"], study.curve[name]
        axes.plot(*curve, color="black", linewidth=0.8, marker=lone, markersize=20, label="exact")
    for estimator, label in _series(study, name).items():
        value, error = study.numbers(name, estimator)
        axes.errorbar(study.temperatures, value, error, ls="", **_style(estimator, label))
    axes.set(xlabel="T", ylabel=SYMBOLS[name])


def _values(study: Study, name: str, number: str, caption: str) -> Figure:
    scan, series = study.temperatures, _series(study, name)
    apart = 0.17 * np.diff(scan).min() if len(scan) > 1 else 0.001 * scan[0]
    with drawing(1, 2, panel=_PANEL) as (figure, axes):
        left, right = axes[0]
        _draw_values(left, study, name)
        right.axhline(0, color="black", linewidth=0.8)
        for index, (estimator, label) in enumerate(series.items()):
            value, error = study.numbers(name, estimator)
            places = scan + apart * (index - (len(series) - 1) / 2)
            difference = value - study.truth[name].values
            right.errorbar(places, difference, error, ls="", **_style(estimator, label))
        right.set(xlabel="T", ylabel=f"{SYMBOLS[name]} − {study.reference}")
        _legend(figure, left)
    caption += f". Right: less the {study.reference} value, with the points set apart in T."
    return Figure(f"ising-{number}-{name}", caption, figure)


def _errors(study: Study, name: str, number: str, caption: str) -> Figure:
    with drawing(1, 2, panel=_PANEL, sharey=True) as (figure, axes):
        left, right = axes[0]
        for estimator, label in _series(study, name).items():
            value, error = study.numbers(name, estimator)
            deviation = np.abs(value - study.truth[name].values)
            left.plot(study.temperatures, deviation, ls=":", **_style(estimator, label))
            right.plot(study.temperatures, error, **_style(estimator, label))
        left.set(xlabel="T", ylabel=f"|{SYMBOLS[name]} − {study.reference}|")
        _logarithmic(right, "statistical error")
        right.tick_params(labelleft=True)
        _legend(figure, right)
    caption += f": the deviation from the {study.reference} value, and the statistical error."
    return Figure(f"ising-{number}-{name}-errors", caption, figure)


def _learning(study: Study) -> Iterator[Figure]:
    """Figures 3 and 4, at the temperature with errors that is nearest the middle of the scan."""
    known = np.flatnonzero(np.isfinite(study.error_ratio("m1", "tree", over="cluster")))
    if not known.size:
        return
    at = known[len(known) // 2]
    f1, f2, g2, c1, c2 = (
        study.replicas(*which).values[1:, at]
        for which in (
            ("m1", "plain"),
            ("m2", "plain"),
            ("m2", "tree"),
            ("m1", "cluster"),
            ("m2", "cluster"),
        )
    )
    clouds = {"plain": (f2, f1), "tree": (g2, tree_predictions(f1, f2, g2)), "cluster": (c2, c1)}
    truth = [study.truth[name].values[at] for name in ("m2", "m1")]
    where = f"at T = {study.temperatures[at]:g}"

    with drawing(1, 2, panel=_PANEL, sharex=True, sharey=True) as (figure, axes):
        for panel, shown in zip(axes[0], (["plain"], list(clouds)), strict=True):
            for each in shown:
                style = _style(each, _SERIES["m1"][each])
                faint = {"color": style["color"], "alpha": 0.3, "linewidths": 0}
                panel.scatter(*clouds[each], s=5, **faint)
                (x, dx), (y, dy) = (study.numbers(name, each) for name in ("m2", "m1"))
                cross = {"ls": "", "mec": "black", "ecolor": "black", "markersize": 6, "zorder": 3}
                panel.errorbar(x[at], y[at], dy[at], dx[at], **style, **cross)
            star = {"color": "black", "markersize": 12, "fillstyle": "none", "zorder": 4}
            panel.plot(*truth, "*", label=f"{study.reference} value", **star)
            panel.set(xlabel=SYMBOLS["m2"], ylabel=SYMBOLS["m1"])
            panel.locator_params(nbins=5)
        _legend(figure, axes[0, 1])
    yield Figure(
        "ising-3-tree",
        f"Figure 3. Bootstrap means {where}. Left: f₂ and f₁, which train the tree. Right: its "
        "predictions for G₂, and the cluster estimator. Crosses are statistical errors.",
        figure,
    )

    with drawing(1, 2, panel=_PANEL) as (figure, axes):
        for index, (panel, name) in enumerate(zip(axes[0], ("m2", "m1"), strict=True)):
            edges = np.histogram_bin_edges([cloud[index] for cloud in clouds.values()], 60)
            for each, cloud in clouds.items():
                color = _style(each, "")["color"]
                panel.hist(cloud[index], edges, color=color, alpha=0.6, label=_SERIES[name][each])
            panel.axvline(truth[index], color="black", lw=0.8, label=f"{study.reference} value")
            panel.set(xlabel=SYMBOLS[name], ylabel="bootstrap samples", ylim=(0, len(f1) / 4))
            panel.locator_params(nbins=5)
            panel.legend()
    yield Figure(
        "ising-4-distributions",
        f"Figure 4. The distributions of the bootstrap means {where}. Narrow peaks are cut off.",
        figure,
    )


def _pearson(study: Study) -> Figure:
    pearson = study.estimate["pearson"]
    with drawing(1, 2, panel=_PANEL) as (figure, axes):
        left, right = axes[0]
        for index, (n, m) in enumerate(((1, 2), (3, 2), (4, 2), (3, 4))):
            value, error = value_and_error(pearson.sel(n=n, m=m))
            style = style_of(index, f"f{_SUBSCRIPTS[n]} with f{_SUBSCRIPTS[m]}")
            left.errorbar(study.temperatures, value, error, **style)
            learner = "tree" if m == 2 else "two_worm_tree"
            if learner in study.estimators:
                reduction = 100 * (1 - study.error_ratio(f"m{n}", learner))
                right.plot(np.abs(value), reduction, ls="", **style)
        right.axhline(0, color="black", linewidth=0.8)
        left.set(xlabel="T", ylabel="Pearson coefficient")
        right.set(xlabel="|Pearson coefficient|", ylabel="error reduction by the tree, %")
        _legend(figure, left)
    caption = (
        "Figure 9. The correlation of f_n with f_m, and the share of the error of f_n that a tree "
        "removes when it is fed G_m. Each point on the right is one temperature."
    )
    return Figure("ising-9-pearson", caption, figure)
