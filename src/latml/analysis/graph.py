"""The graph of an estimate: the tasks for each job, cut to about a second and to bounded memory.

Equal work gets equal keys, so estimators share whatever they can.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.delayed import Delayed

from latml.analysis import work
from latml.analysis.study import MOST_VALUES, Study
from latml.compute.execution import run
from latml.compute.tasks import constant, digest, parts, task
from latml.errors import LatmlError
from latml.estimators import Estimator
from latml.estimators.crossfitting import Split, training_rows
from latml.estimators.jobs import Job
from latml.estimators.learning import Learning
from latml.stats.reweighting import check_factors

_SECONDS = 1.5
# Some replicas of some columns, and a task whose "values" are (formula, replica, column).
Piece = tuple[slice, np.ndarray, Delayed]


@dataclass(frozen=True)
class Batch:
    """Columns of a `job` that one model is trained for, and what its tasks need."""

    job: Job
    learning: Learning
    formulas: tuple[Estimator, ...]
    columns: np.ndarray
    lesson: work.Lesson
    split: Split
    frame: Delayed
    taught: Delayed
    inputs: list[list[Delayed]]  # by tier and block
    asked: Delayed  # the same, joined
    measured: Delayed
    seconds: float  # to train one fold
    size: int  # of the inputs of one block


def frame(study: Study, job: Job, split: Split | None = None) -> Delayed:
    """The task that holds what the job's tasks share. Refuses rows that give no honest error."""
    design, key = study.design, (job.tiers, job.pooled, digest(job.uneven, split))
    if key not in study.frames:
        level = job.level(design)
        for tier in range(len(job.tiers)):
            members = level.max(axis=1) >= tier
            if members.sum() < 2:
                raise LatmlError(
                    f"{design.name(job.columns)}: one of the means is over {members.sum()} "
                    "configurations, too few for an error"
                )
            if study.factors is not None:
                check_factors(study.factors, members, study.resampling, design.name(job.columns))
        rows = np.ones(len(level)) if job.pooled else design.mask(design.rows).sum(axis=1)
        a, weights = 1 / np.maximum(rows, 1), job.weights(design)
        study.frames[key] = constant(
            work.Frame(study.resampling, study.factors, level, weights, a, split)
        )
    return study.frames[key]


def unlearned(study: Study, job: Job, formulas: Sequence[Estimator]) -> Iterator[Piece]:
    """The `formulas` for a job that trains nothing."""
    tiles, level = study.seen.tiles, job.level(study.design)
    for _, columns in tiles.split(job.columns):
        steps = None
        if job.partners is not None:
            steps = paired_steps(study, job, job.partners[np.searchsorted(job.columns, columns)])
        measured = tiles.totals(columns, level == len(job.tiers) - 1, job.weights(study.design)[-1])
        needs = tuple(formulas), frame(study, job), measured, slice(None), steps
        yield from _resampled(study, columns, *needs)


def paired_steps(study: Study, job: Job, partners: np.ndarray, bound: Any = None) -> Delayed:
    """The steps (config, tier, level, target) of a job whose predictions are other columns."""
    columns, which = np.unique(partners, return_inverse=True)
    level, weights = job.level(study.design), job.weights(study.design)
    totals = [
        study.seen.tiles.totals(columns, level == own, weights[tier], bound)
        for tier, own in ((0, 0), (0, 1), (1, 1))
    ]
    return task("sum-sources", work.paired_steps, totals, which)


def learned(study: Study, batch: Batch) -> Iterator[Piece]:
    """The formulas of a batch."""
    if not batch.learning.retrains:
        needs = batch.frame, batch.measured, batch.lesson.targets, steps(study, batch)
        yield from _resampled(study, batch.columns, batch.formulas, *needs)
        return
    size = len(study.design.configs) * len(batch.columns) * len(batch.job.tiers) ** 2
    most = min(_SECONDS / (batch.seconds * len(batch.split.trains)), MOST_VALUES / size)
    for part in parts(study.resampling.replicas + 1, most):
        yield part, batch.columns, _retrain(batch, range(part.start, part.stop), study.checkpoint)


def steps(study: Study, batch: Batch) -> Delayed:
    """The central models' predictions, summed to (config, tier, level, target)."""
    return task("join-folds", work.gathered, len(study.design.configs), cross_fits(study, batch))


def cross_fits(study: Study, batch: Batch, by_row: bool = False) -> list[Delayed]:
    """Tasks that each train a few folds, and read only the blocks that those predict."""
    tasks, blocks = [], study.seen.tiles.blocks
    for part in parts(len(batch.split.trains), _SECONDS / 6 / batch.seconds):
        predicts = batch.split.predicts[part].max(axis=0)
        needed = [number for number, block in enumerate(blocks) if predicts[block].any()]
        # If those do not fit in a task, several train the same model.
        for some in parts(len(needed), 2 * MOST_VALUES / batch.size):
            folds = range(part.start, part.stop)
            tasks.append(_cross_fit(study, batch, folds, needed[some], by_row, study.checkpoint))
    return tasks


def batches(study: Study, jobs: Sequence[tuple[Job, tuple[Estimator, ...]]]) -> list[list[Batch]]:
    """Cut each job with inputs, given with its formulas, into batches of targets."""
    cut = [list(_batches(study, job, formulas)) for job, formulas in jobs]
    if study.checkpoint is None:
        return cut
    # No digest of users' code shows all that it depends on: helpers, constants, files. So a small
    # part of each batch is computed afresh, and checkpoints count only if that came out the same.
    foreign = [batch for own in cut for batch in own if not _is_ours(batch)]
    results = run([_witness(study, batch) for batch in foreign], "checking the checkpoints")
    witnessed = {
        id(batch): replace(batch, lesson=replace(batch.lesson, witness=digest(result["values"])))
        for batch, result in zip(foreign, results, strict=True)
    }
    return [[witnessed.get(id(batch), batch) for batch in own] for own in cut]


def _is_ours(batch: Batch) -> bool:
    return batch.lesson.derive is None and all(each.is_ours for each in batch.formulas)


def _witness(study: Study, batch: Batch) -> Delayed:
    """One fold's model on as many rows as a task holds, or else the first two replicas."""
    if batch.learning.retrains:
        return _retrain(batch, range(2), None)
    everywhere = Split(batch.split.trains[:1], np.ones_like(batch.split.trains[:1]))
    blocks = list(range(len(study.seen.tiles.blocks)))[: max(2 * MOST_VALUES // batch.size, 1)]
    wider = replace(batch, frame=frame(study, batch.job, everywhere))
    return _cross_fit(study, wider, range(1), blocks, False, None)


def _batches(study: Study, job: Job, formulas: tuple[Estimator, ...]) -> Iterator[Batch]:
    design, tiles, learning = study.design, study.seen.tiles, job.learning
    assert learning is not None
    level, top = job.level(design), len(job.inputs)
    split = learning.central_split(job, design, study.resampling.seed)
    shared = frame(study, job, split)
    teach = training_rows(level, split.trains.max(axis=0) | learning.redraws)
    rows = int(teach.sum() if learning.redraws else teach[split.trains[0]].sum())
    predicted = (level >= 0).sum() * split.predicts.mean()
    for slab, columns in tiles.split(job.columns):
        wanted = columns if job.parts is None else np.setdiff1d(job.parts, job.inputs[0])
        inputs = learning.inputs_for(job, wanted, design)
        every = np.concatenate(inputs)
        values = [tiles.rows(own, teach & (level >= k)) for k, own in enumerate([*inputs, wanted])]
        taught = task("training-set", work.Frame.data, shared, constant(teach), *values)
        blocks = [tiles.rows(own, level >= k) for k, own in enumerate(inputs)]
        asked = task("all-rows", work.all_rows, shared, *blocks)
        measured = tiles.totals(columns, level == top, job.weights(design)[-1])
        each = learning.learner_for(every, wanted[:1], design).seconds(rows, len(every))
        each = top * each + 1e-8 * predicted
        size = level[tiles.blocks[0]].size * len(every)
        # A derived variable needs the models of all its parts at once.
        for part in parts(len(wanted), _SECONDS / each) if job.parts is None else [slice(None)]:
            derive = None
            if job.parts is not None:
                derivation = study.derivations[slab.field.name]
                derive = derivation.of_models(columns - slab.field.start, inputs[0], wanted)
            learner = learning.learner_for(every, wanted[part], design)
            identities = design.table.identities(wanted[part])
            lesson = work.Lesson(learner, part, identities, len(columns[part]), derive)
            tasks, seconds = (
                (shared, taught, blocks, asked, measured),
                each * len(identities) + 1e-3,
            )
            yield Batch(
                job, learning, formulas, columns[part], lesson, split, *tasks, seconds, size
            )


def _cross_fit(
    study: Study, batch: Batch, folds: range, blocks: list[int], by_row: bool, checkpoint: Any
) -> Delayed:
    stretches = tuple(study.seen.tiles.blocks[number] for number in blocks)
    inputs = [[own[number] for number in blocks] for own in batch.inputs]
    needs = batch.lesson, batch.frame, batch.taught, folds, stretches, by_row, *inputs
    return task("train", work.cross_fit, *needs, checkpoint=checkpoint)


def _retrain(batch: Batch, replicas: range, checkpoint: Any) -> Delayed:
    needs = batch.lesson, batch.frame, batch.taught, batch.measured, batch.formulas, batch.learning
    return task("retrain", work.retrain, *needs, replicas, batch.asked, checkpoint=checkpoint)


def _resampled(study: Study, columns: np.ndarray, *needs: Any) -> Iterator[Piece]:
    for replicas, weights in study.weights:
        yield replicas, columns, task("resample", work.resample, *needs, weights)
