"""The periodic lattice, and the checks on a model's parameters."""

import math
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing

# A step picks a site with 31 random bits, which is uniform enough up to here.
MOST_SITES = 2**24


@dataclass(frozen=True)
class Lattice:
    """A periodic hypercubic lattice.

    >>> lattice = Lattice.of((4, 3))
    >>> str(lattice), lattice.sites, lattice.bonds
    ('4x3', 12, 24)
    """

    shape: tuple[int, ...]

    @classmethod
    def of(cls, shape: Any) -> "Lattice":
        """From the sides, as a sequence or as text such as "4x4"."""
        sides = shape
        if isinstance(shape, str):
            words = shape.lower().replace("×", "x").replace(",", "x").split("x")
            sides = [int(word) if word.strip().isdecimal() else word for word in words]
        sides = tuple(sides) if np.iterable(sides) else ()
        if not sides or not all(isinstance(side, Integral) for side in sides):
            raise LatmlError(f"shape must list whole sides, as in (4, 4) or 4x4, not {shape!r}")
        lattice = cls(tuple(map(int, sides)))
        if min(lattice.shape) < 3:
            raise LatmlError(f"every side of the lattice must be at least 3, not {lattice}")
        if lattice.sites > MOST_SITES:
            raise LatmlError(f"the lattice {lattice} is too large: at most {MOST_SITES:,} sites")
        return lattice

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def bonds(self) -> int:
        return len(self.shape) * self.sites

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))


@lru_cache(maxsize=2)
def moves(lattice: Lattice) -> np.ndarray:
    """(site, way, 2): the neighbour, and the bond that leads to it. Forward ways come first.

    >>> moves(Lattice((3,)))[0].tolist()
    [[1, 0], [2, 2]]
    """
    dims = len(lattice.shape)
    grid = np.arange(lattice.sites, dtype=np.uint32).reshape(lattice.shape)
    table = np.empty((lattice.sites, 2 * dims, 2), dtype=np.uint32)
    for axis in range(dims):
        ahead, behind = (np.roll(grid, step, axis).ravel() for step in (-1, 1))
        table[:, axis] = np.c_[ahead, grid.ravel() * dims + axis]
        table[:, dims + axis] = np.c_[behind, behind * dims + axis]
    return table


def temperatures_of(temperature: Any) -> xr.DataArray:
    """One temperature as a scalar, or a scan along the dimension `temperature`."""
    values = np.asarray(temperature if np.iterable(temperature) else [temperature])
    if values.dtype.kind not in "iuf" or values.ndim != 1 or not values.size:
        raise LatmlError(f"temperature must be a number or a list of numbers, not {temperature!r}")
    values = values.astype(float)
    if (wrong := values[~(np.isfinite(values) & (values > 0))]).size:
        raise LatmlError(f"temperature must be positive and finite, not {listing(wrong)}")
    if len(set(values)) < len(values):
        raise LatmlError(f"the temperatures {listing(values)} hold one twice")
    scan = xr.DataArray(values, {"temperature": values}, "temperature")
    return scan if np.ndim(temperature) else scan[0]


def field_of(h: Any) -> float:
    """The external field as a float."""
    h = h.item() if isinstance(h, xr.DataArray) and not h.ndim else h
    if not isinstance(h, Real) or not math.isfinite(h):
        raise LatmlError(f"the field h must be one finite number, not {h!r}")
    return float(h) + 0.0


def model_coords(lattice: Lattice, scan: xr.DataArray, h: float) -> dict[str, Any]:
    """The coordinates that say which model a Dataset along `temperature` describes."""
    return {
        "temperature": np.atleast_1d(scan.values),
        "lattice": np.array(str(lattice), dtype=object),
        "h": h,
    }
