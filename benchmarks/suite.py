"""Times every public function and command, on threads and on a cluster, and then the peers.

Memory is the peak of the process that calls, and of the largest worker. Graphs are `estimate`'s.
"""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import peers
import xarray as xr
from harness import options, peak_memory, quietly, seconds
from scale import cluster, graph_megabytes, stored
from shapes import SHAPES

import latml

Jobs = Iterator[tuple[str, Callable[[], object]]]
COSTS = {"c2pt": 4, "c3pt": {"tau": 2}}


def timed(place: str, name: str, job: Callable[[], object]) -> None:
    with peak_memory() as memory:
        time = seconds(job)
    print(
        f"{place:28}{name:34}{time:9.3f} s {memory['driver']:6.2f} GB {memory['worker']:6.2f} GB",
        flush=True,
    )


def graph_jobs(data: xr.Dataset, kept: dict) -> Jobs:
    """What runs on Dask."""
    crossfit = latml.CrossFit(match=["mom"] * ("mom" in data.dims))
    yield (
        "estimate",
        lambda: kept.update(est=latml.estimate(data, estimators=["labeled", crossfit])),
    )
    yield "diagnose", lambda: latml.diagnose(data, estimator=crossfit)
    if data.nbytes < 2e9:
        yield "predict", lambda: latml.predict(data, estimator=crossfit)
    if "c3pt" in data:
        yield "plan", lambda: latml.plan(data, dict.fromkeys(data, 0) | COSTS, charges, budget=1e5)
    kept["graph"] = graph_megabytes(
        latml.estimate(data, estimators=["labeled", crossfit], compute=False)
    )


def charges(est: xr.Dataset) -> xr.DataArray:
    return latml.charges(est)["g"]


def result_jobs(data: xr.Dataset, est: xr.Dataset) -> Jobs:
    """What works on an estimate."""
    target = est["c3pt" if "c3pt" in est else "y"]
    few = target.real.sel(estimator="crossfit").stack(cell=target.dims[2:]).dropna("cell")[:, :100]
    yield "summary", lambda: latml.summary(est)
    yield "combine", lambda: latml.combine(target)
    yield "independent", lambda: latml.independent(target, like=est)
    yield "to_gvar (100 entries)", lambda: latml.to_gvar(few)
    yield "to_pyerrors (100 entries)", lambda: latml.to_pyerrors(few)
    if "c3pt" in est:
        yield "fold", lambda: latml.fold(data[["c2pt"]]).compute()
        yield "ratio", lambda: latml.ratio(est)
        yield "effective_mass", lambda: latml.effective_mass(est)
        yield (
            "fit",
            lambda: latml.fit(est.c2pt, latml.physics.TwoPoint(states=2), windows={"t": [1, 7]}),
        )
        yield "charges", lambda: charges(est)
        yield "cost", lambda: latml.cost(latml.ratio(est), COSTS)
    if "c2pt_g5_cedm" in est:
        yield "cp_phase", lambda: latml.cp_phase(est)


def command(*words: object, folder: str) -> Callable[[], object]:
    line = [sys.executable, "-m", "latml", *map(str, words)]
    return lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True)


def shape(name: str, folder: str) -> None:
    kept: dict = {}
    timed(name, "write_ensemble", lambda: kept.update(data=stored(SHAPES[name](), folder)))
    timed(name, "open_ensemble", lambda: latml.open_ensemble(f"{folder}/data.zarr"))
    for place, context in (("threads", nullcontext), ("cluster", lambda: cluster(2))):
        with context():
            for title, job in graph_jobs(kept["data"], kept):
                timed(f"{name}, {place}", title, job)
    print(f"{name:28}{'graph':34}{kept['graph']:9.3f} MB")
    for title, job in result_jobs(kept["data"], kept.pop("est")):
        timed(name, title, job)
    match = '[estimators]\ncrossfit = { match = ["mom"] }\n' * ("mom" in kept["data"].dims)
    Path(folder, "recipe.toml").write_text(f'ensemble = "data.zarr"\n{match}')
    run = ("run", "recipe.toml", "-o", "results", "--overwrite")
    timed(name, "latml info", command("info", "data.zarr", folder=folder))
    for more in ((), ("--cluster", "local")):
        shutil.rmtree(f"{folder}/results.checkpoints", ignore_errors=True)
        timed(name, " ".join(["latml run", *more]), command(*run, *more, folder=folder))
    timed(name, "latml report", command("report", "results", folder=folder))
    timed(
        name,
        "latml export",
        command("export", "results", "-o", "out.csv", "--overwrite", folder=folder),
    )


def others(folder: str) -> None:
    """What takes no ensemble."""
    rng, scan, kept = np.random.default_rng(0), np.linspace(2, 3, 5), {}
    x = rng.normal(size=(20_000, 21))
    np.save(f"{folder}/raw.npy", x)
    importing = [sys.executable, "-c", "import latml"]
    jobs = {
        "import latml": lambda: subprocess.run(importing, check=True),
        "example": latml.example,
        "synthetic": latml.synthetic,
        "synthetic_campaign": latml.synthetic_campaign,
        "read": lambda: latml.read(f"{folder}/raw.npy", dims="config,t"),
        "BoostedTrees (20,000 × 21)": lambda: latml.BoostedTrees().fit(x, x[:, 0] ** 2).predict(x),
        "improve": lambda: latml.improve(np.exp(x[:, 0]), x[:, 0], 0.0),
        "ising.simulate": lambda: kept.update(
            run=latml.ising.simulate((8, 8), scan, 0.2, updates=10**5)
        ),
        "ising.observables": lambda: latml.ising.observables(kept["run"]),
        "ising.exact": lambda: latml.ising.exact((8, 8), scan, 0.2),
    }
    lines = [
        "--help",
        "demo",
        "import raw.npy --dims config,t -o raw.zarr",
        "plan experiment-b --budget 1e5",
        "ising",
    ]
    jobs |= {f"latml {line.split()[0]}": command(*line.split(), folder=folder) for line in lines}
    for name, job in jobs.items():
        timed("", name, job)
    timed(
        "",
        "latml cluster start",
        command("cluster", "start", "local", "--name", "suite", folder=folder),
    )
    try:
        timed("", "connect", lambda: latml.connect("suite").close())
    finally:
        timed("", "latml cluster stop", command("cluster", "stop", "suite", folder=folder))
    print("latml submit needs a batch system; the slow tests run it")


if __name__ == "__main__":
    chosen = options(__doc__, [*SHAPES, "others", "peers"])
    with quietly(one_core=False):
        latml.estimate(SHAPES["bundled"](), estimators=["crossfit", "p2"], replicas=2)
        for part in ["bundled"] if chosen.quick else chosen.parts:
            with tempfile.TemporaryDirectory() as scratch:
                if part in SHAPES:
                    shape(part, scratch)
                elif part == "others":
                    others(scratch)
    if "peers" in chosen.parts:
        with quietly():
            for compare in peers.PARTS.values():
                compare(chosen.quick)
