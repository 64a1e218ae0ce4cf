import numpy as np
import pytest
import xarray as xr

import latml
from latml.data.worked_cases import axial_ensembles, vector_ensemble
from latml.recipes import load, run
from latml.report import Figure, Table, build

pytestmark = pytest.mark.slow


def drawn(ax):
    """The x of the filled points and of the open ones."""
    found = {False: set(), True: set()}
    for line in (each.lines[0] for each in ax.containers):
        found[line.get_markerfacecolor() == "white"] |= set(line.get_xdata().tolist())
    return found[False], found[True]


def test_excluded_points_are_open_and_a_scan_has_its_stability_plot(analysed):
    model = {"c2pt": {"model": "two_point", "states": 2}}
    results = analysed(
        latml.synthetic(300, 2, gammas=["A"], taus=(4, 6, 8)),
        replicas=50,
        charges={"states": 2, "taus": [6, 8], "skip": 2, "window": [[1, 8], [2, 8]]},
        fit={"models": model, "windows": {"c2pt": {"t": [2, 9]}}},
    )
    page = build(results)
    figures = page.figures
    assert drawn(figures["charges"].axes[0]) == ({-2, -1, 0, 1, 2}, {-3, -2, -1, 0, 1, 2, 3})
    assert drawn(figures["charges-mass"].axes[0])[0] == set(range(1, 8))
    assert drawn(figures["fit"].axes[0])[0] == set(range(2, 9))
    stability = figures["charges-stability"].axes[0]
    assert set.union(*drawn(stability)) == set(results["charges"].scan_g[0, 0].values.ravel())
    assert [each.get_text() for each in stability.get_yticklabels()] == [
        "c2pt: t = 1..8",
        "c2pt: t = 2..8",
    ]
    text = " ".join(str(item) for section in page.sections for item in section.items)
    assert "paper" not in text


def section(page, title):
    return next(each.items for each in page.sections if each.title == title)


def test_five_ensembles_show_how_the_result_and_its_budget_came_about(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, ensemble in axial_ensembles(100).items():
        latml.write_ensemble(ensemble, f"{name}.zarr")
    results = run(load("axial-charge", replicas=60))
    page, g = build(results), latml.summary(results["extrapolation"].g_A_at)
    final, each = (item for item in section(page, "Results") if isinstance(item, Table))
    ((name, value, *_),) = final.rows
    assert name == "g_A at the physical point" and value.count("(") == 2
    assert float(value.partition("(")[0]) == pytest.approx(g.value.item(), abs=1e-3)
    assert len(each.rows) == 5 and "good" not in final.tones
    (budget,) = section(page, "Error budget")
    parts = {origin: float(text.split()[0]) for origin, text in budget.rows}
    assert {"Z_A12", "statistics, a06m220"} < set(parts)
    assert parts.pop("total") == pytest.approx(g.error.item(), rel=0.05)
    assert np.linalg.norm(list(parts.values())) == pytest.approx(g.error.item(), rel=0.1)
    against_a = next(ax for ax in page.figures["extrapolation"].axes if ax.get_xlabel() == "a")
    assert against_a.lines[0].get_xydata()[0] == pytest.approx([0, g.value.item()])
    assert drawn(against_a) == ({0.06, 0.09, 0.12}, set())
    assert "a09m130-charges" in page.figures and str(tmp_path) not in page.html()


def matrix():
    t, overlaps = np.arange(7), np.array([[1.0, 0.5], [0.4, -0.9]])
    c = np.einsum("in,jn,nt->ijt", overlaps, overlaps, np.exp(-np.outer([0.3, 0.8], t)))
    noise = np.random.default_rng(0).normal(1, 1e-3, (80, *c.shape))
    return xr.Dataset({"c2pt": (("config", "i", "j", "t"), c * noise)}, {"t": t})


def toy():
    return latml.synthetic(120, 2, times=9, taus=(4, 6), gammas=["A", "V"])


TWO_STATES = {"model": "two_point", "states": 2}
KINDS = {
    "matrices": (
        matrix,
        {"gevp": {"t0": 1}, "fit": {"models": {"c2pt": TWO_STATES | {"matrix": ["i", "j"]}}}},
        {"gevp", "fit"},
    ),
    "three points at each tau": (
        toy,
        {
            "fit": {
                "models": {
                    "c2pt": TWO_STATES,
                    "c3pt": {"model": "three_point", "source": "c2pt", "sink": "c2pt"},
                }
            }
        },
        {"fit"},
    ),
    "an expression for each gamma": (
        toy,
        {
            "ratio": {},
            "fit": {
                "models": {"ratio": "g + b * exp(-0.4 * t) + b * exp(-0.4 * (tau - t))"},
                "windows": {"ratio": {"t": [1, 3]}},
                "at": {"t": 10, "tau": 20},
            },
        },
        {"ratio", "fit"},
    ),
    "a scanned plateau of the mass": (
        toy,
        {
            "effective_mass": {},
            "fit": {
                "models": {"effective_mass": {"model": "constant"}},
                "windows": {"effective_mass": {"t": [[4, 7], [5, 7]]}},
            },
        },
        {"effective_mass", "fit", "fit-stability"},
    ),
    "summation, and an expression of t": (
        toy,
        {
            "targets": "c3pt",
            "labeled": 0.5,
            "charges": {"method": "summation"},
            "quantities": {"c": "c2pt * 2"},
        },
        {"charges", "c"},
    ),
    "phases": (latml.example, {"cp_phase": {"window": [[4, 7], [5, 7]]}}, {"cp_phase-stability"}),
    "window": (
        lambda: vector_ensemble(100),
        {k: v for k, v in load("window").table().items() if k not in ("ensemble", "replicas")},
        set(),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_quantity_is_drawn(analysed, kind):
    ensemble, recipe, figures = KINDS[kind]
    page = build(analysed(ensemble(), replicas=30, **recipe))
    assert figures <= set(page.figures)
    assert "nan" not in str(section(page, "Results")[0])
    for item in section(page, "From the data to the results"):
        if isinstance(item, Figure):
            assert any(drawn(item.figure.axes[0]))


def test_a_fit_without_weight_does_not_squeeze_the_stability_plot(analysed):
    scan = {"states": [1, 2], "windows": {"c2pt": {"t": [[0, 12], [2, 12], [9, 12]]}}}
    fit = {"models": {"c2pt": {"model": "two_point"}}, **scan}
    results = analysed(latml.synthetic(300, 2, noise=0.002)[["c2pt"]], fit=fit)
    axes = build(results).figures["fit-stability"].axes
    ax = next(each for each in axes if each.get_xlabel().startswith("E_0"))
    energy = latml.summary(results["fit"].c2pt_E0)
    every = results["fit"].scan_c2pt_E0.isel(replica=0)
    low, high = ax.get_xlim()
    assert low < energy.value < high and high - low < 50 * energy.error < every.max() - every.min()
    assert axes[0].get_yticklabels()[0].get_text() == "1 state; c2pt: t = 0..12"
