"""The first screen: one table of the final results, and one picture of what they cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latml.errors import listing
from latml.report import flags
from latml.report.drawing import COLORS, drawing
from latml.report.headlines import (
    COMBINED,
    LEARNING,
    MOST_CELLS,
    Headline,
    headlines,
    kinds_of,
    leader,
    quoted_name,
)
from latml.report.page import Figure, Item, Table, Tone
from latml.report.results import Results
from latml.report.verdicts import costs_of, verdict
from latml.results.notation import written

_IN_WORDS = {
    "labeled": "labeled data alone",
    "ama": "all-mode averaging",
    "matched_ratio": "matched ratio",
    "p1": "P1",
    "p2": "P2",
}
_MOST_RESULTS, _MOST_ALTERNATIVES = 8, 5
# Bars end here, so that one hopeless alternative does not flatten the others.
_HIGHEST_BAR = 3.0


@dataclass(frozen=True)
class Row:
    """A final result, its cost by each estimator, and what to make of it."""

    headline: Headline
    costs: dict[str, float]
    verdict: str
    tone: Tone
    flags: list[str]


def rows_of(results: Results) -> list[Row]:
    """Judge every final result. One made from several ensembles bears their flags too."""
    found = flags.findings(results)
    inherited = _flags_of_ensembles(results)
    rows = []
    for headline in headlines(results):
        costs = costs_of(results, headline)
        words, tone = verdict(results, headline, costs)
        tags = flags.own_flags(results, headline, found) + inherited
        if any(tag.startswith((flags.POOR_FIT, flags.FAILED_FIT, flags.UNFAIR)) for tag in tags):
            words, tone = "Do not rely on it", "bad"
        rows.append(Row(headline, costs, words, tone, tags))
    return rows


def _flags_of_ensembles(results: Results) -> list[str]:
    """Each flag once, with the ensembles that have it."""
    where: dict[str, list[str]] = {}
    for name, own in results.ensembles.items():
        for tag in dict.fromkeys(tag for row in rows_of(own) for tag in row.flags):
            where.setdefault(tag, []).append(name)
    return [
        f"{tag} ({'all ensembles' if len(names) == len(results.ensembles) else listing(names, 3)})"
        for tag, names in where.items()
    ]


def results_table(rows: Sequence[Row], caption: str = "") -> Table:
    """Name, value, cost, verdict and flags."""
    cells = []
    for row in rows:
        share = row.costs.get(quoted_name(row.headline.x))
        cost = "unknown" if share is None else f"{share:.0%}"
        value = written(row.headline.best, split=True).item()
        cells.append([row.headline.name, value, cost, row.verdict, ", ".join(row.flags) or "none"])
    header = ["result", "value", "cost at equal error", "verdict", "flags"]
    return Table(caption, header, cells, tones=[row.tone for row in rows])


def first_screen(results: Results) -> Iterator[Item]:
    """The table, how to read it, and the picture."""
    if not (rows := rows_of(results)):
        return
    table = results_table(rows)
    yield replace(table, note=" ".join(_legend(results, rows, table)))
    if each := _of_ensembles(results):
        yield results_table(each, "On each ensemble")
    yield from _cost_figure(results, [row for row in each or rows if row.costs][:_MOST_RESULTS])


def _of_ensembles(results: Results) -> list[Row]:
    return [
        replace(row, headline=replace(row.headline, name=f"{name}: {row.headline.name}"))
        for name, own in results.ensembles.items()
        for row in rows_of(own)
    ]


def _legend(results: Results, rows: Sequence[Row], table: Table) -> Iterator[str]:
    x = rows[0].headline.x
    learns = kinds_of(x)[leader(x)] in LEARNING
    if results.ensembles:
        yield "A cost belongs to one ensemble, so their combination has none."
    elif quoted_name(x) == COMBINED:
        yield "Values are the least-variance mix of the cross-fit and the labeled data."
    else:
        yield f"Values are those of the estimator {leader(x)}."
    if any(")(" in str(cells[1]) for cells in table.rows):
        yield "Of two errors, the first is statistical and the second systematic."
    if any(row.costs for row in rows):
        yield "Measuring everything to the same error costs 100%."
    elif learns and not results.recipe.get("costs"):
        yield "A gain is not yet a saving: give the recipe [costs] to see that."
    elif learns and not results.ensembles:
        yield "These labels do not tell the error of measuring everything, so the cost is unknown."
    if learns and not results.physics:
        yield "A gain on a correlator often cancels in a ratio or a fit, so ask for that quantity."
    if len(rows) >= MOST_CELLS:
        yield "Of a large quantity only some entries are shown; results.zarr holds them all."


def _alternatives(results: Results, row: Row) -> dict[str, float]:
    """The cost of the quoted value, then that of the other ways to get it."""
    x, costs = row.headline.x, row.costs
    kinds = kinds_of(x)
    found = {"this result": costs.get(quoted_name(x), np.nan)}
    for name, share in costs.items():
        if name not in (COMBINED, leader(x)) and kinds[name] != "direct":
            found[_IN_WORDS.get(name, name)] = share
    if "alternatives" in results.groups:
        others = results["alternatives"]["cost"].to_pandas()
        found |= dict(others.get(row.headline.label, {}))
    return found


def _cost_figure(results: Results, rows: Sequence[Row]) -> Iterator[Figure]:
    costs = [_alternatives(results, row) for row in rows]
    names = list(dict.fromkeys(name for own in costs for name in own))
    if len(names) < 2:
        return
    shares = np.array([[own.get(name, np.nan) for own in costs] for name in names])
    cheapest = np.argsort(np.nanmean(shares[1:], axis=1))[:_MOST_ALTERNATIVES] + 1
    shown, top = [0, *cheapest], min(max(np.nanmax(shares), 1), _HIGHEST_BAR)
    width = 0.8 / len(shown)
    # The palette's green is left out, since it would read as a verdict.
    colors = [COLORS[0], "#999999", COLORS[4], COLORS[3], COLORS[5], "#444444"]
    backing = {"facecolor": "white", "linewidth": 0, "pad": 0.3}
    with drawing(panel=(min(9.6, max(6.5, 0.6 * len(rows) * len(shown))), 2.7)) as (figure, axes):
        ax = axes[0, 0]
        for place, (index, color) in enumerate(zip(shown, colors, strict=False)):
            at = np.arange(len(rows)) + (place - (len(shown) - 1) / 2) * width
            heights = 100 * np.minimum(shares[index], top)
            ax.bar(at, heights, 0.9 * width, color=color, label=f" {names[index]}")
            for x, y, share in zip(at, heights, shares[index], strict=True):
                if np.isfinite(share):
                    ax.text(
                        x,
                        y + top,
                        f"{100 * share:.0f}",
                        ha="center",
                        va="bottom",
                        size=7.5,
                        bbox=backing,
                    )
        ax.axhline(100, color="black", linestyle="--", linewidth=0.8, zorder=0)
        ax.set_xticks(range(len(rows)), [row.headline.name.replace(": ", "\n") for row in rows])
        ax.set(ylabel="cost at equal error, %", ylim=(0, 112 * top), xlim=(-0.6, len(rows) - 0.4))
        figure.legend(loc="outside upper center", ncols=len(shown), columnspacing=1, handlelength=1)
    caption = "The cost of each result, and of other ways to reach the same error."
    caption += " The dashed line is measuring everything."
    caption += f" Bars end at {top:.0%}." * bool(np.nanmax(shares[shown]) > top)
    yield Figure("cost", caption, figure)
