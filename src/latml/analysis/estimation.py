"""`estimate`, the main job: survey the ensemble, state the design, build the graph, assemble."""

import os
import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import xarray as xr
from dask.delayed import Delayed

from latml.analysis import account, assembly, graph, labels
from latml.analysis.derived import Function
from latml.analysis.study import Study, study
from latml.blas import one_thread
from latml.compute.execution import check_portable, fits_in_memory, holding, run
from latml.compute.tasks import task
from latml.data.selection import Selection
from latml.data.zeros import Zeros
from latml.errors import LatmlError, LatmlWarning
from latml.estimators import Estimator, selection
from latml.estimators.jobs import Job
from latml.estimators.tiers import tiered_jobs
from latml.progress import announce, say
from latml.results import estimate_coords

Jobs = dict[str, list[Job]]  # by estimator


@holding()
@one_thread()
def estimate(
    ensemble: xr.Dataset,
    targets: Selection | None = None,
    *,
    inputs: Selection | None = None,
    labeled: float | xr.DataArray | None = None,
    estimators: selection.Estimators | None = None,
    replicas: int = 500,
    seed: int = 0,
    block: int | None = None,
    weights: str | None = None,
    derived: Mapping[str, Function] | None = None,
    baselines: bool = False,
    zeros: Zeros = "refuse",
    trust_labels: bool = False,
    trust_start: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    compute: bool | Literal["lazy"] = True,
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
      `labeled`, `ama` and `matched_ratio`, or without the last two `separate`; and `thinned` for
      drawn rows.
    - `block`: the resampling's block length, by default chosen from the autocorrelation.
    - `weights`: the variable of reweighting factors w; every mean becomes ⟨wO⟩ / ⟨w⟩.
    - `derived`: `{name: f}`, where `f(dataset)` is any function of one configuration's values.
    - `zeros`: whether zeros that look unfilled are "missing", or values to "keep".
    - `trust_labels`: go on although the labeled rows differ from the others.
    - `trust_start`: go on although a chain does not look thermalised.
    - `checkpoint`: a folder that keeps finished work.
    - `compute=False`: survey the data, and return the rest as a `dask.delayed`. With "lazy" the
      result is a Dataset of Dask arrays, which workers can write without sending it here.

    If rows of a variable NAME were drawn at random, `NAME_probability` holds their probabilities.

    >>> import latml
    >>> est = estimate(latml.synthetic(100, 2), "c3pt", labeled=0.3)
    >>> est.estimator.values.tolist(), est.c3pt.dims
    (['direct', 'labeled', 'crossfit'], ('estimator', 'replica', 'tau', 't', 'gamma'))
    """
    chosen = None if estimators is None else selection.named_estimators(estimators)
    options: dict[str, Any] = {"replicas": replicas, "seed": seed, "block": block, "zeros": zeros}
    options |= {"weights": weights, "derived": derived, "checkpoint": checkpoint}
    this = study(ensemble, targets, inputs, labeled, **options)
    chosen = chosen or selection.defaults(this.design, hides=labeled is not None)
    if baselines:
        chosen = selection.with_baselines(chosen, this.design)
    if compute != "lazy":
        _check_size(this, len(chosen))
    cautions = account.warning_lines(this)
    for line in cautions:
        warnings.warn(line, LatmlWarning, stacklevel=3)
    this, jobs = checked_jobs(this, chosen, trust_labels)
    if not trust_start:
        account.refuse_bad_starts(this)
    tasks = _tasks(this, chosen, jobs, trust_labels)

    data = this.design.ensemble
    attrs: dict[Any, Any] = {name: data.variables[name].attrs for name in data.data_vars}
    attrs |= {name: {} for name in this.derivations} | {None: data.attrs}
    fields = tuple(slab.field for slab in this.seen.tiles.slabs)
    layout = fields, _coords(this, chosen, jobs, cautions), attrs
    if compute == "lazy":
        return assembly.assembled(*layout, assembly.lazy_slabs(this, len(chosen), tasks))
    if not compute:
        return task("estimate", assembly.assembled, *layout, tasks)
    return assembly.assembled(*layout, run(tasks, "estimating", last=True))


def _check_size(this: Study, estimators: int) -> None:
    replicas, cells = this.resampling.replicas, this.design.table.width
    # The pieces and the whole exist side by side for a moment.
    if not fits_in_memory(nbytes := 2 * 8 * estimators * (replicas + 1) * cells):
        raise LatmlError(
            f"{replicas:,} replicas of {cells:,} numbers for {estimators} estimators need "
            f"{nbytes / 1e9:.1f} GB, more memory than there is; take fewer replicas, select fewer "
            'cells, or pass compute="lazy"'
        )


def checked_jobs(
    this: Study, estimators: Mapping[str, Estimator], trust_labels: bool
) -> tuple[Study, Jobs]:
    """Each estimator's jobs, once the labels are checked and telltale inputs are left out."""
    check_portable([estimator for estimator in estimators.values() if not estimator.is_ours])
    jobs = {name: estimator.jobs(this.design) for name, estimator in estimators.items()}
    with_inputs = [job for own in jobs.values() for job in own if job.inputs]
    if not with_inputs and this.design.gaps:
        # A plain mean over unfair labels is no less biased.
        with suppress(LatmlError):
            with_inputs = tiered_jobs(this.design)
    if left_out := labels.telltales(this, with_inputs, trust_labels):
        this = replace(this, design=replace(this.design, left_out=left_out))
        jobs = {name: estimator.jobs(this.design) for name, estimator in estimators.items()}
    return this, jobs


def _tasks(
    this: Study, estimators: dict[str, Estimator], jobs: Jobs, trust_labels: bool
) -> list[Delayed]:
    """A task for each slab of the estimate. Estimators that train alike do so once."""
    formulas, lists = list(estimators.values()), list(jobs.values())
    teams: dict[Hashable, list[int]] = {}
    for number, estimator in enumerate(formulas):
        teams.setdefault(estimator.training(), []).append(number)
    pieces: list[tuple[list[int], graph.Piece]] = []
    learners, learning = [], []
    for team in teams.values():
        for job in lists[team[0]]:
            own = tuple(formulas[number].formula_for(job) for number in team)
            if job.inputs:
                learners.append(team)
                learning.append((job, own))
            else:
                pieces += [(team, piece) for piece in graph.unlearned(this, job, own)]
    batches = graph.batches(this, learning)
    for team, of_job in zip(learners, batches, strict=True):
        pieces += [(team, piece) for batch in of_job for piece in graph.learned(this, batch)]
    every = [] if trust_labels else [batch for of_job in batches for batch in of_job]
    return assembly.slab_tasks(this, len(formulas), pieces, labels.prediction_checks(this, every))


def _coords(
    this: Study, estimators: dict[str, Estimator], jobs: Jobs, cautions: list[str]
) -> dict[Any, Any]:
    """Tell the user about the design, and return the same with all else that the estimate keeps."""
    where = account.label_lines(this)
    findings = account.finding_lines(this, (job for own in jobs.values() for job in own))
    for tell, lines in ((say, where), (announce, findings)):
        for line in lines[:20]:
            tell(line)
    return this.coords() | estimate_coords(
        this.resampling,
        list(estimators),
        kind=[estimator.kind for estimator in estimators.values()],
        dof=[account.dof(this, own) for own in jobs.values()],
        combined=selection.combined(estimators),
        biased=[estimator.biased for estimator in estimators.values()],
        usage=[account.usage(this.design, own) for own in jobs.values()],
        design="\n".join(where + findings),
        warnings=cautions,
        checksums=this.seen.checksums,
        taken={*this.coords(), *this.design.table.fields},
        data_hash=this.data_hash,
        **account.baseline_shares(this.design),
    )
