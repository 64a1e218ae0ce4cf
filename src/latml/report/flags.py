"""What a careful analyst would want to know."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.ensemble import chains
from latml.errors import listing
from latml.physics import fit_flags
from latml.report.headlines import headlines, quoted
from latml.report.page import Flag, Item
from latml.report.results import Results
from latml.report.verdicts import unit_costs
from latml.stats.autocorrelation import tau_int
from latml.stats.resampling import Chains

_DOMINANT, _SIGMAS, _LENGTH, _FEW = 0.1, 4, 200, 20
_STRAY = 1.6


def flags(results: Results) -> list[Item]:
    """Every flag, or a line that says what was looked for."""
    found: list[Item] = [*_of_estimate(results)]
    if "history" in results.groups:
        history = results["history"]
        found += [*_dominant(history), *_unrepresentative(history), *_short_chains(history)]
    found += [
        Flag(f"Fit of {name}", text)
        for name, group in results.physics.items()
        for text in fit_flags(group)
    ]
    found += _stray_replicas(results)
    return found or [
        "None: no configuration dominates an error, the labels look like the rest, no fit is "
        "poor, and the chain is long enough for its autocorrelation."
    ]


def _of_estimate(results: Results) -> Iterator[Flag]:
    estimate = results.estimate
    yield from (Flag("Warning", line) for line in estimate["warnings"].item().splitlines())
    if "no_baseline" in estimate.coords:
        yield Flag("No common labels", f"Nothing is combined: {estimate['no_baseline'].item()}.")
    if results.recipe.get("costs") and not unit_costs(results):
        yield Flag("No costs", "They need the estimator labeled, or direct on data without gaps.")
    if results.recipe.get("trust_labels"):
        yield Flag("Labels taken on trust", "The recipe turns off the check of the labels.")
    if biased := estimate["estimator"].values[estimate["biased"].values].tolist():
        yield Flag(
            "Biased", f"{listing(biased)} has no bias correction, and is only for comparison."
        )
    if (dof := float(estimate["dof"].min())) < _FEW:
        yield Flag(
            "Few configurations or replicas",
            f"An estimator has only {dof:.0f} degrees of freedom, so its errors are themselves "
            f"uncertain by {(2 * max(dof, 1)) ** -0.5:.0%}.",
        )


def _stray_replicas(results: Results) -> Iterator[Flag]:
    wide = []
    for headline in headlines(results):
        replicas = pd.Series(quoted(headline.x)[1].values[1:]).dropna()
        core = (replicas.quantile(0.8413) - replicas.quantile(0.1587)) / 2
        if len(replicas) < 50 or not core > 1e-13 * replicas.abs().max():
            continue
        if (factor := (replicas / core).std()) > _STRAY:
            wide.append(f"{headline.label} ({factor:.1f} times)")
    if wide:
        yield Flag(
            "A few replicas set the error",
            f"It is wider than the central 68 % of the replicas for {listing(wide)}. The data have "
            "heavy tails, or a fit has a second minimum.",
        )


def _dominant(history: xr.Dataset) -> Iterator[Flag]:
    for name, share in history["variance_share"].to_pandas().items():
        large = share[share > _DOMINANT].nlargest(6)
        if len(large):
            named = listing(f"{config} ({part:.0%})" for config, part in large.items())
            yield Flag(
                f"Configurations dominate the error of {name}",
                f"Single configurations carry up to this much of a cell's variance: {named}. "
                "With such tails an error is itself uncertain. Look at them; leaving them out "
                "would bias the result unless they are faulty.",
            )


def _unrepresentative(history: xr.Dataset) -> Iterator[Flag]:
    labeled = history["labeled"].to_series()
    sigmas = {}
    for cell, series in history["mean"].to_pandas().items():
        ranks = series.dropna().rank()
        side = labeled[ranks.index]
        if ranks.nunique() > 1 and side.nunique() > 1:
            # The rank-sum test, which needs no more than that the labels were drawn at random.
            sigmas[cell] = abs(ranks.corr(side.astype(float))) * np.sqrt(len(ranks) - 1)
    if sigmas and sigmas[worst := max(sigmas, key=sigmas.__getitem__)] > _SIGMAS:
        yield Flag(
            "The labeled configurations are not representative",
            f"In {worst} they differ from the others by {sigmas[worst]:.1f}σ. The estimate is "
            "unbiased only if labels were chosen without regard to the values.",
        )


def autocorrelation(history: xr.Dataset) -> pd.DataFrame:
    """Per cell shown: `tau_int`, and the `length` of its series, in measured configurations."""
    along, rows = Chains.of(*chains(history)), {}
    for cell, series in history["mean"].to_pandas().items():
        members = series.notna().to_numpy()
        if members.sum() >= 8:
            own = along.subset(members)
            tau = tau_int(series.to_numpy()[members, None], own.of(own.chain, own.position))
            rows[cell] = float(tau[0]), int(members.sum())
    return pd.DataFrame.from_dict(rows, orient="index", columns=["tau_int", "length"])


def _short_chains(history: xr.Dataset) -> Iterator[Flag]:
    table = autocorrelation(history)
    short = table[(table["tau_int"] > 1.25) & (table["length"] < _LENGTH * table["tau_int"])]
    if len(short):
        cell = short["tau_int"].idxmax()
        tau, length = short.loc[cell]
        yield Flag(
            "The chain is short for its autocorrelation",
            f"{cell} has τ_int = {tau:.1f}, so its {length:.0f} configurations are "
            f"{length / tau:.0f} τ_int. Errors are calibrated from {_LENGTH} τ_int on, and may "
            "here be too small.",
        )
