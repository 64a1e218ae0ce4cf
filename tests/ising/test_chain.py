import numpy as np
import pytest

from latml.ising.chain import Chain, Stretch, advance
from latml.ising.lattice import Lattice, moves


@pytest.mark.parametrize("shape", [(5,), (3, 4), (3, 4, 3), (3, 3, 3, 3)])
def test_every_site_has_even_parity_but_for_the_ends_of_open_worms(shape):
    lattice = Lattice(shape)
    chain = Chain(lattice, 3.0, 1.0, True, 0, 0)
    state = chain.start()

    def parity(cells):
        return (cells[moves(lattice)[..., 1]].sum(axis=1) + cells[lattice.bonds :]) % 2

    monomers = 0
    for _ in range(30):
        state = advance(state, chain, Stretch(3, 5, 1), 0, 3)
        ends = np.bincount(state["worms"][state["worms"] >= 0], minlength=lattice.sites)
        assert not parity(state["cells"]).any()
        assert (parity(state["pair_cells"]) == ends % 2).all()
        monomers += state["cells"][lattice.bonds :].sum()
    assert monomers > 0
