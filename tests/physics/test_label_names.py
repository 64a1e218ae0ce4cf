"""Labels that are named like the coordinates of a fit's result."""

import numpy as np
import pytest
import xarray as xr
from spectra import FORM_FACTOR, momentum_transfer

import latml
from latml.physics import Constant, fit_flags, fit_summary
from latml.physics.quality import DESCRIPTIONS, QUALITY
from latml.recipes import parse, run
from latml.report import build

LABELS = [0.0, 0.25, 0.5, 0.75, 1.0]


def estimate(dim, **coords):
    """A dipole of the mass 0.7, the same at six t."""
    noise = np.random.default_rng(0).normal(1, 0.05, (200, 5, 6))
    values = noise / (1 + np.square(LABELS)[:, None] / 0.7**2) ** 2
    data = xr.Dataset({"F": (("config", dim, "t"), values)}, {dim: LABELS, "t": range(6)})
    return latml.estimate(data.assign_coords(coords), replicas=100)


@pytest.mark.parametrize("name", ["Q", *DESCRIPTIONS, "biased", "warnings", "dof"])
def test_a_dimension_keeps_its_name_and_labels(name):
    found, usual = (latml.fit(estimate(dim).F, Constant("c")) for dim in (name, "mom"))
    assert found[name].values.tolist() == LABELS
    np.testing.assert_allclose(found.c, usual.c)
    assert fit_summary(found) == fit_summary(usual).replace("mom =", f"{name} =")


@pytest.mark.parametrize("name", [*(name for name in QUALITY if name != "Q"), "scan"])
def test_the_other_names_of_a_result_are_refused(name):
    with pytest.raises(latml.LatmlError, match=f"uses the name '{name}'"):
        latml.fit(estimate(name).F, Constant("c"), windows={"t": [[0, 5], [1, 5]]})


@pytest.mark.parametrize(("dim", "coords"), [("Q", {}), ("mom", {"Q": ("mom", LABELS)})])
def test_fitted_form_factors_are_fitted_along_their_own_q(dim, coords):
    plateaus = latml.fit(estimate(dim, **coords).F.sel(estimator="direct"), Constant("c"))
    dipole = latml.fit(plateaus.c, lambda Q, mass: 1 / (1 + Q**2 / mass**2) ** 2)
    mass = latml.summary(dipole.mass)
    assert abs(abs(mass.value) - 0.7) < 3 * mass.error < 0.005
    # The label Q = 0 is no poor fit, and a poor fit is still one.
    assert not fit_flags(dipole) and not fit_flags(plateaus)
    assert "Poor fit" in fit_flags(latml.fit(plateaus.c, lambda Q, a, b: a + b * Q))[0]


@pytest.mark.parametrize("name", ["Q", "window", "method"])
def test_a_recipe_takes_momentum_transfer_to_a_form_factor(name, tmp_path):
    latml.write_ensemble(momentum_transfer().rename(mom=name), tmp_path / "data.zarr")
    recipe = {
        "ensemble": str(tmp_path / "data.zarr"),
        "replicas": 200,
        "charges": {"states": 2, "sink": {name: 0}, "window": [1, 12], "skip": [1, 2]},
        "quantities": {"F": "charges.g"},
        "fit": {"models": {"F": f"a + b * {name} + c * {name}**2"}, "at": {name: 1}},
        "final": ["fit.F_at"],
    }
    results = run(parse(recipe))
    for x, truth in ((results["charges"].g, FORM_FACTOR), (results["fit"].F_at, FORM_FACTOR[1])):
        found = latml.summary(x)
        assert (abs(found.value - truth) < 3 * found.error).all() and (found.error < 0.02).all()
    assert results["F"][name].values.tolist() == [0, 1, 3]
    page = build(results)
    assert {"charges", "charges-stability", "fit"} <= set(page.figures)
    assert "poor fit" not in str(page.sections[0])
