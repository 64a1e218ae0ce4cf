import threading

import dask
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from latml.compute.execution import run
from latml.compute.tasks import task


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_tasks_use_one_thread_and_give_the_others_back():
    with threadpool_limits(2, user_api="blas"):
        tasks = [task("ask", blas_threads, key=i) for i in range(8)]
        assert run(tasks, "asking") == [{1}] * 8
        assert blas_threads() == {2}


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
