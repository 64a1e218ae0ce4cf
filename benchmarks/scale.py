"""How an estimate scales with workers and with data, on a local `distributed` cluster."""

import pickle
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from graphlib import TopologicalSorter
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import cloudpickle
import dask
import psutil
from dask.core import get_dependencies
from dask.optimization import cull
from distributed import Client, get_task_stream
from harness import options, peak_memory, quietly, seconds, show
from shapes import SHAPES, bundled, paper, streamed

import latml
from latml.compute.tasks import graph_of


def cluster(workers: int, memory: str = "2GB") -> Client:
    client = Client(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    # Imports and compiled kernels load once per worker, which is no part of scaling.
    latml.estimate(bundled(), estimators=["crossfit", "p2"], replicas=2)
    return client


def stored(data, folder: str):
    with dask.config.set(scheduler="threads"):
        latml.write_ensemble(data, f"{folder}/data.zarr", overwrite=True)
    return latml.open_ensemble(f"{folder}/data.zarr")


def apart(function, *arguments) -> None:
    """Call a function in a new process, so that its memory counts for no later figure."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def graph_megabytes(later) -> float:
    return (
        len(cloudpickle.dumps(cull(dict(later.dask), [later.key])[0], pickle.HIGHEST_PROTOCOL))
        / 1e6
    )


def workers(quick: bool, folder: str) -> None:
    """The times are for a tenth of the 500 replicas, which overstates the serial part."""
    data, p2, times = stored(paper(0.1 if quick else 1), folder), latml.P2(train=60), {}
    for count in (1, 2):
        with cluster(count):
            times[count] = seconds(
                lambda: latml.estimate(data, estimators=p2, replicas=3 if quick else 50)
            )
    show("paper-size P2: two workers over one", times[1] / times[2], least=1.8)


def duration(record: dict) -> float:
    return sum(span["stop"] - span["start"] for span in record["startstops"])


def critical_path(needs: dict, cost: dict) -> float:
    finish: dict = {}
    for key in TopologicalSorter(needs).static_order():
        finish[key] = cost.get(key, 0) + max(
            (finish[need] for need in needs.get(key, ())), default=0
        )
    return max(finish.values())


def projection(quick: bool, folder: str) -> None:
    """Measured task times on the whole graph. Training tasks not run get the mean of those run."""
    data, p2 = stored(paper(0.1 if quick else 1), folder), latml.P2(train=60)
    with cluster(1) as client:
        # The scheduler runs in this process, so its CPU time is all that is serial.
        start = time.process_time()
        with get_task_stream() as surveying:
            whole = latml.estimate(data, estimators=p2, compute=False)
        prepared = time.process_time() - start
        graph, needs = cull(dict(whole.dask), [whole.key])
        training = [key for key in graph if dask.utils.key_split(key) == "retrain"]
        with get_task_stream() as stream:
            client.get(
                graph, training[:8] + [k for k in graph if dask.utils.key_split(k) == "resample"]
            )
        trivial = [dask.delayed(abs)(number) for number in range(2000)]
        start = time.process_time()
        dask.compute(trivial)
        per_task = (time.process_time() - start) / len(trivial)

    by_kind = defaultdict(list)
    for record in stream.data:
        by_kind[dask.utils.key_split(record["key"])].append(duration(record))
    cost = {key: sum(own := by_kind[dask.utils.key_split(key)]) / max(len(own), 1) for key in graph}
    survey = [duration(record) for record in surveying.data]
    work, critical = sum(cost.values()) + sum(survey), critical_path(needs, cost) + 4 * max(survey)
    serial = prepared + per_task * len(graph)
    show("paper-size P2: tasks", len(graph))
    show("paper-size P2: graph in MB", graph_megabytes(whole), most=10)
    show("  seconds of work", work)
    show("  seconds on the critical path", critical)
    show("  serial seconds of driver and scheduler", serial)
    show(
        "projection: speed-up on 1,000 workers",
        (work + serial) / (serial + critical + work / 1000),
        least=100,
    )


def default(quick: bool, folder: str) -> None:
    """The default estimator on ten times the paper's data: workers against threads."""
    data = stored(paper(1 if quick else 10), folder)
    latml.estimate(bundled())
    threads = seconds(lambda: latml.estimate(data), 5)
    with cluster(2):
        with peak_memory() as memory:
            latml.estimate(data)
        workers = seconds(lambda: latml.estimate(data), 5)
    show(f"CrossFit on {data.nbytes / 1e9:.1f} GB, two threads: seconds", threads)
    show("  two workers over two threads", workers / threads, most=1.2)
    show("  largest worker in GB", memory["worker"], most=2)

    # Each pass over the data is a graph of its own, and waits for the one before.
    graphs: list[dict] = []

    def noted(*args) -> dict:
        graphs.append(graph_of(*args))
        return graphs[-1]

    with (
        cluster(1, "8GB"),
        get_task_stream() as stream,
        patch("latml.compute.execution.graph_of", noted),
    ):
        start = time.process_time()
        latml.estimate(data)
        serial = time.process_time() - start
    cost = {record["key"]: duration(record) for record in stream.data}
    paths = [
        critical_path(
            {key: get_dependencies(graph, key) & graph.keys() for key in graph},
            {key: cost.get(key, 0) for key in graph},
        )
        for graph in graphs
    ]
    work, critical = sum(cost.values()), sum(paths)
    show("  seconds of work", work)
    show("  seconds on the critical path", critical)
    show("  serial seconds of driver and scheduler", serial)
    show(
        "  projection: speed-up on 100 workers", (work + serial) / (serial + critical + work / 100)
    )


def write_streamed(configs: int, folder: str) -> None:
    stored(streamed(configs), folder)


def large_store(quick: bool, folder: str) -> None:
    apart(write_streamed, 2000 if quick else 220_000, folder)
    data, found = latml.open_ensemble(f"{folder}/data.zarr"), []
    with cluster(2), peak_memory() as memory:
        time = seconds(lambda: found.append(latml.summary(latml.estimate(data).y)))
    on_disk = sum(file.stat().st_size for file in Path(folder).rglob("*"))
    show(f"{data.nbytes / 1e9:.0f} GB, {on_disk / 1e9:.0f} GB on disk: seconds", time)
    show("  largest worker in GB", memory["worker"], most=2)
    show("  driver in GB", memory["driver"], most=1.5)
    pulls = (found[0].value / found[0].error).sel(estimator="crossfit")
    show("  rms pull of the means, which are truly 0", float((pulls**2).mean() ** 0.5), 0.6, 1.4)


def data_size(quick: bool, folder: str) -> None:
    times = {}
    for factor in (0.1, 1) if quick else (1, 10):
        data = stored(paper(factor), folder)
        with cluster(2), peak_memory() as memory:
            before = psutil.Process().memory_info().rss / 1e9
            times[factor] = seconds(lambda data=data: latml.estimate(data))
            graph = graph_megabytes(latml.estimate(data, compute=False))
        show(
            f"CrossFit on {factor} × the paper's data ({data.nbytes / 1e9:.1f} GB): seconds",
            times[factor],
        )
        show("  growth of the driver in GB", memory["driver"] - before)
        show("  largest worker in GB", memory["worker"], most=2)
        show("  graph in MB", graph, most=10)
    show("ten times the data: time", max(times.values()) / min(times.values()), most=12)


def targets(quick: bool, folder: str) -> None:
    """A whole run with its report."""
    data = stored(SHAPES["targets_100000"]().isel(mom=slice(30 if quick else None)), folder)
    estimators = {"labeled": {}, "crossfit": {"match": ["mom"]}}
    recipe = latml.recipes.parse({"ensemble": f"{folder}/data.zarr", "estimators": estimators})
    with cluster(2), peak_memory() as memory:
        time = seconds(lambda: latml.recipes.run(recipe, f"{folder}/results", overwrite=True))
    show(f"{data.y[0, 0].size} targets: seconds", time)
    show("  largest worker in GB", memory["worker"], most=2)
    show("  driver in GB", memory["driver"], most=1.5)


def measure(part, quick: bool) -> None:
    with quietly(one_core=False), tempfile.TemporaryDirectory() as scratch:
        part(quick, scratch)


if __name__ == "__main__":
    every = (targets, workers, projection, default, data_size, large_store)
    parts = {part.__name__: part for part in every}
    chosen = options(__doc__, list(parts))
    for name in chosen.parts:
        apart(measure, parts[name], chosen.quick)
