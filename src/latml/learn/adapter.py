"""Any scikit-learn regressor as a learner."""

import hashlib
import marshal
from dataclasses import dataclass
from typing import Any

import numpy as np

from latml.errors import LatmlError
from latml.learn.learner import Learner, Rows, spread


def as_learner(model: Any) -> Learner:
    """The learner for a user's `model`: one of latml's, or a scikit-learn regressor."""
    if hasattr(model, "seconds"):
        return model
    if isinstance(model, type) or not all(hasattr(model, name) for name in ("fit", "predict")):
        raise LatmlError(f"model must be a regressor such as Ridge(), not {model!r}")
    try:
        return model.learner() if hasattr(model, "learner") else Adapted(model, _code_of(model))
    except ValueError as error:
        raise LatmlError(f"model: {error}") from error


def _code_of(model: Any) -> bytes:
    """Task keys name a class and no more, so an edited one would otherwise reuse checkpoints."""
    methods = [getattr(each, "__code__", None) for each in vars(type(model)).values()]
    # Marshal's later versions depend on reference counts.
    return hashlib.sha256(marshal.dumps(methods, 2)).digest()


@dataclass(frozen=True)
class Adapted:
    """Trains a copy of `regressor` per target, on standardised data.

    Without that, scikit-learn's trees take targets of 1e-7 for constants.
    """

    regressor: Any
    code: bytes

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes."""
        if type(self.regressor).__module__.startswith("sklearn.ensemble"):
            return 0.05 + 2e-5 * rows * inputs
        return 0.002 + 3e-8 * rows * inputs

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> "Regressors":
        """Train one copy for each column of `y`."""
        x_scale = x.derived("scale", lambda: (x.values.mean(axis=0), spread(x.values)))
        y_scale = y.mean(axis=0), spread(y)
        inputs, targets = (x.values - x_scale[0]) / x_scale[1], (y - y_scale[0]) / y_scale[1]
        try:
            fitted = [
                self._fit_one(inputs, target, weights, int(seed))
                for target, seed in zip(targets.T, seeds, strict=True)
            ]
        except ValueError as error:
            raise LatmlError(f"model {self.regressor!r} cannot be trained: {error}") from error
        return Regressors(fitted, x_scale, y_scale)

    def _fit_one(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        from sklearn.base import clone
        from sklearn.utils.validation import has_fit_parameter

        regressor = clone(self.regressor, safe=False)
        for name, value in getattr(regressor, "get_params", dict)().items():
            if name.split("__")[-1] == "random_state" and value is None:
                regressor.set_params(**{name: seed})
        if np.ptp(weights) == 0:
            regressor.fit(x, y)
        elif has_fit_parameter(regressor, "sample_weight"):
            regressor.fit(x, y, sample_weight=weights / weights.mean())
        else:
            # Systematic resampling: each row as often as its weight says, within one.
            marks = (np.arange(len(y)) + np.random.default_rng(seed).random()) / len(y)
            rows = np.searchsorted(np.cumsum(weights)[:-1], marks * weights.sum())
            regressor.fit(x[rows], y[rows])
        return regressor


@dataclass(frozen=True)
class Regressors:
    """Trained regressors, one per target, with the centres and units of their data."""

    fitted: list[Any]
    x_scale: tuple[np.ndarray, np.ndarray]
    y_scale: tuple[np.ndarray, np.ndarray]

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""
        centre, unit = self.x_scale
        inputs = x.derived("standardised", lambda: (x.values - centre) / unit, of=self.x_scale)
        scaled = np.column_stack([regressor.predict(inputs) for regressor in self.fitted])
        if not np.isfinite(scaled).all():
            raise LatmlError(f"model {self.fitted[0]!r} predicts NaN or infinity")
        return self.y_scale[0] + self.y_scale[1] * scaled

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        return x.total(self.predict(x))
