"""The tiers of a campaign, and the draw of their rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latml.data.orders import Unit
from latml.data.rounds import ASKED, NOT_CHOSEN
from latml.planning.campaign.ledger import Ledger
from latml.planning.rule import Rule


@dataclass(frozen=True)
class Tier:
    """Units that are measured on the same rows: by a `rule`, or else on a random `share`."""

    units: list[Unit]
    share: float = 1.0
    rule: Rule | None = None

    def to_dict(self) -> dict[str, Any]:
        """As JSON holds it."""
        return {"units": self.units, "share": self.share, "rule": self.rule and self.rule.to_dict()}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> "Tier":
        """The tier that `to_dict` describes."""
        rule = content["rule"] and Rule.from_dict(content["rule"])
        return cls([Unit(*unit) for unit in content["units"]], content["share"], rule)


def tiers_to_follow(planned: list[Tier], ledger: Ledger) -> list[Tier]:
    """This week's plan, as far as the rows already drawn allow. Tier 0 is on every row.

    Once a row has been passed over, the tiers keep their units and their order: rows that were
    drawn in one nesting cannot be continued in another. Only their probabilities still change.
    """
    accounts = ledger.accounts
    if any(((a.request == NOT_CHOSEN) & (a.round > 0)).any() for a in accounts.values()):
        former = [Tier.from_dict(each) for each in ledger.state["tiers"]]
        return _renewed(former, planned) if former else planned
    # A variable that has probabilities needs one for each new row too, if only 1.
    base = [unit for unit in planned[0].units if unit.name not in ledger.drawn]
    later = {unit.name for tier in planned[1:] for unit in tier.units}
    base = [unit for unit in base if unit.name not in later]
    certain = [unit for unit in planned[0].units if unit not in base]
    base = base or [unit for unit in accounts if unit.name not in ledger.drawn | later]
    return [Tier(base), *([Tier(certain)] if certain else []), *planned[1:]]


def _renewed(former: list[Tier], planned: list[Tier]) -> list[Tier]:
    """The former tiers with the new plan's probabilities, if the plan has the same structure."""
    now = {unit: level for level, tier in enumerate(planned) for unit in tier.units}
    levels = [{now.get(unit, -1) for unit in tier.units} for tier in former]
    in_order = [min(each) for each in levels]
    same_units = len(now) == sum(len(tier.units) for tier in former)
    if not same_units or any(len(each) > 1 for each in levels):
        return former
    if in_order[0] != 0 or in_order != sorted(in_order):
        return former
    return [
        Tier(tier.units, planned[level].share, planned[level].rule)
        for tier, level in zip(former, in_order, strict=True)
    ]


def spread_out(chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Uniform numbers, of which as many lie below their `chances` as expected, to within one.

    This is systematic sampling. A model's miss is often common to a configuration's sources. It
    drops out of the estimate if each configuration has its share of rows, and plans count on that.

    >>> int(np.sum(spread_out(np.full(8, 0.25), np.random.default_rng(0)) < 0.25))
    2
    """
    # Laid end to end in a random order, the chances are hit by points that are 1 apart.
    order, starts = rng.permutation(len(chances)), np.empty(len(chances))
    starts[order] = np.cumsum(chances[order]) - chances[order]
    return (rng.random() - starts) % 1


@dataclass(frozen=True)
class Draw:
    """The tiers above tier 0, with their `probabilities` (config, source): NaN without inputs."""

    ledger: Ledger
    tiers: list[Tier]
    probabilities: list[np.ndarray]

    def waiting(self) -> np.ndarray:
        """The configurations with rows that can be drawn now."""
        found = np.zeros(len(self.ledger.configs), dtype=bool)
        for level, tier in enumerate(self.tiers):
            for unit in tier.units:
                found |= self._drawable(level, unit, slice(None))[0].any(axis=1)
        return found

    def make(self, configs: np.ndarray, number: int, budget: float, seed: int) -> float:
        """Draw round `number` on these configurations in turn, and return what it costs.

        It stops before a configuration that the budget could not pay for if all its rows were
        chosen. Stopping at one whose draw is too dear would favour the draws that choose little.
        """
        # Each round has fresh random numbers, so a rule learned later cannot meet an old one.
        rng, cost = np.random.default_rng([seed, number]), 0.0
        accounts = self.ledger.accounts
        for config in configs:
            own = slice(config, config + 1)
            open_rows = (
                accounts[unit].price * np.isnan(accounts[unit].round[own]).sum()
                for tier in self.tiers
                for unit in tier.units
            )
            if cost + sum(open_rows) > budget:
                break
            for level, tier in enumerate(self.tiers):
                uniform = spread_out(self._chances(level, tier, own), rng)
                cost += sum(self._decide(level, u, own, uniform, number) for u in tier.units)
        return cost

    def _chances(self, level: int, tier: Tier, own: slice) -> np.ndarray:
        """For each source of one configuration, its chance in this draw."""
        chances = np.zeros(self.probabilities[level].shape[1])
        for unit in tier.units:
            rows, wanted, below = (x[0] for x in self._drawable(level, unit, own))
            chances[: len(rows)][rows] = np.minimum(wanted / below, 1)[rows]
        return chances

    def _decide(
        self, level: int, unit: Unit, own: slice, uniform: np.ndarray, number: int
    ) -> float:
        account = self.ledger.accounts[unit]
        rows, wanted, below = self._drawable(level, unit, own)
        # The row is here with the probability `below`, and is to be chosen with `overall` in all.
        overall = np.minimum(wanted, below)
        chosen = rows & (uniform[: rows.shape[1]] * below < overall)
        account.at(own).enter(rows, number, chosen, overall)
        return account.price * chosen.sum()

    def _drawable(self, level: int, unit: Unit, own: slice) -> tuple[np.ndarray, ...]:
        """The unit's rows that can be drawn, their probabilities, and those of the tier below."""
        account = self.ledger.accounts[unit].at(own)
        shape = self.probabilities[level][own].shape
        below = np.ones(shape)
        for lower in self.tiers[level - 1].units if level else ():
            under = self.ledger.accounts[lower].at(own)
            below = np.minimum(below, np.where(under.request == ASKED, under.probability, np.nan))
        width = account.round.shape[1]
        wanted, below = self.probabilities[level][own][:, :width], below[:, :width]
        return np.isnan(account.round) & ~np.isnan(wanted + below), wanted, below
