"""A linear model that needs no tuning, and is safe with few labels and heavy tails."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from latml.learn.learner import Rows, evenly, median, spread

_FOLDS = 5
# Rows are damped beyond this multiple of the median squared distance. Damping from the median on
# is as safe with heavy tails, but costs precision where the relation bends.
_FAR = 8
# Ridge penalties, relative to the inputs' variance. The first means "no ridge term".
_PENALTIES = np.r_[np.inf, 10.0 ** np.r_[2:-3.1:-0.5, -4:-9:-2]]


@dataclass(frozen=True)
class Affine:
    """Predicts `intercept + (x - centre) @ slopes`."""

    centre: np.ndarray
    slopes: np.ndarray
    intercept: np.ndarray

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""
        predictions = (x.values - self.centre) @ self.slopes
        predictions += self.intercept
        return predictions

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        sizes = x.sizes[:, None]
        return (x.totals() - sizes * self.centre) @ self.slopes + sizes * self.intercept


@dataclass(frozen=True)
class Scaled:
    """Inputs in units of their robust spread, and weights that damp the outlying rows."""

    centre: np.ndarray
    unit: np.ndarray
    values: np.ndarray
    damping: np.ndarray


def scaled(x: Rows) -> Scaled:
    """Centre and scale by median and MAD, and damp rows that lie far out."""

    def build() -> Scaled:
        sample = x.values[evenly(len(x), 512)]
        centre = median(sample)
        unit = 1.4826 * median(np.abs(sample - centre))
        if (unit <= 1e-12 * np.abs(sample).max(axis=0)).any():
            # Some input has one value on most rows, or on all.
            fallback = spread(sample)
            unit = np.where(unit > 1e-12 * fallback, unit, fallback)
        values = (x.values - centre) / unit
        distance = np.einsum("ij,ij->i", values, values)
        typical = median(distance) or distance.mean() or 1
        return Scaled(centre, unit, values, 1 / np.maximum(1, distance / (_FAR * typical)))

    return x.derived("scaled", build)


@dataclass(frozen=True)
class Linear:
    """Each target's best single input, plus a ridge regression of the rest on all inputs.

    Cross-validation over configurations weighs the penalties, an infinite one included.
    """

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes."""
        return 1e-5 + 2e-8 * rows + 1e-10 * rows * inputs + 2e-8 * min(inputs, rows) * inputs

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> Affine:
        """Train on all columns of `y` at once."""
        inputs = scaled(x)
        weights = weights * inputs.damping
        weights = weights / weights.sum()
        x_mean, y_mean, y_unit = weights @ inputs.values, weights @ y, spread(y[evenly(len(y), 64)])
        root = np.sqrt(weights)[:, None]
        targets = y - y_mean
        targets /= y_unit
        targets *= root
        slopes = _slopes(root, (inputs.values - x_mean) * root, targets, x.starts)
        centre = inputs.centre + inputs.unit * x_mean
        return Affine(centre, slopes * y_unit / inputs.unit[:, None], y_mean)


def _slopes(root: np.ndarray, x: np.ndarray, y: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Slopes (input, target) from centred data, whose rows are multiplied by `root` of a weight."""
    folds = min(_FOLDS, len(starts))
    if folds < 2:
        return np.zeros((x.shape[1], y.shape[1]))
    basis = None
    if x.shape[1] > len(x):
        # The rows span fewer directions than there are inputs, and a ridge needs no others.
        basis, triangle = np.linalg.qr(x.T)
        x = triangle.T
    design = np.hstack([root, x])
    # Sums over the rows that each fold holds out. A last fold holds out none, and is the result.
    xx = np.zeros((folds + 1, design.shape[1], design.shape[1]))
    xy = np.zeros((folds + 1, design.shape[1], y.shape[1]))
    for fold, (start, stop) in enumerate(pairwise([*starts[evenly(len(starts), folds)], len(y)])):
        xx[fold] = design[start:stop].T @ design[start:stop]
        xy[fold] = design[start:stop].T @ y[start:stop]
    candidates = _Candidates(xx.sum(axis=0) - xx, xy.sum(axis=0) - xy, basis)
    loss = np.einsum("ij,ij->j", y, y) + candidates.loss(xx[:-1], xy[:-1])
    return candidates.mixed(_shares(np.maximum(loss, 1e-13), len(y)))


def _shares(loss: np.ndarray, rows: int) -> np.ndarray:
    """Weights (penalty, target), from the likelihood of the cross-validated losses.

    The targets share a prior, learned from them all: alone, each would now and then pick a small
    penalty by chance, and add noise that a fit to many targets then sees.
    """
    shares = likelihood = np.exp(-0.5 * rows * np.log(loss / loss.min(axis=0)))
    for _ in range(4):
        shares = shares / shares.sum(axis=0)
        shares = likelihood * (shares.mean(axis=1, keepdims=True) + 1e-3)
    return shares / shares.sum(axis=0)


class _Candidates:
    """Each fold's solution for each penalty, in the eigenbasis of its inputs' covariance.

    Arrays are (fold, input, target) or parts of that. The sums `xx` and `xy` start with the
    intercept, and are over the columns of `basis` (input, direction) if there is one.
    """

    def __init__(self, xx: np.ndarray, xy: np.ndarray, basis: np.ndarray | None) -> None:
        xx, xy = xx / xx[:, :1, :1], xy / xx[:, :1, :1]
        self.x_mean, self.y_mean = xx[:, 1:, :1], xy[:, :1]
        covariance = xx[:, 1:, 1:] - self.x_mean * xx[:, :1, 1:]
        spectrum, self.axes = np.linalg.eigh(covariance)
        spectrum = np.maximum(spectrum, 0)[:, :, None]
        cross = self.axes.mT @ (xy[:, 1:] - self.x_mean * self.y_mean)
        self.inputs = self.axes if basis is None else basis @ self.axes

        variance = self.inputs**2 @ spectrum
        variance[variance < 1e-12] = np.inf
        slopes = self.inputs @ cross / variance
        self.best = np.argmax(slopes**2 * np.where(variance < np.inf, variance, 0), axis=1)
        fold = np.arange(len(xx))[:, None]
        self.slope = slopes[fold, self.best, np.arange(xy.shape[2])]
        self.single = self.inputs[fold, self.best].mT * self.slope[:, None]
        self.rest = cross - spectrum * self.single
        self.filters = 1 / (spectrum + _PENALTIES)

    def loss(self, xx: np.ndarray, xy: np.ndarray) -> np.ndarray:
        """The squared error (penalty, target) on all the held-out rows, less their Σ y²."""
        axes, single, rest = self.axes[:-1], self.single[:-1], self.rest[:-1]
        y_mean, filters = self.y_mean[:-1], self.filters[:-1]
        shift = np.concatenate([-self.x_mean[:-1].mT @ axes, axes], axis=1)
        gram = shift.mT @ xx @ shift
        cross = shift.mT @ (xy - xx[:, :, :1] * y_mean)
        # With slopes = single + ridge, the error has terms of order 0, 1 and 2 in the ridge.
        missed = gram @ single - cross
        loss = (y_mean * (y_mean * xx[:, :1, :1] - 2 * xy[:, :1])).sum(axis=0)
        loss = loss + np.einsum("fit,fit->t", single, missed - cross)
        loss = loss + 2 * (filters.mT @ (rest * missed)).sum(axis=0)
        step = max(1, 2**15 // rest.size)
        for start in range(1, len(_PENALTIES), step):
            ridge = filters.mT[:, start : start + step, :, None] * rest[:, None]
            loss[start : start + step] += np.einsum("fpit,fpit->pt", ridge, gram[:, None] @ ridge)
        return loss

    def mixed(self, shares: np.ndarray) -> np.ndarray:
        """The slopes (input, target) of the last fold, for a weighted mean over the penalties."""
        slopes = self.inputs[-1] @ (self.filters[-1] @ shares * self.rest[-1])
        slopes[self.best[-1], np.arange(slopes.shape[1])] += self.slope[-1]
        return slopes
