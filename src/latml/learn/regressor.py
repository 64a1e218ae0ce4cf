"""`BoostedTrees`: the fast trees, with scikit-learn's interface."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from latml.learn.learner import Rows
from latml.learn.trees import Trees


class BoostedTrees(RegressorMixin, BaseEstimator):
    """Least-squares gradient boosting, with the parameters of `GradientBoostingRegressor`.

    It differs in three ways. Splits lie between at most `max_bins` bins per input. `subsample`
    draws each row independently. With sample weights, `min_samples_leaf` and `min_samples_split`
    count rows of average weight. Data may have any magnitude.

    >>> x = np.random.default_rng(0).normal(size=(500, 2))
    >>> y = x[:, 0] ** 2
    >>> BoostedTrees(subsample=0.7, random_state=0).fit(x, y).score(x, y) > 0.99
    True
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "loss": [StrOptions({"squared_error"})],
        "learning_rate": [Interval(Real, 0, 1, closed="both")],
        "n_estimators": [Interval(Integral, 1, None, closed="left")],
        "subsample": [Interval(Real, 0, 1, closed="right")],
        "min_samples_split": [Interval(Integral, 2, None, closed="left")],
        "min_samples_leaf": [Interval(Integral, 1, None, closed="left")],
        "max_depth": [Interval(Integral, 1, None, closed="left"), None],
        "max_bins": [Interval(Integral, 2, 256, closed="both")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        min_samples_split: int = 2,
        min_samples_leaf: int = 1,
        max_depth: int | None = 3,
        max_bins: int = 64,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.subsample = subsample
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.random_state = random_state

    def learner(self) -> Trees:
        """The learner with these parameters; within `estimate`, its `seed` draws the subsamples."""
        self._validate_params()
        parameters = self.get_params()
        del parameters["loss"], parameters["random_state"]
        return Trees(**{name: np.array(value).item() for name, value in parameters.items()})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on `X` (sample, feature) and `y` (sample)."""
        learner = self.learner()
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        weights = _check_sample_weight(sample_weight, X, dtype=np.float64, ensure_non_negative=True)
        used = weights > 0
        if not used.any():
            raise ValueError("sample_weight must not be zero everywhere")
        seeds = check_random_state(self.random_state).randint(2**31, size=1)
        self.forest_ = learner.fit(Rows(X[used]), y[used, None].astype(float), weights[used], seeds)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict one value for each row of `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return self.forest_.predict(Rows(X))[:, 0]
