import numpy as np
import pytest
import xarray as xr

import latml
from latml.physics import ThreePoint, TwoPoint, fit_flags
from latml.stats.resampling import Chains, Resampling


@pytest.fixture(scope="module")
def est():
    return latml.estimate(latml.synthetic(1000, 2), replicas=2000, block=1)


def two_states(t, a0, m0, a1, m1):
    return a0 * np.exp(-m0 * t) + a1 * np.exp(-m1 * t)


@pytest.mark.parametrize("svd_cut", [None, 0.03])
def test_fit_agrees_with_lsqfit(est, svd_cut):
    lsqfit, gvar = pytest.importorskip("lsqfit"), pytest.importorskip("gvar")
    priors = {"a0": (1, 1), "m0": (0.5, 0.3), "a1": (0.6, 0.1), "m1": (1.0, 0.05)}
    ours = latml.fit(
        est.c2pt, two_states, windows={"t": [1, 11]}, priors=priors, svd_cut=svd_cut
    ).squeeze()
    data = est.c2pt.sel(t=slice(1, 11)).values[0]
    theirs = lsqfit.nonlinear_fit(
        data=(np.arange(1, 12), gvar.gvar(data[0], np.cov(data[1:].T))),
        fcn=lambda t, p: two_states(t, **p),
        prior={name: gvar.gvar(*prior) for name, prior in priors.items()},
        svdcut=svd_cut or 1e-15,
        tol=1e-12,
    )
    for name, peer in theirs.p.items():
        assert float(ours[name][0]) == pytest.approx(peer.mean, abs=0.01 * peer.sdev)
        assert float(latml.summary(ours[name]).error) == pytest.approx(peer.sdev, rel=0.08)
    assert (float(ours.chi2), int(ours.ndof)) == pytest.approx((theirs.chi2, theirs.dof), rel=1e-4)
    assert float(ours.Q) == pytest.approx(theirs.Q, abs=0.02)


@pytest.mark.parametrize(("configs", "correlated"), [(20, False), (55, True)])
def test_a_poorly_known_covariance_gives_honest_errors(configs, correlated):
    rng, t = np.random.default_rng(0), np.arange(15)
    noise = rng.multivariate_normal(np.zeros(15), 0.8 ** abs(t[:, None] - t), size=(configs, 500))
    result = latml.fit(
        latml.estimate(
            xr.Dataset({"y": (("config", "run", "t"), noise)}, {"t": t}), replicas=300, block=1
        ).y,
        {"model": "constant"},
    )
    found = latml.summary(result.c)
    assert (result.correlated == correlated).all()
    assert float(found.error.mean() / found.value.std()) == pytest.approx(1, abs=0.1)
    assert float((result.Q < 0.1).mean()) == pytest.approx(0.1, abs=0.05)
    assert bool(fit_flags(result.isel(run=int(result.Q.argmax("run")[0])))) != correlated


def noisy(values, dims, coords, size=1e-5):
    """An estimate whose central value is exact."""
    noise = np.random.default_rng(0).normal(size=(201, *values.shape)) * (
        np.arange(201) > 0
    ).reshape(-1, *[1] * values.ndim)
    labels = Resampling(Chains.single(10), 1, 200, 0).labels
    return xr.DataArray(
        values * (1 + size * noise), {"replica": labels, **coords}, ("replica", *dims)
    )


def test_ready_models_recover_periodic_and_oscillating_states():
    t = np.arange(32)

    def wave(energy):
        return np.exp(-energy * t) + np.exp(-energy * (32 - t))

    data = {"p": 0.25 * wave(0.4), "q": 0.49 * wave(0.9) - (-1.0) ** t * 0.04 * wave(1.1)}
    rest = 12 - t
    sink = 0.8 * 0.7 * np.exp(-0.9 * rest) - 0.3 * (-1.0) ** rest * 0.2 * np.exp(-1.1 * rest)
    data["v"] = np.where(t <= 12, 0.5 * np.exp(-0.4 * t) * sink, np.nan)
    models = {
        "p": TwoPoint(period=32),
        "q": TwoPoint(oscillating=1, period=32),
        "v": ThreePoint(source="p", sink="q", tau=12),
    }
    result = latml.fit(
        xr.Dataset({name: noisy(v, "t", {"t": t}) for name, v in data.items()}), models
    )
    truth = {"p_E0": 0.4, "q_E0": 0.9, "q_Eo0": 1.1, "V_nn_0_0": 0.8, "V_no_0_0": 0.3}
    assert {name: abs(float(result[name][0])) for name in truth} == pytest.approx(truth, rel=1e-6)


def test_replicas_that_fail_are_counted(est):
    c2pt = est.c2pt.copy()
    c2pt[0, 5:12, 3] = np.nan
    with pytest.warns(latml.LatmlWarning, match="7 replicas"):
        result = latml.fit(c2pt, TwoPoint(states=2))
    assert result.failed.item() == result.c2pt_E0.isnull().sum() == 7


def test_an_undetermined_parameter_gets_no_error_of_zero(est):
    with pytest.warns(latml.LatmlWarning, match="failed"):
        result = latml.fit(est.c2pt, lambda t, a, b, m: a * b * np.exp(-m * t))
    assert result["a"].isnull().all()


def test_effective_masses_of_exact_correlators():
    t = np.arange(16)
    periodic = xr.DataArray(np.cosh(0.7 * (t - 8)), {"t": t})
    for options in ({}, {"period": 16}):
        np.testing.assert_allclose(
            latml.effective_mass(periodic, form="cosh", **options)[1:-1], 0.7
        )
    gappy = latml.effective_mass(xr.DataArray(np.exp(-0.7 * t), {"t": t}).drop_sel(t=5))
    assert gappy.sel(t=4).isnull() and gappy.sel(t=6) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("no variable 'c5pt'", {"models": {"c5pt": TwoPoint()}}),
        ("holds no measured point", {"windows": {"c2pt": {"t": [40, 50]}}}),
        ("matches none of", {"priors": {"mass": (1, 1)}}),
        ("too few for 4 parameters", {"windows": {"c2pt": {"t": [1, 2]}}}),
    ],
)
def test_bad_options_are_named(est, message, options):
    with pytest.raises(latml.LatmlError, match=message):
        latml.fit(est, **({"models": {"c2pt": TwoPoint(states=2)}} | options))
