"""The ensemble that ships with the package."""

from importlib.resources import as_file, files

import xarray as xr

from latml.data.store import open_ensemble


def example() -> xr.Dataset:
    """Real nucleon correlators, measured everywhere: 564 configurations of 8 sources, in memory.

    Quenched SU(3) with Wilson quarks on a 6³×16 lattice, one Markov chain. The lattice is small
    and the quarks are heavy: it is for showing the method, not for physics.

    - `c2pt(config, source, t)`: complex; the polarised nucleon.
    - `c3pt(config, source, tau, t, gamma)`: real; u − d; NaN for t > τ.
    - `c2pt_g5`, `c2pt_g5_cedm`, `c2pt_g5_gamma5`: complex; for the CP-violating phases.

    The attributes hold a description of each variable and all parameters of the simulation.

    >>> dict(example().c3pt.sizes)
    {'config': 564, 'source': 8, 'tau': 4, 't': 16, 'gamma': 4}
    """
    with as_file(files("latml.data") / "example.zarr") as folder:
        return open_ensemble(folder).load(scheduler="synchronous")
