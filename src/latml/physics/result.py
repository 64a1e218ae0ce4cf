"""The outcome of a scan as a Dataset: the average, each fit, and how they went."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.physics.frame import Frame
from latml.physics.outcome import Outcome
from latml.physics.pieces import Window
from latml.physics.quality import DESCRIPTIONS, QUALITY, warn_of_failures
from latml.results.dependence import own_noise, with_parts
from latml.results.naming import giving_way
from latml.results.origins import is_record
from latml.stats.averaging import normalised

# A result's coordinates for the quality of a fit, and the attributes of `Fit` that fill them.
_FIGURES = {name: name.lower() for name in QUALITY if name != "nonlinear"}
# Data may well have labels called Q, window or method, and those keep their names. These not.
_RESERVED = set(QUALITY) - {"Q"}


def as_dataset(
    outcome: Outcome,
    *,
    averaged: Sequence[str] | None = None,
    windows: Sequence[str] | None = None,
    **texts: str,
) -> xr.Dataset:
    """The result of a fit, with the estimate's coordinates and the `texts` that describe it.

    Of the parameters, those `averaged` get a variable: by default all. `windows` are each choice's
    windows in words.
    """
    frame, names = outcome.frame, list(averaged or outcome.each)
    means, parts = outcome.average(names)
    variables = {name: frame.wrap(means[..., i]) for i, name in enumerate(names)}
    texts = {"window": _words(outcome, [piece.windows for piece in outcome.pieces]), **texts}
    ours = _quality(outcome) | {key: np.array(text, dtype=object) for key, text in texts.items()}
    coords: dict[Hashable, Any] = {}
    if outcome.convert is None:
        for name, text in outcome.choices[-1].model.prior_texts().items():
            variables[name].attrs["prior"] = text
        variables |= _curves(outcome)
        for piece in outcome.pieces:
            coords |= {key: piece.data[key].variable for key in (*piece.along, *piece.points)}
    labels, is_scan = {*coords, *frame.labels}, len(outcome.choices) > 1
    if reserved := labels & {*_RESERVED, *["scan"] * is_scan}:
        raise LatmlError(f"a fit's result uses the name {reserved.pop()!r}; rename it in the data")
    coords |= giving_way(ours, labels).items()
    taken = {*coords, *DESCRIPTIONS, *frame.sizes, "replica", "estimator"}
    if is_scan:
        variables |= _each_fit(outcome)
        coords |= _scan_labels(outcome, windows)
        taken |= {"scan", "weight", "states"}
    if clash := [name for name in names if name in taken]:
        raise LatmlError(f"the parameter {clash[0]!r} is named like a coordinate of the result")
    kept = {name: x for name, x in frame.coords.variables.items() if name not in variables}
    result = xr.Dataset(variables, kept | coords | _records(frame, means, parts))
    warn_of_failures(result)
    return result


def _records(
    frame: Frame, means: np.ndarray, parts: Mapping[str, np.ndarray]
) -> dict[Hashable, Any]:
    """The coordinates from which `budget` knows the `parts` of the parameters' deviations."""
    if not parts:
        return {}
    records = {
        name: x for name, x in frame.coords.variables.items() if is_record(name) and not x.dims
    }
    if "data_hash" in frame.coords:
        records["data_hash"] = frame.coords.variables["data_hash"]
    dims = ("group", "replica", "parameter")
    together = xr.Dataset(
        {"all": (dims, means)}, {"replica": frame.coords["replica"].variable, **records}
    )
    origins = {
        own_noise(kind, [], frame.coords)[1]: {"all": xr.Variable(dims, x)}
        for kind, x in parts.items()
    }
    found = with_parts(together, origins).coords.variables
    return {name: x for name, x in found.items() if is_record(name)}


def _words(outcome: Outcome, windows: Sequence[Sequence[Window]]) -> str:
    """Each piece's first and last of `windows`."""
    return "; ".join(
        f"{piece.data.name}: {' to '.join(dict.fromkeys([own[0].text, own[-1].text]))}"
        for piece, own in zip(outcome.pieces, windows, strict=True)
    )


def _curves(outcome: Outcome) -> dict[str, xr.Variable]:
    bounds = np.cumsum([piece.inside.sum() for piece in outcome.pieces])[:-1]
    variables = {}
    for piece, own in zip(outcome.pieces, np.split(outcome.curves(), bounds, axis=2), strict=True):
        curve = np.full((*own.shape[:2], piece.inside.size), np.nan)
        curve[..., piece.inside] = own
        variables[f"{piece.data.name}_fit"] = outcome.frame.wrap(curve, piece.sizes)
    return variables


def _quality(outcome: Outcome) -> dict[str, Any]:
    """The figures of each group's fit of largest weight."""
    best = [own[i] for own, i in zip(outcome.fits, outcome.logs.argmax(axis=0), strict=True)]
    figures: dict[str, Any] = {
        name: [getattr(fit, key) for fit in best] for name, key in _FIGURES.items()
    }
    figures["nonlinear"] = np.array(outcome.nonlinear, dtype=object)
    wrapped: dict[str, Any] = {k: outcome.frame.wrap_plain(x) for k, x in figures.items()}
    return wrapped | {"svd_cut": outcome.svd_cut}


def _each_fit(outcome: Outcome) -> dict[str, xr.Variable]:
    frame = outcome.frame
    scan: dict[Hashable, int] = {"scan": len(outcome.choices)}
    found = {name: frame.wrap(x.transpose(1, 2, 0), scan) for name, x in outcome.each.items()}
    for name in ("chi2", "ndof", "Q", "evidence"):
        figures = [[getattr(fit, _FIGURES[name]) for fit in own] for own in outcome.fits]
        found[name] = frame.wrap_plain(figures, scan)
    found["weight"] = frame.wrap_plain(normalised(outcome.logs).T, scan)
    return {f"scan_{name}": x for name, x in found.items()}


def _scan_labels(outcome: Outcome, windows: Sequence[str] | None) -> dict[Hashable, Any]:
    choices = outcome.choices
    windows = windows or [_words(outcome, [[w] for w in choice.windows]) for choice in choices]
    labels: dict[Hashable, Any] = {
        "scan": np.arange(len(choices)),
        "scan_window": ("scan", np.array(windows, dtype=object)),
    }
    if choices[0].states:
        labels["scan_states"] = ("scan", [choice.states for choice in choices])
    return labels
