"""The worm update with an external field.

A configuration is one array of `cells`: the dimers of all bonds, then the monomers of all sites.
Its weight is t^dimers · u^monomers, with t = tanh(1 / T) and u = tanh(h / T).
"""

import numpy as np

from latml.ising.generator import State, U, draw, happens, odds, pick
from latml.jit import kernel

# What `run_updates` adds to its row, in order.
MEASURED = ("f1", "f2", "f3", "f4", "four_monomers", "G2")


@kernel
def run_updates(
    cells: np.ndarray,
    state: State,
    moves: np.ndarray,
    t: float,
    u: float,
    table: np.ndarray,
    updates: int,
    row: np.ndarray,
) -> State:
    """Run `updates` worms until each closes, and add the means over them to `row`.

    Half of the steps try a jump to any site, which toggles the monomers at both ends, and half a
    shift along a bond, which toggles its dimer. Without a field, all are shifts. The steps use
    masks in place of branches, since a processor cannot predict a coin toss.
    """
    sites, ways = moves.shape[:2]
    first_monomer = U(len(cells) - sites)
    shift_odds, jump_odds, jumps = odds(t), odds(u * u), U(u > 0)
    monomers = U(np.sum(cells[first_monomer:]))
    steps = 0
    for _ in range(updates):
        bits, state = draw(state)
        head = tail = pick(bits, sites)
        while True:
            bits, state = draw(state)
            jump = bits & jumps
            way = pick(bits, ways)
            target = _choose(jump, pick(bits, sites), U(moves[head, way, 0]))
            cell = _choose(jump, first_monomer + head, U(moves[head, way, 1]))
            far_cell = first_monomer + target
            near, far = U(cells[cell]), U(cells[far_cell]) & jump
            # Removing a dimer or a monomer never lowers the weight.
            accept = near | far | happens(bits, _choose(jump, jump_odds, shift_odds))
            jumped = accept & jump & U(target != head)
            cells[far_cell] ^= jumped
            cells[cell] = near ^ _choose(jump, jumped, accept)
            monomers += U(2) * jumped * (U(1) - near - far)
            head = _choose(accept, target, head)
            steps += 1
            if head == tail:
                break
        for j in range(5):
            row[j] += table[monomers, j] * (1 / updates)
    row[5] += steps / sites / updates
    return state


@kernel
def _choose(bit: np.uint64, if_set: np.uint64, otherwise: np.uint64) -> np.uint64:
    return otherwise ^ ((if_set ^ otherwise) & (U(0) - bit))
