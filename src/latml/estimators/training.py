"""Train a fold's models, one for each level of a design, and apply them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latml.learn.learner import Learner, Model, Rows, evenly

MOST_TRAINING_ROWS = 2**16


def thinned(mask: np.ndarray) -> np.ndarray:
    """At most `MOST_TRAINING_ROWS` of the rows in `mask`, evenly spaced."""
    rows = np.flatnonzero(mask)
    kept = np.zeros(mask.size, dtype=bool)
    kept[rows[evenly(len(rows), MOST_TRAINING_ROWS)]] = True
    return kept.reshape(mask.shape)


@dataclass(frozen=True)
class Data:
    """The values of a job, with rows in the order of (config, source).

    `inputs[k]` are the inputs that join at level k, on the rows of that level and above.
    `targets` are the values on the rows `known`, which are labeled.
    """

    level: np.ndarray
    inputs: Sequence[np.ndarray]
    known: np.ndarray
    targets: np.ndarray

    def rows(self, model: int, places: np.ndarray, unit: np.ndarray) -> Rows:
        """The inputs of `model`, at `places` of the flattened grid."""
        level = self.level.ravel()
        parts = [
            self.inputs[k].take(np.cumsum(level >= k)[places] - 1, axis=0) for k in range(model + 1)
        ]
        return Rows(parts[0] if len(parts) == 1 else np.hstack(parts), unit)


class Fold:
    """The rows that one fold trains on and predicts, ready for any number of replicas."""

    def __init__(self, data: Data, trains: np.ndarray, predicts: np.ndarray) -> None:
        self.depth, self.grid = len(data.inputs), data.level.shape
        sources, level = self.grid[1], data.level.ravel()
        self.taught, self.teachers, self.applied, self.places = [], [], [], []
        for k in range(self.depth):
            top = k == self.depth - 1
            teaching = trains[:, None] & (data.known if top else data.level > k)
            places = np.flatnonzero(thinned(teaching))
            self.taught.append(data.rows(k, places, places // sources))
            if top:
                self.targets = data.targets.compress(teaching[data.known], axis=0)
            else:
                self.teachers.append(data.rows(k + 1, places, places // sources))
            places = np.flatnonzero(predicts[:, None] & (data.level >= k))
            unit = places // sources * (self.depth + 1) + level[places]
            order = np.argsort(unit, kind="stable")
            self.places.append(places[order])
            self.applied.append(data.rows(k, places[order], unit[order]))

    def train(self, learner: Learner, weights: np.ndarray, seeds: np.ndarray) -> list[Model]:
        """A model per level. The top one learns the targets, and each other the one above it."""
        models: list[Model] = []
        for k in reversed(range(self.depth)):
            y = models[0].predict(self.teachers[k]) if models else self.targets
            models.insert(0, learner.fit(self.taught[k], y, weights[self.taught[k].unit], seeds))
        return models

    def add_sums(self, models: Sequence[Model], sums: np.ndarray) -> None:
        """Write the predictions' sums into `sums` (config, model, level, target)."""
        for k, (model, x) in enumerate(zip(models, self.applied, strict=True)):
            if len(x):
                config, level = np.divmod(x.unit[x.starts], self.depth + 1)
                sums[config, k, level] = model.sums(x)

    def add_rows(self, models: Sequence[Model], rows: np.ndarray) -> None:
        """Write each row's best-informed prediction into `rows` (config, source, target)."""
        for model, x, places in zip(models, self.applied, self.places, strict=True):
            if len(x):
                rows[np.divmod(places, self.grid[1])] = model.predict(x)
