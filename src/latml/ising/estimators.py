"""The estimators of ⟨σ⟩ to ⟨σ⁴⟩, from an ensemble's blocks and the replicas of their means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from latml.analysis.improvement import improve
from latml.ising.controls import controlled
from latml.stats.resampling import Resampling

ORDERS = (1, 2, 3, 4)


@dataclass(frozen=True)
class Blocks:
    """An ensemble along (config, temperature), with its resampling."""

    data: xr.Dataset
    resampling: Resampling

    @cached_property
    def weights(self) -> np.ndarray:
        return self.resampling.weights()

    def resample(self, series: np.ndarray) -> xr.DataArray:
        """The means (replica, temperature) of a series (config, temperature)."""
        means = self.resampling.means(series, weights=self.weights)
        return xr.DataArray(means, dims=("replica", "temperature"))

    def mean(self, name: str) -> xr.DataArray:
        return self.resample(self.data[name].values)

    def per_closed_pair(self, name: str) -> xr.DataArray:
        """A two-worm count over that of doubly closed states: a ratio of totals.

        Those states are rare, so Beale's form is used, which has no bias of order 1 / blocks.
        """
        x, y = self.data["pair0"].values, self.data[name].values
        cov, var = (((x - x.mean(axis=0)) * z).mean(axis=0) / (len(x) - 1) for z in (y, x))
        closed = self.mean("pair0")
        return (self.mean(name) * closed + cov) / (closed**2 + var).where(closed > 0)


def plain(blocks: Blocks) -> list[xr.DataArray]:
    return [blocks.mean(f"f{n}") for n in ORDERS]


def tree(blocks: Blocks) -> list[xr.DataArray]:
    f2, g2 = blocks.mean("f2"), blocks.mean("G2")
    return [g2 if n == 2 else _learned(blocks.mean(f"f{n}"), f2, g2) for n in ORDERS]


def cluster(blocks: Blocks) -> list[xr.DataArray]:
    targets = np.stack([blocks.data[f"cluster{n}"].values.T for n in ORDERS], axis=-1)
    controls = np.stack([blocks.data[f"control{n}"].values.T for n in (1, 2)], axis=-1)
    corrected = np.stack(list(map(controlled, targets, controls)))
    return [blocks.resample(series) for series in corrected.T]


def two_worm(blocks: Blocks) -> list[xr.DataArray]:
    return [blocks.per_closed_pair(f"pair{n}") for n in ORDERS]


def two_worm_tree(blocks: Blocks) -> list[xr.DataArray]:
    # Doubly closed states have the distribution of the single worm's, but are far fewer.
    f1, f2, f3, f4 = plain(blocks)
    g2, g4 = blocks.mean("G2"), blocks.per_closed_pair("pair4")
    return [_learned(f1, f2, g2), g2, _learned(f3, f4, g4), g4]


def _learned(target: xr.DataArray, control: xr.DataArray, better: xr.DataArray) -> xr.DataArray:
    # That both estimate the same mean is an identity here, whatever a short run suggests.
    return improve(target, control, better, method="tree", trust=True)


@dataclass(frozen=True)
class Estimator:
    """A formula, and for each moment the variables whose events it rests on."""

    moments: Callable[[Blocks], list[xr.DataArray]]
    rests_on: tuple[tuple[str, ...], ...]
    biased: bool = False


_FOUR, _CLOSED = "four_monomers", "pair0"
ESTIMATORS = {
    "plain": Estimator(plain, (("f1",), ("f1",), (_FOUR,), (_FOUR,))),
    "tree": Estimator(tree, (("f1",), ("G2",), (_FOUR,), (_FOUR,)), biased=True),
    "cluster": Estimator(cluster, (("cluster2",),) * 4),
    "two_worm": Estimator(two_worm, tuple((_CLOSED, f"pair{n}") for n in ORDERS)),
    "two_worm_tree": Estimator(
        two_worm_tree,
        (("f1",), ("G2",), (_FOUR, _CLOSED), (_CLOSED,)),
        biased=True,
    ),
}
