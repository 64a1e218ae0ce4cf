"""The graph of an estimate: the tasks for each job, cut to about a second and to bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from dask.delayed import Delayed

from latml.analysis import work
from latml.analysis.derived import Derivation
from latml.analysis.design import Design
from latml.analysis.jobs import FEWEST_LABELS, Job
from latml.analysis.tiles import Tiles, constant
from latml.compute.checkpoints import Checkpoints
from latml.compute.tasks import task
from latml.errors import LatmlError
from latml.estimators.base import Estimator, Learning
from latml.estimators.training import thinned
from latml.learn.learner import Learner
from latml.learn.matched import Matched, Part, parts_by_label
from latml.stats.resampling import Resampling

MOST_INPUTS = 2048
_SECONDS, _VALUES = 1.5, 2**23


@dataclass(frozen=True)
class Piece:
    """A task whose "values" are (formula, replica, column)."""

    replicas: slice
    columns: np.ndarray
    task: Delayed


@dataclass(frozen=True)
class Batch:
    """Columns that one model is trained for, with the tasks that it needs."""

    columns: np.ndarray
    lesson: work.Lesson
    frame: Delayed
    data: Delayed
    measured: Delayed
    folds: int
    seconds: float  # for one fold


@dataclass(frozen=True)
class Graph:
    """Builds tasks. Equal work gets equal keys, so estimators share whatever they can."""

    design: Design
    tiles: Tiles
    resampling: Resampling
    factors: np.ndarray | None
    derivations: dict[str, Derivation]
    checkpoint: Checkpoints | None

    def pieces(self, job: Job, formulas: Sequence[Estimator]) -> Iterator[Piece]:
        """The `formulas` for a job. If it has inputs, they all train alike."""
        leader = formulas[0]
        if not job.inputs:
            yield from self._without_training(job, formulas)
            return
        assert isinstance(leader, Learning)
        for batch in self.batches(job, leader):
            if leader.retrains:
                yield from self._retrained(batch, formulas, len(job.sets))
            else:
                sums = self.sums(batch)
                yield from self._resampled(
                    batch.columns, formulas, batch.frame, batch.measured, sums
                )

    def split(self, job: Job, estimator: Learning) -> np.ndarray:
        """The central split of a job with inputs."""
        name, count = self.design.name(job.columns), self.design.count(job.sets[-1])
        if count < FEWEST_LABELS:
            raise LatmlError(
                f"too few labels: {name} is labeled on {count} configurations, and learning needs "
                f"at least {FEWEST_LABELS}"
            )
        level = job.level(self.design)
        try:
            return work.split_of(estimator, level, self.design.configs, self.resampling.seed, 0)
        except LatmlError as error:
            raise LatmlError(f"{name}: {error}") from None

    def batches(self, job: Job, estimator: Learning) -> Iterator[Batch]:
        """Cut a job with inputs into batches of targets."""
        level, split = job.level(self.design), self.split(job, estimator)
        frame, labeled = self._frame(job, level, split), level == len(job.inputs)
        known = thinned(labeled & (split[0].any(axis=0) | estimator.redraws)[:, None])
        rows = int(known.sum() if estimator.redraws else known[split[0, 0]].sum())
        learner = estimator.learner()
        for _, columns in self.tiles.split(job.columns):
            learned = columns if job.parts is None else np.setdiff1d(job.parts, job.inputs[0])
            inputs, width = self._inputs(job, learned, estimator)
            x = [self.tiles.rows(each, level >= k) for k, each in enumerate(inputs)]
            y, totals = self.tiles.rows(learned, known), self.tiles.totals(columns, labeled)
            seconds = learner.seconds(rows, width) * len(inputs) + 1e-8 * (level >= 0).sum()
            count = len(learned) if job.parts is None else 1
            for part in _parts(count, _SECONDS / seconds):
                targets = part if job.parts is None else slice(None)
                lesson = work.Lesson(
                    _without_options(estimator),
                    self._matched(learner, np.concatenate(inputs), learned[targets], estimator),
                    targets,
                    self.design.table.identities(learned[targets]),
                    len(columns[targets]),
                    None if job.parts is None else self._derive(columns, inputs[0], learned),
                )
                data = task("training-set", work.Lesson.data, lesson, frame, x, constant(known), y)
                measured = task("sum-sources", _columns, totals, targets)
                cost = seconds * len(learned[targets]) + 1e-3
                yield Batch(columns[targets], lesson, frame, data, measured, split.shape[1], cost)

    def sums(self, batch: Batch) -> Delayed:
        """The central models' predictions, summed to (config, model, level, target)."""
        parts = [
            self.trains("train", work.cross_fit, batch, range(batch.folds)[folds])
            for folds in _parts(batch.folds, _SECONDS / 6 / batch.seconds)
        ]
        return task("join-folds", work.joined, len(self.design.configs), parts)

    def trains(self, name: str, function: Any, batch: Batch, *args: Any) -> Delayed:
        """A task that trains, and so is worth a checkpoint."""
        needs = batch.lesson, batch.frame, batch.data
        return task(name, function, *needs, *args, checkpoint=self.checkpoint)

    @cached_property
    def weights(self) -> list[tuple[slice, Delayed]]:
        """The replicas' weights, a bounded number at a time."""
        parts = _parts(self.resampling.replicas + 1, _VALUES / len(self.design.configs))
        return [
            (part, task("replica-weights", Resampling.weights, self._shared, part.start, part.stop))
            for part in parts
        ]

    @cached_property
    def _shared(self) -> Delayed:
        return task("constants", _same, self.resampling)

    def _frame(self, job: Job, level: np.ndarray, split: np.ndarray) -> Delayed:
        factors = None if self.factors is None else constant(self.factors)
        name = self.design.name(job.columns)
        return task(
            "constants", work.Frame, name, self._shared, factors, constant(level), constant(split)
        )

    def _without_training(self, job: Job, formulas: Sequence[Estimator]) -> Iterator[Piece]:
        level = job.level(self.design)
        frame = self._frame(job, level, np.ones((2, 1, len(level)), dtype=bool))
        for _, columns in self.tiles.split(job.columns):
            sums = None
            if job.partners is not None:
                chosen = job.partners[np.searchsorted(job.columns, columns)]
                partners, which = np.unique(chosen, return_inverse=True)
                totals = [self.tiles.totals(partners, level == k) for k in (0, 1)]
                sums = task("sum-sources", work.as_model, totals, which)
            measured = self.tiles.totals(columns, level == len(job.sets) - 1)
            yield from self._resampled(columns, formulas, frame, measured, sums)

    def _resampled(
        self, columns: np.ndarray, formulas: Sequence[Estimator], *needs: Any
    ) -> Iterator[Piece]:
        formulas = tuple(map(_without_options, formulas))
        for replicas, weights in self.weights:
            yield Piece(
                replicas, columns, task("resample", work.resample, formulas, *needs, weights)
            )

    def _retrained(
        self, batch: Batch, formulas: Sequence[Estimator], levels: int
    ) -> Iterator[Piece]:
        formulas = tuple(map(_without_options, formulas))
        size = len(self.design.configs) * len(batch.columns) * levels**2
        most = min(_SECONDS / (batch.seconds * batch.folds), _VALUES / size)
        for part in _parts(self.resampling.replicas + 1, most):
            args = batch.measured, formulas, range(part.start, part.stop)
            yield Piece(part, batch.columns, self.trains("retrain", work.retrain, batch, *args))

    def _labels(self, columns: np.ndarray, estimator: Learning) -> np.ndarray:
        """The positions (column, dimension) along the dimensions that the estimator matches."""
        dims = [estimator.match] if isinstance(estimator.match, str) else list(estimator.match)
        for dim in dims:
            if dim not in self.design.table.indexes:
                raise LatmlError(f"match: no variable has the dimension {dim!r}")
        return np.stack([self.design.table.positions(dim)[columns] for dim in dims], axis=1)

    def _parts(
        self, inputs: np.ndarray, targets: np.ndarray, estimator: Learning
    ) -> tuple[Part, ...]:
        if not estimator.match:
            return ((np.arange(len(inputs)), np.arange(len(targets))),)
        return parts_by_label(self._labels(inputs, estimator), self._labels(targets, estimator))

    def _inputs(
        self, job: Job, targets: np.ndarray, estimator: Learning
    ) -> tuple[list[np.ndarray], int]:
        """The inputs per level that `targets` get, and the most that one of them gets."""
        every = np.concatenate(job.inputs)
        parts = self._parts(every, targets, estimator)
        if (width := max(len(inputs) for inputs, _ in parts)) > MOST_INPUTS:
            raise LatmlError(
                f"{self.design.name(job.columns)} would have {width} inputs, and the limit is "
                f"{MOST_INPUTS}; select fewer with inputs, or give the estimator match=[dimension]"
            )
        used = np.union1d(
            every[np.concatenate([inputs for inputs, _ in parts])],
            job.parts if job.parts is not None else targets[:0],
        )
        return [np.union1d(each[:1], np.intersect1d(each, used)) for each in job.inputs], width

    def _matched(
        self, learner: Learner, inputs: np.ndarray, targets: np.ndarray, estimator: Learning
    ) -> Learner:
        return (
            Matched(learner, self._parts(inputs, targets, estimator))
            if estimator.match
            else learner
        )

    def _derive(self, columns: np.ndarray, inputs: np.ndarray, learned: np.ndarray) -> Any:
        (field,) = self.design.table.fields_of(columns)
        return self.derivations[field.name].of_models(columns - field.start, inputs, learned)


def _parts(count: int, most: float) -> list[slice]:
    """Cut `count` things into equal parts of no more than `most`, but at least one."""
    parts = -(-count // max(1, int(most)))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def _without_options(estimator: Any) -> Any:
    """Tasks need an estimator's formula and split, and not a further copy of its model."""
    return (
        replace(estimator, model=None, inputs=None)
        if isinstance(estimator, Learning)
        else estimator
    )


def _same(value: Any) -> Any:
    return value


def _columns(values: np.ndarray, columns: slice) -> np.ndarray:
    return values[:, columns]
