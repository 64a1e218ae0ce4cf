"""The report of an Ising study."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.ising import observables, peak
from latml.ising.critical import FEWEST_POINTS
from latml.ising.quantities import SYMBOLS
from latml.report.ising_figures import further_figures, paper_figures
from latml.report.ising_study import Study, value_and_error
from latml.report.page import Flag, Item, Page, Section, Table, Verdict
from latml.results import format_value

# Ratios of errors between these count as no change.
_GAIN, _LOSS = 0.9, 1.02
_SUSPECT_PULL = 4.5
_LEGEND = (
    "σ is the mean spin and χ = ⟨σ²⟩ − ⟨σ⟩². cluster, the default, averages over the spins of "
    "Fortuin–Kasteleyn clusters. plain counts monomers (f_n), and tree is Kim and Unger's decision "
    "tree, fed the worm's length G₂; both need a field."
)
_ON_RATIOS = (
    " The tree helps only where G₂ is less noisy "
    "than f₂, and loses to plain elsewhere, as on 16×16 at h = 0.2, T = 2.5. The ratios below are "
    "of this run's errors, and uncertain by 10 to 20 %."
)


def ising_page(ensemble: xr.Dataset, estimate: xr.Dataset | None = None) -> Page:
    """The report on what `ising.simulate` returned; `estimate` is its `ising.observables`.

    >>> import latml
    >>> page = ising_page(latml.ising.simulate((4, 4), [2.0, 3.0], 0.0, updates=50_000))
    >>> list(page.figures)
    ['ising-m2', 'ising-m4', 'ising-binder']
    """
    study = Study.of(observables(ensemble) if estimate is None else estimate)
    field = study.estimate["h"].item()
    learned = {"plain", "tree"} <= set(study.estimators)
    shown = tuple(SYMBOLS) if field else ("m2", "m4", "binder")
    verdicts = [*_agreement(study, shown), *(_gains(study) if learned else ()), *_peak(study)]
    notes = study.estimate["warnings"].item().splitlines()
    further = ("m3", "m4", "binder") if learned else shown
    legend = _LEGEND + _ON_RATIOS * learned
    sections = [
        Section("Findings", [legend, *verdicts, *(Flag("Too short", note) for note in notes)]),
        Section("Results", [_results(study, shown)]),
        Section("The paper's figures", list(paper_figures(study)) if learned else []),
        Section("Further moments", list(further_figures(study, further))),
        Section("All estimators", [_comparison(study, name) for name in shown]),
        Section("The run", [_run(ensemble)]),
    ]
    lattice = study.estimate["lattice"].item().replace("x", "×")
    scan = f"T = {_span(study.temperatures, 'g')}"
    return Page(f"Ising model, {lattice}, h = {field:g}", sections, scan)


def _span(values: np.ndarray, spec: str) -> str:
    known = values[np.isfinite(values)]
    ends = [format(end, spec) for end in (known.min(), known.max())] if known.size else ["unknown"]
    return " to ".join(dict.fromkeys(ends))


def _agreement(study: Study, names: tuple[str, ...]) -> Iterator[Verdict]:
    if study.curve is None:
        return
    value, error = np.concatenate([study.numbers(name, "cluster") for name in names], axis=1)
    truth = np.concatenate([study.truth[name].values for name in names])
    pulls = np.abs(value - truth)[error > 0] / error[error > 0]
    if pulls.size:
        agrees = pulls.max() < _SUSPECT_PULL
        yield Verdict(
            "cluster against exact",
            f"{pulls.max():.1f}σ",
            f"is the largest deviation among {pulls.size} numbers. "
            + ("They agree." if agrees else "That is too large for chance: run longer."),
            "good" if agrees else "bad",
        )


def _gains(study: Study) -> Iterator[Verdict]:
    comparisons = [
        *((name, "cluster", "plain", "") for name in ("m1", "chi", "binder")),
        ("m1", "tree", "plain", "The paper has about 0.6 on 4×4. "),
        ("m2", "tree", "plain", "That is G₂ against f₂. "),
        ("chi", "tree", "baseline", "The paper has 0.3 to 0.8 on 4×4. "),
        ("chi", "tree", "plain", ""),
        ("m3", "tree", "plain", ""),
        ("m3", "two_worm_tree", "plain", ""),
        ("m4", "two_worm", "plain", ""),
    ]
    for name, estimator, over, claim in comparisons:
        if estimator not in study.estimators:
            continue
        ratio = study.error_ratio(name, estimator, over)
        if not np.isfinite(ratio).any():
            continue
        rival = "G₂ − ⟨f₁⟩²" if over == "baseline" else over
        text = f"times the error of {rival}. {claim}"
        worse, level = (
            listing((f"{T:g}" for T in study.temperatures[where]), most=20)
            for where in (ratio > _LOSS, (ratio >= _GAIN) & (ratio <= _LOSS))
        )
        text += f"It loses to {rival} at T = {worse}. " if worse else ""
        text += f"It gains nothing at T = {level}." if level else ""
        yield Verdict(
            f"{SYMBOLS[name]}, {estimator}",
            _span(ratio, ".2f"),
            text.strip(),
            "bad" if worse else "neutral" if level else "good",
        )


def _peak(study: Study) -> Iterator[Item]:
    if study.estimate["h"] == 0 or len(study.temperatures) < FEWEST_POINTS:
        return
    try:
        found = format_value(*map(float, value_and_error(peak(study.replicas("chi", "cluster")))))
    except LatmlError as error:
        yield f"No pseudo-critical temperature was found from χ: {error}."
        return
    text = "The peak of χ, by cluster. The error includes that of interpolating between the points."
    yield Verdict("Pseudo-critical T", found, text)


def _column(study: Study, name: str, estimator: str) -> list[str]:
    return list(map(format_value, *study.numbers(name, estimator)))


def _results(study: Study, names: tuple[str, ...]) -> Table:
    scan = [f"{T:g}" for T in study.temperatures]
    rows = list(zip(scan, *(_column(study, name, "cluster") for name in names), strict=True))
    return Table("The default estimator, cluster", ["T", *map(SYMBOLS.get, names)], rows)


def _comparison(study: Study, name: str) -> Table:
    columns = {"T": [f"{T:g}" for T in study.temperatures]}
    if study.curve is not None:
        columns["exact"] = [f"{value:.6g}" for value in study.truth[name].values]
    columns |= {estimator: _column(study, name, estimator) for estimator in study.estimators}
    return Table(SYMBOLS[name], list(columns), list(zip(*columns.values(), strict=True)))


def _run(ensemble: xr.Dataset) -> Table:
    columns = (
        np.atleast_1d(ensemble[name].values)
        for name in ("temperature", "updates", "warm_up", "tau_int")
    )
    blocks = ensemble.sizes["config"]
    rows = [
        (f"{T:g}", f"{updates:,}", f"{updates // blocks:,}", f"{warm_up:,}", f"{tau:.0f}")
        for T, updates, warm_up, tau in sorted(zip(*columns, strict=True))
    ]
    return Table(
        f"{blocks} blocks; all lengths count worm updates",
        ["T", "measured", "per block", "warm-up per chain", "τ_int in warm-up"],
        rows,
    )
