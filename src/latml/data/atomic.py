"""Replace a folder all at once, so that a killed or refused write leaves the old one whole."""

import ctypes
import glob
import os
import shutil
import sys
import uuid
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from latml.errors import LatmlError, LatmlWarning

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing(path: str | os.PathLike[str], *, overwrite: bool) -> Iterator[Path]:
    """Yield a fresh folder beside `path`, and put it in the place of `path` on success.

    Writers of one path take turns, so the block may read the old folder to build the new one.
    An empty folder counts as absent. Whether a folder is of a kind that may be overwritten is
    for the caller to check.
    """
    target = Path(path).resolve()
    _check_replaceable(target, overwrite)
    target.parent.mkdir(parents=True, exist_ok=True)
    with _turn(target):
        _clear_leftovers(target)
        _check_replaceable(target, overwrite)
        before = _identity(target)
        fresh = _beside(target, f"partial-{uuid.uuid4().hex}")
        fresh.mkdir()
        try:
            yield fresh
            # Some parallel file systems honour a lock on one node only.
            if _identity(target) != before:
                raise LatmlError(f"another process changed {target} meanwhile; nothing was written")
            _swap(fresh, target)
        finally:
            shutil.rmtree(fresh, ignore_errors=True)


def whole_copy(path: str | os.PathLike[str]) -> Path:
    """Where to read `path`: itself, or where a writer that was killed had set it aside."""
    target = Path(path).resolve()
    aside = _beside(target, "previous")
    return aside if not target.exists() and aside.is_dir() else target


def _beside(target: Path, role: str) -> Path:
    return target.parent / f".{target.name}.{role}"


def _identity(target: Path) -> int | None:
    return target.stat().st_ino if target.exists() else None


def _check_replaceable(target: Path, overwrite: bool) -> None:
    if target.is_file():
        raise LatmlError(f"{target} is a file, and the output is a folder; choose another name")
    if not overwrite and target.exists() and any(target.iterdir()):
        raise LatmlError(f"{target} exists; to replace it, pass --overwrite (overwrite=True)")


@contextmanager
def _turn(target: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(_beside(target, "lock"))
    try:
        lock.acquire(timeout=1)
    except Timeout:
        message = f"waiting for another process to finish writing {target}"
        warnings.warn(message, LatmlWarning, stacklevel=1)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _clear_leftovers(target: Path) -> None:
    """Undo what killed writers left. The lock is ours, so none of them is still running."""
    whole = whole_copy(target)
    if whole != target:
        whole.rename(target)
    partial = target.parent.glob(glob.escape(_beside(target, "partial-").name) + "[0-9a-f]" * 32)
    for folder in (*partial, _beside(target, "previous")):
        shutil.rmtree(folder, ignore_errors=True)


def _swap(fresh: Path, target: Path) -> None:
    if not target.exists():
        fresh.rename(target)
        return
    shutil.copymode(target, fresh)
    if not _exchange(fresh, target):
        # Between these two renames, `whole_copy` finds the old folder.
        aside = target.rename(_beside(target, "previous"))
        fresh.rename(target)
        shutil.rmtree(aside, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can: Linux, though not on NFS or Lustre."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(
        _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE
    )
