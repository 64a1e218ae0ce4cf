"""The conventions of an ensemble, and how any Dataset is brought to them."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.config_labels import as_numbers, split_labels
from latml.errors import LatmlError, listing

ROW_DIMS = ("config", "source")
NAME = "ensemble_name"  # the attribute that says which ensemble this is
GREEK = {"τ": "tau", "Γ": "gamma"}


def as_ensemble(dataset: xr.Dataset | xr.DataArray) -> xr.Dataset:
    """Validate `dataset` and order it by (stream, number), without reading any values.

    Several chains get labels such as "b/1020", with the coordinates `stream` and `number`.

    >>> raw = xr.Dataset(
    ...     {"plaq": ("config", [0.1, 0.2, 0.3])},
    ...     {"config": [10, 2, 2], "stream": ("config", ["r2", "r10", "r2"])},
    ... )
    >>> as_ensemble(raw).config.values.tolist()
    ['r2/2', 'r2/10', 'r10/2']
    """
    if isinstance(dataset, xr.DataArray):
        named = {NAME: dataset.attrs[NAME]} if NAME in dataset.attrs else {}
        dataset = dataset.to_dataset(name=dataset.name or "value").assign_attrs(named)
    if not isinstance(dataset, xr.Dataset):
        raise LatmlError(
            f"an ensemble is an xarray.Dataset, not a {type(dataset).__name__}; "
            "latml.open_ensemble(path) opens a store"
        )
    dataset = dataset.rename({old: new for old, new in GREEK.items() if old in dataset.sizes})
    if "source_id" in dataset.data_vars:
        dataset = dataset.set_coords("source_id")
    if not dataset.data_vars:
        raise LatmlError("the ensemble has no variables")
    for name in dataset.data_vars:
        _check_variable(name, dataset.variables[name])
    name_of(dataset)
    dataset = _label_configs(dataset)
    for dim, index in dataset.indexes.items():
        if not index.is_unique:
            twice = index[index.duplicated()].unique()
            raise LatmlError(f"duplicate labels along {dim!r}: {listing(twice)}")
    return _in_chain_order(dataset)


def name_of(ensemble: xr.Dataset) -> str:
    """The ensemble's name, which is empty if it has none.

    >>> name_of(xr.Dataset(attrs={"ensemble_name": "a09m310"}))
    'a09m310'
    """
    name = ensemble.attrs.get(NAME, "")
    if not isinstance(name, str):
        raise LatmlError(f"the attribute {NAME} is {name!r}; it must be text, such as 'a09m310'")
    return str(name)


def chains(ensemble: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The stream and the number of each configuration."""
    streams = np.full(ensemble.sizes["config"], "", dtype=object)
    if "stream" not in ensemble.coords or ensemble["stream"].dims not in ((), ("config",)):
        return streams, ensemble["config"].values
    streams[:] = ensemble["stream"].values
    return streams, ensemble["number" if "number" in ensemble.coords else "config"].values


def natural_key(label: object) -> list[tuple[int, str]]:
    """Sort key under which "r2" comes before "r10"."""
    pieces = re.split(r"([0-9]+)", str(label))
    return [(int(piece), piece) if i % 2 else (0, piece) for i, piece in enumerate(pieces)]


def _check_variable(name: Hashable, variable: xr.Variable) -> None:
    if not isinstance(name, str) or not name:
        raise LatmlError(f"a variable's name must be text, not {name!r}")
    if name in ("estimator", "replica"):
        raise LatmlError(f"results have a dimension {name!r}; rename the variable of that name")
    if "config" not in variable.dims:
        raise LatmlError(f"variable {name!r} has no dimension 'config', only {variable.dims}")
    if variable.dtype.kind not in "biufc":
        raise LatmlError(f"variable {name!r} holds {variable.dtype}, not numbers")
    for dim, size in variable.sizes.items():
        if dim in ("estimator", "replica", "statistic"):
            raise LatmlError(f"variable {name!r}: results use the dimension {dim!r}; rename it")
        if size == 0:
            raise LatmlError(f"variable {name!r} is empty along {dim!r}")


def _label_configs(dataset: xr.Dataset) -> xr.Dataset:
    if isinstance(dataset.indexes.get("config"), pd.MultiIndex):
        dataset = dataset.reset_index("config")
    labels = dataset["config"].values
    per_config = {
        name: dataset[name].values
        for name in ("stream", "number")
        if name in dataset.coords and dataset[name].dims == ("config",)
    }
    streams, numbers = per_config.get("stream"), per_config.get("number")
    if labels.dtype.kind in "OUST":
        labels = labels.astype(object) if labels.dtype.kind == "T" else labels
        labels = as_numbers(labels.astype(str).astype(object))
    if labels.dtype.kind == "O":
        if streams is None or numbers is None:
            found = split_labels(labels)
            streams = found[0] if streams is None else streams
            numbers = found[1] if numbers is None else numbers
    else:
        numbers = _whole(labels if numbers is None else numbers)
        if streams is None or len(set(streams.tolist())) == 1:
            if "config" not in dataset.coords:
                return dataset.assign_coords(config=numbers)
            if labels.dtype == np.int64:
                return dataset
            return dataset.assign_coords(config=_whole(labels))
        labels = np.array([f"{s}/{n}" for s, n in zip(streams, numbers, strict=True)], dtype=object)
    return dataset.assign_coords(
        config=("config", labels, dataset["config"].attrs),
        stream=("config", np.array([str(stream) for stream in streams], dtype=object)),
        number=("config", _whole(numbers)),
    )


def _whole(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind == "f" and (broken := numbers[~(numbers == np.round(numbers))]).size:
        raise LatmlError(f"configuration numbers must be whole, not {listing(broken)}")
    return numbers.astype(np.int64)


def _in_chain_order(dataset: xr.Dataset) -> xr.Dataset:
    streams, numbers = chains(dataset)
    codes, names = pd.factorize(streams)
    by_name = sorted(range(len(names)), key=lambda i: natural_key(names[i]))
    rank = np.argsort(by_name)[codes]
    order = np.lexsort((numbers, rank))
    repeated = (np.diff(rank[order]) == 0) & (np.diff(numbers[order]) == 0)
    if repeated.any():
        twice = dataset["config"].values[order[1:][repeated]]
        raise LatmlError(f"duplicate configurations: {listing(twice)}")
    return dataset if (np.diff(order) == 1).all() else dataset.isel(config=order)
