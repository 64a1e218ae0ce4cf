"""Exact moments of the magnetisation, by a transfer matrix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.ising.lattice import Lattice, field_of, model_coords, temperatures_of
from latml.ising.quantities import with_derived

MOST_IN_A_LAYER = 10
MOST_LAYERS = 1000


def solvable(lattice: Lattice) -> bool:
    """Whether `exact` can do this lattice."""
    longest = max(lattice.shape)
    return lattice.sites <= MOST_IN_A_LAYER * longest and longest <= MOST_LAYERS


def exact(shape: Sequence[int] | str, temperature: Any, h: float = 0.0) -> xr.Dataset:
    """The exact `m1` to `m4`, `chi`, `binder` and `G2`, for one temperature or a list.

    A layer across the longest side may hold 10 sites, as in 10×10 and 3×3×3.

    >>> round(float(exact((4, 4), 2.5, 0.2).m1), 6)
    0.650436
    """
    lattice, scan, h = Lattice.of(shape), temperatures_of(temperature), field_of(h)
    if not solvable(lattice):
        raise LatmlError(
            f"the lattice {lattice} is too large for an exact result: the longest side may be "
            f"{MOST_LAYERS} and a layer across it may hold {MOST_IN_A_LAYER} sites, as in 10x10 "
            "and 3x3x3"
        )
    coords = model_coords(lattice, scan, h)
    values = np.array([_moments(lattice, T, abs(h)) for T in coords["temperature"]])
    values[:, ::2] *= np.sign(h)
    result = xr.Dataset({f"m{n + 1}": ("temperature", values[:, n]) for n in range(4)}, coords)
    result = with_derived(result).assign(G2=result["m2"])
    return result if scan.ndim else result.isel(temperature=0)


def _moments(lattice: Lattice, temperature: float, h: float) -> np.ndarray:
    """⟨σ⟩ to ⟨σ⁴⟩ for h ≥ 0. Energies count from the ground state's, so no weight overflows."""
    *layer, length = sorted(lattice.shape)
    sites = math.prod(layer)
    places = 1 << np.arange(sites)
    down = (np.arange(2**sites)[:, None] & places) > 0
    grid, axes = down.reshape(-1, *layer), range(1, len(layer) + 1)
    energy = 2.0 * h * down.sum(axis=1)
    for axis in axes:
        energy += 2 * (grid != np.roll(grid, 1, axis)).reshape(down.shape).sum(axis=1)
    states = np.arange(2**sites)
    broken = np.bitwise_count(states[:, None] ^ states)
    transfer = np.exp(-(2.0 * broken + energy) / temperature)
    sigma = (sites - 2 * down.sum(axis=1)) / lattice.sites

    # First layers that differ by a translation add the same to the trace.
    shifted = [
        np.roll(grid, (0, *shift), (0, *axes)).reshape(down.shape) @ places
        for shift in np.ndindex(*layer)
    ]
    firsts, copies = np.unique(np.min(shifted, axis=0), return_counts=True)
    # sums[n, first, last] is Σ weight · σⁿ over the layers so far.
    sums = np.zeros((5, len(firsts), len(states)))
    sums[0, np.arange(len(firsts)), firsts] = copies
    for _ in range(length):
        sums = (sums.reshape(-1, len(states)) @ transfer).reshape(sums.shape)
        for n in range(4, 0, -1):
            sums[n] += sum(math.comb(n, j) * sigma ** (n - j) * sums[j] for j in range(n))
        sums /= sums[0].max()
    trace = sums[:, np.arange(len(firsts)), firsts].sum(axis=1)
    return trace[1:] / trace[0]
