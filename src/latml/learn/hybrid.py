"""The default model: linear, with trees on the rest for the targets where those help."""

from dataclasses import dataclass

import numpy as np

from latml.learn.learner import Model, Rows, evenly, spread
from latml.learn.linear import Affine, Linear, scaled
from latml.learn.trees import Forest, Trees

_FEWEST_ROWS, _TRIAL_ROWS, _TREE_ROWS = 120, 3072, 8192
_TRIAL = Trees(n_estimators=12, learning_rate=0.3, min_samples_leaf=8, max_bins=16)
_SCOUTS = 3


@dataclass(frozen=True)
class Hybrid:
    """Needs no tuning. Trees are added where a trial on held-out configurations shows a gain."""

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes."""
        return Linear().seconds(rows, inputs) + _TRIAL.seconds(min(rows, _TRIAL_ROWS), inputs) / 4

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> Model:
        """Train on all columns of `y`."""
        linear = Linear().fit(x, y, weights, seeds)
        if len(x) < _FEWEST_ROWS or len(x.starts) < 8:
            return linear
        weights = weights * scaled(x).damping
        helped = _helped(x, y, weights, linear)
        if not helped.size:
            return linear
        rows = evenly(len(x), _TREE_ROWS)
        sample = x.derived("tree rows", lambda: x.subset(rows))
        rest = (y[rows] - linear.predict(sample))[:, helped]
        stages = int(np.clip(len(sample) // 10, 40, 100))
        trees = Trees(n_estimators=stages, learning_rate=0.12, subsample=0.7, min_samples_leaf=8)
        return Boosted(linear, trees.fit(sample, rest, weights[rows], seeds[helped]), helped)


def _helped(x: Rows, y: np.ndarray, weights: np.ndarray, linear: Affine) -> np.ndarray:
    """The targets on which trees improve on `linear`. If a few likely ones fail, so do all."""
    rows = evenly(len(x), _TRIAL_ROWS)
    tests = np.cumsum(np.diff(x.unit[rows], prepend=-1) > 0) % 3 == 0
    taught, tested = rows[~tests], rows[tests]
    train, test = x.derived("trial", lambda: (x.subset(taught), x.subset(tested)))
    rest = y[taught] - linear.predict(train)
    size = np.abs(rest).mean(axis=0)
    # What is left of an exactly linear target is rounding, which trees could learn too.
    targets = np.flatnonzero(size > 1e-9 * spread(y[rows[:64]]))
    if not targets.size or len(test.starts) < 3:
        return targets[:0]
    truths = y[tested] - linear.predict(test)

    def trial(chosen: np.ndarray) -> np.ndarray:
        forest = _TRIAL.fit(
            train, rest[:, chosen] / size[chosen], weights[taught], np.zeros(len(chosen))
        )
        # Damping weights the errors too, or one outlier would decide.
        truth = truths[:, chosen] / size[chosen]
        gains = (truth**2 - (truth - forest.predict(test)) ** 2) * weights[tested, None]
        gains, before = test.total(gains), weights[tested] @ truth**2
        error = gains.std(axis=0, ddof=1) * np.sqrt(len(gains))
        return chosen[gains.sum(axis=0) > np.maximum(2 * error, 0.03 * before)]

    if len(targets) > 3 * _SCOUTS:
        curved = np.minimum(scaled(x).values[taught] ** 2, 9)
        curved = (curved - curved.mean(axis=0)) * weights[taught, None]
        hints = np.abs(curved.T @ rest).max(axis=0)[targets] / size[targets]
        scouts = np.union1d(np.argsort(-hints)[:_SCOUTS], evenly(len(targets), _SCOUTS))
        if not trial(targets[scouts]).size:
            return targets[:0]
    return trial(targets)


@dataclass(frozen=True)
class Boosted:
    """A linear model, plus a forest for the targets `helped`."""

    linear: Affine
    forest: Forest
    helped: np.ndarray

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""
        predictions = self.linear.predict(x)
        predictions[:, self.helped] += self.forest.predict(x)
        return predictions

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        sums = self.linear.sums(x)
        sums[:, self.helped] += self.forest.sums(x)
        return sums
