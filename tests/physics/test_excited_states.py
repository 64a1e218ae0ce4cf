import numpy as np
import pytest
from spectra import CHARGE, FORM_FACTOR, SPECTRA, momentum_transfer

import latml
from latml.physics import charge_curve, fit_summary

pytestmark = pytest.mark.filterwarnings("ignore:The fit is far from linear")


@pytest.fixture(scope="module")
def est():
    return SPECTRA["three"].estimate(0)


@pytest.fixture(scope="module")
def default(est):
    return latml.charges(est)


def pull(x, truth):
    found = latml.summary(x)
    return ((found.value - truth) / found.error).values


def test_the_default_covers_the_truth_that_two_states_miss(est, default):
    assert abs(pull(latml.charges(est, states=2).g, CHARGE)) > 4
    assert abs(pull(default.g, CHARGE)) < 2 and latml.summary(default.g).error < 0.1
    assert default.scan_states.values.tolist() == [5, 6] and default.g.dims == est.c2pt.dims[:2]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["two", "n_pi", "coarse", "other_sink"])
def test_the_defaults_pulls(name):
    """The bounds of benchmarks/excited_states.py, widened by two errors of a mean of 12."""
    spectrum = SPECTRA[name]
    pulls = np.array([spectrum.pulls(spectrum.estimate(seed)) for seed in range(12)])[:, :3]
    assert (abs(pulls.mean(axis=0)) < 0.9 + 0.4).all()
    assert (np.sqrt(np.mean(pulls**2, axis=0)) < 1.35 + 0.3).all()


@pytest.mark.parametrize("name", ["small_charge", "large_transitions"])
def test_excited_states_may_be_larger_than_the_charge_suggests(name):
    spectrum = SPECTRA[name]
    result = latml.charges(spectrum.estimate(0))
    assert result.Q > 0.01
    assert abs(pull(result.g, spectrum.charge)) < 2.5 and abs(pull(result.M0, spectrum.mass)) < 2.5


def test_signs_and_units_of_the_correlators_only_scale_the_charge(est, default):
    scaled = latml.charges(est.assign(c2pt=-1e-12 * est.c2pt, c3pt=5e-12 * est.c3pt))
    np.testing.assert_allclose(scaled.g[0, 0], -5 * default.g[0, 0], rtol=1e-3)
    errors = [latml.summary(x.g).error.item() for x in (scaled, default)]
    assert errors[0] == pytest.approx(5 * errors[1], rel=0.15)


def test_the_curve_of_the_reported_parameters_describes_the_data(est, default):
    ratio = latml.ratio(est).sel(tau=10, t=slice(1, 9))
    curve = charge_curve(default, [10], range(1, 10)).sel(tau=10)
    assert (abs(curve - ratio).isel(replica=0) < 3 * latml.summary(ratio).error).all()
    np.testing.assert_allclose(charge_curve(default, [2000], [1000])[0, 0], default.g[0, 0])


def test_each_variable_has_priors_and_a_model_error_of_its_own(est):
    both = est.assign(other=est.c3pt)
    first, second = (latml.charges(both, states=[3, 4], three_point=v).g for v in ("c3pt", "other"))
    parts = [latml.budget(x).sel(origin=["priors", "model"]) for x in (first, first - second)]
    np.testing.assert_allclose(parts[1], np.sqrt(2) * parts[0], rtol=0.25)


def test_each_gamma_has_priors_of_its_own(est):
    """Shared priors would cancel in a difference of two charges, and hide most of its error."""
    g = latml.charges(est.assign(c3pt=est.c3pt.expand_dims(gamma=["A", "T"])), states=4).g
    assert (g.sel(gamma="A") - g.sel(gamma="T")).std() > 0.3 * g.std()


def test_a_scan_of_charges_holds_the_single_fits(est):
    scan = latml.charges(est, states=2, window=[(3, 15), (4, 15)], skip=[3, 4], gap=(0.3, 0.7))
    single = latml.charges(est, states=2, window=(4, 15), skip=3, gap=(0.3, 0.7))
    each = scan.isel(scan=2)
    assert single.window.item().startswith(each.scan_window.item())
    for name in ("g", "g01", "M1"):
        np.testing.assert_allclose(each[f"scan_{name}"][0, 0], single[name][0, 0], rtol=1e-3)
    assert "systematic" in fit_summary(scan) and fit_summary(scan).count("skip 4") == 2


def test_cp_phase_allows_for_excited_states_unless_given_a_plateau():
    est = SPECTRA["precise"].estimate(1)
    assert abs(pull(latml.cp_phase(est).alpha, -0.06)) < 2
    assert abs(pull(latml.cp_phase(est, window=(6, 12)).alpha, -0.06)) > 5
    scan = latml.cp_phase(est, window=[(1, 15), (3, 15)], states=4)
    assert scan.sizes["scan"] == 2 and abs(pull(scan.alpha, -0.06)) < 2


@pytest.fixture(scope="module")
def transfer():
    return latml.estimate(momentum_transfer(), block=1)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, marks=pytest.mark.slow),
        {"states": 2},
        {"states": 2, "method": "sequential"},
    ],
)
def test_charges_with_momentum_transfer(transfer, options):
    result = latml.charges(transfer, sink={"mom": 0}, **options)
    assert (abs(pull(result.g, FORM_FACTOR)) < 3).all()
    assert (latml.summary(result.g).error < 0.05).all()
    if options:
        assert (abs(pull(result.g10, [0.1, 0.15, 0.2])) < 3).all()
        assert (abs(pull(result.M0_sink, 0.5)) < 3).all()
    ratio = latml.ratio(transfer, sink={"mom": 0})
    assert abs(charge_curve(result, [8], range(1, 8)) - ratio).isel(replica=0).max() < 0.005


def test_the_ratio_with_momentum_transfer_is_the_usual_one(transfer):
    named = transfer.assign(rest=transfer.c2pt.sel(mom=0, drop=True))
    source, sink = (transfer.c2pt.sel(mom=mom).values[0].T for mom in (3, 0))
    root = np.sqrt(source[7] * sink[3] * sink[10] / (sink[7] * source[3] * source[10]))
    point = {"mom": 3, "tau": 10, "t": 3}
    expected = transfer.c3pt.sel(point).values[0] / sink[10] * root
    np.testing.assert_allclose(latml.ratio(named, sink="rest").sel(point)[0], expected)


@pytest.mark.parametrize("function", [latml.ratio, latml.charges])
def test_momentum_transfer_without_a_sink_is_refused(transfer, function):
    with pytest.raises(latml.LatmlError, match=r"direct mom=1, direct mom=3.*sink="):
        function(transfer)


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("at least 2", {"states": 1}),
        ("leaves no point", {"skip": [1, 9]}),
        ("limit is 9", {"states": 12}),
        ("need a prior on the gaps", {"gap": False}),
        ("no meaning for the method", {"states": 2, "method": "plateau"}),
        ("takes one skip", {"skip": [1, 2], "method": "summation"}),
        ("sink selects along 'mom'", {"sink": {"mom": 0}}),
        ("no variable 'rest'", {"sink": "rest"}),
    ],
)
def test_bad_options_are_named(est, message, options):
    with pytest.raises(latml.LatmlError, match=message):
        latml.charges(est, **options)
