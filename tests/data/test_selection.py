import pytest

import latml
from latml.data.selection import cells_of

DATA = latml.synthetic(20, 1, taus=[6, 10, 8])


@pytest.mark.parametrize(("first", "last", "taus"), [(6, 8, [6, 8]), (7, None, [10, 8])])
def test_a_range_of_unordered_numbers_goes_by_value(first, last, taus):
    cells = cells_of(DATA, {"c3pt": {"tau": slice(first, last)}})["c3pt"]
    assert cells.tau[cells.any(["t", "gamma"])].values.tolist() == taus


@pytest.mark.parametrize("where", [{"gamma": slice("B", None)}, {"gamma": slice("S", "X")}])
def test_a_range_that_fits_no_labels_is_refused(where):
    with pytest.raises(latml.LatmlError, match="has no range of"):
        cells_of(DATA, {"c3pt": where})
