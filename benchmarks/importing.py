"""Speed and memory of `latml import`, against a bare h5py loop that reads and writes the same.

Each side runs as its own process, start-up included, on files that were just written.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

SOURCES = 8


def small_files(folder: Path, count: int) -> list[str]:
    """One file per configuration and source, as Grid writes them."""
    rng = np.random.default_rng(0)
    for i in range(count):
        with h5py.File(folder / f"src{i % SOURCES}.{10 * (i // SOURCES)}.h5", "w") as file:
            file["meson/corr"] = rng.normal(size=128).view([("re", "f8"), ("im", "f8")])
    return [f"{folder}/src{{source}}.{{config}}.h5", "--var", "c=meson/corr", "--dims", "t"]


def large_files(folder: Path, size: float) -> list[str]:
    """Five files of stacked arrays, `size` bytes in all."""
    block = np.random.default_rng(0).normal(size=(16, 64, 64, 32)).view(complex)
    configs = 16 * max(1, round(size / 5 / block.nbytes))
    for i in range(5):
        with h5py.File(folder / f"part{i}.h5", "w") as file:
            file["config"] = i * configs + np.arange(configs)
            array = file.create_dataset("meson/corr", (configs, *block.shape[1:]), complex)
            for start in range(0, configs, 16):
                array[start : start + 16] = block
    return [f"{folder}/part*.h5", "--var", "c=meson/corr", "--dims", "config,source,t,gamma"]


def bare_loop(folder: Path, output: Path) -> None:
    """Stack the files' arrays in one HDF5 dataset, at most 32 rows at a time."""
    paths = sorted(folder.iterdir())
    with h5py.File(output, "w") as target:
        for i, path in enumerate(paths):
            with h5py.File(path) as file:
                array = file["meson/corr"]
                if i == 0:
                    stack = target.create_dataset("c", (len(paths), *array.shape), array.dtype)
                if array.ndim == 1:
                    stack[i] = array[()]
                else:
                    for start in range(0, len(array), 32):
                        stack[i, start : start + 32] = array[start : start + 32]


def measure(*arguments: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak gigabytes of a Python process."""
    os.sync()
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    command = [sys.executable, *map(str, arguments)]
    _, status, usage = os.wait4(
        os.posix_spawn(command[0], command, os.environ, file_actions=quiet), 0
    )
    if status:
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the size")
    parser.add_argument("--only", choices=["small", "large"])
    parser.add_argument("--folder", help="where to put 10 GB of temporary files")
    parser.add_argument("--bare", nargs=2, type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.bare:
        return bare_loop(*options.bare)
    scale = 0.1 if options.quick else 1
    cases = {
        "small": (f"{20_000 * scale:.0f} small files", small_files, int(20_000 * scale)),
        "large": (f"{5 * scale:g} GB in 5 files", large_files, 5e9 * scale),
    }
    for title, make, size in [cases[options.only]] if options.only else cases.values():
        with tempfile.TemporaryDirectory(dir=options.folder) as name:
            files, store, copy = (Path(name, part) for part in ("files", "store", "copy.h5"))
            files.mkdir()
            arguments = make(files, size)
            bare = measure(__file__, "--bare", files, copy)
            copy.unlink()
            ours = measure("-m", "latml", "import", *arguments, "-o", store)
            count = sum(path.is_file() for path in store.rglob("*"))
            shutil.rmtree(store)
        print(
            f"{title}: h5py {bare[0]:.1f} s (CPU {bare[1]:.1f}), "
            f"latml {ours[0]:.1f} s (CPU {ours[1]:.1f})"
        )
        print(f"  speed relative to h5py  {bare[0] / ours[0]:5.2f}     target ≥ 0.5")
        print(f"  peak memory             {ours[2]:5.2f} GB  target ≤ 1")
        print(f"  files in the store      {count:5d}     target < 1000")


if __name__ == "__main__":
    main()
