"""Moments of the magnetisation σ when the spins fall into independent groups."""

import numpy as np

from latml.jit import kernel

Four = tuple[float, float, float, float]


@kernel
def cumulants(mean: float, size: float) -> Four:
    """The first four cumulants of a variable ±`size` whose sign has the mean `mean`."""
    spread = (1 - mean * mean) * size**2
    return mean * size, spread, -2 * mean * spread * size, -2 * spread * (1 - 3 * mean**2) * size**2


@kernel
def moments(k1: float, k2: float, k3: float, k4: float) -> Four:
    """The first four moments, from the cumulants."""
    return (
        k1,
        k2 + k1**2,
        k3 + 3 * k1 * k2 + k1**3,
        k4 + 4 * k1 * k3 + 3 * k2**2 + 6 * k1**2 * k2 + k1**4,
    )


@kernel
def monomer_table(sites: int, field: float) -> np.ndarray:
    """For each number of monomers M, the paper's f₁ to f₄, and whether M ≥ 4. `field` is h / T."""
    table = np.zeros((sites + 1, 5))
    u = np.tanh(field)
    empty = cumulants(u, 1 / sites)
    # No monomer ever appears in so weak a field, but 0 · ∞ would spoil the row M = 0.
    filled = cumulants(1 / max(u, 1e-30), 1 / sites)
    for m in range(sites + 1):
        k1, k2, k3, k4 = [(sites - m) * empty[j] + m * filled[j] for j in range(4)]
        table[m, 0], table[m, 1], table[m, 2], table[m, 3] = moments(k1, k2, k3, k4)
        table[m, 4] = m >= 4
    return table


@kernel
def cluster_table(sites: int, field: float) -> np.ndarray:
    """For each cluster size c, its share of the four cumulants of σ, and its mean spin."""
    table = np.zeros((sites + 1, 5))
    for c in range(sites + 1):
        table[c, 4] = np.tanh(field * c)
        table[c, 0], table[c, 1], table[c, 2], table[c, 3] = cumulants(table[c, 4], c / sites)
    return table
