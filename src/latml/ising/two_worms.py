"""Two worms on one configuration, for the four-point function G₄ in a field.

A head may rest on a ghost site, with the extra weight η = V / 2, which samples the odd moments.
Only one may at a time: no estimator needs both there, and in a weak field they would stay for long.
"""

import numpy as np

from latml.ising.generator import State, U, draw, happens, odds, pick
from latml.jit import kernel

# What `run_two_worms` adds to its row, in order. ⟨σⁿ⟩ is ⟨pair_n⟩ / ⟨pair0⟩.
MEASURED = ("pair0", "pair1", "pair2", "pair3", "pair4")
GHOST = -1


@kernel
def run_two_worms(
    cells: np.ndarray,
    worms: np.ndarray,
    state: State,
    moves: np.ndarray,
    t: float,
    u: float,
    steps: int,
    row: np.ndarray,
) -> State:
    """Step the `worms` (worm, tail and head) in turn, and add their sectors' shares to `row`."""
    sites, ways = moves.shape[:2]
    first_monomer = len(cells) - sites
    dimer_odds, monomer_odds, jumps = odds(t), odds(u), U(u > 0)
    tail, head, other_tail, other_head = worms[0, 0], worms[0, 1], worms[1, 0], worms[1, 1]
    # Steps with both closed; one closed, and the other at the ghost or anywhere on the lattice;
    # one at the ghost and one on the lattice; both on the lattice.
    n00 = n0g = n0l = ngl = nll = 0
    for _ in range(steps):
        if head == tail:
            bits, state = draw(state)
            head = tail = np.int64(pick(bits, sites))
        bits, state = draw(state)
        if head == GHOST:
            target = np.int64(pick(bits, sites))
            cell = first_monomer + target
        elif bits & jumps:
            target, cell = np.int64(GHOST), first_monomer + head
        else:
            way = pick(bits, ways)
            target, cell = np.int64(moves[head, way, 0]), np.int64(moves[head, way, 1])
        chance = monomer_odds if cell >= first_monomer else dimer_odds
        allowed = target != GHOST or other_head != GHOST
        if allowed and U(cells[cell]) | happens(bits, chance):
            cells[cell] ^= 1
            head = target

        closed = int(head == tail) + int(other_head == other_tail)
        ghost = int(head == GHOST or other_head == GHOST)
        n00 += closed == 2
        n0g += closed * ghost
        n0l += closed * (1 - ghost)
        ngl += ghost
        nll += 1 - ghost
        tail, head, other_tail, other_head = other_tail, other_head, tail, head
    worms[0, 0], worms[0, 1], worms[1, 0], worms[1, 1] = tail, head, other_tail, other_head

    eta = sites / 2
    row[0] += n00 / steps
    row[1] += n0g / (2 * eta) / steps
    row[2] += n0l / (2 * sites) / steps
    row[3] += ngl / (2 * eta * sites) / steps
    row[4] += nll / sites**2 / steps
    return state
