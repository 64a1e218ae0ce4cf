"""All replicas as HDF5."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from latml.export.tables import Quantities


def write_hdf5(quantities: Quantities, path: Path) -> None:
    """A group per quantity: `values`, whose attribute `dims` names its axes, and `coords/NAME`."""
    with h5py.File(path, "w") as file:
        for name, x in quantities.items():
            group = file.create_group(name)
            for key, array in {"values": x, **{f"coords/{c}": x[c] for c in x.coords}}.items():
                dataset = group.create_dataset(key, data=_storable(array.values))
                dataset.attrs["dims"] = _storable(np.array(array.dims, dtype=str))


def _storable(values: np.ndarray) -> Any:
    if values.dtype.kind not in "OUT":
        return values
    return np.array(values.tolist(), dtype=h5py.string_dtype())
