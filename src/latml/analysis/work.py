"""What the tasks of an estimate do. Each is pure, and those worth a checkpoint return arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latml.errors import LatmlError
from latml.estimators import Estimator
from latml.estimators.crossfitting import Data, Predicting, Split, Training
from latml.estimators.learning import Learning, split_generator
from latml.estimators.sample import Sample
from latml.learn.learner import Learner, Model
from latml.stats.resampling import Resampling

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Frame:
    """What all tasks of a job share: its rows, their weights, and how means are taken."""

    resampling: Resampling
    factors: np.ndarray | None
    level: np.ndarray  # (config, source)
    weights: list[np.ndarray | None]  # per tier, 1 / p (config, source)
    a: np.ndarray  # (config)
    split: Split | None

    @cached_property
    def counts(self) -> np.ndarray:
        """Σ 1 / p (config, tier, level)."""
        counts = np.zeros((len(self.level), len(self.weights), len(self.weights)))
        for tier, weights in enumerate(self.weights):
            for level in range(tier, len(self.weights)):
                rows = self.level == level
                counts[:, tier, level] = (rows if weights is None else rows * weights).sum(axis=1)
        return counts

    def data(self, rows: np.ndarray, *values: list[np.ndarray]) -> Data:
        """The `rows`, given the blocks of each tier's inputs, and perhaps of the targets."""
        arrays = [own[0] if len(own) == 1 else np.concatenate(own) for own in values]
        weights = [None if each is None else each[rows] for each in self.weights]
        depth = len(weights) - 1
        return Data(rows.nonzero()[0], self.level[rows], weights, arrays[:depth], *arrays[depth:])

    def sample(
        self,
        measured: np.ndarray,
        steps: np.ndarray,
        weights: np.ndarray,
        split: Split | None = None,
    ) -> Sample:
        """The sums, ready for a formula, in the replicas that have `weights`."""
        drawn = np.array([each is not None for each in self.weights])

        def average(series: np.ndarray, weight: np.ndarray) -> np.ndarray:
            if (count := np.count_nonzero(weight)) < 2:
                raise LatmlError(f"one of its means is over {count} configurations, too few")
            factors = self.factors
            if drawn.any():
                factors = weight if factors is None else weight * factors
            return self.resampling.means(series, weight > 0, weights=weights, factors=factors)

        split = split or self.split
        trained = (
            np.zeros(len(self.a), dtype=bool) if split is None else ~split.predicts.max(axis=0)
        )
        return Sample(self.counts, steps, measured, drawn, self.a, trained, average)


@dataclass(frozen=True)
class Lesson:
    """What to train: `learner` on some `targets` of the data, which have `identities`.

    `derive` turns a model of a derived variable's parts into one of its `width` columns.
    `witness` is a digest of what users' code gave on this data; it only sets checkpoints apart.
    """

    learner: Learner
    targets: slice
    identities: np.ndarray
    width: int
    derive: Callable[[Model], Model] | None = None
    witness: str = ""

    def models(self, training: Training, weights: np.ndarray, *stream: int) -> list[Model]:
        """Train with configuration `weights`; the seeds derive from `stream` and the targets."""
        base = int(np.random.SeedSequence(stream).generate_state(1)[0])
        seeds = (base + 40503 * self.identities) % 2**31
        models = training.models(self.learner, weights, seeds)
        return models if self.derive is None else [self.derive(model) for model in models]

    def no_steps(self, frame: Frame) -> np.ndarray:
        """Zeros (config, tier, level, target)."""
        return np.zeros((*frame.counts.shape, self.width))


def cross_fit(
    lesson: Lesson,
    frame: Frame,
    taught: Data,
    folds: range,
    blocks: tuple[slice, ...],
    by_row: bool,
    *inputs: list[np.ndarray],
) -> Arrays:
    """Train the central models of some folds, and apply them to the `blocks` that have `inputs`.

    The result has the steps of the configurations that they predict, or `by_row` the predictions.
    """
    assert frame.split is not None
    rows = np.zeros(frame.level.shape, dtype=bool)
    for block in blocks:
        rows[block] = frame.level[block] >= 0
    asked, ones = frame.data(rows, *inputs), np.ones(len(frame.a))
    values = np.full((rows.sum(), lesson.width), np.nan) if by_row else lesson.no_steps(frame)
    for fold in folds:
        training = Training(taught, frame.split.trains[fold], lesson.targets)
        models = lesson.models(training, ones, frame.resampling.seed, 0, fold)
        predicting = Predicting(asked, frame.split.predicts[fold])
        (predicting.add_rows if by_row else predicting.add_steps)(models, values)
    predicted = rows & frame.split.predicts[folds].max(axis=0)[:, None]
    if by_row:
        return {"places": np.flatnonzero(predicted), "values": values[predicted[rows]]}
    return {
        "places": np.flatnonzero(predicted.any(axis=1)),
        "values": values[predicted.any(axis=1)],
    }


def retrain(
    lesson: Lesson,
    frame: Frame,
    taught: Data,
    measured: np.ndarray,
    formulas: Sequence[Estimator],
    learning: Learning,
    replicas: range,
    asked: Data,
) -> Arrays:
    """Train, predict and average in each of some replicas, for `formulas` that share the models."""
    assert frame.split is not None
    seed, level = frame.resampling.seed, frame.level.max(axis=1)
    weights = frame.resampling.weights(replicas.start, replicas.stop)
    splits = [
        learning.split(level, np.arange(len(level)), split_generator(seed, replica))
        if replica and learning.redraws
        else frame.split
        for replica in replicas
    ]
    steps = [lesson.no_steps(frame) for _ in replicas]
    for fold in range(len(frame.split.trains)):
        for i, replica in enumerate(replicas):
            if i == 0 or splits[i] is not splits[i - 1]:
                training = Training(taught, splits[i].trains[fold], lesson.targets)
                predicting = Predicting(asked, splits[i].predicts[fold])
            models = lesson.models(training, weights[i], seed, replica, fold)
            predicting.add_steps(models, steps[i])
    measured = measured[:, lesson.targets]
    samples = [frame.sample(measured, own, weights[[i]], splits[i]) for i, own in enumerate(steps)]
    return {"values": np.concatenate([_values(formulas, sample, 1) for sample in samples], axis=1)}


def all_rows(frame: Frame, *inputs: list[np.ndarray]) -> Data:
    """Every row, with the inputs that it has."""
    return frame.data(frame.level >= 0, *inputs)


def gathered(length: int, parts: list[Arrays], fill: float = 0) -> np.ndarray:
    """The results of `cross_fit`, in one array of this `length`."""
    values = np.full((length, *parts[0]["values"].shape[1:]), fill, dtype=float)
    for part in parts:
        values[part["places"]] = part["values"]
    return values


def paired_steps(totals: list[np.ndarray], which: np.ndarray | slice) -> np.ndarray:
    """The steps where F is a partner, from its totals: unlabeled, labeled, and as a correction."""
    steps = np.zeros((len(totals[0]), 2, 2, totals[0].shape[1]))
    steps[:, 0, 0], steps[:, 0, 1], steps[:, 1, 1] = totals[0], totals[1], -totals[2]
    return steps[..., which]


def resample(
    formulas: Sequence[Estimator],
    frame: Frame,
    measured: np.ndarray,
    targets: slice,
    steps: np.ndarray | None,
    weights: np.ndarray,
) -> Arrays:
    """The `formulas` (formula, replica, target), for fixed models or none."""
    measured = measured[:, targets]
    steps = np.zeros((len(measured), 1, 1, 1)) if steps is None else steps
    return {"values": _values(formulas, frame.sample(measured, steps, weights), len(weights))}


def _values(formulas: Sequence[Estimator], sample: Sample, replicas: int) -> np.ndarray:
    values = []
    for formula in formulas:
        try:
            values.append(formula.value(sample))
        except LatmlError as error:
            raise LatmlError(f"the estimator {formula.kind!r} cannot be used: {error}") from None
        if np.shape(values[-1]) != (wanted := (replicas, sample.measured.shape[1])):
            raise LatmlError(
                f"the value of the estimator {formula.kind!r} must be an array (replica, target), "
                f"here {wanted}, not {np.shape(values[-1])}"
            )
    return np.stack(values)
