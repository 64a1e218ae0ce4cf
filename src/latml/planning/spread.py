"""Learn how far a row's prediction is likely to miss, and turn that into a probability."""

import math
from dataclasses import dataclass

import numpy as np

from latml.learn.learner import median

# No probability is below this part of the mean one. It bounds the weight of a row that the
# model wrongly takes for quiet.
LEAST_PART = 1 / 8
# Below about these multiples of its median, a size or a distance no longer tells anything.
_SIZE_WIDTH, _DISTANCE_WIDTH = 0.3, 1.0
# A squared miss counts as at most this many times the expected one, so no row decides the fit.
_CLIP = 20
# Ridge penalties, in rows. The last leaves the spread all but constant, as Gaussian rows need.
_PENALTIES = np.array([10, 100, 1e3, 1e4, 1e8])
_FOLDS, _MOST_CELLS = 4, 96


@dataclass(frozen=True)
class Spread:
    """log s = Σ a log(|x| + w) + b log(|x − centre| + v), summed over the input cells x.

    `slopes` holds (a, b) and `widths` holds (w, v), each as (2, cell).
    """

    centre: np.ndarray
    widths: np.ndarray
    slopes: np.ndarray

    def features(self, x: np.ndarray) -> np.ndarray:
        """The two logarithms (..., 2, cell) of inputs (..., cell)."""
        return np.log(np.stack([np.abs(x), np.abs(x - self.centre)], axis=-2) + self.widths)

    def log(self, x: np.ndarray) -> np.ndarray:
        """log s for inputs (..., cell)."""
        return self.features(x).reshape(*x.shape[:-1], -1) @ self.slopes.flatten()


@dataclass(frozen=True)
class Learned:
    """A `spread` of the input `cells`. `held_out` is log s of each row, by a fit without it."""

    spread: Spread
    cells: np.ndarray
    held_out: np.ndarray


@dataclass(frozen=True)
class Features:
    """The `values` (row, 2, cell) of a `flat` spread's features, centred and in their `unit`."""

    flat: Spread
    values: np.ndarray
    unit: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> "Features":
        """From the inputs (row, cell)."""
        x = x if x.imag.any() else x.real
        centre = median(x.real) + 1j * median(x.imag) if np.iscomplexobj(x) else median(x)
        widths = np.stack([_SIZE_WIDTH * _typical(x), _DISTANCE_WIDTH * _typical(x - centre)])
        flat = Spread(centre, widths, 0 * widths)
        values = flat.features(x)
        values -= values.mean(axis=0)
        unit = np.sqrt(np.einsum("rkc,rkc->kc", values, values) / len(x))
        unit = np.where(unit > 1e-12, unit, np.inf)
        values /= unit
        return cls(flat, values, unit)


def learn_spread(
    features: Features, squares: np.ndarray, config: np.ndarray, rough: bool = False
) -> Learned:
    """Fit the mean of `squares` (row) as s², from the `features` of rows on each `config`.

    A `rough` fit tries only one penalty.
    """
    squares = np.maximum(squares / (squares.mean() or 1), 1e-12)
    # Of very many inputs, those that tell most on their own keep the rule small and quick.
    telling = np.abs(np.einsum("rkc,r->kc", features.values, np.log(squares))).max(axis=0)
    cells = np.sort(np.argsort(-telling, kind="stable")[:_MOST_CELLS])
    rank = np.unique(config, return_inverse=True)[1]
    slopes, held_out = _gamma_regression(
        features.values[..., cells].reshape(len(squares), -1),
        squares,
        rank * _FOLDS // (rank.max() + 1),
        _PENALTIES[2:3] if rough else _PENALTIES,
    )
    slopes = slopes.reshape(2, -1) / features.unit[:, cells] / 2
    centre, widths = features.flat.centre[cells].astype(complex), features.flat.widths[:, cells]
    return Learned(Spread(centre, widths, slopes), cells, held_out / 2)


def _typical(x: np.ndarray) -> np.ndarray:
    """Each cell's median size; positive also if most of its values are 0."""
    sizes = np.abs(x)
    middle, mean = median(sizes), sizes.mean(axis=0)
    return np.where(middle > 0, middle, np.where(mean > 0, mean, 1))


def _gamma_regression(
    features: np.ndarray, y: np.ndarray, fold: np.ndarray, penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slopes of log E[y], and its cross-validated value on each row.

    All penalties and folds are fitted at once, by Fisher scoring in the features' eigenbasis.
    """
    spectrum, axes = np.linalg.eigh(features.T @ features)
    design = np.column_stack([np.ones(len(y)), features @ axes])
    # A fit for each (penalty, fold left out). The last "fold" is empty, and gives the slopes.
    penalty = np.repeat(penalties, _FOLDS + 1) * (np.arange(design.shape[1]) > 0)[:, None]
    trains = np.tile(fold[:, None] != np.arange(_FOLDS + 1), len(penalties))
    curvature = np.r_[len(y), spectrum][:, None] + penalty
    design, penalty, curvature, log_y = (
        x.astype(np.float32) for x in (design, penalty, curvature, np.log(y)[:, None])
    )
    slopes, most = np.zeros_like(penalty), math.log(_CLIP)
    for step in range(20):
        miss = log_y - design @ slopes
        # Least squares in log y comes close quickly, however many decades y spans.
        pull = miss if step < 5 else np.exp(np.minimum(miss, most)) - 1
        slopes += 0.6 * (design.T @ (pull * trains) - penalty * slopes) / curvature
    fitted = (design @ slopes).astype(float).reshape(len(y), len(penalties), _FOLDS + 1)
    held_out = fitted[np.arange(len(y)), :, fold]
    miss = log_y - held_out
    clipped = np.minimum(miss, most)
    best = np.argmin(np.sum(held_out + np.exp(clipped) * (1 + miss - clipped), axis=0))
    return axes @ slopes[1:, best * (_FOLDS + 1) + _FOLDS], held_out[:, best]


def probability(log_p: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """exp(log_p), clipped to the range that a rule with this `share` allows."""
    return np.maximum(np.exp(np.minimum(log_p, 0)), LEAST_PART * share)


def intercept(log_spread: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """For each share, what to add to log s so that the rows' weighted mean probability is that."""
    low = np.log(LEAST_PART * shares) - log_spread.max()
    high = np.full(len(shares), -log_spread.min())
    for _ in range(24):
        middle = (low + high) / 2
        mean = probability(log_spread + middle[:, None], shares[:, None]) @ weights / weights.sum()
        low, high = np.where(mean < shares, middle, low), np.where(mean < shares, high, middle)
    return high
