"""What follows from the moments `m1` to `m4`, which are ⟨σⁿ⟩ with σ = Σ s_i / V."""

import xarray as xr

SYMBOLS = {"m1": "⟨σ⟩", "m2": "⟨σ²⟩", "m3": "⟨σ³⟩", "m4": "⟨σ⁴⟩", "chi": "χ", "binder": "Binder"}


def with_derived(moments: xr.Dataset) -> xr.Dataset:
    """Add the susceptibility `chi`, which has no factor V / T, and the Binder cumulant."""
    m1, m2, m4 = moments["m1"], moments["m2"], moments["m4"]
    return moments.assign(chi=m2 - m1**2, binder=1 - m4 / (3 * m2**2))
