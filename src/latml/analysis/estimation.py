"""`estimate`, the main job."""

import os
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed
from dask.tokenize import tokenize

from latml.analysis import account
from latml.analysis.assembly import Assembly, Place
from latml.analysis.derived import Function
from latml.analysis.jobs import Job, common_rows
from latml.analysis.labels import compare_predictions, is_regular
from latml.analysis.study import Estimators, Study, named_estimators, study
from latml.compute.execution import run
from latml.compute.tasks import task
from latml.data.selection import Selection
from latml.errors import LatmlError, LatmlWarning
from latml.estimators import ESTIMATORS, CrossFit, Direct, Estimator
from latml.estimators.base import Learning
from latml.learn.learner import evenly
from latml.progress import announce, say
from latml.results import estimate_coords


def estimate(
    ensemble: xr.Dataset,
    targets: Selection | None = None,
    *,
    inputs: Selection | None = None,
    labeled: float | xr.DataArray | None = None,
    estimators: Estimators | None = None,
    replicas: int = 500,
    seed: int = 0,
    block: int | None = None,
    weights: str | None = None,
    derived: Mapping[str, Function] | None = None,
    baselines: bool = False,
    trust_labels: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    compute: bool = True,
) -> Any:
    """Estimate the mean of every variable, predicting the targets where they are not measured.

    The result has the ensemble's variables over (estimator, replica, ...). Replica 0 is the central
    value, and xarray arithmetic keeps all correlations.

    - `targets`, `inputs`: a name, names, or `{name: {dim: labels}}`. By default the cells with
      gaps are predicted from those measured on more rows.
    - `labeled`: hide the targets but for this share of the configurations, or this boolean
      DataArray over `config`, and optionally `source` and the targets' dimensions.
    - `estimators`: names, or `{name: estimator}`. The default is `labeled` and `crossfit`, and
      `direct` if data is hidden. `baselines` adds those that learn nothing, where they apply:
      `labeled`, `ama` and `matched_ratio`, or without the last two `separate`.
    - `block`: the resampling's block length, by default chosen from the autocorrelation.
    - `weights`: the variable of reweighting factors w; every mean becomes ⟨wO⟩ / ⟨w⟩.
    - `derived`: `{name: f}`, where `f(dataset)` is any function of one configuration's values.
    - `trust_labels`: go on although the labeled rows differ from the others.
    - `checkpoint`: a folder that keeps finished work.
    - `compute=False`: survey the data, and return the rest as a `dask.delayed`.

    >>> import latml
    >>> est = estimate(latml.synthetic(100, 2), "c3pt", labeled=0.3)
    >>> est.estimator.values.tolist(), est.c3pt.dims
    (['direct', 'labeled', 'crossfit'], ('estimator', 'replica', 'tau', 't', 'gamma'))
    """
    chosen = None if estimators is None else named_estimators(estimators)
    options: dict[str, Any] = {
        "replicas": replicas,
        "seed": seed,
        "block": block,
        "weights": weights,
    }
    this = study(
        ensemble, targets, inputs, labeled, derived=derived, checkpoint=checkpoint, **options
    )
    scalars = _baseline(this)
    if chosen is None:
        chosen = named_estimators(
            _defaults(this, labeled is not None, "no_baseline" not in scalars)
        )
    if baselines:
        kinds = {estimator.kind for estimator in chosen.values()} | set(chosen)
        more = this.baselines()
        if account.target_groups(this.design):
            # `ama` and `matched_ratio` use all rows of the cheap variables already.
            plain = ["labeled"] * ("no_baseline" not in scalars) + ["separate"] * (not more)
            more = {kind: ESTIMATORS[kind]() for kind in plain} | more
        chosen |= {kind: each for kind, each in more.items() if kind not in kinds}
    jobs = {name: this.jobs(estimator) for name, estimator in chosen.items()}
    places, tasks = _tasks(this, chosen, jobs)
    if not trust_labels:
        tasks += _label_checks(this, chosen, jobs)
    coords = _coords(this, chosen, jobs, scalars | _told(this, jobs))
    attrs: dict[str | None, Any] = {
        name: dict(this.ensemble[name].attrs) for name in map(str, this.ensemble)
    }
    attrs |= {name: {} for name in this.graph.derivations}
    assembly = Assembly(
        this.design.table, places, coords, {None: this.ensemble.attrs, **attrs}, _telling(this)
    )
    return assembly(run(tasks, "estimating")) if compute else task("estimate", assembly, tasks)


def _baseline(this: Study) -> dict[str, Any]:
    """The share of rows that `labeled` has, or why there is no such estimator."""
    try:
        return {"direct_share": common_rows(this.design).bit_count() / this.design.rows.bit_count()}
    except LatmlError as error:
        return {"no_baseline": str(error)}


def _defaults(this: Study, hides: bool, has_baseline: bool) -> list[str]:
    if not this.design.target.any():
        return ["direct"]
    has_direct = hides or not account.target_groups(this.design)
    return ["direct"] * has_direct + ["labeled"] * has_baseline + ["crossfit"]


def _tasks(
    this: Study, estimators: dict[str, Estimator], jobs: dict[str, list[Job]]
) -> tuple[list[Place], list[Delayed]]:
    # Estimators that differ only in their formula, as P1 and P2 do, share their training.
    alike: dict[Any, list[int]] = {}
    formulas, lists = list(estimators.values()), list(jobs.values())
    for number, each in enumerate(formulas):
        key = tokenize(type(each).split, vars(each)) if isinstance(each, Learning) else number
        alike.setdefault(key, []).append(number)
    places, tasks = [], []
    plain: dict[Any, list[Any]] = {}
    for numbers in alike.values():
        for job in lists[numbers[0]]:
            if len(job.sets) > 1:
                pieces = list(this.graph.pieces(job, [formulas[number] for number in numbers]))
                users = [tuple(numbers)]
            else:
                same = job.sets, job.columns.tobytes()
                if same not in plain:
                    plain[same] = list(this.graph.pieces(job, [Direct()]))
                pieces, users = plain[same], [(number,) for number in numbers]
            places += [(user, piece.replicas, piece.columns) for user in users for piece in pieces]
            tasks += [piece.task for _ in users for piece in pieces]
    return places, tasks


def _label_checks(
    this: Study, estimators: dict[str, Estimator], jobs: dict[str, list[Job]]
) -> Iterator[Delayed]:
    learners = {name: each for name, each in estimators.items() if isinstance(each, Learning)}
    if not learners:
        return
    # A cross-fit's sums are there anyway; failing one, the default model makes them.
    name = min(learners, key=lambda name: learners[name].retrains)
    judge = learners[name]
    judge = CrossFit(match=judge.match) if judge.retrains else judge
    graph, targets = this.graph, int(this.design.target.sum())
    weights = [each for _, each in graph.weights[:1]]
    for job in jobs[name]:
        if (
            job.inputs
            and job.parts is None
            and not is_regular(job.sets[-1] | job.unused, this.design)
        ):
            for batch in graph.batches(job, judge):
                needs = batch.frame, batch.measured, graph.sums(batch), weights
                yield task(
                    "check-labels", compare_predictions, *needs, targets, this.block.too_short
                )


def _told(this: Study, jobs: dict[str, list[Job]]) -> dict[str, Any]:
    """Tell the user about the design, and return the same for the estimate to keep."""
    labels = account.label_lines(this.design)
    findings = account.finding_lines(this.design, (job for each in jobs.values() for job in each))
    cautions = account.warning_lines(this.design, this.block, this.graph.factors, this.zeros)
    for tell, lines in ((say, labels), (announce, findings)):
        for line in lines[:20]:
            tell(line)
    for line in cautions:
        warnings.warn(line, LatmlWarning, stacklevel=3)
    return {
        "design": "\n".join(labels + findings),
        "warnings": cautions,
        "data_hash": this.data_hash,
    }


def _coords(
    this: Study,
    estimators: dict[str, Estimator],
    jobs: dict[str, list[Job]],
    scalars: dict[str, Any],
) -> dict[Any, Any]:
    kinds = {name: estimator.kind for name, estimator in estimators.items()}
    mixed = _mixed(kinds)
    return this.coords() | estimate_coords(
        this.graph.resampling,
        list(estimators),
        kind=list(kinds.values()),
        dof=[_dof(this, estimators[name], jobs[name]) for name in estimators],
        combined=[name in mixed for name in estimators],
        biased=[estimator.biased for estimator in estimators.values()],
        usage=[account.usage(this.design, jobs[name]) for name in estimators],
        **scalars,
    )


def _mixed(kinds: dict[str, str]) -> list[str]:
    """The estimators that `combine` takes. Where it would ignore a model, it takes none."""
    first = {kind: name for name, kind in reversed(kinds.items())}
    first |= {kind: name for name, kind in kinds.items() if name == kind}
    if "crossfit" in first:
        return [first[kind] for kind in ("crossfit", "labeled") if kind in first]
    return [first.get("labeled") or first["direct"]] if set(first) <= {"direct", "labeled"} else []


def _dof(this: Study, estimator: Estimator, jobs: list[Job]) -> float:
    """The fewest degrees of freedom that any of the jobs' corrections has."""
    dofs = []
    for job in {(job.sets[-1], bool(job.inputs)): job for job in jobs}.values():
        members = this.design.mask(job.sets[-1]).max(axis=1)
        if job.inputs and isinstance(estimator, Learning):
            members &= this.graph.split(job, estimator)[1].any(axis=0)
        dofs.append(this.graph.resampling.dof(members, this.graph.factors))
    return min(dofs)


def _telling(this: Study) -> np.ndarray:
    """Cheap columns to measure `direct_share` on, unless it is simply the share of the rows."""
    design = this.design
    groups = account.target_groups(design)
    if this.block.length == 1 and all(rows == design.whole(rows) for rows, _ in groups):
        return np.arange(0)
    cheap = np.flatnonzero(design.primary & ~design.target)
    sourced = np.concatenate([np.full(f.width, f.sourced) for f in design.table.fields.values()])
    cheap = cheap[sourced[cheap]] if sourced[cheap].any() else cheap
    return cheap[evenly(len(cheap), 64)]
