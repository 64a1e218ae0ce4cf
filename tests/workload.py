"""A program that computes a known graph where `latml run` would, and records every execution.

Usage: workload.py FOLDER [--cluster NAME] [--scheduler ADDRESS] [--jobs N]. Tasks that start after
the first HALF wait for a file FOLDER/go, so a test can disturb the run in its middle.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from latml.compute.checkpoints import Checkpoints
from latml.compute.execution import run
from latml.compute.tasks import task

TASKS, HALF = 80, 40


def executions(folder):
    """The number and the process of each task that started."""
    names = (file.name.split("-") for file in Path(folder, "executions").glob("*"))
    return [(int(number), int(process)) for number, process, _ in names]


def draw(folder, number):
    Path(folder, "executions", f"{number}-{os.getpid()}-{time.time_ns()}").touch()
    while len(executions(folder)) > HALF and not Path(folder, "go").exists():
        time.sleep(0.1)
    return {"value": np.random.default_rng(number).normal()}


def total(parts):
    return float(sum(part["value"] for part in parts))


def expected():
    return float(sum(np.random.default_rng(number).normal() for number in range(TASKS)))


def compute(folder):
    Path(folder, "executions").mkdir(parents=True, exist_ok=True)
    kept = Checkpoints(Path(folder, "checkpoints"))
    parts = [task("draw noise", draw, str(folder), i, key=i, checkpoint=kept) for i in range(TASKS)]
    return run(task("add up", total, parts, key=str(folder)), "drawing")


if __name__ == "__main__":
    import typer

    from latml.cli.attach import Cluster, Jobs, SchedulerAddress, attached
    from latml.cli.progress import showing_progress
    from latml.errors import LatmlError

    def command(
        folder: Path, cluster: Cluster = None, scheduler: SchedulerAddress = None, jobs: Jobs = None
    ):
        with showing_progress(), attached(cluster, scheduler, jobs):
            print(repr(compute(folder)))

    try:
        typer.run(command)
    except LatmlError as error:
        sys.exit(f"error: {error}")
