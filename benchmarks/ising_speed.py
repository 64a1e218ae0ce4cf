"""Worm steps per second beside C, the default study's time, and memory against run length.

    python benchmarks/ising_speed.py [--quick]

It needs a C compiler as `cc`. Rates are per second of CPU time, so per core.
"""

import argparse
import ctypes
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

from latml import ising
from latml.ising.chain import Chain
from latml.ising.lattice import Lattice, moves
from latml.ising.moments import monomer_table
from latml.ising.worm import MEASURED, run_updates

CASES = [((4, 4), 1.5, 0.2), ((4, 4), 4.0, 0.2), ((16, 16), 2.5, 0.2), ((8, 8, 8), 4.5, 0.01)]


def compiled(folder, *flags):
    library = Path(folder, f"loop{len(flags)}.so")
    source = Path(__file__).with_name("ising_loop.c")
    options = ["-O3", "-march=native", "-shared", "-fPIC", *flags]
    subprocess.run(["cc", *options, "-o", library, source], check=True)
    function = ctypes.CDLL(str(library)).run_updates
    array, count, real = np.ctypeslib.ndpointer(), ctypes.c_uint64, ctypes.c_double
    function.argtypes = [array, array, array, count, count, real, real, array, count, array]
    function.restype = count
    return function


def worm_alone(shape, temperature, h, updates, loop=None):
    """CPU seconds and steps of `updates` bare updates, in latml's kernel or in a C `loop`."""
    lattice = Lattice(shape)
    start = Chain(lattice, temperature, h, False, 0, 0).start()
    cells, seed, table = start["cells"], start["random"][:4], moves(lattice)
    t, u = np.tanh(1 / temperature), np.tanh(h / temperature)
    f, row = monomer_table(lattice.sites, h / temperature), np.zeros(len(MEASURED))
    run_updates(cells.copy(), tuple(seed), table, t, u, f, 1, row.copy())
    before = time.process_time()
    if loop:
        steps = loop(cells, seed, table, *table.shape[:2], t, u, f, updates, row)
    else:
        run_updates(cells, tuple(seed), table, t, u, f, updates, row)
        steps = round(row[-1] * lattice.sites * updates)
    return time.process_time() - before, steps


def simulated(shape, temperature, h, updates):
    """CPU seconds and measured steps of `simulate`, with its warm-up, clusters and tasks."""
    before = time.process_time()
    ensemble = ising.simulate(shape, temperature, h, updates=updates)
    seconds = time.process_time() - before
    return seconds, float(ensemble.G2.mean() * ensemble.updates * np.prod(shape))


def rates(steps):
    print("Million worm steps a second (targets: latml ≥ 50, fastest C / latml ≤ 1.3)")
    print("  lattice    T     latml  C, plain  C, masks  C / latml  all of simulate")
    with tempfile.TemporaryDirectory() as folder:
        loops = [None, compiled(folder), compiled(folder, "-DMASKS")]
        for case in CASES:
            updates = round(steps * 10_000 / worm_alone(*case, 10_000)[1])
            runs = [min(worm_alone(*case, updates, loop) for _ in range(3)) for loop in loops]
            assert len({count for _, count in runs}) == 1, "the loops took different paths"
            ours, plain, masks, whole = (
                count / seconds / 1e6 for seconds, count in (*runs, simulated(*case, None))
            )
            print(
                f"  {Lattice(case[0])!s:8} {case[1]:4} {ours:8.0f} {plain:9.0f} {masks:9.0f} "
                f"{max(plain, masks) / ours:10.2f} {whole:16.0f}"
            )


def memory(updates):
    peaks = []
    for length in (updates, 20 * updates):
        tracemalloc.start()
        ising.simulate((4, 4), 2.5, 0.2, updates=length)
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB at {length:,} updates")
        tracemalloc.stop()
    print(f"Peak memory of simulate: {', '.join(peaks)} (target: no growth)")


def study(*options):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "latml", "ising", "-o", f"{folder}/study", *options]
        before = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - before
    print(f"{' '.join(['latml ising', *options])}: {seconds:.0f} s of wall time (target: < 60)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    ising.simulate((4, 4), 2.5, 0.2, updates=20_000)
    rates(10**7 if quick else 5 * 10**7)
    memory(10**5 if quick else 2 * 10**6)
    study(*["--updates", "200000"] * quick)
