import json

import numpy as np
import pytest

from latml import LatmlError
from latml.ising import exact

NAMES = ["m1", "m2", "m3", "m4", "chi", "binder"]


def enumerated(shape, temperature, h):
    sites = np.prod(shape)
    spins = 1 - 2 * ((np.arange(2**sites)[:, None] >> np.arange(sites)) & 1)
    grid = spins.reshape(-1, *shape)
    bonds = sum(grid * np.roll(grid, 1, axis + 1) for axis in range(len(shape)))
    exponent = (bonds.reshape(spins.shape) + h * spins).sum(axis=1) / temperature
    weights = np.exp(exponent - exponent.max())
    return [np.average(spins.mean(axis=1) ** n, weights=weights) for n in (1, 2, 3, 4)]


@pytest.mark.parametrize("shape", [(7,), (3, 3), (5, 3), (3, 4)])
@pytest.mark.parametrize(("temperature", "h"), [(2.2, 0.3), (0.01, -0.001), (9, 0), (0.1, 500)])
def test_equals_a_sum_over_all_spins(shape, temperature, h):
    found = exact(shape, temperature, h)[NAMES[:4]].to_dataarray()
    np.testing.assert_allclose(found, enumerated(shape, temperature, h), atol=1e-12)


def test_equals_the_reference_values(shared):
    for case in json.loads((shared / "ising" / "exact.json").read_text())["cases"]:
        found = exact(case["shape"], case["T"], case["h"])[NAMES].to_dataarray()
        np.testing.assert_allclose(found, [*case["moments"], case["chi"], case["binder"]], 1e-12)


def test_the_largest_square_has_the_known_critical_binder_cumulant():
    # It tends to 0.61069 (Kamieniarz and Blöte, 1993), with corrections of order 1e-3 here.
    assert exact((10, 10), 2.269185).binder == pytest.approx(0.61069, abs=3e-3)


def test_a_long_chain_has_the_magnetisation_of_the_infinite_one():
    s = np.sinh(0.3 / 50)
    assert exact((1000,), 50, 0.3).m1 == pytest.approx(s / np.sqrt(s**2 + np.exp(-4 / 50)))


@pytest.mark.parametrize("shape", [(11, 11), (4, 4, 4), (3, 3, 3, 3), (3, 5000)])
def test_a_large_lattice_is_refused(shape):
    with pytest.raises(LatmlError, match="too large for an exact"):
        exact(shape, 2.0, 0.1)
