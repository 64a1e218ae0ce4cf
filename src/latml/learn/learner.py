"""What a learner is given, and what it gives back."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

T = TypeVar("T")


class Rows:
    """Inputs (row, input) in runs of rows called units; in training a unit is a configuration.

    What learners derive from the rows, such as bins, is kept, since replicas reuse the rows.
    """

    def __init__(self, values: np.ndarray, unit: np.ndarray | None = None) -> None:
        self.values = values
        self.unit = np.arange(len(values)) if unit is None else unit
        ends = np.ones(len(values) + 1, dtype=bool)
        ends[1:-1] = self.unit[1:] != self.unit[:-1]
        edges = ends.nonzero()[0]
        self.starts, self.sizes = edges[:-1], edges[1:] - edges[:-1]
        self._derived: dict[Hashable, tuple[object, Any]] = {}

    def __len__(self) -> int:
        return len(self.values)

    def derived(self, name: Hashable, build: Callable[[], T], of: object = None) -> T:
        """The result of `build()`, reused for as long as `of` is the same object."""
        if name not in self._derived or self._derived[name][0] is not of:
            self._derived[name] = (of, build())
        return self._derived[name][1]

    def subset(self, rows: np.ndarray) -> "Rows":
        """Some of the rows, in their units."""
        return Rows(self.values[rows], self.unit[rows])

    def total(self, per_row: np.ndarray) -> np.ndarray:
        """Sum (row, ...) to (unit, ...)."""
        if len(self.starts) == len(self):
            return per_row
        if (self.sizes == self.sizes[0]).all():
            return per_row.reshape(len(self.starts), -1, *per_row.shape[1:]).sum(axis=1)
        return np.add.reduceat(per_row, self.starts)

    def totals(self) -> np.ndarray:
        """The inputs summed to (unit, input)."""
        return self.derived("totals", lambda: self.total(self.values))


class Model(Protocol):
    """A trained map from inputs to a batch of targets."""

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target), which is all that a mean needs."""


class Learner(Protocol):
    """Trains a model for a batch of targets."""

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> Model:
        """Train on targets `y` (row, target), with a weight per row and a seed per target."""

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes. It only sets the size of tasks."""


@dataclass(frozen=True)
class Sum:
    """A model of so many `targets`, to some of which each of the `terms` adds its own."""

    terms: list[tuple[Model, np.ndarray]]
    targets: int

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""
        total = np.zeros((len(x), self.targets))
        for model, columns in self.terms:
            total[:, columns] += model.predict(x)
        return total

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        total = np.zeros((len(x.starts), self.targets))
        for model, columns in self.terms:
            total[:, columns] += model.sums(x)
        return total


def median(values: np.ndarray) -> np.ndarray:
    """Along the first axis. Sorting is several times faster than `np.median`."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    return (ordered[..., len(values) // 2] + ordered[..., (len(values) - 1) // 2]) / 2


def spread(values: np.ndarray) -> np.ndarray:
    """Each column's standard deviation at any magnitude; positive for a constant column too."""
    size = np.abs(values).max(axis=0)
    size = np.where(size > 0, size, 1)
    relative = (values / size).std(axis=0)
    return size * np.where(relative > 1e-14, relative, 1)


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spaced indices below `count`."""
    return np.arange(min(count, most)) * max(count, most) // most
