"""The variance of a mean over any number of configurations and sources, from the pilot's rows."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from latml.estimators import CrossFit
from latml.learn.learner import Rows
from latml.learn.linear import Linear
from latml.planning.influence import Influence
from latml.planning.pilot import Pilot, Unit
from latml.stats.autocorrelation import choose_block, tau_int
from latml.stats.resampling import Resampling

_REPLICAS = 200


@dataclass(frozen=True)
class Components:
    """Variances (between or within configurations, replica, entry), and their `memory`.

    That is the correlation of neighbouring configurations; it is taken to fall exponentially.
    """

    variances: np.ndarray
    memory: np.ndarray
    sources: int  # of the pilot

    def of_mean(self, share: np.ndarray, sources: np.ndarray, replicas: slice) -> np.ndarray:
        """M × the variance (design, replica, entry) of a mean over `share` of M configurations."""
        share, sources = share[:, None, None], sources[:, None, None]
        between, within = (
            variance[replicas]
            * (2 / (1 - memory[replicas] ** (1 / share)) - 1 if memory.any() else 1)
            for variance, memory in zip(self.variances, self.memory, strict=True)
        )
        # Anticorrelation is not extrapolated beyond the pilot's sources.
        between = np.maximum(between, between * self.sources / np.maximum(sources, self.sources))
        return (between + within / sources) / share


class Variances:
    """The components of the quantities, and of what the cross-fitted inputs leave of them."""

    def __init__(self, pilot: Pilot, units: list[Unit], influence: Influence, seed: int) -> None:
        self.pilot, self.units = pilot, units
        self.unit = influence.rows.std(axis=(0, 1))
        self.rows = influence.rows / self.unit
        block = choose_block(pilot.chains, self.rows.mean(axis=1))
        self.resampling = Resampling(pilot.chains, block.length, _REPLICAS, seed, block.inflation)
        self.weights = self.resampling.weights()
        self.left_by = cache(self._left_by)

    def _left_by(self, known: frozenset[int]) -> Components:
        if not known:
            return self._components(self.rows)
        x = self.pilot.values[
            ..., np.concatenate([self.units[number].columns for number in sorted(known)])
        ]
        configs, sources, inputs = x.shape
        left = self.rows.copy()
        split = CrossFit(folds=5).split(
            np.ones(configs), np.arange(configs), np.random.default_rng(0)
        )
        for trains, predicts in zip(split.trains, split.predicts, strict=True):
            taught = Rows(
                x[trains].reshape(-1, inputs), np.repeat(np.arange(trains.sum()), sources)
            )
            y = self.rows[trains].reshape(len(taught), -1)
            model = Linear().fit(taught, y, np.ones(len(taught)), np.zeros(y.shape[1]))
            left[predicts] -= model.predict(Rows(x[predicts].reshape(-1, inputs))).reshape(
                -1, *left.shape[1:]
            )
        return self._components(left)

    def _components(self, rows: np.ndarray) -> Components:
        configs, sources, _ = rows.shape
        means = rows.mean(axis=1) - rows.mean(axis=(0, 1))
        inner = rows - rows.mean(axis=1, keepdims=True)
        spreads = (inner**2).sum(axis=1) / max(sources - 1, 1)
        total, within = (
            np.maximum(self.resampling.means(each, weights=self.weights), 1e-30)
            for each in (means**2 * configs / (configs - 1), spreads)
        )
        memory = np.zeros((2, *total.shape))
        excess = total - within / sources
        between = np.maximum(excess, 0)
        # A pilot that shows no variance between configurations does not rule it out. But sources
        # that are spread over the lattice can be anticorrelated, which makes it negative.
        between[0] = between[1:].mean(axis=0)
        doubt = excess[1:].std(axis=0)
        between = np.where(excess[0] < -2 * doubt, excess + doubt, between)
        if self.resampling.block > 1:
            memory[1] = np.clip(
                (inner[1:] * inner[:-1]).sum(axis=(0, 1)) / ((inner**2).sum(axis=(0, 1)) + 1e-300),
                0,
                0.95,
            )
            tau = tau_int(means, self.pilot.chains)
            # τ_int itself is known only to about √(20 τ / n).
            noise = np.r_[0, np.random.default_rng(0).standard_normal(_REPLICAS)][:, None]
            factor = np.maximum(
                2 * tau * np.exp(noise * np.sqrt(np.minimum(20 * tau / configs, 0.5))), 1
            )
            slow = np.maximum(
                factor * total - within / sources * (2 / (1 - memory[1]) - 1), between
            )
            between = np.maximum(between, slow / (4 * factor))
            memory[0] = np.maximum((slow - between) / (slow + between + 1e-300), 0)
        return Components(np.stack([between, within]), memory ** (1 / self.pilot.stride), sources)
