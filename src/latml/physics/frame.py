"""Between labeled arrays and the plain (replica, point) arrays of each separate fit."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.options import number, one_of
from latml.physics.quality import DESCRIPTIONS, QUALITY
from latml.stats.replica_fit import Fit, Problem, fit_replicas

_FEWEST_REPLICAS = 10


@dataclass(frozen=True)
class Frame:
    """The dimensions that fits are repeated over, such as estimator and gamma, and the weighting.

    Each combination of their labels is a *group*, and is fitted by itself.
    """

    sizes: Mapping[Hashable, int]
    coords: xr.Dataset
    correlated: bool | None = None
    svd_cut: float | None = None

    @classmethod
    def around(
        cls,
        *arrays: tuple[xr.DataArray, Sequence[Hashable]],
        correlated: bool | None = None,
        svd_cut: float | None = None,
    ) -> "Frame":
        """The frame of arrays from one estimate, each with the dimensions that its fit consumes."""
        one_of(correlated, (None, True, False), "correlated")
        if svd_cut is not None and not 0 <= number(svd_cut, "svd_cut") < 1:
            raise LatmlError(f"svd_cut is {svd_cut!r}; it must lie between 0 and 1")
        if svd_cut and correlated is False:
            raise LatmlError("svd_cut acts on the correlations, so it needs a correlated fit")
        sizes: dict[Hashable, int] = {}
        coords: dict[Hashable, xr.Variable] = {}
        for x, along in arrays:
            if x.sizes.get("replica", 0) <= _FEWEST_REPLICAS or x["replica"].values[0] != 0:
                raise LatmlError(
                    f"a fit of {x.name} needs replica 0 and at least {_FEWEST_REPLICAS} more; "
                    "arithmetic between estimates that do not share their replicas leaves none"
                )
            sizes |= {dim: n for dim, n in x.sizes.items() if dim not in (*along, "replica")}
            coords |= {
                name: coord
                for name, coord in x.coords.variables.items()
                if not set(coord.dims) & set(along) and name not in (*QUALITY, *DESCRIPTIONS)
            }
        if clash := [dim for _, along in arrays for dim in along if dim in sizes]:
            raise LatmlError(f"{clash[0]!r} is fitted along in one variable and not in another")
        ordered = dict(sorted(sizes.items(), key=lambda item: item[0] != "estimator"))
        return cls(ordered, xr.Dataset(coords=coords), correlated, svd_cut)

    def flatten(self, x: xr.DataArray, along: Sequence[Hashable]) -> np.ndarray:
        """`x` as (group, replica, point)."""
        sizes = {**self.sizes, **{dim: x.sizes[dim] for dim in ("replica", *along)}}
        values = x.variable.set_dims(sizes).values.astype(float, copy=False)
        return values.reshape(prod(self.sizes.values()), x.sizes["replica"], -1)

    def fit(
        self,
        group: int,
        problem: Problem,
        data: np.ndarray,
        starts: np.ndarray,
        given: np.ndarray | None = None,
    ) -> Fit:
        """Fit one group's `data` (replica, point), with its estimator's degrees of freedom."""
        dof = self.coords.variables.get("dof", xr.Variable((), np.nan))
        return fit_replicas(
            problem,
            data,
            starts,
            dof=float(dof.set_dims(self.sizes).values.flat[group]),
            seed=abs(int(self.coords.variables["replica"].values[1])),
            correlated=self.correlated,
            svd_cut=self.svd_cut,
            given=given,
        )

    def wrap(self, values: np.ndarray, along: Mapping[Hashable, int] | None = None) -> xr.Variable:
        """`values` (group, replica, point) as (estimator, replica, other groups' dims, along)."""
        sizes = {**self.sizes, "replica": values.shape[1], **(along or {})}
        wrapped = xr.Variable(list(sizes), values.reshape(list(sizes.values())))
        return wrapped.transpose("estimator", "replica", ..., missing_dims="ignore")

    def result(self, fits: Sequence[Fit], variables: Mapping[str, Any], **texts: str) -> xr.Dataset:
        """A Dataset of `variables`, with the estimate's coordinates and the fits' quality."""
        shape = list(self.sizes.values())
        quality = {
            name: (list(self.sizes), np.reshape([getattr(fit, key) for fit in fits], shape))
            for name, key in QUALITY.items()
        }
        described = {name: np.array(text, dtype=object) for name, text in texts.items()}
        return xr.Dataset(variables, {**self.coords.variables, **quality, **described})
