"""Each estimator equals its formula, computed directly."""

import numpy as np
import pytest
import xarray as xr
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from toys import central, error, mean, pairs, small

import latml

pytestmark = pytest.mark.filterwarnings("ignore::latml.LatmlWarning")


def test_p1_and_p2_with_the_papers_regressor_are_equation_1():
    data = small(90, 3)
    x, y = data.c2pt.values, data.c3pt.values[:, :, 0, 1, 0]
    labeled = np.arange(90) % 3 == 0
    train, correct = (
        np.flatnonzero(labeled)[::3],
        np.setdiff1d(np.arange(0, 90, 3), np.arange(0, 90, 9)),
    )
    # Stumps, as deeper trees on few rows have tied splits that rounding decides.
    model = GradientBoostingRegressor(
        n_estimators=20, max_depth=1, min_samples_leaf=5, random_state=0
    )
    options = {"train": train, "model": model}
    est = latml.estimate(
        data,
        {"c3pt": {"t": 1}},
        inputs="c2pt",
        labeled=xr.DataArray(labeled, dims="config"),
        estimators=[latml.P1(**options), latml.P2(**options), latml.Uncorrected(model=model)],
        replicas=2,
    ).c3pt.sel(tau=2, t=1, gamma="A")

    def predictions(taught):
        fitted = model.fit(x[taught].reshape(-1, 4), y[taught].ravel())
        return fitted.predict(x.reshape(-1, 4)).reshape(y.shape)

    f = predictions(train)
    p1 = f[~labeled].mean() + (y - f)[correct].mean()
    assert central(est, "p1") == pytest.approx(p1, rel=1e-9)
    assert central(est, "p2") == pytest.approx(2 / 3 * p1 + y[labeled].mean() / 3, rel=1e-9)
    assert central(est, "uncorrected") == pytest.approx(
        predictions(labeled)[~labeled].mean(), rel=1e-9
    )
    assert est.biased.values.tolist() == [False, False, True]


def test_p2_with_labels_by_source_uses_the_share_of_rows():
    data = pairs(40, sources=4)
    x, y = data.x.values, data.y.values
    p2 = latml.P2(train=list(range(10)), model=LinearRegression())
    est = latml.estimate(data.assign(y=data.y.where(data.source == 0)), estimators=p2, replicas=2)
    f = np.polyval(np.polyfit(x[:10, 0], y[:10, 0], 1), x)
    p1 = f[10:, 1:].mean() + (y - f)[10:, 0].mean()
    assert central(est.y, "p2") == pytest.approx(0.75 * p1 + 0.25 * y[:, 0].mean())


def test_crossfit_is_the_mean_prediction_plus_the_mean_miss():
    data = pairs(40, sources=3)
    data = data.where(np.random.default_rng(1).random((40, 3)) < [1, 0.7, 0.4])
    shown = data.assign(y=data.y.where(data.config % 2 == 0))
    crossfit = latml.CrossFit(folds=2, model=LinearRegression())
    f = xr.full_like(data.y, np.nan)
    for fold, other in ((slice(20), slice(20, 40)), (slice(20, 40), slice(20))):
        x, y = shown.x.values[other], shown.y.values[other]
        f[fold] = np.polyval(np.polyfit(x[y == y], y[y == y], 1), data.x.values[fold])
    est = latml.estimate(shown, estimators=[crossfit, "labeled", "direct"], replicas=2)
    assert central(est.y) == pytest.approx(mean(f) + mean(shown.y - f))
    assert central(est.x) == pytest.approx(mean(data.x))
    assert central(est.x, "labeled") == pytest.approx(mean(data.x[::2]))
    assert central(est.y, "direct") == pytest.approx(mean(shown.y))
    np.testing.assert_allclose(latml.predict(shown, estimator=crossfit).y, f)


def test_ama_and_the_matched_ratio_are_the_textbook_formulas():
    data = small(40, 6, taus=[1, 2])
    sloppy = (0.9 * data.c3pt + 0.01 * data.c2pt.sel(t=0, drop=True)).where(data.source < 4)
    precise = data.c3pt.where(data.source < data.tau)
    shown = data.assign(c3pt=precise, c3pt_sloppy=sloppy)
    est = latml.estimate(shown, estimators=["ama", "matched_ratio"], replicas=2).c3pt
    c2pt = data.c2pt.sel(t=data.tau).drop_vars("t")
    matched = mean(precise) / mean(c2pt.where(data.source < data.tau)) * mean(c2pt)
    xr.testing.assert_allclose(central(est, "ama"), mean(sloppy) + mean(precise - sloppy))
    xr.testing.assert_allclose(central(est, "matched_ratio"), matched)


def test_equation_2_predicts_the_scatter_of_p1():
    # Each column is an ensemble of its own.
    ensembles = xr.concat([pairs(400, seed, r=0.8) for seed in range(300)], "run")
    options = {"targets": "y", "labeled": 0.3, "replicas": 2, "block": 1}
    p1 = latml.P1(train=40, model=LinearRegression(), match="run")
    values = central(latml.estimate(ensembles, estimators=p1, **options).y, "p1")
    found = latml.diagnose(ensembles, estimator=p1, **options).y.mean("run")
    r, s = (float(found.sel(statistic=name)) for name in "rs")
    by_hand = (s**2 * 120 / 280 + 120 / 80 * ((1 - s) ** 2 + 2 * s * (1 - r))) / 120
    assert r == pytest.approx(0.8, abs=0.02)
    assert found.sel(statistic="eq2_variance") == pytest.approx(by_hand, rel=0.05)
    assert values.var() == pytest.approx(by_hand, rel=0.2)


def test_weights_agree_with_pyerrors():
    pe = pytest.importorskip("pyerrors")
    data = pairs(2000)
    data["w"] = 1 + 0.5 * data.x
    shown = data.assign(y=data.y.where(data.config % 2 == 0))
    est = latml.estimate(shown, weights="w", estimators=["labeled", "crossfit"], replicas=2000)
    w = pe.Obs([data.w.values], ["a"], idl=[range(2000)])
    x, y = (
        pe.Obs([data.x.values], ["a"], idl=[range(2000)]),
        pe.Obs([data.y.values[::2]], ["a"], idl=[range(0, 2000, 2)]),
    )
    for peer, ours, name in zip(
        pe.reweight(w, [x, y]), (est.x, est.y), ("crossfit", "labeled"), strict=True
    ):
        peer.gamma_method(S=0)
        assert central(ours, name) == pytest.approx(peer.value)
        assert error(ours, name) == pytest.approx(peer.dvalue, rel=0.06)
    assert abs(central(est.y) - (5 + 0.9 * 0.5)) < 3 * error(est.y) < 3 * error(est.y, "labeled")


def test_derived_is_the_function_of_predictions_plus_its_correction():
    data = pairs(200, sources=2)
    options = {"targets": "y", "labeled": 0.25}
    functions = {
        "row": lambda d: d.x**2 * d.y,
        "pooled": lambda d: d.y.mean("source") ** 2,
        "cheap": lambda d: d.x**3,
    }
    est = latml.estimate(data, derived=functions, replicas=2, **options)
    guessed = data.assign(y=latml.predict(data, **options).y)
    for name, f in functions.items():
        correction = mean((f(data) - f(guessed)).sel(config=slice(1, None, 4)))
        assert central(est[name]) == pytest.approx(mean(f(guessed)) + correction)
        assert central(est[name], "direct") == pytest.approx(mean(f(data)))
        assert central(est[name], "labeled") == pytest.approx(mean(f(data)[1::4]))


def test_derived_cells_take_the_rows_of_their_own_parts():
    data = small(60, taus=[1, 2])
    shown = data.assign(c3pt=data.c3pt.where(data.config % (data.tau + 1) == 0))
    square = {"square": lambda d: (d.c3pt**2).sum("gamma", skipna=False)}
    est = latml.estimate(shown, derived=square, estimators=["direct", "crossfit"], replicas=50)
    xr.testing.assert_allclose(
        central(est.square, "direct"), mean(shown.c3pt**2).squeeze("gamma", drop=True)
    )
    misses = (central(est.square) - mean(data.c3pt**2).squeeze("gamma", drop=True)) / error(
        est.square
    )
    assert abs(misses).max() < 3


def test_an_exactly_linear_target_is_recovered_in_a_nested_design():
    data = pairs(120, sources=4)
    data["z"] = 2 * data.y + 1
    shown = data.assign(
        y=data.y.where(data.source < 2), z=data.z.where((data.source == 0) & (data.config % 2 == 0))
    )
    est = latml.estimate(shown, replicas=50)
    assert (
        "nested design: x (100.0% of rows) → y (50.0% of rows) → z (12.5% of rows)"
        in est.design.item()
    )
    # The sloppy level holds all that the precise one knows, so both have the same error.
    assert abs(central(est.z) - 2 * central(est.y) - 1) < 0.1 * error(est.z)
    assert error(est.z) == pytest.approx(2 * float(error(est.y)), rel=0.05)
