"""One Markov chain: its state as plain arrays, and the pure function that advances it.

Time is counted in cycles. A cycle is some worm updates, about four steps per site in all, and one
measurement of the clusters.
"""

import hashlib
from dataclasses import dataclass

import numpy as np

from latml.compute.checkpoints import Arrays
from latml.ising import clusters, two_worms, worm
from latml.ising.clusters import measure_clusters
from latml.ising.lattice import Lattice, moves
from latml.ising.moments import cluster_table, monomer_table
from latml.ising.two_worms import run_two_worms
from latml.ising.worm import run_updates
from latml.jit import kernel

STEPS_PER_SITE = 4
MEASURED = (*worm.MEASURED, *clusters.MEASURED, *two_worms.MEASURED)
_CLUSTERS = len(worm.MEASURED)
_TWO_WORMS = _CLUSTERS + len(clusters.MEASURED)


@dataclass(frozen=True)
class Chain:
    """All that determines a chain's random path. The field `h` is not negative."""

    lattice: Lattice
    temperature: float
    h: float
    two_worms: bool
    seed: int
    number: int

    def start(self) -> Arrays:
        """The empty configuration, and random streams that no other chain shares."""
        identity = repr((self.lattice.shape, self.temperature, self.h, self.seed, self.number))
        cells = self.lattice.bonds + self.lattice.sites
        return {
            "cells": np.zeros(cells, dtype=np.uint8),
            "pair_cells": np.zeros(cells * self.two_worms, dtype=np.uint8),
            "worms": np.zeros((2, 2), dtype=np.int64),
            "random": np.frombuffer(hashlib.sha512(identity.encode()).digest(), "<u8"),
        }


@dataclass(frozen=True)
class Stretch:
    """`cycles` cycles of `updates` updates each, whose measurements are summed in `bins` bins."""

    cycles: int
    updates: int
    bins: int

    @property
    def cycles_per_bin(self) -> np.ndarray:
        return np.diff([-(-edge * self.cycles // self.bins) for edge in range(self.bins + 1)])


def advance(state: Arrays, chain: Chain, stretch: Stretch, start: int, stop: int) -> Arrays:
    """The state after the cycles `start` to `stop` of a stretch; its `sums` are (bin, measured)."""
    state = {name: array.copy() for name, array in state.items()}
    if start == 0:
        state["sums"] = np.zeros((stretch.bins, len(MEASURED)))
    sites, field = chain.lattice.sites, chain.h / chain.temperature
    _run_cycles(
        state["cells"],
        state["pair_cells"],
        state["worms"],
        state["random"],
        moves(chain.lattice),
        np.tanh(1 / chain.temperature),
        np.tanh(field),
        monomer_table(sites, field),
        cluster_table(sites, field),
        stretch.updates,
        np.arange(start, stop) * stretch.bins // stretch.cycles,
        state["sums"],
    )
    return state


# numba's cache watches only this file: after changing a kernel that this one calls, touch it.
@kernel
def _run_cycles(
    cells: np.ndarray,
    pair_cells: np.ndarray,
    worms: np.ndarray,
    random: np.ndarray,
    moves: np.ndarray,
    t: float,
    u: float,
    by_monomers: np.ndarray,
    by_size: np.ndarray,
    updates: int,
    bin_of_cycle: np.ndarray,
    sums: np.ndarray,
) -> None:
    sites = len(moves)
    scratch = np.empty((4, len(cells) - sites), dtype=np.uint32)
    state = (random[0], random[1], random[2], random[3])
    pair_state = (random[4], random[5], random[6], random[7])
    for index in bin_of_cycle:
        row = sums[index]
        state = run_updates(cells, state, moves, t, u, by_monomers, updates, row)
        state = measure_clusters(cells, state, moves, t, by_size, scratch, row[_CLUSTERS:])
        if len(pair_cells):
            steps, part = STEPS_PER_SITE * sites, row[_TWO_WORMS:]
            pair_state = run_two_worms(pair_cells, worms, pair_state, moves, t, u, steps, part)
    for j in range(4):
        random[j], random[4 + j] = state[j], pair_state[j]
