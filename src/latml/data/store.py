"""The ensemble on disk: chunked, sharded Zarr v3 that can tell whether it is whole.

Zarr reads a missing chunk as NaN, which here means "not measured". So the last step of a write
records the size of every file in the root's attributes, and opening compares them.
"""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from dask.base import tokenize
from zarr.codecs import ZstdCodec

from latml.data.atomic import replacing, whole_copy
from latml.data.ensemble import as_ensemble
from latml.errors import LatmlError, listing

FORMAT_VERSION = 1
CHUNK_BYTES = 4 * 2**20
SHARD_BYTES = 32 * 2**20

_FORMAT, _FILES = "latml_format", "latml_files"
_ROOT, _SCRATCH = "zarr.json", ".scratch"

Location = str | os.PathLike[str]


def open_ensemble(path: Location) -> xr.Dataset:
    """Open a store lazily, with dimensions (config, source, ...).

    A store that lacks a file, or was not written to its end, is refused.

    >>> import latml, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_ensemble(latml.synthetic(configs=20), f"{folder}/toy.zarr")
    ...     open_ensemble(f"{folder}/toy.zarr").sizes["config"]
    20
    """
    folder = whole_copy(path)
    _check_whole(folder, path)
    stamp = _stamp(folder)
    try:
        dataset = open_zarr(folder)
    except (ValueError, RuntimeError) as error:
        raise LatmlError(f"the store {path} is damaged: {error}") from error
    for name, variable in dataset.data_vars.items():
        array = _StoredArray(folder, str(name), stamp)
        key = f"load-{tokenize(str(folder), name, stamp)}"
        lazy = da.from_array(array, array.chunks, name=key, meta=np.empty(0, array.dtype))
        dataset[name] = variable.variable.copy(deep=False, data=lazy)
    dataset.attrs = {k: v for k, v in dataset.attrs.items() if k not in (_FORMAT, _FILES)}
    return as_ensemble(dataset[[*sorted(dataset.data_vars, key=str), *dataset.coords]])


def write_ensemble(dataset: xr.Dataset, path: Location, *, overwrite: bool = False) -> None:
    """Write an ensemble as a store, a few chunks at a time if it is lazy.

    `overwrite` replaces an existing store, and never any other folder. A write that fails or is
    killed leaves the old store whole.
    """
    with replacing_store(path, overwrite=overwrite) as folder:
        start_store(as_ensemble(dataset), folder).compute()
        seal_store(folder)


def is_store(path: Location) -> bool:
    """Whether `path` was written by `write_ensemble`, whole or not."""
    return _FORMAT in _root_attributes(whole_copy(path))


@contextmanager
def replacing_store(path: Location, *, overwrite: bool) -> Iterator[Path]:
    """`replacing`, for a path that must be a store or nothing."""
    if Path(path).is_dir() and any(Path(path).iterdir()) and not is_store(path):
        raise LatmlError(f"{path} exists and is not a latml store, so it is never replaced")
    with replacing(path, overwrite=overwrite) as folder:
        yield folder


def start_store(ensemble: xr.Dataset, folder: Path) -> Any:
    """Write all but lazy values into an empty folder, and return the Delayed that writes those."""
    return _zarr_graph(ensemble.assign_attrs({_FORMAT: FORMAT_VERSION}), folder, None)


def scratch_in(folder: Path) -> Path:
    """A folder for temporary files in a store that is being written. Sealing removes it."""
    # Zarr warns of anything in a store that is not Zarr.
    zarr.create_group(folder / _SCRATCH)
    return folder / _SCRATCH


def shard_length(sizes: dict[str, int], dtype: np.dtype) -> int:
    """How many configurations each file of a variable holds, whose first dimension is `config`."""
    return block_shapes(sizes, dtype.itemsize)[1][0]


def write_shard(folder: Path, name: str, start: int, values: np.ndarray) -> None:
    """Write one file of a started store: `shard_length` configurations, from `start` on."""
    try:
        array = zarr.open_array(folder / name, mode="r+")
    except FileNotFoundError as error:
        raise LatmlError(f"every Dask worker must see the folder {folder.parent}") from error
    array.with_config({"write_empty_chunks": True})[start : start + len(values)] = values


def seal_store(folder: Path) -> None:
    """Check that every shard is there, and mark the store as written to its end."""
    shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
    files = sorted(file for file in folder.rglob("*") if file.is_file() and file != folder / _ROOT)
    sizes = {file.relative_to(folder).as_posix(): file.stat().st_size for file in files}
    group = zarr.open_group(folder, mode="r+")
    for name, array in group.arrays():
        written = sum(file.startswith(f"{name}/c") for file in sizes)
        pieces = zip(array.shape, array.shards or array.chunks, strict=True)
        if written != math.prod(math.ceil(size / piece) for size, piece in pieces):
            raise LatmlError(
                f"parts of {name!r} did not arrive in {folder.parent}; "
                "every Dask worker must see that folder"
            )
    group.attrs[_FILES] = sizes


def write_zarr(dataset: xr.Dataset, path: Location, group: str | None = None) -> None:
    """Write any Dataset as a new Zarr v3 group that xarray alone opens (`consolidated=False`)."""
    _zarr_graph(dataset, path, group).compute()


def open_zarr(path: Location, group: str | None = None) -> xr.Dataset:
    """Open what `write_zarr` wrote. Coordinates are in memory, and their text is Python text."""
    dataset = xr.open_zarr(
        Path(path), group, chunks=None, consolidated=False, decode_times=False
    ).drop_encoding()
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
    a chunk, the largest other dimension is halved until it fits.

    >>> block_shapes({"config": 2263, "source": 64, "t": 64}, itemsize=16)
    ((64, 64, 64), (512, 64, 64))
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
    return tuple(chunk), tuple(n * piece for n, piece in zip(counts, chunk, strict=True))


def _zarr_graph(dataset: xr.Dataset, path: Location, group: str | None) -> Any:
    """Write the metadata, and return the Delayed that writes the chunks."""
    variables, encoding = {}, {}
    for name, original in dataset.variables.items():
        if (
            not isinstance(name, str)
            or "/" in name
            or not name.strip(".")
            or name in (_ROOT, _SCRATCH)
        ):
            raise LatmlError(f"Zarr cannot hold a variable called {name!r}; rename it")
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
    return prepared.to_zarr(
        Path(path),
        group=group,
        mode="a",
        zarr_format=3,
        consolidated=False,
        encoding=encoding,
        write_empty_chunks=True,
        compute=False,
    )


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON can hold them."""
    text = json.dumps(
        {str(key): value for key, value in attributes.items()},
        default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
    )
    return json.loads(text)


def _root_attributes(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _ROOT).read_bytes())["attributes"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return {}


def _check_whole(folder: Path, path: Location) -> None:
    if not folder.exists():
        raise LatmlError(f"there is no store at {path}")
    attributes = _root_attributes(folder)
    if _FORMAT not in attributes:
        raise LatmlError(
            f"{path} is not a latml store; `latml import` (or latml.write_ensemble) makes one "
            "from other files, plain Zarr included"
        )
    if attributes[_FORMAT] != FORMAT_VERSION:
        raise LatmlError(
            f"the store {path} has format {attributes[_FORMAT]}, and this latml reads format "
            f"{FORMAT_VERSION}; upgrade latml"
        )
    if _FILES not in attributes:
        raise LatmlError(f"the store {path} was not written to its end; write it again")
    lost = [
        name
        for name, size in attributes[_FILES].items()
        if not (folder / name).is_file() or (folder / name).stat().st_size != size
    ]
    if lost:
        raise LatmlError(
            f"the store {path} is incomplete or damaged; missing or changed in size: "
            f"{listing(lost)}. Copy or import it again"
        )


def _stamp(folder: Path) -> tuple[int, int] | None:
    """What tells a store from the one that replaces it."""
    try:
        status = (folder / _ROOT).stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


class _StoredArray:
    """A variable on disk that refuses to be read once its store is damaged or replaced."""

    def __init__(self, folder: Path, name: str, stamp: tuple[int, int] | None) -> None:
        self.folder, self.name, self.stamp = folder, name, stamp
        self.array = zarr.open_array(folder / name, mode="r")
        self.shape, self.dtype, self.ndim = self.array.shape, self.array.dtype, self.array.ndim
        self.chunks = self.array.shards or self.array.chunks  # a task per file
        self.files = {file.name for file in (folder / name).iterdir() if file.name[0] == "c"}

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            values = np.asarray(self.array[index])
        except (ValueError, RuntimeError) as error:
            self._check_unchanged()
            raise LatmlError(f"{self.name!r} in {self.folder} is damaged: {error}") from error
        self._check_unchanged()
        return values

    def _check_unchanged(self) -> None:
        present = (file.name for file in (self.folder / self.name).glob("c*"))
        if _stamp(self.folder) != self.stamp or not self.files.issubset(present):
            raise LatmlError(f"the store {self.folder} changed after it was opened; open it again")
