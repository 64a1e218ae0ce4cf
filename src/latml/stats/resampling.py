"""The dependent multiplier bootstrap: a replica is a vector of weights over configurations."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from latml.errors import LatmlError
from latml.options import whole_number
from latml.stats.noise import gamma_noise, key_of, scrambled, shortened

# With so many, the replicas' own scatter is under 0.1 % of an error.
MOST_REPLICAS = 1_000_000
# Random numbers smoothed at a time: they then stay in the processor's cache.
_SMOOTHED = 2**16


def replica_count(replicas: object, least: int = 2) -> int:
    """Check the option `replicas`.

    >>> replica_count(500)
    500
    """
    count = whole_number(replicas, "replicas", least)
    if count > MOST_REPLICAS:
        raise LatmlError(
            f"replicas is {count:,}; it must be at most {MOST_REPLICAS:,}. "
            "A few thousand fix an error to 1 %"
        )
    return count


def effective_count(factors: np.ndarray) -> float:
    """How many equal reweighting factors would be as even as these.

    >>> effective_count(np.array([2.0, -2.0, 0.0]))
    2.0
    """
    return float(np.abs(factors).sum() ** 2 / max(factors @ factors, 1e-300))


@dataclass(frozen=True)
class Chains:
    """Where each configuration lies: the index of its chain, its position along it, its number.

    `streams` and `strides` hold each chain's name and the usual step between its numbers.
    """

    chain: np.ndarray
    position: np.ndarray
    number: np.ndarray
    streams: tuple[str, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, streams: np.ndarray, numbers: np.ndarray) -> "Chains":
        """From configurations in (stream, number) order.

        Positions count in each chain's usual stride, so a gap in the numbering stays a gap.

        >>> Chains.of(np.zeros(5), np.array([20, 40, 60, 120, 140])).position
        array([0, 1, 2, 5, 6])
        """
        starts = np.flatnonzero(np.r_[True, streams[1:] != streams[:-1]])
        numbers = np.asarray(numbers, dtype=np.int64)
        positions, strides = [], []
        for part in np.split(numbers, starts[1:]):
            steps = np.diff(part)
            stride = max(1, int(np.sort(steps)[(steps.size - 1) // 2])) if steps.size else 1
            steps = np.maximum(1, np.rint(steps / stride)).astype(np.int64)
            positions.append(np.r_[0, np.cumsum(steps)])
            strides.append(stride)
        chain = np.repeat(np.arange(len(starts)), [len(part) for part in positions])
        names = tuple(str(stream) for stream in streams[starts])
        return cls(chain, np.concatenate(positions), numbers, names, tuple(strides))

    @classmethod
    def single(cls, configs: int) -> "Chains":
        """One chain without gaps."""
        numbers = np.arange(configs)
        return cls(np.zeros(configs, dtype=np.int64), numbers, numbers, ("",), (1,))

    def __len__(self) -> int:
        return len(self.chain)

    def subset(self, members: np.ndarray) -> "Chains":
        """Some of the configurations, at their old positions."""
        kept = self.chain[members], self.position[members], self.number[members]
        return Chains(*kept, self.streams, self.strides)

    def steps(self) -> np.ndarray:
        """The distances between neighbours in the same chain."""
        return np.diff(self.position)[np.diff(self.chain) == 0]

    def slots(self, reach: int) -> np.ndarray:
        """Positions on one axis, where longer gaps and the joints of chains are `reach` wide."""
        steps = np.where(np.diff(self.chain) == 0, np.diff(self.position), reach)
        return np.r_[0, np.cumsum(np.minimum(steps, reach))]

    @cached_property
    def digest(self) -> str:
        """Equal for equal configuration labels."""
        labels = np.stack([self.chain, self.number]).astype("<i8")
        return f"{key_of(self.streams, hashlib.sha256(labels.data).hexdigest()):016x}"


@dataclass(frozen=True)
class Resampling:
    """Replica weights with mean 1 and variance 1, correlated over `block` configurations.

    Replica 0 weights all configurations equally. `block` = 1 is the Bayesian bootstrap.
    `inflation` widens all deviations, for chains too short to show their whole variance.

    A weight derives from the `seed`, the ensemble's `name`, and the configuration's stream and
    number. So all parts of one ensemble share their weights, and other ensembles do not. An
    ensemble without a name is known by all its labels together.

    >>> series = np.random.default_rng(0).normal(size=(400, 1))
    >>> means = Resampling(Chains.single(400), block=1, replicas=500, seed=0).means(series)
    >>> means.shape, round(float(means[1:].std()), 2)
    ((501, 1), 0.05)
    """

    chains: Chains
    block: int
    replicas: int
    seed: int
    inflation: float = 1.0
    name: str = ""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Leaves the cached arrays out of task graphs.
        return Resampling, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _grain(self) -> int:
        # Weights vary slowly within a long block, so this many neighbours can share one.
        return max(1, self.block // 16)

    @cached_property
    def _length(self) -> int:
        return self.block // self._grain

    @cached_property
    def _strides(self) -> tuple[int, ...]:
        # Independent weights need no distances, so they are shared by any thinning of a chain.
        return self.chains.strides if self.block > 1 else (1,) * len(self.chains.strides)

    @cached_property
    def _cells(self) -> np.ndarray:
        """Each configuration's place along its chain, counted from the number 0."""
        return self.chains.number // np.array(self._strides)[self.chains.chain] // self._grain

    @cached_property
    def _slots(self) -> np.ndarray:
        """The cells on one axis, where gaps and the joints of chains are no wider than a block."""
        steps = np.where(np.diff(self.chains.chain) == 0, np.diff(self._cells), self._length)
        return np.r_[0, np.cumsum(np.minimum(steps, self._length))]

    @cached_property
    def _places(self) -> np.ndarray:
        """The key of each slot's random numbers."""
        source = int(self.seed), self.name or self.chains.digest, int(self.block)
        pairs = zip(self.chains.streams, self._strides, strict=True)
        keys = np.array([key_of(*source, *pair) for pair in pairs], dtype=np.uint64)
        slots = np.arange((self._slots[-1] // self._length + 1 + (self.block > 1)) * self._length)
        before = np.searchsorted(self._slots, slots, side="right") - 1
        cells = self._cells[before] + (slots - self._slots[before])
        return scrambled(scrambled(cells.astype(np.uint64)) + keys[self.chains.chain[before]])

    @cached_property
    def _taper(self) -> np.ndarray:
        # a_s ∝ sin(π s / (L + 1)) for s = 1..L, with Σ a² = 1.
        taper = np.sin(np.pi * np.arange(1, self._length + 1) / (self._length + 1))
        return taper / np.linalg.norm(taper)

    @cached_property
    def _smoothing(self) -> np.ndarray:
        """Turns two stretches of noise into the first one's Σ_s a_s noise[i + s]."""
        lags = np.arange(2 * self._length)[:, None] - np.arange(self._length)
        return np.r_[shortened(self._taper), np.zeros(2 * self._length)][lags]

    @cached_property
    def _runs(self) -> np.ndarray:
        """The first of each run of neighbours that share a weight."""
        return np.flatnonzero(np.diff(self._slots, prepend=-1))

    def shared_weights(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """As `weights`, with one column for neighbours that share theirs. `means` takes either."""
        stop = self.replicas + 1 if stop is None else stop
        total, length = float(self._taper.sum()), self._length
        if self.block == 1:
            weights = gamma_noise(self._places, start, stop, total)
        else:
            weights, used = np.empty((stop - start, len(self._runs))), self._slots[self._runs]
            batch = max(_SMOOTHED // len(self._places) // 4, 1) * 4
            for first in range(start, stop, batch):
                noise = gamma_noise(self._places, first, min(first + batch, stop), total)
                stretches = noise.reshape(-1, length)
                smooth = stretches @ self._smoothing[:length]
                smooth[:-1] += stretches[1:] @ self._smoothing[length:]
                np.maximum(smooth, 1e-12, out=smooth)
                smooth.reshape(noise.shape).take(used, 1, weights[first - start :][:batch], "clip")
        if start == 0:
            weights[0] = 1
        return weights

    def weights(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """The weights (replica, config) of the replicas `start` to `stop`; by default all."""
        lengths = np.diff(self._runs, append=len(self.chains))
        return np.repeat(self.shared_weights(start, stop), lengths, axis=1)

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
        from scipy.sparse import csr_array

        members = np.ones(len(series), dtype=bool) if members is None else members
        weights = self.shared_weights() if weights is None else weights
        counts = members * (1.0 if factors is None else factors)
        # Sum the members that share a weight. Others are not read, and may be NaN.
        runs = self._runs if weights.shape[1] < len(series) else np.arange(len(series))
        configs = np.flatnonzero(members)
        edges = np.append(configs.searchsorted(runs), len(configs))
        summing = csr_array((counts[configs], configs, edges), (len(runs), len(series)))
        terms, counts = summing @ series, np.add.reduceat(counts, runs)
        centre = np.einsum("ci->i", terms) / counts.sum()
        terms -= counts[:, None] * centre
        deviations = weights @ terms
        deviations *= (self.stretch(members, factors) / (weights @ counts))[:, None]
        deviations += centre
        return deviations
