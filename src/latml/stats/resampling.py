"""The dependent multiplier bootstrap: a replica is a vector of weights over configurations."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

# Replicas per random stream. Fixed, so that a replica does not depend on how work is batched.
_STREAM = 16


def effective_count(factors: np.ndarray) -> float:
    """How many equal reweighting factors would be as even as these.

    >>> effective_count(np.array([2.0, -2.0, 0.0]))
    2.0
    """
    return float(np.abs(factors).sum() ** 2 / max(factors @ factors, 1e-300))


@dataclass(frozen=True)
class Chains:
    """Where each configuration lies: the index of its chain, and its position along it."""

    chain: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, streams: np.ndarray, numbers: np.ndarray) -> "Chains":
        """From configurations in (stream, number) order.

        Positions count in each chain's usual stride, so a gap in the numbering stays a gap.

        >>> Chains.of(np.zeros(5), np.array([20, 40, 60, 120, 140])).position
        array([0, 1, 2, 5, 6])
        """
        starts = np.flatnonzero(np.r_[True, streams[1:] != streams[:-1]])
        positions = []
        for part in np.split(np.asarray(numbers), starts[1:]):
            steps = np.diff(part)
            stride = np.quantile(steps, 0.5, method="lower") if steps.size else 1
            positions.append(np.r_[0, np.cumsum(np.maximum(1, np.rint(steps / stride)))])
        chain = np.repeat(np.arange(len(starts)), [len(part) for part in positions])
        return cls(chain, np.concatenate(positions).astype(np.int64))

    @classmethod
    def single(cls, configs: int) -> "Chains":
        """One chain without gaps."""
        return cls(np.zeros(configs, dtype=np.int64), np.arange(configs))

    def __len__(self) -> int:
        return len(self.chain)

    def subset(self, members: np.ndarray) -> "Chains":
        """Some of the configurations, at their old positions."""
        return Chains(self.chain[members], self.position[members])

    def steps(self) -> np.ndarray:
        """The distances between neighbours in the same chain."""
        return np.diff(self.position)[np.diff(self.chain) == 0]

    def slots(self, reach: int) -> np.ndarray:
        """Positions on one axis, where longer gaps and the joints of chains are `reach` wide."""
        steps = np.where(np.diff(self.chain) == 0, np.diff(self.position), reach)
        return np.r_[0, np.cumsum(np.minimum(steps, reach))]


@dataclass(frozen=True)
class Resampling:
    """Replica weights with mean 1 and variance 1, correlated over `block` configurations.

    Replica 0 weights all configurations equally. `block` = 1 is the Bayesian bootstrap.
    `inflation` widens all deviations, for chains too short to show their whole variance.

    >>> series = np.random.default_rng(0).normal(size=(400, 1))
    >>> means = Resampling(Chains.single(400), block=1, replicas=500, seed=0).means(series)
    >>> means.shape, round(float(means[1:].std()), 2)
    ((501, 1), 0.05)
    """

    LABELS_APART: ClassVar[int] = 10**7

    chains: Chains
    block: int
    replicas: int
    seed: int
    inflation: float = 1.0

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Leaves the cached arrays out of task graphs.
        return Resampling, (self.chains, self.block, self.replicas, self.seed, self.inflation)

    @cached_property
    def _grain(self) -> int:
        # Weights vary slowly within a long block, so this many neighbours can share one.
        return max(1, self.block // 16)

    @cached_property
    def _length(self) -> int:
        return self.block // self._grain

    @cached_property
    def _slots(self) -> np.ndarray:
        return self.chains.slots(self.block) // self._grain

    @cached_property
    def _taper(self) -> np.ndarray:
        # a_s ∝ sin(π s / (L + 1)) for s = 1..L, with Σ a² = 1.
        taper = np.sin(np.pi * np.arange(1, self._length + 1) / (self._length + 1))
        return taper / np.linalg.norm(taper)

    def _smooth(self, noise: np.ndarray) -> np.ndarray:
        """Σ_s a_s noise[i + s] along the last axis."""
        if self._length == 1:
            return noise
        return np.array([np.correlate(row, self._taper) for row in noise])

    @cached_property
    def fingerprint(self) -> str:
        """Equal for resamplings whose replicas are the same."""
        digest = hashlib.sha256(repr((self.seed, self.block, round(self.inflation, 6))).encode())
        digest.update(np.stack([self.chains.chain, self.chains.position]).astype("<i8").tobytes())
        return digest.hexdigest()

    @property
    def labels(self) -> np.ndarray:
        """0 for the central value, then labels that only the same resampling shares."""
        first = (int(self.fingerprint[:7], 16) + 1) * self.LABELS_APART
        return np.r_[0, first + np.arange(1, self.replicas + 1)]

    def weights(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The weights (replica, config) of the replicas `start` to `stop`; by default all."""
        stop = self.replicas + 1 if stop is None else stop
        total = self._taper.sum()
        size = (_STREAM, self._slots[-1] + self._length)
        weights = np.empty((stop - start, len(self.chains)))
        for stream in range(start // _STREAM, (stop - 1) // _STREAM + 1):
            noise = np.random.default_rng([self.seed, stream]).gamma(1 / total**2, total, size)
            first = stream * _STREAM
            low, high = max(start, first), min(stop, first + _STREAM)
            smooth = self._smooth(noise[low - first : high - first])
            weights[low - start : high - start] = np.maximum(smooth, 1e-12).take(
                self._slots, axis=1
            )
        if start == 0:
            weights[0] = 1
        return weights

    def stretch(self, members: np.ndarray, factors: np.ndarray | None = None) -> float:
        """The factor on a mean's deviations that makes up for centring on the sample's own mean."""
        counts = np.bincount(self._slots[members], None if factors is None else factors[members])
        shared = np.sum(np.convolve(counts, self._taper) ** 2) / counts.sum() ** 2
        return self.inflation * float(np.sqrt((1 + shared) / max(1 - shared, 1e-12)))

    def dof(self, members: np.ndarray | None = None, factors: np.ndarray | None = None) -> float:
        """Degrees of freedom of a covariance from the configurations `members` and the replicas."""
        members = np.ones(len(self.chains), dtype=bool) if members is None else members
        slots = self._slots[members]
        count = len(slots) if factors is None else effective_count(factors[members])
        spectrum = np.abs(np.fft.fft(self._taper, 2 * self._length)) ** 2
        width = np.mean(spectrum**2)  # Σ_t k(t)², by Parseval's theorem
        span = np.minimum(np.diff(slots), width).sum() + 1
        from_data = max(min(count, span / width) - 1, 1)
        return float(1 / (1 / from_data + 1 / max(self.replicas - 1, 1)))

    def means(
        self,
        series: np.ndarray,
        members: np.ndarray | None = None,
        *,
        weights: np.ndarray | None = None,
        factors: np.ndarray | None = None,
    ) -> np.ndarray:
        """Replica means (replica, column) of `series` (config, column) over `members`.

        `weights` are those of some replicas, by default all. With reweighting `factors` w, each
        mean is ⟨w O⟩ / ⟨w⟩.
        """
        members = np.ones(len(series), dtype=bool) if members is None else members
        weights = self.weights() if weights is None else weights
        if not members.all():
            series, weights = series[members], weights[:, members]
        if factors is None:
            centre = series.mean(axis=0)
        else:
            centre = factors[members] @ series / factors[members].sum()
            weights = weights * factors[members]
        deviations = weights @ (series - centre)
        deviations *= (self.stretch(members, factors) / weights.sum(axis=1))[:, None]
        deviations += centre
        return deviations
