"""Any Dataset as a Zarr v3 group, in the layout that stores and results share."""

import json
import math
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from zarr.codecs import ZstdCodec
from zarr.storage import LocalStore

from latml.data.manifest import ROOT
from latml.errors import LatmlError, listing

CHUNK_BYTES = 4 * 2**20
SHARD_BYTES = 32 * 2**20
SCRATCH = ".scratch"

# The longest name of a file, in bytes, on common file systems.
_LONGEST_NAME = 255

Location = str | os.PathLike[str]


def write_zarr(dataset: xr.Dataset, path: Location, group: str | None = None) -> None:
    """Write any Dataset as a new Zarr v3 group that xarray alone opens (`consolidated=False`)."""
    # A variable that lies on disk is then copied a part at a time.
    large = {
        name: x.chunk(
            dict(zip(x.dims, block_shapes(dict(x.sizes), x.dtype.itemsize)[1], strict=True))
        )
        for name, x in dataset.variables.items()
        if x.nbytes > SHARD_BYTES
    }
    start_zarr(dataset.assign(large), path, group).compute(scheduler="threads")


def open_zarr(path: Location, group: str | None = None) -> xr.Dataset:
    """Open what `write_zarr` wrote. Coordinates are in memory, and their text is Python text."""
    dataset = xr.open_zarr(
        _Folder(Path(path), read_only=True),
        group,
        chunks=None,
        consolidated=False,
        decode_times=False,
    )
    # In some versions of xarray, `drop_encoding` would read all values.
    for each in (dataset, *dataset.variables.values()):
        each.encoding = {}
    loaded = {
        # Much of NumPy and h5py cannot handle the StringDType that Zarr returns.
        name: xr.Variable(
            c.dims, c.values.astype(object if c.dtype.kind == "T" else c.dtype), c.attrs
        )
        for name, c in dataset.coords.items()
    }
    return dataset.assign_coords(loaded)


def block_shapes(sizes: dict[Any, int], itemsize: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shapes of an array's chunks (the unit of reading) and shards (its files).

    Both run along `config`, or else the first dimension. Where one configuration is larger than
    a chunk, the largest other dimension is halved until it fits. A store's shard has whole
    configurations; that of a result is cut further.

    >>> block_shapes({"config": 2263, "source": 64, "t": 64}, itemsize=16)
    ((64, 64, 64), (512, 64, 64))
    >>> block_shapes({"estimator": 2, "replica": 501, "cell": 100_000}, itemsize=8)
    ((1, 501, 782), (1, 501, 6256))
    """
    shape = [max(size, 1) for size in sizes.values()]
    axis = list(sizes).index("config") if "config" in sizes else 0
    chunk = [*shape[:axis], 1, *shape[axis + 1 :]]
    slice_bytes = math.prod(chunk) * itemsize
    while math.prod(chunk) * itemsize > CHUNK_BYTES:
        largest = chunk.index(max(chunk))
        chunk[largest] = math.ceil(chunk[largest] / 2)
    chunk[axis] = min(shape[axis], max(1, CHUNK_BYTES // slice_bytes))
    counts = [math.ceil(size / piece) for size, piece in zip(shape, chunk, strict=True)]
    counts[axis] = min(counts[axis], max(1, SHARD_BYTES // (slice_bytes * chunk[axis])))
    while "config" not in sizes and math.prod(counts + chunk) * itemsize > SHARD_BYTES:
        most = counts.index(max(counts))
        counts[most] = math.ceil(counts[most] / 2)
    return tuple(chunk), tuple(n * piece for n, piece in zip(counts, chunk, strict=True))


def start_zarr(dataset: xr.Dataset, path: Location, group: str | None) -> Any:
    """Write the metadata, and return the Delayed that writes the chunks."""
    variables, encoding = {}, {}
    for name, original in dataset.variables.items():
        _check_name(name, further_coordinate=name in dataset.coords and name not in dataset.dims)
        # Chunk encoding from another store would be stale.
        variable = xr.Variable(original.dims, original.data, _plain(original.attrs))
        # A separator of "/" would cost a folder per shard and dimension.
        options: dict[str, Any] = {"chunk_key_encoding": {"name": "default", "separator": "."}}
        if variable.dtype.kind in "UT":
            # Fixed-width text has no Zarr v3 specification.
            variable = variable.astype(object)
        if variable.dtype.kind == "c":
            options["fill_value"] = complex(np.nan, np.nan)
        if name in dataset.data_vars and variable.ndim and variable.dtype.kind in "iufc":
            chunks, shards = block_shapes(dict(variable.sizes), variable.dtype.itemsize)
            # Noise does not compress, so take a fast level, which still removes runs of NaN.
            codec = ZstdCodec(level=-3, checksum=True)
            options |= {"chunks": chunks, "shards": shards, "compressors": [codec]}
            if variable.chunks:
                # One task per shard: two writers of one file would lose data.
                variable = variable.chunk(dict(zip(variable.dims, shards, strict=True)))
        else:
            variable = variable.compute()
        variables[name], encoding[name] = variable, options
    prepared = xr.Dataset(variables, attrs=_plain(dataset.attrs)).set_coords(list(dataset.coords))
    writing = prepared.to_zarr(  # type: ignore[call-overload]
        _Folder(Path(path)),
        group=group,
        mode="a",
        zarr_format=3,
        consolidated=False,
        encoding=encoding,
        write_empty_chunks=True,
        compute=False,
    )
    written = {entry.name for entry in Path(path, group or "").iterdir()}
    if merged := variables.keys() - written:
        raise LatmlError(
            f"this file system cannot tell {listing(sorted(map(repr, merged)))} from another "
            "name, as where T and t are one; rename it"
        )
    return writing


class _Folder(LocalStore):
    """A folder as Zarr sees it. Given as text, a path with "::" would be a chain of URLs."""

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """A group's members, without the user's own files, of which Zarr would warn."""
        async for name in super().list_dir(prefix):
            if (self.root / prefix / name / ROOT).is_file():
                yield name


def _check_name(name: Any, *, further_coordinate: bool) -> None:
    """A variable is a folder, and Zarr takes a backslash for a slash."""
    if (
        not isinstance(name, str)
        or any(sign in name for sign in "/\\\0")
        or not name.strip(".")
        or name in (ROOT, SCRATCH)
        or len(name.encode()) > _LONGEST_NAME
    ):
        raise LatmlError(f"Zarr cannot hold a variable called {name!r}; rename it")
    if further_coordinate and name.split() != [name]:
        raise LatmlError(f"xarray cannot store a coordinate with a space, {name!r}; rename it")


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON can hold them."""
    text = json.dumps(
        {str(key): value for key, value in attributes.items()},
        default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
    )
    return json.loads(text)
