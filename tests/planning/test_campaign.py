"""A campaign draws with the probabilities that it records, and plans for its fits as they are."""

import numpy as np
import pytest
import xarray as xr

import latml
from latml.data.orders import Unit
from latml.data.rounds import ASKED
from latml.planning.campaign.drawing import Draw, Tier, tiers_to_follow
from latml.planning.campaign.ledger import Ledger
from latml.planning.campaign.lists import awaited, write_list
from latml.planning.influence import influence
from latml.planning.pilot import Pilot

CHEAP, SLOPPY, PRECISE = Unit("cheap"), Unit("sloppy"), Unit("=precise", "tau", "8")
PRICES = {CHEAP: 1, SLOPPY: 2, PRECISE: 10}


def ledger_of(configs, **coords):
    rows, dims = np.ones((configs, 4)), ("config", "source")
    variables = {
        "cheap": (dims, rows),
        "sloppy": (dims, np.nan * rows),
        "=precise": ((*dims, "tau"), np.full((configs, 4, 2), np.nan)),
    }
    return Ledger(
        xr.Dataset(variables, {"config": range(configs), "tau": [6, 8]} | coords), PRICES, 0
    )


def test_a_tier_drawn_weeks_later_by_another_rule_has_its_overall_probability():
    ledger, configs = ledger_of(2000), np.arange(2000)
    first, second = (
        np.tile(each, (2000, 1)) for each in ([1, 0.6, 0.3, 0.3], [0.5, 0.1, 0.2, 0.9])
    )
    tiers = [Tier([SLOPPY]), Tier([PRECISE])]
    Draw(ledger, tiers, [first, np.nan * second]).make(configs, 1, np.inf, seed=0)
    relearned = Draw(ledger, tiers, [first / 2, second])
    relearned.make(configs, 2, np.inf, seed=0)
    assert not relearned.waiting().any()
    for unit, expected in {SLOPPY: first[0], PRECISE: [0.5, 0.1, 0.2, 0.3]}.items():
        account = ledger.accounts[unit]
        np.testing.assert_allclose(np.nanmean(account.probability, axis=0), expected)
        np.testing.assert_allclose((account.request == ASKED).mean(axis=0), expected, atol=0.035)

    ledger.drawn |= {"sloppy", "=precise"}
    stored = Ledger(ledger.with_record(), PRICES, 0)
    assert awaited(stored).equals(awaited(ledger))
    assert stored.ensemble["=precise_round"].sel(tau=6).isnull().all()


def test_a_budget_is_kept_without_favouring_draws_that_choose_little():
    ledger, chosen, decided = ledger_of(20), 0, 0
    account = ledger.accounts[PRECISE]
    for seed in range(500):
        account.round[:] = account.request[:] = np.nan
        draw = Draw(ledger, [Tier([PRECISE])], [np.full((20, 4), 0.5)])
        assert draw.make(np.arange(20), 1, budget=55, seed=seed) <= 55
        chosen, decided = chosen + np.nansum(account.request), decided + np.nansum(account.round)
    assert chosen / decided == pytest.approx(0.5, abs=0.03)


def test_tiers_keep_their_order_once_a_row_has_been_passed_over():
    def tiers(first, second, share):
        return [Tier([CHEAP]), Tier([first], share), Tier([second], share / 2)]

    ledger, former = ledger_of(10), tiers(SLOPPY, PRECISE, 0.5)
    ledger.state["tiers"] = [tier.to_dict() for tier in former]
    assert tiers_to_follow(tiers(PRECISE, SLOPPY, 0.2), ledger) == tiers(PRECISE, SLOPPY, 0.2)
    Draw(ledger, former[1:2], [np.full((10, 4), 0.5)]).make(np.arange(10), 1, np.inf, 0)
    assert tiers_to_follow(tiers(PRECISE, SLOPPY, 0.2), ledger) == former
    assert tiers_to_follow(tiers(SLOPPY, PRECISE, 0.2), ledger) == tiers(SLOPPY, PRECISE, 0.2)
    direct = tiers_to_follow([Tier([CHEAP, SLOPPY, PRECISE])], ledger)
    assert direct == [Tier([CHEAP]), Tier([SLOPPY]), Tier([PRECISE])]


def test_a_list_names_each_sources_position_and_keeps_text_as_text(tmp_path):
    ledger = ledger_of(1, source_id=(("config", "source"), [["x0", "x4", "x7", "x9"]]))
    Draw(ledger, [Tier([PRECISE])], [np.array([[np.nan, 1, np.nan, np.nan]])]).make([0], 1, 99, 0)
    ledger.order(1, [("", 5)], 1, [CHEAP])
    write_list(awaited(ledger), tmp_path / "list.csv")
    lines = ["config,source,variable,tau,round", "0,x4,'=precise,8,1", "5,0,cheap,,1"]
    assert (tmp_path / "list.csv").read_text().splitlines() == lines


@pytest.mark.parametrize("chances", [[0.25] * 4, [0.1] * 4, [0.6] * 4, [1, 0.6, 0.3, 0.05]])
def test_each_configuration_gets_its_share_of_rows(chances):
    ledger, configs = ledger_of(1000), np.arange(1000)
    Draw(ledger, [Tier([SLOPPY])], [np.tile(chances, (1000, 1))]).make(configs, 1, np.inf, seed=0)
    asked = ledger.accounts[SLOPPY].request == ASKED
    assert np.abs(asked.sum(axis=1) - sum(chances)).max() < 1
    np.testing.assert_allclose(asked.mean(axis=0), chances, atol=0.05)


def under_way(labels):
    """`y` of mean 1 on every row at t = 0, and on `labels` of 600 drawn configurations at t ≥ 1."""
    rng = np.random.default_rng(0)
    y = 1 + rng.normal(size=(600, 1)) * np.linspace(0.1, 0.2, 8) + 0.1 * rng.normal(size=(600, 8))
    p = np.where(np.arange(8) == 0, 1, np.full((600, 1), labels / 600))
    y[rng.random((600, 1)) >= p] = np.nan
    dims = ("config", "t")
    return xr.Dataset({"y": (dims, y), "y_probability": (dims, p)}, {"t": range(8)})


def test_a_campaign_is_planned_for_the_weights_that_its_fit_has():
    data = under_way(150)
    data = data.assign(x=data.y.sel(t=0, drop=True))
    est = latml.estimate(data, "y", inputs="x").sel(estimator=["crossfit"])

    def level(means):
        return latml.fit(means.y, latml.physics.Constant("c")).c

    found = influence(Pilot.of(data), level, 0, so_far=est)
    weights = np.linalg.solve(np.cov(est.y.values[0, 1:].T), np.ones(8))
    slopes = found.slopes[found.needed, 0]
    np.testing.assert_allclose(slopes / slopes.sum(), weights / weights.sum(), atol=0.01)
    assert found.values == pytest.approx(level(est).values[0, 0], abs=1e-4)
    for other in (latml.estimate(data, replicas=20), est[["y"]], est.isel(t=slice(None, None, -1))):
        with pytest.raises(latml.LatmlError, match="all the pilot's cells by one estimator"):
            influence(Pilot.of(data), level, 0, so_far=other)


@pytest.mark.parametrize(("labels", "correlated"), [(32, False), (300, True)])
def test_a_planned_fit_is_correlated_only_if_the_labels_allow_it(labels, correlated):
    data, seen = under_way(labels), set()
    data = data.assign(x=data.y.sel(t=0, drop=True), z=data.y**2, z_probability=data.y_probability)

    def level(means):
        both = xr.concat([means.y, means.z - 0.03], "t").assign_coords(t=range(16))
        result = latml.fit(both, latml.physics.Constant("c"))
        seen.add(result.correlated.item())
        return result.c

    influence(Pilot.of(data), level, 0)
    assert seen == {correlated}
