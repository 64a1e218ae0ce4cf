"""All-mode averaging."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from latml.estimators.base import Paired
from latml.estimators.sample import Sample


@dataclass(frozen=True)
class AMA(Paired):
    """The sloppy solve's mean, plus the mean of precise − sloppy where both are measured.

    The sloppy version of a variable `name` is `name_sloppy`, unless `sloppy` maps each name to
    another. A single name stands for every target of the same shape.
    """

    kind = "ama"
    needs = (
        "a sloppy variable with a target's dimensions, measured on its rows and more; call it "
        "<target>_sloppy, or name it with AMA(sloppy={target: name})"
    )

    sloppy: str | Mapping[str, str] | None = None

    def value(self, sample: Sample) -> np.ndarray:
        return sample.predicted(sample.everywhere) + sample.bias(sample.labeled)

    def partner(self, name: str, columns: Mapping[str, xr.DataArray]) -> xr.DataArray | None:
        other = self.sloppy.get(name) if isinstance(self.sloppy, Mapping) else self.sloppy
        found = columns.get(other or f"{name}_sloppy")
        return found if found is not None and found.sizes == columns[name].sizes else None
