import numpy as np
import pytest
import xarray as xr
from toys import pairs, small

import latml


@pytest.fixture(scope="module")
def est():
    return latml.estimate(pairs(300), "y", labeled=0.3, replicas=2000, block=1)


def test_errors_of_plain_means_are_the_standard_errors(est):
    expected = float(pairs(300).y.std(ddof=1)) / np.sqrt(300)
    assert latml.summary(est.y).error.sel(estimator="direct") == pytest.approx(expected, rel=0.05)
    both = latml.summary(est)
    assert both.y.dims == ("statistic", "estimator") and "replica" not in both.dims


def test_complex_data_has_an_error_for_each_part(est):
    found = latml.summary(est.x + 3j * est.y).error
    np.testing.assert_allclose(found.real, latml.summary(est.x).error)
    np.testing.assert_allclose(found.imag, 3 * latml.summary(est.y).error)


def test_failed_replicas_are_never_skipped_in_silence(est):
    for count, finite in ((3, True), (100, False)):
        broken = est.y.copy()
        broken[:, 1 : 1 + count] = np.nan
        with pytest.warns(latml.LatmlWarning, match=f"{count} of 2000 replicas"):
            assert np.isfinite(latml.summary(broken).error).all() == finite


def test_estimates_that_share_no_replicas_do_not_mix(est):
    other = latml.estimate(pairs(200), "y", labeled=0.3, replicas=2000)
    with pytest.raises(latml.LatmlError, match="independent"):
        latml.summary(est.y / other.y)


def test_estimates_that_share_no_estimator_do_not_mix(est):
    with pytest.raises(latml.LatmlError, match="none in common"):
        latml.summary(est.y.sel(estimator=["direct"]) / est.y.sel(estimator=["labeled"]))


def test_combine_is_the_best_mix_found_by_brute_force(est):
    x = est.y - 0.6 * est.x
    crossfit, labeled = (x.sel(estimator=name).values for name in ("crossfit", "labeled"))
    mixes = [share * crossfit + (1 - share) * labeled for share in np.linspace(0, 1, 1001)]
    best = min(mixes, key=lambda mix: mix[1:].std())
    np.testing.assert_allclose(latml.combine(x), best, atol=1e-3)
    assert "estimator" not in latml.combine(x).dims


def test_combine_refuses_what_is_biased_or_ambiguous():
    est = latml.estimate(
        small(), "c3pt", labeled=0.5, estimators=["labeled", "p2", "uncorrected"], replicas=4
    )
    with pytest.raises(latml.LatmlError, match="biased"):
        latml.combine(est.c3pt, ["labeled", "uncorrected"])
    with pytest.raises(latml.LatmlError, match="name the ones to mix"):
        latml.combine(est.c3pt)


def test_independent_errors_add_in_quadrature(est):
    def error(x):
        return float(latml.summary(x.sel(estimator="direct") if "estimator" in x.dims else x).error)

    # The same shape and seed give the same replica weights, which must not correlate the two.
    twin = latml.estimate(pairs(300) * 2, "y", labeled=0.3, replicas=2000, block=1).y
    other, z = latml.independent(twin, like=est), latml.independent((0.9, 0.01), like=est)
    assert error(est.y + other) == pytest.approx(np.hypot(error(est.y), error(twin)), rel=0.04)
    value = float(est.y.sel(estimator="direct", replica=0))
    assert error(z * est.y) == pytest.approx(np.hypot(0.9 * error(est.y), 0.01 * value), rel=0.04)
    assert error(z - latml.independent((0.9, 0.01), like=est)) == 0


def test_a_continuum_extrapolation_has_the_textbook_error():
    spacings, ensembles = (
        np.array([1.0, 2.0, 3.0]),
        [latml.estimate(pairs(400, seed), replicas=2000) for seed in range(3)],
    )
    points = [latml.independent(each.y, like=ensembles[0]) for each in ensembles]
    joined = xr.concat(
        points, xr.DataArray(spacings, dims="a"), coords="minimal", compat="override"
    )
    found = latml.summary(latml.fit(joined, lambda a, limit, slope: limit + slope * a)["limit"])
    design = np.column_stack([np.ones(3), spacings]) / latml.summary(joined).error.values
    assert found.error.item() == pytest.approx(
        np.sqrt(np.linalg.inv(design.T @ design)[0, 0]), rel=0.05
    )
