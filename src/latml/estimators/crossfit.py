"""Cross-fitting, the default estimator."""

from dataclasses import dataclass, field

import numpy as np

from latml.estimators.base import Learning, Split
from latml.estimators.sample import Sample
from latml.learn.hybrid import Hybrid
from latml.options import whole_number


@dataclass(frozen=True)
class CrossFit(Learning):
    """Predict each of the `folds` by a model trained on the others: all labels train and correct.

    `model` is any scikit-learn regressor; the default is linear, with trees on the rest where they
    help. `refit=True` retrains in every replica.
    """

    kind = "crossfit"
    default_model = Hybrid()

    folds: int = field(default=10, kw_only=True)
    refit: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        whole_number(self.folds, "folds", 2)

    def value(self, sample: Sample) -> np.ndarray:
        return sample.predicted(sample.everywhere) + sample.bias(sample.labeled)

    @property
    def retrains(self) -> bool:
        return self.refit

    def split(self, level: np.ndarray, configs: np.ndarray, rng: np.random.Generator) -> Split:
        # Every level is cut in the labeled one's proportions. If the folds had unequal shares of
        # labels, the differences between their models would not cancel, and would be a bias.
        labels = int(np.sum(level == level.max()))
        folds = min(self.folds, labels)
        cuts = np.arange(1, folds) * labels // folds / labels
        fold = np.full(len(level), -1)
        for present in np.unique(level[level >= 0]):
            members = np.flatnonzero(level == present)
            fold[members] = np.searchsorted(cuts, (np.arange(len(members)) + 0.5) / len(members))
        predicts = fold == np.arange(folds)[:, None]
        return Split(~predicts & (fold >= 0), predicts)
