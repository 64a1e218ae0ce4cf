"""Two worms on one configuration, for the four-point function G₄ in a field.

A head may rest on a ghost site, with the extra weight η = V / 2, which samples the odd moments.
"""

import numpy as np

from latml.ising.generator import State, U, draw, happens, odds, pick
from latml.jit import kernel

# What `run_two_worms` adds to its row, in order. ⟨σⁿ⟩ is ⟨pair_n⟩ / ⟨pair0⟩, and f_n on doubly
# closed states is ⟨pair_fn⟩ / ⟨pair0⟩.
MEASURED = (
    *(f"pair{n}" for n in range(5)),
    *(f"pair_f{n}" for n in range(1, 5)),
    "pair_four_monomers",
)
GHOST = -1


@kernel
def run_two_worms(
    cells: np.ndarray,
    worms: np.ndarray,
    state: State,
    moves: np.ndarray,
    t: float,
    u: float,
    table: np.ndarray,
    steps: int,
    row: np.ndarray,
) -> State:
    """Step the `worms` (worm, tail and head) in turn, and add their sectors' shares to `row`."""
    sites, ways = moves.shape[:2]
    first_monomer = len(cells) - sites
    monomers = np.int64(np.sum(cells[first_monomer:]))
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
            target, cell = GHOST, first_monomer + head
        else:
            way = pick(bits, ways)
            target, cell = np.int64(moves[head, way, 0]), np.int64(moves[head, way, 1])
        is_monomer = cell >= first_monomer
        if U(cells[cell]) | happens(bits, monomer_odds if is_monomer else dimer_odds):
            monomers += is_monomer * (1 - 2 * np.int64(cells[cell]))
            cells[cell] ^= 1
            head = target

        closed = int(head == tail) + int(other_head == other_tail)
        ghosts = int(head == GHOST) + int(other_head == GHOST)
        n0g += closed * ghosts
        n0l += closed * (ghosts == 0)
        ngl += ghosts == 1
        nll += ghosts == 0
        if closed == 2:
            n00 += 1
            for j in range(5):
                row[5 + j] += table[monomers, j] / steps
        tail, head, other_tail, other_head = other_tail, other_head, tail, head
    worms[0, 0], worms[0, 1], worms[1, 0], worms[1, 1] = tail, head, other_tail, other_head

    eta = sites / 2
    row[0] += n00 / steps
    row[1] += n0g / (2 * eta) / steps
    row[2] += n0l / (2 * sites) / steps
    row[3] += ngl / (2 * eta * sites) / steps
    row[4] += nll / sites**2 / steps
    return state
