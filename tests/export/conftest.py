import numpy as np
import pytest
import xarray as xr


@pytest.fixture
def est():
    """An estimate of a correlator that falls to 1e-30, with correlated errors."""
    rng, t = np.random.default_rng(0), np.arange(6)
    noise = 0.01 * (rng.normal(size=(2, 41, 1)) + 0.5 * rng.normal(size=(2, 41, 6)))
    noise[:, 0] = 0
    c = 1e-28 * np.exp(-0.7 * t) * (1 + noise)
    gappy = np.where([True, True, False], c[..., :3] + 2j * c[..., 3:], complex(np.nan, np.nan))
    return xr.Dataset(
        {"c": (("estimator", "replica", "t"), c), "z": (("estimator", "replica", "gamma"), gappy)},
        {
            "estimator": ["crossfit", "uncorrected"],
            "biased": ("estimator", [False, True]),
            "replica": np.arange(41),
            "t": t,
            "gamma": ["=1+1", "007", r"γ_5 & \input{x}"],
            "warnings": "the chain is short",
        },
    )
