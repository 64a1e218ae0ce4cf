"""Which reader a file needs. A new format is a module with `entries`, and one line here."""

import json
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from latml.data.readers import hdf5, netcdf, numpy_files, pyerrors_json, text
from latml.data.readers.entries import Entry, Request
from latml.data.readers.files import File
from latml.errors import LatmlError

Reader = Callable[[Request], Iterator[Entry]]

# Name -> the ends of a file's name, its first bytes, and its reader. Anything else is text.
FORMATS: dict[str, tuple[tuple[str, ...], tuple[bytes, ...], Reader]] = {
    "HDF5": ((".h5", ".hdf5", ".hdf"), (b"\x89HDF",), hdf5.entries),
    "netCDF": ((".nc", ".nc4", ".cdf"), (b"CDF\x01", b"CDF\x02"), netcdf.entries),
    "Zarr": ((".zarr",), (), netcdf.zarr_entries),
    "npy": ((".npy",), (b"\x93NUMPY",), numpy_files.npy_entries),
    "npz": ((".npz",), (), numpy_files.npz_entries),
    "pyerrors JSON": ((".json", ".json.gz"), (), pyerrors_json.entries),
    "text": ((), (), text.entries),
}
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, json.JSONDecodeError)


def format_of(file: File) -> str:
    """The name of the file's format."""
    name = file.path.lower().rstrip("/")
    for kind, (suffixes, _, _) in FORMATS.items():
        if name.endswith(suffixes):
            return kind
    try:
        with open(file.path, "rb") as stream:  # noqa: PTH123
            start = stream.read(8)
    except IsADirectoryError:
        return "Zarr"
    return next(
        (kind for kind, (_, magic, _) in FORMATS.items() if start.startswith(magic)), "text"
    )


def entries_of(request: Request) -> Iterator[Entry]:
    """The arrays of a file in any format."""
    return FORMATS[format_of(request.file)][2](request)


@contextmanager
def blaming(shown: str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except LatmlError as error:
        if str(error).startswith(shown):
            raise
        raise LatmlError(f"{shown}: {error}") from error
    except (*_DAMAGE, ValueError, LookupError, RuntimeError) as error:
        reason = " ".join(str(error).split())
        raise LatmlError(f"{shown} cannot be read; is it whole? ({reason})") from error
