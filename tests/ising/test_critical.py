import numpy as np
import pytest
import xarray as xr
from scipy.optimize import brentq, minimize_scalar

import latml
from latml import LatmlError
from latml.ising import crossing, exact, observables, peak, simulate


def noisy(curve, error, seed):
    """An estimate whose central value scatters about `curve` as its replicas do about it."""
    noise = error * np.random.default_rng(seed).normal(size=(201, curve.size))
    noise[1:] += noise[0]
    return xr.DataArray(noise, {"replica": np.arange(201)}, ("replica", "temperature")) + curve


def pull(found, truth):
    numbers = latml.summary(found)
    return float((numbers.value - truth) / numbers.error)


@pytest.mark.parametrize(("shape", "h"), [((4, 4), 0.2), ((6, 6), 0.05)])
@pytest.mark.parametrize(("step", "error"), [(0.25, 1e-6), (0.1, 1e-3), (0.03, 1e-3)])
def test_the_error_of_a_peak_covers_noise_and_interpolation(shape, h, step, error):
    truth = minimize_scalar(lambda T: -float(exact(shape, T, h).chi), bounds=(2, 3.5)).x
    curve = exact(shape, np.arange(4, 1.5, -step), h).chi
    pulls = [pull(peak(noisy(curve, error, seed)), truth) for seed in range(20)]
    assert np.sqrt(np.mean(np.square(pulls))) < 1.4
    assert latml.summary(peak(noisy(curve, error, 0))).error < 0.03


def test_simulated_binder_curves_cross_where_the_exact_ones_do():
    shapes, scan = [(4, 4), (6, 6)], np.linspace(1.9, 2.5, 7)
    truth = brentq(lambda T: np.subtract(*(exact(s, T).binder.item() for s in shapes)), 2, 2.4)
    curves = [observables(simulate(shape, scan, updates=400_000)).binder for shape in shapes]
    for pair in (curves, curves[::-1]):
        found = latml.combine(crossing(*pair))
        assert abs(pull(found, truth)) < 4
        assert latml.summary(found).error < 0.02


def test_what_lies_outside_the_scan_is_not_found():
    scan = np.linspace(3.2, 4, 6)
    small, large = (exact(shape, scan, 0.2) for shape in ((4, 4), (3, 3)))
    with pytest.raises(LatmlError, match="no peak"):
        peak(noisy(small.chi, 1e-5, 0))
    with pytest.raises(LatmlError, match="do not cross"):
        crossing(noisy(small.binder, 1e-5, 0), noisy(large.binder, 1e-5, 1))
    with pytest.raises(LatmlError, match="5 or more temperatures"):
        peak(noisy(small.chi[:3], 1e-5, 0))
