"""The cluster estimator: Fortuin–Kasteleyn clusters grown from a closed worm configuration."""

import numpy as np

from latml.ising.generator import State, U, draw, happens, odds
from latml.ising.moments import moments
from latml.jit import kernel

# What `measure_clusters` adds to its row, in order.
MEASURED = ("cluster1", "cluster2", "cluster3", "cluster4", "control1", "control2", "dimers")


@kernel
def measure_clusters(
    cells: np.ndarray,
    state: State,
    moves: np.ndarray,
    t: float,
    table: np.ndarray,
    scratch: np.ndarray,
    row: np.ndarray,
) -> State:
    """Add to `row` the moments of σ given the clusters, and two controls whose mean is zero.

    The clusters' bonds are the dimers, and each other bond with probability `t`. `cells` is left
    as it is. The controls and the dimers are per bond. `scratch` is (4, bonds) of uint32.
    """
    sites, dims = len(moves), moves.shape[1] // 2
    bonds = sites * dims
    starts, ends, root, size = scratch[0], scratch[1], scratch[2], scratch[3]
    # Occupied bonds are listed from the front and empty ones from the back.
    occupied, last_free, dimers, chance = U(0), U(bonds - 1), U(0), odds(t)
    for site in range(U(sites)):
        root[site], size[site] = site, 0
        for way in range(U(dims)):
            bits, state = draw(state)
            dimer = U(cells[moves[site, way, 1]])
            joins = dimer | happens(bits, chance)
            starts[occupied] = starts[last_free] = site
            ends[occupied] = ends[last_free] = moves[site, way, 0]
            occupied += joins
            last_free -= U(1) - joins
            dimers += dimer
    for bond in range(occupied):
        a, b = starts[bond], ends[bond]
        while root[a] != a or root[b] != b:
            root[a], root[b] = root[root[a]], root[root[b]]
            a, b = root[a], root[b]
        root[max(a, b)] = root[starts[bond]] = root[ends[bond]] = min(a, b)
    # A site points to a lower one, so one pass in order reaches every root.
    for site in range(U(sites)):
        root[site] = root[root[site]]
        size[root[site]] += 1

    k1 = k2 = k3 = k4 = 0.0
    for site in range(U(sites)):
        c = size[site]
        k1, k2, k3, k4 = k1 + table[c, 0], k2 + table[c, 1], k3 + table[c, 2], k4 + table[c, 3]
    aligned = float(occupied)
    for bond in range(occupied, U(bonds)):
        a, b = root[starts[bond]], root[ends[bond]]
        across = table[size[a], 4] * table[size[b], 4]
        aligned += across + (a == b) * (1 - across)

    for j, value in enumerate(moments(k1, k2, k3, k4)):
        row[j] += value
    row[4] += (occupied - (bonds + aligned) * t / (1 + t)) / bonds
    row[5] += (float(occupied - dimers) - t * (bonds - float(dimers))) / bonds
    row[6] += dimers / bonds
    return state
