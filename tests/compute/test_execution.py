import importlib
import os
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import dask
import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import latml
from latml.compute.execution import holding, run
from latml.compute.tasks import task


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_tasks_use_one_thread_and_give_the_others_back():
    with threadpool_limits(2, user_api="blas"):
        tasks = [task("ask", blas_threads, key=i) for i in range(8)]
        assert run(tasks, "asking") == [{1}] * 8
        assert blas_threads() == {2}


def test_fits_and_plans_use_one_thread_too():
    seen, pilot = set(), latml.synthetic(40, 2, taus=[4], gammas=["A"])

    def line(t, a, b):
        seen.update(blas_threads())
        return a + b * t

    def quantity(est):
        seen.update(blas_threads())
        return est.c3pt.sel(t=2)

    with threadpool_limits(2, user_api="blas"):
        latml.plan(pilot, {"c2pt": 1, "c3pt": 10}, quantity, budget=1e4)
        assert seen == {1}
        mass = latml.effective_mass(latml.estimate(pilot, replicas=20))
        seen.clear()
        latml.fit(mass, line, windows={"t": [6, 9]})
        assert 1 in seen and blas_threads() == {2}


def test_a_task_may_import_while_others_start():
    script = """
import threading
import numpy
from latml.compute.threads import on_one_thread

def short_tasks():
    while not done.is_set():
        on_one_thread(int)

done = threading.Event()
threading.Thread(target=short_tasks).start()
for name in ("sparse", "special", "linalg", "ndimage"):
    on_one_thread(__import__, "scipy." + name)
done.set()
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_an_argument_that_looks_like_a_task_or_a_key_stays_data():
    first = task("count", len, "abc")
    data = [(len, "abc"), first.key]
    assert run(task("pair", lambda *both: both, data, first), "pairing") == (data, 3)


def test_dasks_scheduler_setting_is_followed():
    graph = task("thread", threading.get_ident)
    assert run(graph, "asking") != threading.get_ident()
    with dask.config.set(scheduler="synchronous"):
        assert run(graph, "asking") == threading.get_ident()


def test_a_tasks_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        run([task("count", len, "abc"), task("divide", divmod, 1, 0)], "dividing")


def one_worker(**options):
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    return Client(n_workers=1, **local, **options)


@pytest.mark.slow
@pytest.mark.parametrize(("enclosed", "computed"), [(False, "xx"), (True, "x")])
def test_the_last_graph_frees_what_no_enclosing_block_holds(tmp_path, enclosed, computed):
    def noted():
        with (tmp_path / "log").open("a") as file:
            return file.write("x")

    tile = task("tile", noted)
    with one_worker() as client, holding() if enclosed else nullcontext(), holding():
        run([task("first", abs, tile)], "first", hold=[tile])
        run([task("second", abs, tile)], "second", last=True)
        deadline = time.monotonic() + (0.5 if enclosed else 20)
        while tile.key in client.cluster.scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.05)
        assert run([task("third", abs, tile)], "third") == [1]
    assert (tmp_path / "log").read_text() == computed


@pytest.mark.slow
def test_a_crowded_worker_gives_freed_memory_back():
    def scattered_results():
        """Frees 800 MB between small arrays that stay, which no allocator gives back unasked."""
        pairs = [(np.ones(2**20), np.ones(2**12)) for _ in range(100)]
        return [small for _, small in pairs] + [np.ones(2**20)]

    with one_worker(memory_limit="1500MB"):
        kept = task("scatter", scattered_results)
        taken = task("ask", lambda _: psutil.Process().memory_info().rss, kept)
        assert run(taken, "asking") < 500e6


OWN_MODULE = """
from sklearn.linear_model import Ridge

class Model(Ridge):
    pass

def square(data):
    return data.c2pt**2
"""


@pytest.mark.slow
def test_a_module_that_workers_lack_is_named_and_kills_none(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text(OWN_MODULE)
    data = latml.synthetic(40, 2, taus=[4], gammas=["A"])
    with one_worker() as client:
        monkeypatch.syspath_prepend(tmp_path)
        own, process = importlib.import_module("only_here"), client.run(os.getpid)
        cases = [
            {"derived": {"square": own.square}},
            {"derived": {"square": lambda data: own.square(data)}},
            {"estimators": latml.CrossFit(model=own.Model())},
        ]
        for options in cases:
            with pytest.raises(latml.LatmlError, match=r"workers cannot load.*'only_here'"):
                latml.estimate(data, "c3pt", labeled=0.5, replicas=5, **options)
        client.upload_file(str(tmp_path / "only_here.py"), load=False)
        for options in cases:
            latml.estimate(data, "c3pt", labeled=0.5, replicas=5, **options)
        assert client.run(os.getpid) == process
