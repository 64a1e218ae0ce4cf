import warnings

import numpy as np
import pytest
import xarray as xr

import latml
from latml.recipes import context, parse, run
from latml.report import Flag, Verdict, build, flags, verdicts
from latml.report.sections import items

SMALL = {"times": 7, "taus": (4, 6), "gammas": ["A"]}


@pytest.fixture
def analysed(monkeypatch):
    def analysed(ensemble, **recipe):
        monkeypatch.setattr(context, "example", lambda: ensemble)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", latml.LatmlWarning)
            return run(parse({"ensemble": "example", "replicas": 200, **recipe}))

    return analysed


def said(results):
    return [item for item in items(results, verdicts.verdicts) if isinstance(item, Verdict)]


def flagged(results):
    return "\n".join(str(item) for item in items(results, flags.flags) if isinstance(item, Flag))


def pair(correlation, size=600):
    x, noise = np.random.default_rng(0).normal(size=(2, size))
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    return xr.Dataset({"x": ("config", x), "y": ("config", y + 5)})


def test_a_gain_is_quoted_at_its_true_size(analysed):
    results = analysed(pair(0.9, 3000), targets="y", labeled=0.2, replicas=500)
    (verdict,) = said(results)
    quoted = float(verdict.text.split("factor ")[1].split()[0])
    assert quoted == pytest.approx(1 / (1 - 0.9**2 * 0.8), rel=0.2)
    assert verdict.tone == "good"
    assert not flagged(results)


def test_no_gain_is_claimed_from_noise(analysed):
    (verdict,) = said(analysed(pair(0), targets="y", labeled=0.2))
    assert "gained nothing" in verdict.text


def test_learning_is_not_credited_with_the_work_of_a_sloppy_solve(analysed):
    (verdict,) = said(analysed(pair(0.99).rename(x="y_sloppy"), targets="y", labeled=0.2))
    assert "gained nothing beyond chance over ama" in verdict.text


def test_a_gain_that_cancels_in_the_ratio_is_not_claimed(analysed):
    full = latml.synthetic(400, 2, correlation=0.97, **SMALL)
    (verdict,) = said(analysed(full, targets="c3pt", labeled=0.3))
    assert verdict.subject.startswith("ratio")
    assert "gained nothing" in verdict.text


def test_a_better_plain_estimator_is_recommended(analysed):
    chosen = {"p1": {"train": 110, "model": "linear"}}
    (verdict,) = said(analysed(pair(0.1), targets="y", labeled=0.2, estimators=chosen, replicas=40))
    assert verdict.tone == "bad"
    assert "labeled is more precise" in verdict.text


@pytest.mark.parametrize("outliers", [[17], [17, 30, 44, 90]])
def test_dominant_configurations_are_named(analysed, outliers):
    full = latml.synthetic(200, 2, **SMALL)
    full.c2pt[outliers, :, 5] *= 8
    text = flagged(analysed(full))
    assert "dominate the error of c2pt" in text and "of c3pt" not in text
    assert all(f"{config} (" in text for config in outliers)


def test_unrepresentative_labels_are_flagged_even_if_trusted(analysed):
    data = pair(0.9)
    data["y"] = data.y.where(data.x > 0)
    assert "not representative" in flagged(analysed(data, trust_labels=True))


def test_short_chains_and_poor_fits_are_flagged(analysed):
    assert "τ_int" in flagged(analysed(latml.synthetic(300, None, tau_int=8, **SMALL)))
    one_state = {"models": {"c2pt": {"model": "two_point"}}}
    assert "Poor fit" in flagged(analysed(latml.synthetic(300, 2, **SMALL), fit=one_state))


def gappy():
    full = latml.synthetic(120, 2, streams=2, **SMALL)
    place = xr.DataArray(np.arange(120), dims="config")
    return full.assign(c3pt=full.c3pt.where(place % 2 == (full.tau == 4)))


def complex_with_momenta():
    full = latml.synthetic(60, 2, **SMALL)
    return xr.concat([full, full * 2], "mom").assign(c3pt=lambda d: 1j * d.c3pt) * 1e-30


ODD = {
    "disjoint labels": (gappy, {"costs": {"c2pt": 1, "c3pt": 2}}),
    "complex, unlabeled momenta": (
        complex_with_momenta,
        {
            "targets": "c3pt",
            "labeled": {"sources": [0]},
            "effective_mass": {},
            "ratio": {"part": "imag"},
        },
    ),
    "constant": (
        lambda: pair(0, 40).assign(y=lambda d: 0 * d.y + 1),
        {"targets": "y", "labeled": 0.5},
    ),
    "only biased": (
        lambda: pair(0.9, 40),
        {"targets": "y", "labeled": 0.5, "estimators": "uncorrected", "baselines": False},
    ),
    "three configurations": (lambda: pair(0, 3), {}),
    "weights and derived": (
        lambda: pair(0.9, 80).assign(w=lambda d: 1 + 0.1 * d.x),
        {"targets": "y", "labeled": 0.5, "weights": "w", "derived": {"m": "x**2 * y"}},
    ),
}


@pytest.mark.parametrize("name", ODD)
def test_any_ensemble_gets_a_report(analysed, name):
    ensemble, recipe = ODD[name]
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        page = build(analysed(ensemble(), replicas=10, **recipe))
    assert isinstance(page.sections[0].items[0], Verdict)
    assert "nan" not in str(page.sections[0].items[0].value)


def test_verdicts_name_poor_fits_and_constants(analysed):
    data = latml.synthetic(200, 2, noise=0.01, **SMALL)
    results = analysed(
        data.assign(c3pt=data.c3pt.where(data.config % 3 == 0)),
        charges={"method": "plateau", "skip": 1},
        constants={"Z": [0.9, 0.1]},
        quantities={"renormalised": "Z * charges.g"},
        costs={"c2pt": 1, "c3pt": 1},
    )
    bare, renormalised = said(results)
    assert bare.text.startswith("The fit is poor") and "costs" in bare.text and bare.tone == "bad"
    assert "constant's" in renormalised.text and "costs" not in renormalised.text
