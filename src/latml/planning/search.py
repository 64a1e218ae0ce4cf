"""The cheapest nested design.

Each unit is in a tier, or is not measured. Tier 0 is measured on every row, and each further tier
on fewer configurations or on fewer sources than the one before.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from latml.planning.pilot import Unit
from latml.planning.variance import Variances

FEWEST_LABELED = 20
SHARES = (
    0.8,
    0.7,
    0.6,
    0.5,
    0.4,
    1 / 3,
    0.3,
    0.25,
    0.2,
    1 / 6,
    1 / 8,
    0.1,
    1 / 15,
    0.05,
    1 / 30,
    0.02,
    0.01,
)
_SOURCES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
# A pilot's noise alone makes some change look a little better, so a change must gain this much.
_WORTHWHILE = 0.98

Tiers = tuple[int | None, ...]


@dataclass(frozen=True)
class Designs:
    """Designs with the same tiers: the shares of configurations and the sources (design, tier)."""

    tiers: Tiers
    shares: np.ndarray
    sources: np.ndarray

    def __getitem__(self, chosen: int | np.ndarray) -> "Designs":
        chosen = np.atleast_1d(chosen)
        return Designs(self.tiers, self.shares[chosen], self.sources[chosen])


@dataclass(frozen=True)
class Search:
    """Prices designs. The aim is the `errors`, or else the best use of the `budget`."""

    units: list[Unit]
    needs: list[bool]
    always: list[bool]
    predictors: list[bool]
    variances: Variances
    config_cost: float
    most_configs: float
    most_sources: int
    budget: float | None
    errors: np.ndarray | None

    def cost(self, designs: Designs) -> np.ndarray:
        """The cost per configuration."""
        cost = np.full(len(designs.shares), self.config_cost)
        for unit, tier in zip(self.units, designs.tiers, strict=True):
            if tier is not None:
                rows = designs.sources[:, tier] if unit.sourced else 1
                cost += unit.price.amount * designs.shares[:, tier] * rows
        return cost

    def variance(self, designs: Designs, replicas: slice = slice(1)) -> np.ndarray:
        """M × the variance (design, replica, entry), in units of a single row's.

        Each tier adds what is lost by measuring, on its own rows only, the part of the quantities
        that the tiers before it cannot predict.
        """
        shares, sources = designs.shares.T, designs.sources.T
        total = self.variances.left_by(frozenset()).of_mean(shares[0], sources[0], replicas)
        for k in range(1, len(shares)):
            left = self.variances.left_by(self._known(designs, k))
            total += left.of_mean(shares[k], sources[k], replicas)
            total -= left.of_mean(shares[k - 1], sources[k - 1], replicas)
        return total

    def _known(self, designs: Designs, below: int) -> frozenset[int]:
        """The units that predict the tier `below`."""
        tiers = enumerate(designs.tiers)
        return frozenset(
            n for n, tier in tiers if tier is not None and tier < below and self.predictors[n]
        )

    def configs(self, designs: Designs) -> np.ndarray:
        """How many configurations each design takes; NaN where it is impossible."""
        # A model trained on far fewer rows than the pilot's would not predict as well.
        inputs = sum(
            len(self.units[number].columns)
            for number in self._known(designs, designs.shares.shape[1] - 1)
        )
        rows = min(5 * inputs, self.variances.rows[..., 0].size / 2)
        labeled = np.maximum(FEWEST_LABELED, rows / designs.sources[:, -1])
        fewest = np.ceil(labeled / designs.shares[:, -1] - 1e-9)
        if self.errors is None:
            configs = np.minimum(np.floor(self.budget / self.cost(designs)), self.most_configs)
        else:
            needed = (self.variance(designs)[:, 0] * (self.variances.unit / self.errors) ** 2).max(
                axis=1
            )
            configs = np.maximum(np.ceil(needed), fewest)
        return np.where((configs >= fewest) & (configs <= self.most_configs), configs, np.nan)

    def loss(self, designs: Designs) -> np.ndarray:
        """The cost of reaching the errors, or the variances' geometric mean for the budget."""
        if self.errors is not None:
            loss = self.configs(designs) * self.cost(designs)
        else:
            loss = np.exp(np.log(self.variance(designs)[:, 0]).mean(axis=1)) / self.configs(designs)
        return np.where(np.isnan(loss), np.inf, loss)

    def designs(self, tiers: Tiers) -> Designs:
        """All designs on the grids of shares and sources."""
        counts = sorted(
            {count for count in _SOURCES if count < self.most_sources} | {self.most_sources}
        )
        chains: list[list[tuple[float, int]]] = [[(1.0, count)] for count in counts]
        for _ in range(max(tier or 0 for tier in tiers)):
            chains = [[*chain, step] for chain in chains for step in _steps(*chain[-1], counts)]
        grid = np.array(chains)
        return Designs(tiers, grid[..., 0], grid[..., 1])

    def cheapest(self, designs: Designs) -> tuple[float, Designs]:
        """The least loss, and its design."""
        parts = np.array_split(np.arange(len(designs.shares)), 1 + len(designs.shares) // 2000)
        loss = np.concatenate([self.loss(designs[part]) for part in parts])
        return float(loss.min()), designs[int(loss.argmin())]

    def simple(self, tier: int) -> Tiers:
        """What is always measured in tier 0, and whatever else the quantities need in `tier`."""
        return tuple(
            0 if always else tier if needed else None
            for always, needed in zip(self.always, self.needs, strict=True)
        )

    def best_tiers(self) -> Tiers:
        """The best that predict something, by moving one unit or one variable at a time."""
        loss = cache(lambda tiers: self.cheapest(self.designs(tiers))[0] if any(tiers) else np.inf)
        tiers = self.simple(1)
        while any(tiers):
            best = min(self._neighbours(tiers), key=loss)
            if not loss(best) < _WORTHWHILE * loss(tiers):
                break
            tiers = best
        return tiers

    def _neighbours(self, tiers: Tiers) -> Iterator[Tiers]:
        free = [number for number, always in enumerate(self.always) if not always]
        groups: set[tuple[int, ...]] = {(number,) for number in free}
        groups |= {
            tuple(n for n in free if self.units[n].price.name == self.units[number].price.name)
            for number in free
        }
        for group in sorted(groups):
            # Halves lie between the present tiers.
            for place in (0, 0.5, 1, 1.5, 2, *[None] * (not any(self.needs[n] for n in group))):
                moved = [place if number in group else tier for number, tier in enumerate(tiers)]
                order = sorted({0, *(tier for tier in moved if tier is not None)})
                if len(order) <= 3:
                    yield tuple(None if tier is None else order.index(tier) for tier in moved)


def _steps(share: float, sources: int, counts: list[int]) -> list[tuple[float, int]]:
    by_config = [(share * part, sources) for part in SHARES if share * part >= SHARES[-1]]
    return by_config + [(share, count) for count in counts if count < sources]
