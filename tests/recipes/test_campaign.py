"""`next_round` and `latml next`, with jobs that reveal rows of a hidden ensemble."""

import re
import warnings
from pathlib import Path

import campaigns
import numpy as np
import pandas as pd
import pytest
import tomli_w
import xarray as xr
from campaigns import hidden_ensemble, measured
from sites import until

import latml
from latml import LatmlError, LatmlWarning, open_ensemble, write_ensemble
from latml.data.readers import Layout, import_files
from latml.recipes import next_round, parse
from latml.report import build, open_results

HIDDEN, PILOT, TARGET = hidden_ensemble(), 60, 0.045
KEY = ["config", "source", "variable"]


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(costs=None, **plan):
    plan = {"error": TARGET, "quantities": ["dear"], "config_cost": 2, "choose": True} | plan
    return {
        "ensemble": "s.zarr",
        "replicas": 200,
        "costs": costs or {"cheap": 1, "dear": 20},
        "plan": {key: value for key, value in plan.items() if value is not None},
    }


def start(hidden=HIDDEN, **plan):
    write_ensemble(hidden.isel(config=slice(PILOT)), "s.zarr")
    return parse(table(**plan))


def deliver(rows, hidden=HIDDEN):
    write_ensemble(measured(hidden, rows), "new.zarr", overwrite=True)
    import_files("new.zarr", "s.zarr", Layout(), append=True)


def to_the_end(recipe, hidden=HIDDEN, **options):
    """Every answer, until the campaign is done."""
    answers = [next_round(recipe, **options)]
    while not answers[-1].done:
        assert len(answers) < 20
        deliver(answers[-1].rows, hidden)
        answers.append(next_round(recipe, **options))
    rows = pd.concat([each.rows for each in answers if len(each.rows)])
    # The lines of one row stand together, so that one job can take them.
    places = rows[rows.source != ""].filter(["round", "stream", "config", "source"])
    assert (places != places.shift()).any(axis=1).sum() == len(places.drop_duplicates())
    assert not rows.drop(columns="round").duplicated().any()
    return answers


def test_cheap_rows_come_first_and_a_late_row_holds_its_round_back():
    recipe = start()
    cheap = next_round(recipe, budget=200)
    assert set(cheap.rows.variable) == {"cheap"}
    assert cheap.rows.config.unique().tolist() == list(range(600, 1100, 10))  # at 4 each
    assert cheap.spent == PILOT * (2 + 2 * 21)
    deliver(cheap.rows)
    being_read = open_ensemble("s.zarr")
    drawn = next_round(recipe, budget=2000)
    written = Path("s.zarr").stat().st_ino
    pd.testing.assert_frame_equal(next_round(recipe).rows, drawn.rows)
    assert Path("s.zarr").stat().st_ino == written
    xr.testing.assert_equal(being_read.cheap, HIDDEN.cheap[:110])

    dear, stored = drawn.rows[drawn.rows.variable == "dear"], open_ensemble("s.zarr").load()
    p = stored.dear_probability
    assert (p[:PILOT] == 1).all() and p[PILOT:].std() > 0 and 0 < p.min() < 1
    asked = (stored.dear_request == 1) & (stored.dear_round == drawn.number)
    assert asked.to_series().loc[lambda x: x].index.tolist() == list(
        zip(dear.config, dear.source, strict=True)
    )

    def dear_mean(ensemble):
        return latml.estimate(ensemble, "dear", replicas=20).dear.values

    deliver(dear[1:])
    pilot_only = stored[["cheap", "dear"]].assign(
        dear_probability=p.where(p.config < 600).drop_attrs()
    )
    np.testing.assert_allclose(
        dear_mean(open_ensemble("s.zarr")), dear_mean(pilot_only.drop_attrs())
    )
    later = next_round(recipe)
    waiting = later.outstanding[later.outstanding.variable == "dear"]
    assert waiting[KEY].values.tolist() == dear[KEY][:1].values.tolist()
    assert later.rows.merge(drawn.rows, on=KEY).empty
    with pytest.raises(LatmlError, match="At most 2%"):
        next_round(recipe, give_up=waiting)
    xr.testing.assert_equal(open_ensemble("s.zarr").dear_probability, p)


def test_a_target_out_of_reach_is_refused_with_the_standing():
    with pytest.raises(
        LatmlError, match=r"out of reach.*or plan for a budget.*has dear = .*\(\d+\)"
    ):
        next_round(start(max_configs=PILOT + 1))


def test_a_campaign_outlives_an_edit_with_xarray():
    recipe = start()
    deliver(next_round(recipe, budget=200).rows[1:])
    before = next_round(recipe)
    assert len(before.outstanding) == 1
    attributes = open_ensemble("s.zarr").attrs
    xr.Dataset({"note": ("config", np.ones(110))}).to_zarr("s.zarr", mode="a", consolidated=False)
    latml.adopt_store("s.zarr")
    assert open_ensemble("s.zarr").attrs == attributes
    after = next_round(recipe)
    pd.testing.assert_frame_equal(after.outstanding, before.outstanding)
    pd.testing.assert_frame_equal(after.standing, before.standing)


def test_what_a_plan_takes_as_free_is_listed_without_a_cost():
    hidden = HIDDEN.rename(cheap="c2pt").assign(pion=HIDDEN.cheap**2)
    write_ensemble(hidden.isel(config=slice(PILOT)), "s.zarr")
    rows = next_round(parse(table({"c2pt": 1, "dear": 20})), budget=200).rows
    assert rows.groupby("variable").cost.agg(["size", "sum"]).T.to_dict("list") == {
        "c2pt": [100, 100],
        "pion": [100, 0],
    }


@pytest.mark.parametrize("stored_ahead", [False, True])
def test_weights_are_asked_for_unless_the_store_has_them_ahead(stored_ahead):
    hidden = HIDDEN.isel(config=slice(200)).assign(w=("config", 1 + np.sin(np.arange(200)) / 10))
    pilot = hidden.isel(config=slice(PILOT))
    write_ensemble(
        pilot.drop_vars("w").merge(hidden.w, join="outer") if stored_ahead else pilot, "s.zarr"
    )
    asked = next_round(parse(table() | {"weights": "w"}), budget=200)
    assert asked.rows.config.unique().tolist() == list(range(600, 1100, 10))
    assert asked.cost == 200
    assert (asked.rows.variable == "w").sum() == (0 if stored_ahead else 50)
    means = (
        latml.estimate(each, "dear", weights="w", replicas=20).dear.values
        for each in (open_ensemble("s.zarr"), pilot)
    )
    np.testing.assert_allclose(*means)


@pytest.mark.slow
@pytest.mark.parametrize("choose", [True, False])
def test_a_campaign_meets_its_target_within_each_weeks_budget(choose):
    recipe = start(choose=choose)
    with warnings.catch_warnings():
        warnings.simplefilter("error", LatmlWarning)  # none about the pilot's labels
        answers = to_the_end(recipe, budget=1200)
        results = latml.recipes.run(recipe)
    assert np.diff([each.spent for each in answers]).max() <= 1200
    value, error, _ = answers[-1].standing.loc["dear"]
    assert 0.7 * TARGET < error <= TARGET and abs(value - 1) < 3 * error
    assert answers[-1].remaining == 0
    stored = open_ensemble("s.zarr")
    assert float(stored.dear[PILOT:].notnull().mean()) < 0.4
    assert results["campaign"].spent.values.tolist() == [each.spent for each in answers]
    assert "campaign" in build(results).figures


@pytest.mark.slow
def test_a_direct_campaign_over_two_chains_spends_its_whole_budget_and_no_more():
    labels = [f"{chain}/{10 * n}" for n in range(450) for chain in "ab"]
    hidden = HIDDEN.assign_coords(config=labels)
    recipe = start(hidden, costs={"cheap": 5, "dear": 1}, error=None, budget=3000)
    answers = to_the_end(recipe, hidden)
    assert "dear" in set(answers[0].rows.variable)
    assert set(answers[0].rows.stream) == {"a", "b"}
    assert 2950 < answers[-1].spent <= 3000


@pytest.mark.slow
def test_a_round_can_be_withdrawn_and_rows_given_up():
    recipe = start()
    first = next_round(recipe)
    with pytest.raises(LatmlError, match="--withdraw"):
        next_round(recipe, budget=100)
    asked = next_round(recipe, configs="0:1595:5", withdraw=True)
    assert asked.number == first.number
    assert asked.rows.config.min() == 5
    asked = next_round(recipe, configs="0:1590:10", withdraw=True)
    deliver(asked.rows[1:-20])  # one solve fails, and the last ten configurations are never made
    with pytest.raises(LatmlError, match="until more measurements arrive"):
        next_round(recipe, withdraw=True)
    next_round(recipe, configs="0:1590:10").save("lists")
    with pytest.raises(LatmlError, match="not outstanding"):
        next_round(recipe, give_up=asked.rows[5:6])
    with pytest.warns(LatmlWarning, match="1 of the 180"):
        after = next_round(recipe, give_up="lists/outstanding.csv")
    assert after.outstanding.empty and "dear" in set(after.rows.variable)


@pytest.mark.slow
def test_a_campaign_under_way_is_continued_and_not_started_afresh():
    place = xr.DataArray(np.arange(900), dims="config")
    labeled = (place < PILOT) | ((place % 5 == 0) & (place < 200))
    write_ensemble(HIDDEN.assign(dear=HIDDEN.dear.where(labeled)).isel(config=slice(260)), "s.zarr")
    asked = next_round(parse(table()))
    first = asked.rows.groupby("variable").config.min()
    assert first["dear"] > 1950 and first.get("cheap", 2600) == 2600
    p = open_ensemble("s.zarr").dear_probability.values
    assert (p[:PILOT] == 1).all() and np.allclose(p[PILOT + 1 : 196], 0.2)


@pytest.mark.slow
def test_import_next_and_submit_follow_each_other_on_slurm_until_the_target_is_met(site):
    write_ensemble(HIDDEN, site.folder / "hidden.zarr")
    write_ensemble(HIDDEN.isel(config=slice(PILOT)), site.folder / "s.zarr")
    (site.folder / "c.toml").write_text(tomli_w.dumps(table(error=0.07)))
    measure = (
        'task=$SLURM_ARRAY_TASK_ID; python "$SCRIPT" hidden.zarr c-next/round-$N.csv '
        "out/$N/$task.zarr $task 2"
    )
    site.env["SCRIPT"], number = campaigns.__file__, 0
    site.latml("next", "c.toml")
    while len(pd.read_csv(site.folder / "c-next/next.csv")):
        site.env["N"] = str(number := number + 1)
        assert number < 10
        jobs = site.sbatch("--array=0-1", "--wrap", measure)
        week = 'latml import "out/$N/*.zarr" -o s.zarr --append && latml next c.toml > said.txt'
        importer = site.sbatch(
            f"--dependency=afterok:{jobs}", "--kill-on-invalid-dep=yes", "--wrap", week
        )
        if number > 1:
            site.latml(
                "submit",
                "c.toml",
                "-o",
                "results",
                "--overwrite",
                "--single-job",
                "--after",
                importer,
            )
        until(lambda: not site.jobs(), 400)
    assert re.search(r"meets the target.*done", (site.folder / "said.txt").read_text(), re.S)
    rows = pd.concat(map(pd.read_csv, site.folder.glob("c-next/round-*.csv")))
    assert not rows.duplicated(KEY).any()
    stored = open_ensemble(site.folder / "s.zarr").isel(config=slice(PILOT, None))
    assert int(stored.dear.count() + stored.cheap.isel(t=0).count()) == len(rows)
    results = open_results(site.folder / "results")
    assert results["campaign"].sizes["week"] == number + 1
    assert float(latml.summary(latml.combine(results.estimate.dear)).error) <= 0.07
