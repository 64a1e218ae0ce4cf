"""Between labeled arrays and the plain (replica, point) arrays of each separate fit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.physics.quality import fit_coords
from latml.results.coordinates import check_replicas, is_bookkeeping
from latml.results.dependence import own_noise

_FEWEST_REPLICAS = 10


def labels_of(x: xr.DataArray) -> list[str]:
    """The dimensions and coordinates that say what `x` is, rather than how it was obtained."""
    ours = {*fit_coords(x), "warnings", "biased"}
    own = {dim: (dim,) for dim in x.dims} | {key: c.dims for key, c in x.coords.variables.items()}
    return [
        str(key)
        for key, dims in own.items()
        if not {"estimator", "replica"} & {key, *dims}
        and (key in x.dims or not (key in ours or is_bookkeeping(key)))
    ]


@dataclass(frozen=True)
class Frame:
    """The dimensions that fits are repeated over, such as estimator and gamma.

    Each combination of their labels is a *group*, and is fitted by itself. `subject` names the
    variables.
    """

    sizes: Mapping[Hashable, int]
    coords: xr.Dataset
    labels: Sequence[str]
    subject: str
    _drawn: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)

    @classmethod
    def around(cls, *arrays: tuple[xr.DataArray, Sequence[Hashable]]) -> "Frame":
        """The frame of arrays from one estimate, each with the dimensions that its fit consumes."""
        sizes: dict[Hashable, int] = {}
        coords: dict[Hashable, xr.Variable] = {}
        for x, along in arrays:
            if x.sizes.get("replica", 0) <= _FEWEST_REPLICAS or x["replica"].values[0] != 0:
                raise LatmlError(
                    f"a fit of {x.name} needs replica 0 and at least {_FEWEST_REPLICAS} more; "
                    "arithmetic between estimates that do not share their replicas leaves none"
                )
            sizes |= {dim: n for dim, n in x.sizes.items() if dim not in (*along, "replica")}
            earlier = fit_coords(x)
            coords |= {
                name: coord
                for name, coord in x.coords.variables.items()
                if not set(coord.dims) & set(along) and name not in earlier
            }
        if clash := [dim for _, along in arrays for dim in along if dim in sizes]:
            raise LatmlError(f"{clash[0]!r} is fitted along in one variable and not in another")
        ordered = dict(sorted(sizes.items(), key=lambda item: item[0] != "estimator"))
        labels = {key for x, _ in arrays for key in labels_of(x) if key in coords or key in sizes}
        together = xr.Dataset(coords={"replica": arrays[0][0]["replica"].variable, **coords})
        check_replicas(together)
        return cls(
            ordered, together, sorted(labels), " ".join(sorted(str(x.name) for x, _ in arrays))
        )

    @property
    def groups(self) -> int:
        return prod(self.sizes.values())

    def flatten(self, x: xr.DataArray, along: Sequence[Hashable]) -> np.ndarray:
        """`x` as (group, replica, point)."""
        sizes = {**self.sizes, **{dim: x.sizes[dim] for dim in ("replica", *along)}}
        values = x.variable.set_dims(sizes).values.astype(float, copy=False)
        return values.reshape(self.groups, x.sizes["replica"], -1)

    def spread(self, x: Any, along: Mapping[Hashable, int] | None = None) -> np.ndarray:
        """A number, or a labeled array without replicas, as (group, point)."""
        x = getattr(x, "variable", x)
        if not isinstance(x, xr.Variable):
            return np.full((self.groups, prod((along or {}).values())), x)
        return x.set_dims({**self.sizes, **(along or {})}).values.reshape(self.groups, -1)

    def wrap(self, values: np.ndarray, along: Mapping[Hashable, int] | None = None) -> xr.Variable:
        """`values` (group, replica, point) as (estimator, replica, other groups' dims, along)."""
        sizes = {**self.sizes, "replica": values.shape[1], **(along or {})}
        wrapped = xr.Variable(list(sizes), values.reshape(list(sizes.values())))
        return wrapped.transpose("estimator", "replica", ..., missing_dims="ignore")

    def wrap_plain(self, values: Any, along: Mapping[Hashable, int] | None = None) -> xr.Variable:
        """`values` (group, point), which have no replicas."""
        sizes = {**self.sizes, **(along or {})}
        return xr.Variable(list(sizes), np.reshape(values, list(sizes.values())))

    @cached_property
    def titles(self) -> list[str]:
        """Each group's variables and labels as text, which its estimators share."""
        known = self.coords.assign_coords(
            {dim: np.arange(n) for dim, n in self.sizes.items() if dim not in self.coords}
        )
        columns = [self.spread(known[key]).ravel() for key in self.labels]
        return [
            " ".join([self.subject, *(str(column[group]) for column in columns)])
            for group in range(self.groups)
        ]

    def noise(self, kind: str, names: Sequence[str]) -> np.ndarray:
        """Unit noise (replica, name) for a fit's "priors", "svd cut" or "model".

        A name has the same noise in every fit to these ensembles, and 0 in the central replica.
        """
        if new := [name for name in names if (kind, name) not in self._drawn]:
            drawn = own_noise(kind, new, self.coords)[0].T
            self._drawn.update(zip(((kind, name) for name in new), drawn, strict=True))
        columns = [self._drawn[kind, name] for name in names]
        return np.reshape(columns, (len(names), self.coords.sizes["replica"])).T
