"""What a careful analyst would want to know, and which results it bears on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.ensemble import chains
from latml.errors import listing
from latml.physics import fit_flags
from latml.physics.quality import POOR_Q, is_fit
from latml.report.headlines import Headline, leader, options_of, sources
from latml.report.page import Flag, Item
from latml.report.results import Results
from latml.report.verdicts import unit_costs
from latml.results.naming import own_coord, own_name
from latml.stats.autocorrelation import tau_int
from latml.stats.resampling import Chains

POOR_FIT, FAILED_FIT, UNFAIR = "poor fit", "failed fit", "unfair labels"
_DOMINANT = 0.1  # of a cell's variance, carried by one configuration
_SIGMAS = 4  # by chance, once in 16,000 cells
_LENGTH = 200  # in τ_int: from here on errors are calibrated
_CORRELATED = 1.25  # a τ_int that independent data do not reach by chance
_FEW_DOF = 20  # below this, an error is itself uncertain by more than 16 %
_STRAY = 1.6  # an error over the half-width of the central 68 %, which is 1 for a Gaussian
_ENOUGH_REPLICAS = 50  # to know that half-width


@dataclass(frozen=True)
class Finding:
    """A flag on the data. Its `tag` stands by each result made from the `variable`, or by all."""

    flag: Flag
    tag: str = ""
    variable: str = ""


def findings(results: Results) -> list[Finding]:
    """All that is amiss with the data of one ensemble."""
    found = [*_of_estimate(results)] if results.estimate else []
    if "history" in results.groups:
        history = results["history"]
        found += [*_dominant(history), *_unrepresentative(history), *_short_chains(history)]
    return found


def flags(results: Results) -> Iterator[Item]:
    """Every flag in full: those on the data, and those on the quoted estimator's fits."""
    yield from (finding.flag for finding in findings(results))
    for name, group in results.physics.items():
        for text in fit_flags(group.sel(estimator=leader(group))):
            yield Flag(f"Fit of {name}", text)


def own_flags(results: Results, headline: Headline, found: Sequence[Finding]) -> list[str]:
    """The flags on one number and on what it was made from, in a word or two each."""
    name = headline.group or headline.cell.name
    used = {name, *sources(results, name)}
    tags: list[str] = []
    for key, group in results.physics.items():
        if key in used and is_fit(group):
            for labels in _selections(results, key, used):
                own = headline.cell.name if key == name else ""
                tags += _of_fit(group, {**headline.cell.where, **labels}, own)
    tags += [each.tag for each in found if each.tag and each.variable in ("", *used)]
    return list(dict.fromkeys(tags + ["heavy tails"] * _has_stray_replicas(headline.best)))


def _selections(results: Results, name: str, used: set[str]) -> list[dict[str, str]]:
    """The labels with which expressions take from a fit, as in "charges.g.sel(gamma='A')"."""
    found = []
    for options in (options_of(group) for key, group in results.physics.items() if key in used):
        text = " ".join([options.get("expression", ""), *options.get("models", ())])
        for given in re.findall(rf"\b{re.escape(name)}\.\w+(?:\.sel\(([^()]*)\))?", text):
            found.append(dict(re.findall(r"(\w+) *= *['\"]?([\w.+-]+)", given)))
    return found or [{}]


def _of_fit(group: xr.Dataset, labels: Mapping[str, object], parameter: str) -> Iterator[str]:
    """The flags of the fits at these `labels`, on one `parameter` or else on any."""
    q = own_coord(group, "Q").sel(estimator=leader(group))
    for dim in set(map(str, q.dims)) & set(labels):
        if (chosen := q[dim].values.astype(str) == str(labels[dim])).any():
            q = q.isel({dim: chosen})
    fit = q.coords
    if fit["chi2"].isnull().any():
        yield FAILED_FIT
    if (q < POOR_Q).any():
        yield POOR_FIT
    if "nonlinear" in fit:
        bent = set(", ".join(np.ravel(fit["nonlinear"].values)).split(", ")) - {""}
        if parameter in bent or (bent and not parameter):
            yield "far from linear"
    if (~fit["correlated"].astype(bool) & fit["chi2"].notnull()).any():
        yield "uncorrelated fit"


def _has_stray_replicas(x: xr.DataArray) -> bool:
    replicas = x.values[1:][np.isfinite(x.values[1:])]
    if len(replicas) < _ENOUGH_REPLICAS:
        return False
    core = np.ptp(np.quantile(replicas, [0.1587, 0.8413])) / 2
    return bool(core > 1e-13 * np.abs(replicas).max() and (replicas / core).std() > _STRAY)


def _of_estimate(results: Results) -> Iterator[Finding]:
    estimate = results.estimate
    for line in own_coord(estimate, "warnings").item().splitlines():
        yield Finding(Flag("Warning", line), "warning")
    if own_name(estimate, "no_baseline") in estimate.coords:
        reason = own_coord(estimate, "no_baseline").item()
        yield Finding(Flag("No common labels", f"Nothing is combined: {reason}."))
    if results.recipe.get("costs") and not unit_costs(results):
        text = "They need the estimator labeled, or direct on data without gaps."
        yield Finding(Flag("No costs", text))
    if results.recipe.get("trust_labels"):
        text = "The recipe turns off the check of the labels."
        yield Finding(Flag("Labels taken on trust", text), "labels unchecked")
    if (dof := float(own_coord(estimate, "dof").sel(estimator=leader(estimate)))) < _FEW_DOF:
        text = (
            f"There are only {dof:.0f} degrees of freedom, so errors are themselves uncertain by "
            f"{(2 * max(dof, 1)) ** -0.5:.0%}."
        )
        yield Finding(Flag("Few configurations or replicas", text), "few samples")


def _dominant(history: xr.Dataset) -> Iterator[Finding]:
    for name, share in history["variance_share"].to_pandas().items():
        large = share[share > _DOMINANT].nlargest(6)
        if len(large):
            named = listing(f"{config} ({part:.0%})" for config, part in large.items())
            flag = Flag(
                f"Configurations dominate the error of {name}",
                f"Single configurations carry up to this much of a cell's variance: {named}. "
                "With such tails an error is itself uncertain. Look at them; leaving them out "
                "would bias the result unless they are faulty.",
            )
            yield Finding(flag, "outliers", str(name))


def _unrepresentative(history: xr.Dataset) -> Iterator[Finding]:
    names = set(history["shown_variable"].values)
    if any(f"{name}_probability" in names for name in names):
        # Rows that a rule draws differ on purpose. `estimate` tests them with their probabilities.
        return
    labeled = history["labeled"].to_series()
    sigmas = {}
    for cell, series in history["mean"].to_pandas().items():
        ranks = series.dropna().rank()
        side = labeled[ranks.index]
        if ranks.nunique() > 1 and side.nunique() > 1:
            # The rank-sum test, which needs no more than that the labels were drawn at random.
            sigmas[cell] = abs(ranks.corr(side.astype(float))) * np.sqrt(len(ranks) - 1)
    if sigmas and sigmas[worst := max(sigmas, key=sigmas.__getitem__)] > _SIGMAS:
        flag = Flag(
            "The labeled configurations are not representative",
            f"In {worst} they differ from the others by {sigmas[worst]:.1f}σ. The estimate is "
            "unbiased only if labels were chosen without regard to the values.",
        )
        yield Finding(flag, UNFAIR)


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


def _short_chains(history: xr.Dataset) -> Iterator[Finding]:
    table = autocorrelation(history)
    correlated = table[table["tau_int"] > _CORRELATED]
    short = correlated[correlated["length"] < _LENGTH * correlated["tau_int"]]
    if len(short):
        cell = short["tau_int"].idxmax()
        tau, length = short.loc[cell]
        flag = Flag(
            "The chain is short for its autocorrelation",
            f"{cell} has τ_int = {tau:.1f}, so its {length:.0f} configurations are "
            f"{length / tau:.0f} τ_int. Errors are calibrated from {_LENGTH} τ_int on, and may "
            "here be too small.",
        )
        yield Finding(flag, "short chain")
