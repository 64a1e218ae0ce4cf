"""The three kinds of estimator: plain means, means corrected by a partner, and those that learn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from latml.data.selection import Selection
from latml.estimators.sample import Sample
from latml.learn.adapter import as_learner
from latml.learn.learner import Learner
from latml.learn.trees import PAPER_TREES


@dataclass(frozen=True)
class Estimator(ABC):
    """A formula for the mean of a target."""

    kind: ClassVar[str]
    biased: ClassVar[bool] = False

    @abstractmethod
    def value(self, sample: Sample) -> np.ndarray:
        """The estimate (replica, target)."""


@dataclass(frozen=True)
class Paired(Estimator):
    """Takes another measured column for the prediction F, and learns nothing."""

    needs: ClassVar[str]

    @abstractmethod
    def partner(self, name: str, columns: Mapping[str, xr.DataArray]) -> xr.DataArray | None:
        """The columns that stand for the variable `name`, out of every variable's `columns`."""


@dataclass(frozen=True)
class Split:
    """Per (fold, config): who trains the fold's model, and whom it predicts."""

    trains: np.ndarray
    predicts: np.ndarray


@dataclass(frozen=True)
class Learning(Estimator):
    """Trains models. `inputs` overrides `estimate`'s, and `match` names dimensions, such as
    momentum, along which a target gets only the inputs with its own label."""

    default_model: ClassVar[Learner] = PAPER_TREES

    model: Any = field(default=None, kw_only=True)
    inputs: Selection | None = field(default=None, kw_only=True)
    match: str | Sequence[str] = field(default=(), kw_only=True)

    def learner(self) -> Learner:
        """What trains the models."""
        return self.default_model if self.model is None else as_learner(self.model)

    @property
    def retrains(self) -> bool:
        """Whether every replica trains anew."""
        return True

    @property
    def redraws(self) -> bool:
        """Whether every replica splits anew."""
        return False

    @abstractmethod
    def split(self, level: np.ndarray, configs: np.ndarray, rng: np.random.Generator) -> Split:
        """Divide the `configs`, given each one's highest `level`; the highest of all is labeled."""
