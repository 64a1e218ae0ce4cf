"""`latml submit` and `latml run --cluster`, with a real analysis on a real Slurm."""

import os
import re
import signal

import pytest
import xarray as xr
from sites import Site, until

import latml

pytestmark = pytest.mark.slow

RECIPE = """
ensemble = "the data.zarr"
targets = { c3pt = { tau = 4, gamma = "A" } }
inputs = "c2pt"
labeled = 0.5
replicas = 1500

[estimators]
p2 = { train = 40 }
"""
RESULTS = "the results; $(touch hacked)"


def prepare(site, *, store="the data.zarr"):
    (site.folder / "a recipe.toml").write_text(RECIPE)
    ensemble = latml.example()[["c2pt", "c3pt"]].isel(config=slice(200))
    latml.write_ensemble(ensemble, site.folder / store)


def submit(site, *options, code=0):
    return site.latml("submit", "a recipe.toml", "-o", RESULTS, *options, code=code)


def status(site, code=0):
    return site.latml("submit", "--status", RESULTS, code=code)


def numbers(site):
    return xr.open_zarr(site.folder / RESULTS / "results.zarr", consolidated=False).load()


def checkpoints(site):
    files = (site.folder / f"{RESULTS}.checkpoints").rglob("*.npz")
    return {file.name: file.stat().st_mtime_ns for file in files}


@pytest.fixture(scope="module")
def undisturbed(slurm_conf, tmp_path_factory):
    """The numbers, and the count of checkpoints, of a run on local threads."""
    site = Site(tmp_path_factory.mktemp("undisturbed"))
    prepare(site)
    site.latml("run", "a recipe.toml", "-o", RESULTS)
    return numbers(site), len(checkpoints(site))


def test_an_analysis_that_loses_a_worker_a_job_and_its_driver_ends_the_same(site, undisturbed):
    expected, tasks = undisturbed
    prepare(site)
    command = ("latml", "run", "a recipe.toml", "-o", RESULTS, "--cluster", "slurm", "--jobs", 1)
    run = site.start(*command)

    def advance():
        before = len(checkpoints(site))
        run.reach(lambda: len(checkpoints(site)) > before + 1)

    advance()
    (worker,) = (p for p in site.processes() if "spawn_main" in " ".join(p.cmdline()))
    worker.kill()
    advance()
    site.slurm("scancel", *site.jobs())
    advance()
    os.killpg(run.pid, signal.SIGKILL)
    until(lambda: not site.jobs() and not site.processes())
    finished = checkpoints(site)
    assert len(finished) < tasks
    site.latml(*command[1:])
    assert finished.items() < checkpoints(site).items()
    xr.testing.assert_equal(numbers(site), expected)


def test_a_job_waits_for_its_data_and_continues_when_submitted_again(site, undisturbed):
    expected, tasks = undisturbed
    prepare(site, store="unfinished.zarr")
    assert "the data.zarr" in submit(site, code=1)
    measuring = site.sbatch("--hold", "--wrap", "mv unfinished.zarr 'the data.zarr'")
    submit(site, "--after", measuring, "--jobs", 1)
    assert status(site).startswith("queued")
    assert "still queued" in submit(site, "--after", measuring, code=1)

    site.slurm("scontrol", "release", measuring)
    until(lambda: len(checkpoints(site)) > 1, 240)
    (driver,) = site.jobs("--name=latml-run")
    (worker,) = site.jobs("--name=latml-worker")
    site.slurm("scancel", "--signal=STOP", "--full", worker)
    assert status(site).startswith("running")
    site.latml("submit", "--cancel", RESULTS)
    until(lambda: not site.jobs())
    assert f"JOB {driver} ON" in (failed := status(site, code=1))
    assert failed.startswith("failed")
    finished = checkpoints(site)
    assert len(finished) < tasks

    submit(site, "--nodes", 2)
    (job,) = site.jobs()
    until(lambda: job not in site.jobs(), 240)
    assert (said := status(site)).startswith("finished")
    assert "report.html" in (site.folder / re.search(r"log: (.*)", said)[1]).read_text()
    assert int(site.sbatch("--wrap", "true")) == int(job) + 1  # it submitted no job of its own
    assert finished.items() < checkpoints(site).items()
    xr.testing.assert_equal(numbers(site), expected)
    assert "--overwrite" in submit(site, code=1)


def test_a_job_that_cannot_start_has_failed(site):
    prepare(site)
    assert "no job was submitted" in status(site, code=1)
    site.configure(queue="nowhere")
    assert "invalid partition" in submit(site, code=1)

    site.configure()
    measuring = site.sbatch("--hold", "--wrap", "false")
    submit(site, "--after", measuring)
    site.slurm("scontrol", "release", measuring)
    until(lambda: not site.jobs())
    assert f"job {measuring} failed" in status(site, code=1)

    site.configure(**{"job-script-prologue": ["echo no module lattice; exit 3"]})
    submit(site)
    until(lambda: not site.jobs())
    assert "no module lattice" in status(site, code=1)
