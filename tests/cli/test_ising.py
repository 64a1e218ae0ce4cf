import signal
import subprocess
import sys

import pytest
import xarray as xr
from typer.testing import CliRunner

import latml
from latml import LatmlError
from latml.cli import build_app

SMALL = ["--h", "0", "-T", "2:3:0.5", "--updates", "5e4"]


def run(*options):
    return CliRunner().invoke(build_app(), ["ising", *map(str, options)], catch_exceptions=False)


def test_a_study_is_written_and_replaced_only_on_request(tmp_path):
    shown = run(*SMALL, "-o", tmp_path).output
    results = xr.open_zarr(tmp_path / "results.zarr", consolidated=False)
    binder = latml.summary(latml.combine(results.binder).sel(temperature=2.5))
    assert latml.results.format_value(float(binder.value), float(binder.error)) in shown
    assert latml.open_ensemble(tmp_path / "ensemble.zarr").sizes["temperature"] == 3
    with pytest.raises(LatmlError, match="--overwrite"):
        run(*SMALL, "-o", tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    run(*SMALL, "-o", tmp_path, "--overwrite", "--shape", "3x3")
    assert "3×3" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "notes.txt").exists()


def test_other_results_are_never_replaced(tmp_path):
    (tmp_path / "report.html").write_text("of another analysis")
    with pytest.raises(LatmlError, match="no Ising study"):
        run(*SMALL, "-o", tmp_path, "--overwrite")


@pytest.mark.parametrize("text", ["warm", "2:3", "3:2:0.1", "2:3:0", "2:3:1e-9", "2:nan:1", ""])
def test_a_bad_scan_is_named(tmp_path, text):
    with pytest.raises(LatmlError, match="--temperature takes"):
        run("-T", text, "-o", tmp_path)


@pytest.mark.slow
def test_no_options_give_the_papers_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "They agree" in run().output
    assert len(list(tmp_path.glob("ising-results/figures/ising-[1-9]-*.pdf"))) == 9


@pytest.mark.slow
def test_ctrl_c_stops_an_endless_run(tmp_path):
    command = [sys.executable, "-m", "latml", "ising", "--updates", "1e14", "-o", tmp_path]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            next(line for line in process.stderr if line.startswith("sampling"))
            process.send_signal(signal.SIGINT)
            rest = process.communicate(timeout=30)[1]
        finally:
            process.kill()
    assert process.returncode != 0
    assert "Traceback" not in rest
