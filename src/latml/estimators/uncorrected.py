"""Predictions without a bias correction."""

from dataclasses import dataclass

import numpy as np

from latml.estimators.base import Learning, Split
from latml.estimators.sample import Sample


@dataclass(frozen=True)
class Uncorrected(Learning):
    """Train on all labels and average the predictions for the unlabeled rows.

    It is biased, marked so, and never combined. `model` defaults to the paper's trees.
    """

    kind = "uncorrected"
    biased = True

    def value(self, sample: Sample) -> np.ndarray:
        return sample.predicted(sample.unlabeled)

    def split(self, level: np.ndarray, configs: np.ndarray, rng: np.random.Generator) -> Split:
        return Split((level >= 0)[None], (level >= 0)[None])
