"""The default model: linear, with trees on the rest for the targets where those help."""

from dataclasses import dataclass

import numpy as np

from latml.learn.learner import Model, Rows, Sum, evenly, spread
from latml.learn.linear import Affine, Linear, scaled
from latml.learn.trees import Trees

_FEWEST_ROWS, _TRIAL_ROWS, _TREE_ROWS = 120, 3072, 8192
_TRIAL = Trees(n_estimators=12, learning_rate=0.3, min_samples_leaf=8, max_bins=16)
_SCOUTS = 3
# Up to so many inputs, a look at all their products is much cheaper than a trial of trees.
_MOST_FOR_PRODUCTS = 64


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
        forest = trees.fit(sample, rest, weights[rows], seeds[helped])
        return Sum([(linear, np.arange(y.shape[1])), (forest, helped)], y.shape[1])


def _helped(x: Rows, y: np.ndarray, weights: np.ndarray, linear: Affine) -> np.ndarray:
    """The targets on which trees improve on `linear`. If a few likely ones fail, so do all."""
    inputs = scaled(x).values
    if len(x) > _TRIAL_ROWS:
        rows, whole = evenly(len(x), _TRIAL_ROWS), x
        x = whole.derived("trial rows", lambda: whole.subset(rows))
        inputs, y, weights = inputs[rows], y[rows], weights[rows]
    rest = y - linear.predict(x)
    size = np.abs(rest[:64]).mean(axis=0)
    # What is left of an exactly linear target is rounding, which trees could learn too.
    targets = np.flatnonzero(size > 1e-9 * spread(y[:64]))
    if not targets.size or len(x.starts) < 9:
        return targets[:0]
    if len(targets) < len(size):
        rest, size = rest[:, targets], size[targets]
    rest /= size
    scouts = _scouts(inputs, rest, weights)
    if not scouts.size or (
        len(targets) > 3 * _SCOUTS and not _trial(x, rest[:, scouts], weights).any()
    ):
        return targets[:0]
    return targets[_trial(x, rest, weights)]


def _scouts(inputs: np.ndarray, rest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A few targets to try trees on; none if no `rest` shows a sign of curvature.

    The signs are correlations with the inputs' squares, with waves in them, and with their
    products, in σ. They count if they exceed the largest that noise usually gives.
    """
    # As (input, row), along which NumPy is fastest.
    inputs = np.ascontiguousarray(inputs.T, dtype=np.float32).clip(-3, 3)
    pulls = rest.astype(np.float32)
    pulls *= (weights / weights.max()).astype(np.float32)[:, None]
    norms = np.sqrt(np.einsum("ij,ij->j", pulls, pulls)) + 1e-20
    squares = inputs**2
    curves = np.vstack([squares, np.sin(2 * inputs), np.sin(4 * inputs + 1)])
    curves -= curves.mean(axis=1, keepdims=True)
    widths = np.sqrt(np.vecdot(curves, curves) / len(rest)) + 1e-20
    bends = np.abs(curves @ pulls / widths[:, None]).max(axis=0) / norms
    scouts = np.union1d(np.argsort(-bends)[:_SCOUTS], evenly(len(bends), _SCOUTS))
    if len(inputs) > _MOST_FOR_PRODUCTS:
        return scouts
    likely = np.ascontiguousarray(pulls[:, scouts].T) / norms[scouts, None]
    products = (likely[:, None] * inputs) @ inputs.T
    products /= np.sqrt(squares @ squares.T / len(rest)) + 1e-20
    usual = np.sqrt(2 * np.log(len(widths) * len(bends) + products.size))
    return scouts if max(bends.max(), np.abs(products).max()) > usual else scouts[:0]


def _trial(x: Rows, rest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each target, whether a few trees predict its `rest` on every third configuration."""
    tested = np.repeat(np.arange(len(x.starts)) % 3 == 2, x.sizes)
    train, test = x.derived("trial", lambda: (x.subset(~tested), x.subset(tested)))
    forest = _TRIAL.fit(train, rest[~tested], weights[~tested], np.zeros(rest.shape[1]))
    # Damping weights the errors too, or one outlier would decide.
    truth, weights = rest[tested], weights[tested]
    gains = test.total((truth**2 - (truth - forest.predict(test)) ** 2) * weights[:, None])
    error = gains.std(axis=0, ddof=1) * np.sqrt(len(gains))
    return gains.sum(axis=0) > np.maximum(2 * error, 0.03 * (weights @ truth**2))
