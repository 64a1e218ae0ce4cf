"""How far autocorrelation reaches: the block length of the resampling, and τ_int."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from latml.stats.resampling import Chains

_FEWEST_BLOCKS = 16


@dataclass(frozen=True)
class BlockChoice:
    """A block length, and whether the chain was too short to hold the one it called for.

    `inflation` is then the factor on errors that makes up for the shorter blocks.
    """

    length: int
    too_short: bool
    inflation: float = 1.0


def choose_block(
    chains: Chains, samples: Sequence[tuple[np.ndarray, np.ndarray]] | np.ndarray
) -> BlockChoice:
    """Choose the block length from per-configuration series.

    `samples` is an array (config, series), or pairs of a mask over configurations and the series
    on those. Principal components are tested too, as a slow mode may show only in a difference.

    >>> noise = np.random.default_rng(0).normal(size=(2000, 3))
    >>> choose_block(Chains.single(2000), noise)
    BlockChoice(length=1, too_short=False, inflation=1.0)
    """
    if isinstance(samples, np.ndarray):
        samples = [(np.ones(len(chains), dtype=bool), samples)]
    # Mild autocorrelation shows best between neighbours, and in the leading component. So three
    # families of tests share the 5 % of false alarms: that one, all neighbours, and larger blocks.
    families: list[list[tuple[np.ndarray, float]]] = [[], [], []]
    tested = []
    for members, series in samples:
        steps = chains.subset(members).steps()
        bounded = _bounded(_with_components(series))
        if not steps.size or not bounded.size:
            continue
        # A long gap is no spacing: it separates stretches.
        spacing = np.minimum(steps, 4 * np.median(steps)).mean()
        tested.append((bounded, chains.subset(members), spacing))
        running = np.pad(np.cumsum(bounded, axis=1), ((0, 0), (1, 0)))
        for size in _block_sizes(len(series)):
            z = _neighbour_z(np.diff(running[:, ::size], axis=1))
            families[1 if size == 1 else 2].append((z, size * spacing))
            families[0] += [(z[-1:], spacing)] * (size == 1)
    wanted = 1
    for tests in filter(None, families):
        threshold = NormalDist().inv_cdf(1 - 0.05 / 3 / sum(len(z) for z, _ in tests))
        wanted = max([wanted, *(round(8 * reach) for z, reach in tests if z.max() > threshold)])
    cap = max(len(chains) // 6, 1)
    if wanted <= cap:
        return BlockChoice(wanted, False)
    slowest = max(
        spacing * (tau_int(bounded.T, Chains.of(own.chain, own.position)).max() - 0.5)
        for bounded, own, spacing in tested
    )
    return BlockChoice(cap, True, _inflation(slowest + 0.5, cap, len(chains)))


def _inflation(tau: float, block: int, configs: int) -> float:
    """The true error of a mean over what the replicas show, for one mode with τ_int = `tau`."""
    lag = np.arange(1, configs)
    taper = np.sin(np.pi * np.arange(1, block + 1) / (block + 1))
    kernel = np.fft.irfft(np.abs(np.fft.rfft(taper, 2 * configs)) ** 2)[1:configs] / (taper @ taper)
    pairs = 2 * (1 - lag / configs) * ((2 * tau - 1) / (2 * tau + 1)) ** lag
    return round(float(np.sqrt((1 + pairs.sum()) / (1 + pairs @ kernel))), 3)


def _block_sizes(configs: int) -> Iterator[int]:
    """1, 2, 3, 4, 6, 8, 12, …"""
    size = 1
    while configs // size >= _FEWEST_BLOCKS:
        yield size
        size += max(1, 2 ** (size.bit_length() - 2)) if size > 1 else 1


def _with_components(series: np.ndarray) -> np.ndarray:
    """The varying series and their principal components, as (series, config); the leading last."""
    low, high = series.min(axis=0), series.max(axis=0)
    varies = high - low > 1e-13 * np.maximum(high, -low)
    scaled = np.ascontiguousarray(
        ((series - series.mean(axis=0)) / np.where(varies, high - low, 1)).T[varies]
    )
    scaled /= np.sqrt(np.einsum("ij,ij->i", scaled, scaled))[:, None]
    if len(scaled) < 2:
        return scaled
    if len(scaled) <= len(series):
        variances, axes = np.linalg.eigh(scaled @ scaled.T)
        components = axes.T @ scaled
    else:
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        components = axes.T
    return np.vstack([scaled, components[variances > 1e-12 * variances[-1]]])


def _bounded(series: np.ndarray) -> np.ndarray:
    """Each row pressed into (−1, 1). Like ranks this tames heavy tails, and it needs no sorting."""
    sample = series[:, :: max(1, series.shape[1] // 256)]
    low, centre, high = np.quantile(sample, [0.15, 0.5, 0.85], axis=1, keepdims=True)
    centred = series - centre
    return centred / np.sqrt(centred * centred + np.maximum((high - low) / 2, 1e-9) ** 2)


def _neighbour_z(blocks: np.ndarray) -> np.ndarray:
    """The lag-1 correlation of each row, in units of its scatter for independent blocks."""
    count = blocks.shape[1]
    blocks = blocks - blocks.mean(axis=1, keepdims=True)
    variance = np.maximum(np.einsum("ij,ij->i", blocks, blocks), 1e-300)
    correlation = np.einsum("ij,ij->i", blocks[:, 1:], blocks[:, :-1]) / variance
    return (correlation + 1 / count) * np.sqrt(count)


def tau_int(series: np.ndarray, chains: Chains | None = None) -> np.ndarray:
    """Integrated autocorrelation time of each column of `series` (config, column).

    It is the Γ-method with automatic windowing (Wolff, hep-lat/0306017, S = 2), in units of the
    chains' stride; independent configurations give 1/2.

    >>> noise = np.random.default_rng(0).normal(size=(10_000, 1))
    >>> tau_int(np.repeat(noise, 4, axis=0)).round(1)
    array([2.])
    """
    count = len(series)
    chains = Chains.single(count) if chains is None else chains
    lags = max(int(np.bincount(chains.chain).max()) // 2, 2)
    slots = chains.slots(lags)
    centred = series - series.mean(axis=0)
    padded = np.zeros((series.shape[1] + 1, 1 << int(slots[-1] + lags).bit_length()))
    padded[:-1, slots] = (centred / np.maximum(np.abs(centred).max(axis=0), 1e-300)).T
    padded[-1, slots] = 1
    products = np.fft.irfft(np.abs(np.fft.rfft(padded)) ** 2)[:, :lags]
    gamma = products[:-1] / np.maximum(np.rint(products[-1]), 1)
    rho = gamma[:, 1:] / np.where(gamma[:, :1] > 0, gamma[:, :1], np.inf)
    running = np.maximum(0.5 + np.cumsum(rho, axis=1), 0.5 + 1e-12)
    window = np.arange(1, lags)
    decay = 2 / np.log((2 * running + 1) / (2 * running - 1))
    done = np.exp(-window / decay) < decay / np.sqrt(window * count)
    done[:, -1] = True
    first = done.argmax(axis=1)
    return running[np.arange(len(running)), first] * (1 + (2 * window[first] + 1) / count)
