import numpy as np
import pytest

from latml.ising import exact, observables, simulate
from latml.report.ising import ising_page

pytestmark = pytest.mark.filterwarnings("ignore::latml.LatmlWarning")


def findings(page):
    return [str(item) for item in page.sections[0].items]


def test_the_papers_figures_show_the_default_the_tree_and_the_exact_curve():
    ensemble = simulate((4, 4), [3.0, 2.0], 0.2, updates=100_000)
    page = ising_page(ensemble)
    assert not any("⟨σ⟩, " in line and "It loses" in line for line in findings(page))
    figures = page.figures
    assert [name.split("-")[1] for name in figures][:9] == list("123456789")
    handles, labels = figures["ising-5-m1"].axes[0].get_legend_handles_labels()
    drawn = dict(zip(labels, handles, strict=True))
    scan, curve = drawn["exact"].get_data()
    np.testing.assert_allclose(curve, exact((4, 4), scan, 0.2).m1)
    values = observables(ensemble).m1.sel(replica=0, temperature=[2.0, 3.0])
    for label, name in (("cluster", "cluster"), ("tree: G̃₁", "tree")):
        shown = drawn[label].lines[0].get_ydata().astype(float)
        np.testing.assert_allclose(shown, values.sel(estimator=name))


def test_the_page_says_where_the_tree_loses():
    ensemble = simulate((16, 16), 2.5, 0.2, updates=50_000)
    page = ising_page(ensemble.assign(G2=2 * ensemble.G2 - ensemble.G2.mean()))
    assert any("⟨σ⟩, tree" in line and "It loses to plain" in line for line in findings(page))
    assert not any("exact" in line for line in findings(page))


def test_a_disagreement_with_the_exact_values_is_not_passed_over():
    ensemble = simulate((4, 4), 2.5, 0.0, updates=50_000)
    assert "They agree" in findings(ising_page(ensemble))[1]
    assert "too large" in findings(ising_page(ensemble.assign_coords(temperature=2.6)))[1]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error:Data has no positive")
@pytest.mark.parametrize(("temperature", "h"), [(2.5, 1e-9), (0.2, -0.2)])
def test_withheld_errors_are_flagged(temperature, h):
    page = ising_page(simulate((4, 4), temperature, h, updates=50_000))
    assert "too short for an honest error" in page.html()
