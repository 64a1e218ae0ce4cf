"""The estimators that only average. They differ in their rows."""

from dataclasses import dataclass

import numpy as np

from latml.estimators.base import Estimator
from latml.estimators.sample import Sample


@dataclass(frozen=True)
class _Plain(Estimator):
    def value(self, sample: Sample) -> np.ndarray:
        return sample.observed()


@dataclass(frozen=True)
class Direct(_Plain):
    """The mean of everything measured, hidden or not: the paper's DM."""

    kind = "direct"


@dataclass(frozen=True)
class Labeled(_Plain):
    """Every variable averaged over the rows that have all targets.

    It is the honest baseline, since numerator and denominator of a ratio fluctuate together.
    """

    kind = "labeled"


@dataclass(frozen=True)
class Separate(_Plain):
    """Every variable averaged over its own rows, as far as they are not hidden.

    It is the baseline for whatever rests on the cheap variables, as a mass does.
    """

    kind = "separate"
