"""`predict` and `diagnose`: a look at the models behind an estimate."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from latml.analysis import work
from latml.analysis.derived import Function
from latml.analysis.graph import Batch
from latml.analysis.study import Study, named_estimators, study
from latml.compute.execution import run
from latml.compute.tasks import task
from latml.data.ensemble import ROW_DIMS
from latml.data.selection import Selection
from latml.errors import LatmlError
from latml.estimators.base import Estimator, Learning
from latml.stats.autocorrelation import tau_int

STATISTICS = (
    *("r", "s", "pe_over_dm", "bias", "bias_error", "eq2_variance", "tau_int"),
    *("gain_over_labeled", "gain"),
)


def predict(
    ensemble: xr.Dataset,
    targets: Selection | None = None,
    *,
    inputs: Selection | None = None,
    labeled: float | xr.DataArray | None = None,
    estimator: str | Estimator = "crossfit",
    seed: int = 0,
    derived: Mapping[str, Function] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Predictions of the targets on every row, each by a model that never saw that configuration.

    The arguments are `estimate`'s. The predictions are not corrected for bias. `P1` and `P2` leave
    their training configurations NaN, and `Uncorrected` predicts them in sample.

    >>> import latml
    >>> predict(latml.synthetic(50, 2), "c3pt", labeled=0.5).c3pt.dims
    ('config', 'source', 'tau', 't', 'gamma')
    """
    options: dict[str, Any] = {"replicas": 2, "block": 1, "weights": None, "checkpoint": checkpoint}
    this = study(ensemble, targets, inputs, labeled, seed=seed, derived=derived, **options)
    table, batches = this.design.table, _batches(this, _learning(estimator))
    results = run(
        [this.graph.trains("predict", work.predict_rows, each) for each in batches], "predicting"
    )
    variables = {}
    for field in table.fields_of(np.concatenate([batch.columns for batch in batches])):
        values = np.full((*table.grid, field.width), np.nan)
        for batch, result in zip(batches, results, strict=True):
            if table.fields_of(batch.columns) == [field]:
                values[..., batch.columns - field.start] = result["values"]
        rows = (
            (values, ROW_DIMS) if field.sourced else (np.fmax.reduce(values, axis=1), ROW_DIMS[:1])
        )
        variables[field.name] = field.restored(*rows)
    return _labeled(variables, this.coords(rows=True))


def diagnose(
    ensemble: xr.Dataset,
    targets: Selection | None = None,
    *,
    inputs: Selection | None = None,
    labeled: float | xr.DataArray | None = None,
    estimator: str | Estimator = "crossfit",
    replicas: int = 500,
    seed: int = 0,
    block: int | None = None,
    weights: str | None = None,
    derived: Mapping[str, Function] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """How well each target is predicted, along a new dimension `statistic`.

    The arguments are `estimate`'s. With O and F the measured and predicted means of a labeled
    configuration that was not trained on:

    - `r`: their correlation. `s`: σ_F / σ_O. `pe_over_dm`: σ_(O−F) / σ_O.
    - `bias`, `bias_error`: the mean of O − F, which the estimate adds.
    - `eq2_variance`: the paper's Eq. 2. `tau_int`: of O, in steps between labeled configurations.
    - `gain_over_labeled`: the variance of the labeled mean over that of the estimate, for a fixed
      model. `gain`: the same for the best of `labeled`, `ama` and `matched_ratio`.

    A gain on C3 is not one on C3 / C2. For complex data each part describes that part.

    >>> import latml
    >>> found = diagnose(latml.synthetic(300, 4, correlation=0.9), "c3pt", labeled=0.5)
    >>> round(float(found.c3pt.sel(statistic="r").mean()), 1)
    0.9
    """
    options: dict[str, Any] = {
        "replicas": replicas,
        "seed": seed,
        "block": block,
        "weights": weights,
    }
    this = study(
        ensemble, targets, inputs, labeled, derived=derived, checkpoint=checkpoint, **options
    )
    graph, table, learning = this.graph, this.design.table, _learning(estimator)
    batches, (first, some) = _batches(this, learning), graph.weights[0]
    tasks = [
        task("diagnose", _statistics, learning, each.frame, each.measured, graph.sums(each), some)
        for each in batches
    ]
    rivals = [
        piece
        for rival in this.baselines().values()
        for job in this.jobs(rival)
        if job.partners is not None
        for piece in graph.pieces(job, [rival])
        if piece.replicas == first
    ]
    results = run(tasks + [piece.task for piece in rivals], "diagnosing")
    values = np.full((len(STATISTICS), table.width), np.nan)
    for batch, result in zip(batches, results, strict=False):
        values[:, batch.columns] = result
    # The last row holds the estimate's error so far.
    error, values[-1] = values[-1].copy(), values[-2]
    for piece, result in zip(rivals, results[len(tasks) :], strict=True):
        with np.errstate(all="ignore"):
            gain = (result["values"][0, 1:] / error[piece.columns]).var(axis=0, ddof=1)
        values[-1, piece.columns] = np.minimum(values[-1, piece.columns], gain)
    fields = table.fields_of(np.concatenate([batch.columns for batch in batches]))
    variables = {
        field.name: field.restored(values[:, field.span], ["statistic"]) for field in fields
    }
    return _labeled(
        variables,
        this.coords() | {"statistic": xr.Variable("statistic", np.array(STATISTICS, dtype=object))},
    )


def _learning(estimator: str | Estimator) -> Learning:
    (chosen,) = named_estimators([estimator]).values()
    if not isinstance(chosen, Learning):
        raise LatmlError(f"the estimator {chosen.kind!r} has no model to look at")
    return chosen


def _batches(this: Study, estimator: Learning) -> list[Batch]:
    jobs = [job for job in this.jobs(estimator) if job.inputs]
    if not jobs:
        raise LatmlError(
            "nothing is predicted, as no target lacks rows; hide some with targets and labeled"
        )
    return [batch for job in jobs for batch in this.graph.batches(job, estimator)]


def _labeled(variables: dict[str, xr.Variable], coords: dict[Any, xr.Variable]) -> xr.Dataset:
    dims = {dim for variable in variables.values() for dim in variable.dims}
    return xr.Dataset(variables, {name: c for name, c in coords.items() if set(c.dims) <= dims})


def _statistics(
    estimator: Learning,
    frame: work.Frame,
    measured: np.ndarray,
    models: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The `STATISTICS` (statistic, target), with the estimate's error in place of the last."""
    unit = np.maximum(np.abs(measured).max(axis=0), 1e-300)
    sample = frame.sample(measured / unit, models / unit, weights)
    rows = sample.labeled & sample.held_out
    observed, members = sample.per_config(sample.measured[:, None], rows)
    o, f = observed[members], sample.per_config(sample.models[:, -1], rows)[0][members]
    count, share = sample.labeled.sum(), sample.labeled_share()
    bias, error = sample.bias(rows), estimator.value(sample)[1:].std(axis=0, ddof=1)
    # Of a constant target only rounding varies, and its ratios mean nothing.
    constant = np.ptp(o, axis=0) < 1e-13
    o, error = np.where(constant, np.nan, o), np.where(constant, np.nan, error)
    chains = frame.resampling.chains.subset(members)
    with np.errstate(all="ignore"):
        s = f.std(axis=0) / o.std(axis=0)
        r = np.mean((o - o.mean(axis=0)) * (f - f.mean(axis=0)), axis=0) / (
            o.std(axis=0) * f.std(axis=0)
        )
        pe_over_dm = (o - f).std(axis=0) / o.std(axis=0)
        # The square bracket of Eq. 2, (1 − s)² + 2s(1 − r), is (σ_PE / σ_DM)².
        eq2 = (
            o.var(axis=0, ddof=1)
            / count
            * (s**2 * share / (1 - share) + count / len(o) * pe_over_dm**2)
        )
        gain = (sample.observed()[1:].std(axis=0, ddof=1) / error) ** 2
        tau = tau_int(o, chains.of(chains.chain, chains.position))
        bias_error = bias[1:].std(axis=0, ddof=1)
        return np.stack(
            [
                r,
                s,
                pe_over_dm,
                bias[0] * unit,
                bias_error * unit,
                eq2 * unit**2,
                tau,
                gain,
                error * unit,
            ]
        )
