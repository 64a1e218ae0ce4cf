"""Whole campaigns for a two-state charge, through `next_round`, the planner and a real store.

The ensemble is a hard one. C3 fluctuates by 100 % from row to row, and what C2 cannot predict of
that is common to a configuration's sources. `default` lets the fit become correlated on the way,
and `uncorrelated` does not.
"""

import tempfile
from contextlib import chdir

import numpy as np
import pandas as pd
import xarray as xr
from harness import options, quietly, show
from scipy.signal import lfilter

import latml
from latml.data.readers import Layout, import_files

CHARGE, TARGET, PILOT, WEEKLY = 1.25, 0.02, 60, 8000
CONFIGS, SOURCES, TAUS, T = 8000, 4, [6, 8, 10], np.arange(11)
FIRST_SEED = 1000  # the planner was tried on the seeds below
FITS = {"default": {"states": 2}, "uncorrelated": {"states": 2, "correlated": False}}


def smooth(rng: np.random.Generator, shape: tuple[int, ...], memory: float) -> np.ndarray:
    """Unit noise that is correlated along the last axis."""
    noise = rng.normal(size=shape)
    noise[..., 1:] *= np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], noise)


def hidden_ensemble(seed: int) -> xr.Dataset:
    rng, rows = np.random.default_rng(seed), (CONFIGS, SOURCES)
    slow = smooth(rng, (3, CONFIGS), 0.5)[..., None, None]
    size = rng.lognormal(0, 0.5, (*rows, 1))
    fast = size * rng.normal(size=(3, *rows, 1))
    amplitude, mass = 1 + 0.05 * slow[0] + 0.1 * fast[0], 0.004 * (fast[1] + 0.5 * slow[1])
    own = 0.01 * size * np.exp(0.08 * T) * smooth(rng, (*rows, len(T)), 0.6)
    c2pt = (np.exp(-0.5 * T) + 0.64 * np.exp(-T)) * (amplitude + mass * T + own)
    current = 0.8 * fast[0] + 0.08 * fast[1] + 0.03 * fast[2] + 0.01 * slow[2]
    c3pt = np.full((*rows, len(TAUS), len(T)), np.nan)
    for i, tau in enumerate(TAUS):
        t = T[: tau + 1]
        transitions = np.exp(-0.5 * t) + np.exp(-0.5 * (tau - t))
        mean = np.exp(-0.5 * tau) * (CHARGE - 0.16 * transitions + 0.64 * np.exp(-0.5 * tau))
        own = 0.02 * size * np.exp(0.08 * tau) * smooth(rng, (*rows, len(t)), 0.6)
        c3pt[:, :, i, t] = mean * (amplitude + mass * tau + current + own)
    return xr.Dataset(
        {
            "c2pt": (("config", "source", "t"), c2pt),
            "c3pt": (("config", "source", "tau", "t"), c3pt),
        },
        {"config": range(CONFIGS), "source": range(SOURCES), "tau": TAUS, "t": T},
    )


def deliver(hidden: xr.Dataset, rows: pd.DataFrame) -> None:
    """Append the `rows` of a round to the store."""
    part, found = hidden.sel(config=np.unique(rows.config)), {}
    for name, own in rows.groupby("variable"):
        dims = [dim for dim in part[name].dims if dim != "t"]
        places = tuple(part.indexes[dim].get_indexer(own[dim].astype(int)) for dim in dims)
        values = np.full(part[name].shape, np.nan)
        values[places] = part[name].values[places]
        found[name] = part[name].copy(data=values)
    latml.write_ensemble(xr.Dataset(found), "new.zarr", overwrite=True)
    import_files("new.zarr", "run.zarr", Layout(), append=True)


def campaign(seed: int, fit: dict) -> dict[str, float]:
    hidden = hidden_ensemble(seed)
    latml.write_ensemble(hidden.isel(config=slice(PILOT)), "run.zarr")
    aim = {"quantities": ["g"], "error": TARGET, "config_cost": 3, "choose": True}
    costs = {"c2pt": 1, "c3pt": {"tau": 4}}
    recipe = latml.recipes.parse(
        {"ensemble": "run.zarr", "charges": fit, "costs": costs, "plan": aim}
    )
    first = last = latml.recipes.next_round(recipe, budget=WEEKLY)
    while not last.done:
        deliver(hidden, last.rows)
        last = latml.recipes.next_round(recipe, budget=WEEKLY)
    value, error, _ = last.standing.iloc[0]
    direct = latml.summary(latml.charges(latml.estimate(hidden), **fit).g).error.item()
    direct_cost = CONFIGS * (direct / TARGET) ** 2 * first.spent / PILOT
    return {
        "forecast": last.spent / (first.spent + first.remaining),
        "direct": last.spent / direct_cost,
        "pull": (value - CHARGE) / error,
    }


def study(name: str, count: int) -> None:
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            found.append(campaign(seed, FITS[name]))
    table = pd.DataFrame(found)
    show(f"{name}: median cost over the pilot's forecast", table.forecast.median(), most=1.2)
    show("  the same, at the 90th percentile", table.forecast.quantile(0.9))
    show("  median cost over that of measuring everything", table.direct.median())
    show("  mean pull", table.pull.mean())
    show("  rms pull", float(np.sqrt((table.pull**2).mean())))


if __name__ == "__main__":
    chosen = options(__doc__, list(FITS))
    with quietly():
        for part in chosen.parts:
            study(part, 2 if chosen.quick else 100)
