"""HDF5: datasets and attributes, both addressed by path."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import h5py
import numpy as np

from latml.data.readers.entries import Entry, Request
from latml.data.readers.patterns import Pattern


def entries(request: Request) -> Iterator[Entry]:
    """The arrays that the layout's patterns fit, without walking the rest of the file."""
    path, patterns = request.file.path, [each.pattern for each in request.layout.variables]
    with _open(path) as file:
        if patterns and not request.everything and not any("**" in p.text for p in patterns):
            found: Iterator[tuple[str, Any]] = (
                hit for pattern in patterns for hit in _descend(file, "", pattern.segments)
            )
        else:
            found = _walk(file, "", ())
        find, seen = lru_cache(256)(partial(_find, file)), set()
        for key, array in found:
            if key in seen or array.shape is None:
                continue
            seen.add(key)
            dataset = isinstance(array, h5py.Dataset)
            yield Entry(
                key,
                array,
                reopen=partial(_dataset, path, key) if dataset else None,
                lookup=partial(_nearest, find, key),
                # Grid keeps short correlators in attributes, which otherwise hold parameters.
                extra=not dataset and not array.dtype.names and array.dtype.kind != "c",
            )


def _open(path: str) -> h5py.File:
    return h5py.File(path, "r")


@contextmanager
def _dataset(path: str, key: str) -> Iterator[h5py.Dataset]:
    with _open(path) as file:
        yield file[key]


def _walk(node: Any, prefix: str, above: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Every array. Unlike h5py's own walk, this follows soft and external links."""
    for name in node.attrs:
        if name not in ("DIMENSION_LIST", "REFERENCE_LIST"):
            yield prefix + name, np.asarray(node.attrs[name])
    for name in node:
        child = node[name]
        if isinstance(child, h5py.Dataset):
            yield prefix + name, child
        elif isinstance(child, h5py.Group) and child not in above:
            yield from _walk(child, f"{prefix}{name}/", (*above, node))


def _descend(node: Any, prefix: str, segments: list[Pattern]) -> Iterator[tuple[str, Any]]:
    first, *rest = segments
    if first.literal:
        links = [first.text] if _has(node, first.text) else []
    else:
        links = [name for name in node if first.fits(name)]
    for name in links:
        child = node[name]
        if rest and isinstance(child, h5py.Group):
            yield from _descend(child, f"{prefix}{name}/", rest)
        elif not rest and isinstance(child, h5py.Dataset):
            yield prefix + name, child
    if not rest and not (first.literal and links):
        for name in filter(first.fits, node.attrs):
            yield prefix + name, np.asarray(node.attrs[name])


def _has(group: h5py.Group, name: str) -> bool:
    # `name in group` takes five times as long, which shows with thousands of small files.
    return bool(name) and group.id.links.exists(name.encode())


def _nearest(find: Any, key: str, name: str) -> Any:
    """The array `name` in the group of `key`, or in the nearest group above."""
    while key:
        key = key.rpartition("/")[0]
        if (found := find(key, name)) is not None:
            return found
    return None


def _find(file: h5py.File, group: str, name: str) -> Any:
    path = f"{group}/{name.strip('/')}"
    if path in file if "/" in name else _has(file, path):
        return child[()] if isinstance(child := file[path], h5py.Dataset) else None
    if h5py.h5a.exists(file.id, name.encode(), obj_name=f"/{group}".encode()):
        return file[f"/{group}"].attrs[name]
    return None
