"""What the tasks of an estimate do. Each is pure, and returns named arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from latml.errors import LatmlError
from latml.estimators.base import Estimator, Learning
from latml.estimators.sample import Sample
from latml.estimators.training import Data, Fold
from latml.learn.learner import Learner, Model
from latml.stats.resampling import Resampling, effective_count

Arrays = dict[str, np.ndarray]
_FEWEST_EFFECTIVE = 20


@dataclass(frozen=True)
class Frame:
    """What all tasks of a job share: its rows' levels, the split, and how means are taken."""

    name: str
    resampling: Resampling
    factors: np.ndarray | None
    level: np.ndarray  # (config, source)
    split: np.ndarray  # (trains or predicts, fold, config)

    def sample(
        self,
        measured: np.ndarray,
        models: np.ndarray,
        weights: np.ndarray,
        predicts: np.ndarray | None = None,
    ) -> Sample:
        """The sums, ready for a formula, in the replicas that have `weights`."""
        counts = np.stack([(self.level == k).sum(axis=1) for k in range(models.shape[2])], axis=1)
        trained = (self.split[1] if predicts is None else predicts).sum(axis=0) == 0

        def average(series: np.ndarray, members: np.ndarray) -> np.ndarray:
            self._check(members)
            return self.resampling.means(series, members, weights=weights, factors=self.factors)

        return Sample(counts, measured, models, trained, average)

    def _check(self, members: np.ndarray) -> None:
        if members.sum() < 2:
            raise LatmlError(
                f"{self.name}: one of the means is over {members.sum()} configurations, too few "
                "for an error"
            )
        if self.factors is None:
            return
        factors = self.factors[members] / (np.abs(self.factors[members]).max() or 1)
        error = factors.std() * np.sqrt(len(factors)) * self.resampling.stretch(members)
        if factors.min() <= 0 <= factors.max() and abs(factors.sum()) <= 4 * error * (
            np.ptp(np.sign(factors)) == 2
        ):
            raise LatmlError(
                f"the weights sum to about zero on the {len(factors)} configurations of "
                f"{self.name}: within four errors, so ⟨wO⟩/⟨w⟩ has no error to quote"
            )
        if (count := effective_count(factors)) < min(_FEWEST_EFFECTIVE, len(factors) / 3):
            raise LatmlError(
                f"the weights are so uneven that the {len(factors)} configurations of {self.name} "
                f"count as {count:.1f}, too few for an honest error"
            )


@dataclass(frozen=True)
class Lesson:
    """What to train: `learner` on some `targets` of the data, which have `identities`.

    `derive` turns a model of a derived variable's parts into one of its `width` columns.
    """

    estimator: Learning
    learner: Learner
    targets: slice
    identities: np.ndarray
    width: int
    derive: Callable[[Model], Model] | None = None

    def data(
        self, frame: Frame, inputs: list[np.ndarray], known: np.ndarray, y: np.ndarray
    ) -> Data:
        """The job's values, with this lesson's targets alone."""
        return Data(frame.level, inputs, known, y[:, self.targets])

    def models(self, fold: Fold, weights: np.ndarray, *stream: int) -> list[Model]:
        """Train with configuration `weights`; the seeds derive from `stream` and the targets."""
        base = int(np.random.SeedSequence(stream).generate_state(1)[0])
        models = fold.train(self.learner, weights, (base + 40503 * self.identities) % 2**31)
        return models if self.derive is None else [self.derive(model) for model in models]


def split_of(
    estimator: Learning, level: np.ndarray, configs: np.ndarray, seed: int, replica: int
) -> np.ndarray:
    """The array (trains or predicts, fold, config) of a replica."""
    split = estimator.split(level.max(axis=1), configs, np.random.default_rng([seed, replica, 1]))
    return np.stack([split.trains, split.predicts])


def cross_fit(lesson: Lesson, frame: Frame, data: Data, folds: range) -> Arrays:
    """Train the central models of some folds, and sum their predictions per configuration."""
    sums = _no_sums(lesson, data)
    for number in folds:
        fold = Fold(data, *frame.split[:, number])
        fold.add_sums(
            lesson.models(fold, np.ones(len(sums)), frame.resampling.seed, 0, number), sums
        )
    configs = np.flatnonzero(frame.split[1, folds].any(axis=0))
    return {"configs": configs, "sums": sums[configs]}


def predict_rows(lesson: Lesson, frame: Frame, data: Data) -> Arrays:
    """The central models' predictions (config, source, target)."""
    rows = np.full((*frame.level.shape, lesson.width), np.nan)
    for number in range(frame.split.shape[1]):
        fold = Fold(data, *frame.split[:, number])
        fold.add_rows(
            lesson.models(fold, np.ones(len(rows)), frame.resampling.seed, 0, number), rows
        )
    return {"values": rows}


def retrain(
    lesson: Lesson,
    frame: Frame,
    data: Data,
    measured: np.ndarray,
    formulas: Sequence[Estimator],
    replicas: range,
) -> Arrays:
    """Train, predict and average in each of some replicas, for `formulas` that share the models."""
    seed, configs = frame.resampling.seed, np.arange(len(measured))
    weights = frame.resampling.weights(replicas.start, replicas.stop)
    splits = [
        split_of(lesson.estimator, frame.level, configs, seed, replica)
        if replica and lesson.estimator.redraws
        else frame.split
        for replica in replicas
    ]
    sums = [_no_sums(lesson, data) for _ in replicas]
    for number in range(frame.split.shape[1]):
        for i, replica in enumerate(replicas):
            if i == 0 or splits[i] is not splits[i - 1]:
                fold = Fold(data, *splits[i][:, number])
            fold.add_sums(lesson.models(fold, weights[i], seed, replica, number), sums[i])
    samples = [
        frame.sample(measured, sums[i], weights[i, None], splits[i][1]) for i in range(len(sums))
    ]
    return {"values": np.array([[formula.value(s)[0] for s in samples] for formula in formulas])}


def _no_sums(lesson: Lesson, data: Data) -> np.ndarray:
    depth = len(data.inputs)
    return np.zeros((len(data.level), depth, depth + 1, lesson.width))


def joined(configs: int, parts: list[Arrays]) -> np.ndarray:
    """The sums (config, model, level, target) of all folds."""
    sums = np.zeros((configs, *parts[0]["sums"].shape[1:]))
    for part in parts:
        sums[part["configs"]] = part["sums"]
    return sums


def as_model(by_level: list[np.ndarray], which: np.ndarray) -> np.ndarray:
    """The sums (config, model, level, target) of partners; target i has the partner `which[i]`."""
    return np.stack(by_level, axis=1)[:, None][..., which]


def resample(
    formulas: Sequence[Estimator],
    frame: Frame,
    measured: np.ndarray,
    models: np.ndarray | None,
    weights: np.ndarray,
) -> Arrays:
    """The `formulas` (formula, replica, target), for fixed models or none."""
    sample = frame.sample(measured, np.empty((0, 0, 1, 0)) if models is None else models, weights)
    return {"values": np.stack([formula.value(sample) for formula in formulas])}
