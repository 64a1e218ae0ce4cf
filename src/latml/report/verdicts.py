"""What the prediction gained on each result, in plain words."""

import json
import math
from collections.abc import Iterator
from typing import Any, Literal

import xarray as xr

from latml.physics import cost
from latml.physics.quality import POOR_Q
from latml.report.cells import written
from latml.report.headlines import (
    COMBINED,
    LEARNING,
    MOST_CELLS,
    Headline,
    cells_of_group,
    headlines,
    leader,
    learns,
    mixes,
    quoted,
)
from latml.report.page import Item, Verdict
from latml.report.results import Results
from latml.results import errors

Tone = Literal["good", "neutral", "bad"]


def verdicts(results: Results) -> Iterator[Item]:
    """A verdict for each headline, and how to read them."""
    estimate, found = results.estimate, headlines(results)
    yield from (verdict(results, each) for each in found)
    if any(len(cells_of_group(results, name)) >= MOST_CELLS for name in results.physics):
        yield "Of a large quantity only some entries have a verdict; results.zarr holds them all."
    if mixes(estimate):
        yield "Each value is the least-variance mix of the cross-fit and the labeled data."
    else:
        yield f"Each value is that of the estimator {leader(estimate)}."
    if learns(estimate) and _reads_hidden_targets(results):
        yield (
            f"{leader(estimate)} has part of the targets among its inputs, measured everywhere. "
            "Its gain is partly the work of those measurements, so compare costs."
        )
    if (
        learns(estimate)
        and "history" in results.groups
        and results["history"]["variance_share"].any()
    ):
        yield "A few configurations dominate some errors, so these gains are uncertain too."
    if learns(estimate) and not results.physics:
        yield (
            "A gain on a correlator need not be one on a ratio or a fit, where much of what is "
            "predicted cancels anyway. Ask for that quantity in a recipe to get its own verdict."
        )


def _reads_hidden_targets(results: Results) -> bool:
    estimate = results.estimate
    usage = dict(
        zip(estimate["estimator"].values, map(json.loads, estimate["usage"].values), strict=True)
    )
    own, fewest = usage[leader(estimate)], usage.get("labeled", {})
    names = [name for name in results.diagnostics.get(leader(estimate), ()) if name in fewest]
    return "labeled" in results.recipe and any(
        own[n]["share"] > 1.05 * fewest[n]["share"] for n in names
    )


def verdict(results: Results, headline: Headline) -> Verdict:
    """The number to publish, against the best estimator that learns nothing."""
    x, hidden = headline.x, "labeled" in results.recipe
    name, best = quoted(x)
    text, tone = _judged(x, best, hidden)
    if hidden and learns(x) and "direct" in (kinds := x["kind"].values.tolist()):
        text += f" With nothing hidden it is {written(x.isel(estimator=kinds.index('direct')))}."
    if math.isfinite(share := costs_of(results, x).get(name, math.nan)) and learns(x):
        text += f" At equal error it costs about {share:.0%} of measuring everything."
    if "external" in x.coords and learns(x):
        text += " Its error includes a constant's, which hides any gain on the bare quantity."
    if "Q" in x.coords and (q := float(x["Q"].sel(estimator=leader(x)))) < POOR_Q:
        text, tone = f"The fit is poor (Q = {q:.1g}), so do not rely on this. {text}", "bad"
    others = errors(x).to_series()[x["kind"].isin(LEARNING).values].dropna()
    if len(others) and others.min() < 0.85 * errors(best).item():
        text += (
            f" The estimator {others.idxmin()} reaches {written(x.sel(estimator=others.idxmin()))}."
        )
    return Verdict(headline.label, written(best), text, tone)


def unit_costs(results: Results) -> dict[str, Any]:
    """The recipe's costs, unless no estimator tells what error measuring everything would have."""
    kinds = results.estimate["kind"].values.tolist()
    whole = "labeled" in results.recipe or not results.estimate["design"].item()
    return (
        results.recipe.get("costs", {})
        if "labeled" in kinds or ("direct" in kinds and whole)
        else {}
    )


def costs_of(results: Results, x: xr.DataArray) -> dict[str, float]:
    """Per estimator, the cost of one number; nothing if the recipe gives no unit costs."""
    if not (costs := unit_costs(results)) or "external" in x.coords:
        return {}
    shares = cost(x, costs).where(~x["biased"]).to_series().to_dict()
    if mixes(x):
        shares[COMBINED] = cost(quoted(x)[1], costs, reference=x).item()
    return shares


def _judged(x: xr.DataArray, best: xr.DataArray, hidden: bool) -> tuple[str, Tone]:
    error = errors(best).item()
    if x["biased"].all():
        return "This is not corrected for bias, so do not publish it.", "bad"
    if not math.isfinite(error):
        return "It has no error, as too many replicas failed; see the flags.", "bad"
    if error <= 1e-13 * abs(best.values[0]):
        return "It does not fluctuate, so there is nothing to gain.", "neutral"
    if not learns(x):
        return "No model is trained, so prediction gained nothing.", "neutral"
    # Where nothing is hidden, `direct` is one more way to do without a model.
    kinds, spreads = x["kind"].to_series(), errors(x).to_series()
    plain = ~kinds.isin([*LEARNING, *["direct"] * hidden]) & ~x["biased"].values
    gains = ((spreads[plain].dropna() / error) ** 2).to_dict()
    if not gains:
        return "No estimator that learns nothing has a result, so no gain is claimed.", "neutral"
    rival = min(gains, key=lambda name: (round(gains[name], 6), kinds[name] != "labeled"))
    gain, value = gains[rival], written(x.sel(estimator=rival))
    who = (
        "the labeled data alone" if kinds[rival] == "labeled" else f"{rival}, which learns nothing"
    )
    # Two variances from this few samples differ by about so much by chance.
    margin = 1 + max(0.1, 2 / math.sqrt(min(float(best["dof"]), x.sizes["replica"] - 1)))
    over = f"over {who}, {value}."
    if kinds[rival] != "labeled" and gains.get("labeled", 0) >= margin:
        over += f" Over the labeled data alone the factor would be {gains['labeled']:.1f}."
    if gain >= margin:
        return f"Prediction gained a factor {gain:.1f} in variance {over}", "good"
    if gain <= 1 / margin:
        return f"Prediction gained nothing, and {rival} is more precise: quote {value}.", "bad"
    return f"Prediction gained nothing beyond chance {over}", "neutral"
