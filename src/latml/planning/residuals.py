"""What the estimator's predictions leave of each row's influence, and where that is large."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any
from zlib import crc32

import numpy as np

from latml.estimators.ama import sloppy_of
from latml.estimators.crossfitting import cross_predict
from latml.learn.linear import Linear
from latml.planning.influence import Influence
from latml.planning.pilot import Pilot
from latml.planning.rule import Input, Rule
from latml.planning.spread import Features, Learned, intercept, learn_spread, probability

# Fewer than the estimator's, for speed. Each model then learns from two thirds of the pilot.
_FOLDS = 3
# The model of a drawn tier is trained as for this share. Its weights hardly depend on it.
_USUAL_SHARE = np.array([0.2])


@dataclass(frozen=True)
class Stage:
    """Before a tier is measured: the columns that predict, and the needed ones still unknown."""

    inputs: tuple[int, ...]
    unknown: tuple[int, ...]

    @classmethod
    def of(cls, inputs: Iterable[int], unknown: Iterable[int]) -> "Stage":
        """From column numbers in any order."""
        return cls(tuple(sorted(map(int, inputs))), tuple(sorted(map(int, unknown))))


class Residuals:
    """The pilot's influence `rows` (config, source, entry), in units of their spread `unit`."""

    def __init__(self, pilot: Pilot, influence: Influence, seed: int) -> None:
        self.pilot, self.influence, self.seed = pilot, influence, seed
        rows = pilot.factors * influence.of(pilot.values)
        self.unit = np.sqrt(pilot.mean(rows**2))
        self.rows = rows / self.unit
        self.even, self.drawn = cache(self._even), cache(self._drawn)

    def predicted(self, stage: Stage, probability: np.ndarray | None = None) -> np.ndarray:
        """The influence with cross-fitted predictions in place of the unknown columns."""
        pilot, inputs, unknown = self.pilot, list(stage.inputs), list(stage.unknown)
        slopes, centre = self.influence.slopes, self.influence.centre
        known = np.setdiff1d(self.influence.needed, unknown)
        moves = (pilot.values.take(known, axis=2) - centre[known]) @ slopes[known]
        if inputs and unknown:
            order = _interleaved(pilot.complete.max(axis=1))
            targets = pilot.values.take(unknown, axis=2)
            targets[~pilot.complete] = np.nan
            predictions = cross_predict(
                pilot.values.take(inputs, axis=2)[order],
                targets[order],
                probability=None if probability is None else probability[order],
                anchors=self.anchors(stage),
                learner=Linear(),
                folds=_FOLDS,
                seed=self.seed,
            )
            moves[order] += (predictions - centre[unknown]) @ slopes[unknown]
        return pilot.factors * moves / self.unit

    def _left(self, stage: Stage, weights: np.ndarray | float) -> np.ndarray:
        """The residuals of a model that is trained with `weights`; 0 on rows that lack any."""
        pilot = self.pilot
        weights = weights * np.where(pilot.complete, pilot.stands_for, 1)
        # The estimator weighs a drawn row by 1 / p².
        left = self.rows - self.predicted(stage, weights**-0.5)
        return np.where(pilot.complete[..., None], left - pilot.factors * pilot.mean(left), 0)

    def _even(self, stage: Stage) -> np.ndarray:
        """The residuals (config, source, entry) if labels are evenly spaced."""
        return self._left(stage, 1.0)

    def _drawn(self, stage: Stage) -> tuple[np.ndarray, Learned]:
        """The residuals if rows are drawn, and the model of their spread.

        The estimator then fits the quiet rows best, which are seldom drawn and weigh most.
        """
        complete, features = self.pilot.complete, Features.of(self._cells(stage)[1])
        first = self._spread(features, self.even(stage), rough=True).held_out
        weights = np.ones(complete.shape)
        weights[complete] = 1 / self.probabilities(first, _USUAL_SHARE)[0]
        left = self._left(stage, weights)
        return left, self._spread(features, left)

    def probabilities(self, log_spread: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """The probabilities (share, complete row) that go with a spread."""
        shifts = intercept(log_spread, self.pilot.stands_for[self.pilot.complete], shares)
        return probability(log_spread + shifts[:, None], shares[:, None])

    def rule(self, stage: Stage, targets: dict[str, dict[str, list[Any]]], share: float) -> Rule:
        """The rule that draws a `share` of the rows at this stage."""
        pilot, learned = self.pilot, self.drawn(stage)[1]
        columns, x = self._cells(stage)
        log_spread = learned.spread.log(x[:, learned.cells])
        shift = intercept(log_spread, pilot.stands_for[pilot.complete], np.array([share]))
        inputs = tuple(self._named(column) for column in columns[learned.cells])
        # Ensembles with the same configuration numbers should not share their draws.
        key = crc32(f"{self.seed}/{pilot.ensemble.attrs.get('ensemble_name', '')}".encode())
        return Rule(targets, inputs, learned.spread, float(shift[0]), share, key)

    def _spread(self, features: Features, left: np.ndarray, rough: bool = False) -> Learned:
        complete = self.pilot.complete
        squares = (left[complete] ** 2).mean(axis=1)
        return learn_spread(features, squares, complete.nonzero()[0], rough)

    def _cells(self, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
        """The first column of each cell that a rule may read, and the values (row, cell)."""
        pilot = self.pilot
        columns = np.union1d(stage.inputs, pilot.columns([pilot.weights] if pilot.weights else []))
        columns = columns.astype(int)
        imaginary = np.zeros(pilot.table.width + 1, dtype=bool)
        for field in pilot.table.fields.values():
            imaginary[field.span][1::2] = field.parts == 2
        first = columns[~imaginary[columns]]
        is_complex = imaginary[first + 1]
        real, other = (
            pilot.values.take(own, axis=2)[pilot.complete] for own in (first, first + is_complex)
        )
        return first, real + 1j * is_complex * other

    def _named(self, column: int) -> Input:
        table = self.pilot.table
        (field,) = table.fields_of(np.array([column]))
        place = np.unravel_index((column - field.start) // field.parts, list(field.sizes.values()))
        at = zip(field.sizes, place, strict=True)
        return Input(field.name, {str(dim): table.indexes[dim].tolist()[i] for dim, i in at})

    def anchors(self, stage: Stage) -> np.ndarray:
        """For each unknown column, the place of its sloppy solve among the inputs, or -1."""
        table = self.pilot.table
        place = np.full(table.width, -1)
        place[list(stage.inputs)] = np.arange(len(stage.inputs))
        anchors = np.full(table.width, -1)
        for name, field in table.fields.items():
            sloppy = table.fields.get(sloppy_of(name, table.fields) or "")
            if sloppy is not None and (sloppy.sizes, sloppy.parts) == (field.sizes, field.parts):
                anchors[field.span] = place[sloppy.span]
        return anchors[list(stage.unknown)]


def _interleaved(labeled: np.ndarray) -> np.ndarray:
    """An order of the configurations that spreads the `labeled` ones evenly among the others.

    A campaign's labels may all lie at its start, and every fold needs some.
    """
    progress = [np.cumsum(kind) / max(kind.sum(), 1) for kind in (labeled, ~labeled)]
    return np.argsort(np.where(labeled, *progress), kind="stable")
