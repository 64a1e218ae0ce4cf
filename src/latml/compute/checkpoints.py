"""Finished work, kept on disk as plain arrays."""

import hashlib
import os
import uuid
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import latml
from latml.errors import LatmlError

Arrays = dict[str, np.ndarray]


@cache
def source_digest() -> str:
    """A digest of latml's source, as it was when this process first asked."""
    digest = hashlib.sha256()
    for source in sorted(Path(latml.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


@cache
def code_version() -> str:
    """A digest of latml's source and of the versions of the libraries that do its arithmetic."""
    digest = hashlib.sha256(source_digest().encode())
    for library in ("numba", "numpy", "scikit-learn", "scipy"):
        digest.update(version(library).encode())
    return f"{latml.__version__}-{digest.hexdigest()[:12]}"


@dataclass(frozen=True, init=False)
class Checkpoints:
    """A folder of task results, one `.npz` file each, in a subfolder per code version."""

    folder: Path

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        # Workers have a working directory of their own.
        object.__setattr__(self, "folder", Path(folder).expanduser().absolute())

    def path(self, key: str) -> Path:
        """Where this process's code keeps the result of the task `key`."""
        name = "".join(letter if letter.isalnum() else "-" for letter in key)
        return self.folder / code_version() / f"{name[-120:]}.npz"

    def load(self, key: str) -> Arrays | None:
        """The kept result, or None if there is none or it is damaged."""
        return _read(self.path(key))

    def keep(self, key: str, function: Callable[..., Arrays], *args: Any) -> Arrays:
        """The kept result if there is one; otherwise compute and keep it."""
        # A worker that was lost may have finished this task after the graph was built.
        arrays = self.load(key)
        if arrays is None:
            arrays = {name: np.asarray(value) for name, value in function(*args).items()}
            _write(self.path(key), arrays)
        return arrays


def restore(path: Path) -> Arrays:
    """Read a checkpoint that was whole when the graph was built."""
    arrays = _read(path)
    if arrays is None:
        raise LatmlError(
            f"the checkpoint {path} was removed or damaged during the run, or the workers do not "
            "share its file system; run again to recompute it"
        )
    return arrays


def _read(path: Path) -> Arrays | None:
    try:
        with zipfile.ZipFile(path) as archive:
            # The comment ends the file, so it also shows that no member is missing.
            if archive.comment != str(len(archive.namelist())).encode() or archive.testzip():
                return None
            return {
                member.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(member), allow_pickle=False
                )
                for member in archive.namelist()
            }
    except Exception:
        # Damage takes many shapes in a zip reader, and each means the same: compute again.
        return None


def _write(path: Path, arrays: Arrays) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with zipfile.ZipFile(partial, "w") as archive:
                archive.comment = str(len(arrays)).encode()
                for name, array in arrays.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, array, allow_pickle=False)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise LatmlError(
            f"cannot write a checkpoint in {path.parent.parent}: {error.strerror or error}. "
            "Earlier checkpoints are whole, and the next run continues from them."
        ) from error
