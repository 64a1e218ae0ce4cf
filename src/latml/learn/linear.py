"""A linear model that needs no tuning, and is safe with few labels and heavy tails."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from latml.learn.learner import Rows, evenly, spread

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
        return (x.values - self.centre) @ self.slopes + self.intercept

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        sizes = x.sizes[:, None]
        totals = x.derived("totals", lambda: x.total(x.values))
        return (totals - sizes * self.centre) @ self.slopes + sizes * self.intercept


@dataclass(frozen=True)
class Scaled:
    """Inputs in units of their robust spread, and weights that damp the outlying rows."""

    centre: np.ndarray
    unit: np.ndarray
    values: np.ndarray
    damping: np.ndarray


def _median(values: np.ndarray) -> np.ndarray:
    """Along the first axis, several times faster than `np.median` on so few rows."""
    ordered = np.sort(values.T)
    return (ordered[..., len(values) // 2] + ordered[..., (len(values) - 1) // 2]) / 2


def scaled(x: Rows) -> Scaled:
    """Centre and scale by median and MAD, and damp rows that lie far out."""

    def build() -> Scaled:
        sample = x.values[evenly(len(x), 512)]
        centre = _median(sample)
        unit, fallback = 1.4826 * _median(np.abs(sample - centre)), spread(sample)
        unit = np.where(unit > 1e-12 * fallback, unit, fallback)
        values = (x.values - centre) / unit
        distance = np.einsum("ij,ij->i", values, values)
        typical = _median(distance) or distance.mean() or 1
        return Scaled(centre, unit, values, 1 / np.maximum(1, distance / (_FAR * typical)))

    return x.derived("scaled", build)


@dataclass(frozen=True)
class Linear:
    """Each target's best single input, plus a ridge regression of the rest on all inputs.

    Cross-validation over configurations weighs the penalties, an infinite one included.
    """

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes."""
        return 1e-5 + 2e-8 * rows + 1e-10 * rows * inputs + 2e-8 * inputs**2

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> Affine:
        """Train on all columns of `y` at once."""
        inputs = scaled(x)
        weights = weights * inputs.damping
        weights = weights / weights.sum()
        x_mean, y_mean, y_unit = weights @ inputs.values, weights @ y, spread(y[evenly(len(y), 64)])
        root = np.sqrt(weights)[:, None]
        design = np.hstack([root, (inputs.values - x_mean) * root])
        targets = y - y_mean
        targets /= y_unit
        targets *= root
        slopes = _slopes(design, targets, x.starts)
        centre = inputs.centre + inputs.unit * x_mean
        return Affine(centre, slopes * y_unit / inputs.unit[:, None], y_mean)


def _slopes(design: np.ndarray, y: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Slopes (input, target) from weighted, centred data; `design` starts with the intercept."""
    folds = min(_FOLDS, len(starts))
    if folds < 2:
        return np.zeros((design.shape[1] - 1, y.shape[1]))
    parts = [slice(*ends) for ends in pairwise([*starts[evenly(len(starts), folds)], len(y)])]
    xx = np.stack([design[part].T @ design[part] for part in parts])
    xy = np.stack([design[part].T @ y[part] for part in parts])
    loss = np.einsum("ij,ij->j", y, y)
    for fold in range(folds):
        candidates = _Candidates(xx.sum(axis=0) - xx[fold], xy.sum(axis=0) - xy[fold])
        loss = loss + candidates.loss(xx[fold], xy[fold])
    shares = _shares(np.maximum(loss, 1e-13), len(y))
    return _Candidates(xx.sum(axis=0), xy.sum(axis=0)).mixed(shares)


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
    """The solution for each penalty on some rows, in the eigenbasis of the inputs' covariance."""

    def __init__(self, xx: np.ndarray, xy: np.ndarray) -> None:
        self.x_mean, self.y_mean = xx[0, 1:] / xx[0, 0], xy[0] / xx[0, 0]
        covariance = xx[1:, 1:] / xx[0, 0] - np.outer(self.x_mean, self.x_mean)
        cross = xy[1:] / xx[0, 0] - np.outer(self.x_mean, self.y_mean)
        variance = np.diag(covariance).copy()
        variance[variance < 1e-12] = np.inf
        best = np.argmax(cross**2 / variance[:, None], axis=0)
        spectrum, self.axes = np.linalg.eigh(covariance)
        spectrum = np.maximum(spectrum, 0)
        self.single = self.axes[best].T * (cross[best, np.arange(len(best))] / variance[best])
        self.rest = self.axes.T @ cross - spectrum[:, None] * self.single
        self.filters = 1 / (spectrum + _PENALTIES[:, None])

    def loss(self, xx: np.ndarray, xy: np.ndarray) -> np.ndarray:
        """The squared error (penalty, target) on other rows, less their Σ y²."""
        shift = np.vstack([-self.x_mean @ self.axes, self.axes])
        gram = shift.T @ xx @ shift
        cross = shift.T @ (xy - np.outer(xx[0], self.y_mean))
        loss = np.empty((len(_PENALTIES), xy.shape[1]))
        step = max(1, 2**16 // self.rest.size)
        for start in range(0, len(loss), step):
            slopes = self.single + self.filters[start : start + step, :, None] * self.rest
            loss[start : start + step] = np.einsum("pit,pit->pt", slopes, gram @ slopes - 2 * cross)
        return loss + self.y_mean * (self.y_mean * xx[0, 0] - 2 * xy[0])

    def mixed(self, shares: np.ndarray) -> np.ndarray:
        """The slopes (input, target) of a weighted mean over the penalties."""
        return self.axes @ (self.single + (self.filters.T @ shares) * self.rest)
