"""The Ising estimators against exact values, by their true rms error over independent runs.

    python benchmarks/ising_accuracy.py [--quick] [--runs 400] [--updates 100000]

On 16x16, which has no exact value, the reference is the mean of `cluster` over all runs.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
import xarray as xr
from ising_speed import simulated, worm_alone

import latml
from latml import ising

NAMES = ["m1", "m2", "m3", "m4", "chi", "binder"]
STUDY = [1.5, 2.0, 2.5, 3.0, 3.5, 4.0]
AT_EQUAL_TIME = {"m1": 0.15, "m3": 0.10, "m4": 0.10, "chi": 0.35, "binder": 0.07}


def one_run(shape, temperatures, h, **options):
    """(statistic, estimator, temperature, name), with the paper's G₂ − ⟨f₁⟩² as `baseline`."""
    est = ising.observables(ising.simulate(shape, temperatures, h, **options))
    est["baseline"] = est.G2 - est.m1.sel(estimator="plain", drop=True) ** 2
    return latml.summary(est[[*NAMES, "baseline"]].reset_coords(drop=True)).to_dataarray("name")


def many_runs(runs, shape, temperatures, h, **options):
    """The deviations from the truth and the quoted errors."""
    found = xr.concat(
        [one_run(shape, temperatures, h, seed=seed, **options) for seed in range(runs)], "run"
    )
    values, errors = (found.sel(statistic=each, drop=True) for each in ("value", "error"))
    try:
        truth = ising.exact(shape, temperatures, h).reset_coords(drop=True)[NAMES]
    except latml.LatmlError:
        truth = values.sel(estimator="cluster", drop=True).mean("run").to_dataset("name")
    return values - truth.assign(baseline=truth.chi).to_dataarray("name"), errors


def rms(deviations):
    return np.sqrt((deviations**2).mean("run"))


def show(title, table):
    print(f"\n{title}\n{table.transpose(..., 'temperature').to_pandas().round(3)}")


def agreement(label, deviations, errors):
    deviations, errors = deviations.sel(name=NAMES), errors.sel(name=NAMES)
    pulls = deviations.mean("run") / deviations.std("run") * np.sqrt(deviations.sizes["run"])
    covered = (abs(deviations) < 1.96 * errors).where(errors.notnull()).mean("run")
    over = ["name", "temperature"]
    columns = {
        "largest |bias| / s.e.": abs(pulls).max(over),
        "on": pulls["name"][abs(pulls).argmax(over)["name"]],
        "largest |bias| / rms": (abs(deviations.mean("run")) / rms(deviations)).max(over),
        "least coverage": covered.min(over),
        "most": covered.max(over),
        "errors withheld": errors.isnull().mean(["run", *over]),
    }
    table = pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})
    print(f"\n{label} (targets: |bias| < 4 s.e.; `cluster` covers 0.91 to 0.98)\n{table.round(3)}")


def ratios(deviations, estimator):
    error = rms(deviations).sel(name=NAMES)
    return error.sel(estimator=estimator, drop=True) / error.sel(estimator="plain", drop=True)


def cost_of_clusters(temperature, updates):
    """The CPU time of all of `simulate` over that of the bare worm, which is all `plain` needs."""
    case = ((4, 4), temperature, 0.2, updates)
    return min(simulated(*case)[0] for _ in range(2)) / min(worm_alone(*case)[0] for _ in range(2))


def study(runs, updates):
    deviations, errors = many_runs(runs, (4, 4), STUDY, 0.2, updates=updates, two_worms=True)
    agreement("4x4, h = 0.2", deviations, errors)
    tree = rms(deviations).sel(estimator="tree", drop=True)
    gains = {
        "m1 against f1": 1 - ratios(deviations, "tree").sel(name="m1", drop=True),
        "chi against G2 - f1²": 1 - tree.sel(name="chi") / tree.sel(name="baseline"),
        "chi against f2 - f1²": 1 - ratios(deviations, "tree").sel(name="chi", drop=True),
    }
    title = (
        "Error removed by `tree` (the paper: about 0.4 on m1, 0.2 to 0.7 on chi against G2 - f1²)"
    )
    show(title, xr.Dataset(gains).to_dataarray("quantity"))
    for name in ("two_worm", "two_worm_tree"):
        show(f"`{name}` / `plain`, at equal steps", ratios(deviations, name).sel(name=NAMES[2:]))

    cost = [cost_of_clusters(T, 30 * updates) for T in STUDY]
    print(f"\nCPU time of simulate / bare worm: {np.round(cost, 2)}")
    equal_time = ratios(deviations, "cluster") * xr.DataArray(np.sqrt(cost), dims="temperature")
    show(
        f"`cluster` / `plain`, at equal CPU time (targets: at most {AT_EQUAL_TIME})",
        equal_time.sel(name=list(AT_EQUAL_TIME)),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--updates", type=int, default=100_000)
    given = parser.parse_args()
    runs, updates = 20 if given.quick else given.runs, given.updates
    # The tables count the errors that were withheld.
    warnings.simplefilter("ignore", latml.LatmlWarning)
    pd.set_option("display.width", 120, "display.max_columns", None)
    print(f"{runs} runs of {updates:,} updates ({updates // 4:,} on 16x16)")

    study(runs, updates)
    for shape, T, h in (((3, 3, 3), 4.5, 0.1), ((8, 8), 2.4, 0.05)):
        found = many_runs(runs, shape, [T], h, updates=updates, two_worms=True)
        agreement(f"{shape}, T = {T}, h = {h}", *found)
    deviations, errors = many_runs(runs, (16, 16), [2.5], 0.2, updates=updates // 4)
    agreement("(16, 16), T = 2.5, h = 0.2", deviations, errors)
    show("`tree` / `plain` on 16x16", ratios(deviations, "tree"))
