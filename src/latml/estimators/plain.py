"""The estimators that only average."""

from dataclasses import dataclass

import numpy as np

from latml.estimators.base import Estimator
from latml.estimators.sample import Sample


@dataclass(frozen=True)
class Direct(Estimator):
    """The mean of everything measured, hidden or not: the paper's DM."""

    kind = "direct"

    def value(self, sample: Sample) -> np.ndarray:
        return sample.observed()


@dataclass(frozen=True)
class Labeled(Estimator):
    """Every variable averaged over the rows that have all targets.

    It is the honest baseline, since numerator and denominator of a ratio fluctuate together.
    """

    kind = "labeled"

    def value(self, sample: Sample) -> np.ndarray:
        return sample.observed()
