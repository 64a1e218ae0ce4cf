import dask
import numpy as np
import pytest
import xarray as xr
from dask.callbacks import Callback

import latml
from latml import LatmlError
from latml.ising import observables, sampling, simulate
from latml.stats.autocorrelation import tau_int

STUDY = {"shape": (4, 4), "temperature": [2.0, 3.0], "h": 0.2, "updates": 60_000}


def test_the_result_is_an_ordinary_ensemble(tmp_path):
    ensemble = simulate(**STUDY, chains=3)
    assert len(set(ensemble.stream.values)) == 3
    assert (abs(ensemble.updates / 60_000 - 1.02) <= 0.02).all()
    latml.write_ensemble(ensemble, tmp_path / "scan.zarr")
    stored = latml.open_ensemble(tmp_path / "scan.zarr")
    xr.testing.assert_allclose(observables(stored, "cluster"), observables(ensemble, "cluster"))
    means = latml.summary(latml.estimate(ensemble).G2).value.squeeze("estimator")
    np.testing.assert_allclose(means, ensemble.G2.mean("config"))


def test_chains_depend_on_their_own_seed_and_temperature_only():
    scan = simulate(**STUDY).G2
    alone = simulate(**STUDY | {"temperature": 3.0}, two_worms=True).G2
    assert alone.dims == ("config",)
    assert alone.mean() == pytest.approx(scan.sel(temperature=3.0).mean().item(), rel=1e-12)
    assert len(np.unique(alone.groupby("stream").mean())) == 4
    assert (simulate(**STUDY, seed=1).G2.mean("config") != scan.mean("config")).all()


def test_the_split_into_tasks_and_graphs_changes_nothing_and_bounds_each_graph(monkeypatch):
    whole = simulate(**STUDY, two_worms=True)
    monkeypatch.setattr(sampling, "TASK_SIZE", 16 * 100)
    monkeypatch.setattr(sampling, "TASKS_IN_A_ROW", 3)
    sizes = []
    with Callback(start=lambda graph: sizes.append(len(graph))):
        xr.testing.assert_identical(simulate(**STUDY, two_worms=True), whole)
    assert max(sizes) == 2 * 4 * 3 + 1


def test_an_interrupted_run_continues_from_its_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "TASK_SIZE", 16 * 1000)
    advance, calls, limit = sampling.advance, [], [np.inf]

    def counted(*arguments):
        if len(calls) >= limit[0]:
            raise KeyboardInterrupt
        calls.append(1)
        return advance(*arguments)

    monkeypatch.setattr(sampling, "advance", counted)
    with dask.config.set(scheduler="sync"):
        whole, needed = simulate(**STUDY), len(calls)
        limit[0] = 2 * needed - 10
        with pytest.raises(KeyboardInterrupt):
            simulate(**STUDY, checkpoint=tmp_path)
        limit[0] = np.inf
        xr.testing.assert_identical(simulate(**STUDY, checkpoint=tmp_path), whole)
        assert len(calls) == 2 * needed
        for change in ({"h": 0.3}, {"seed": 1}, {"updates": 70_000}, {"shape": (3, 4)}):
            other = STUDY | change
            xr.testing.assert_identical(simulate(**other, checkpoint=tmp_path), simulate(**other))


@pytest.mark.slow
def test_a_cluster_gives_the_same_blocks(tmp_path):
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        remote = simulate(**STUDY, checkpoint=tmp_path)
    xr.testing.assert_identical(remote, simulate(**STUDY))


def test_a_slow_lattice_is_warm_and_its_blocks_are_independent():
    ensemble = simulate((24, 24), 2.269, updates=150_000, chains=8)
    assert ensemble.warm_up > 20 * ensemble.tau_int
    assert tau_int(ensemble.dimers.values[:, None]) < 0.9
    first = ensemble.dimers.where(ensemble.number == 0, drop=True)
    assert abs(first.mean() - ensemble.dimers.mean()) < 4 * ensemble.dimers.std() / np.sqrt(8)


@pytest.mark.parametrize(
    ("shape", "temperature", "updates"),
    [((4, 4), 2.5, 1), ((4, 4), 2.5, 2000), ((32, 32), 2.269, 3000), ((24, 24), 6.0, 20_000)],
)
def test_a_short_run_is_refused_with_a_length_that_works(shape, temperature, updates):
    with pytest.raises(LatmlError, match="too short for an honest error") as refusal:
        simulate(shape, temperature, 0.0, updates=updates)
    advised = int(str(refusal.value).split("ask for ")[1].split()[0].replace(",", ""))
    assert simulate(shape, temperature, 0.0, updates=advised).updates >= advised


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(({"temperature": T}, "positive") for T in (0, -1, [2, np.nan], np.inf)),
        *(({"temperature": T}, "list of numbers") for T in ([], "warm", None, [[2.0]])),
        ({"temperature": [2, 2]}, "twice"),
        ({"shape": (4, 2)}, "at least 3"),
        *(({"shape": shape}, "whole sides") for shape in (4, (), (4.5, 4), "4y4")),
        ({"shape": (1000, 1000, 1000)}, "too large"),
        *(({"h": h}, "one finite number") for h in (np.nan, [0.1, 0.2], "0.2")),
        *(({"updates": n}, "updates is .* whole number") for n in (0, 1.5, np.nan, np.inf, "many")),
        ({"seed": -1}, "seed is .* whole number"),
        ({"chains": 0}, "chains is .* whole number"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(LatmlError, match=message):
        simulate(**STUDY | change)
