"""Times a campaign from its pilot to its continuum limit: in Python, on a cluster and by command.

`small` has 100 configurations of 4 sources, and `large` the paper's 2,263 of 64.
"""

import shutil
import tempfile
from contextlib import chdir, nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from harness import options, quietly
from scale import cluster
from shapes import PAPER
from suite import Jobs, command, timed

import latml
from latml.data import worked_cases
from latml.data.readers import Layout, import_files
from latml.physics import ThreePoint, TwoPoint

COSTS = {"c2pt": 4, "c3pt": 20, "c3pt_sloppy": 6}
RECIPE = """
ensemble = "run.zarr"
charges = { states = 2 }
costs = { c2pt = 4, c3pt = 20, c3pt_sloppy = 6 }
plan = { quantities = ["g[gamma=A]"], budget = %d, choose = true }
"""


@dataclass(frozen=True)
class Size:
    configs: int
    sources: int
    operators: int
    ensembles: int
    replicas: int

    @property
    def budget(self) -> int:
        """Three times what the pilot has cost."""
        return 3 * self.configs * self.sources * sum(COSTS.values())


SIZES = {"small": Size(100, 4, 3, 4, 500), "large": Size(2263, 64, 16, 40, 2000)}


def measured(configs: int, sources: int, first: int = 0) -> xr.Dataset:
    data = latml.synthetic(configs, sources, seed=first, **PAPER)
    noise = np.random.default_rng(first).normal(1, 0.01, data.c3pt.shape)
    data = data.assign(c3pt_sloppy=data.c3pt * noise).assign_attrs(ensemble_name="run")
    return data.assign_coords(config=data.config + first)


def axial(est: xr.Dataset) -> xr.DataArray:
    return latml.charges(est, states=2)["g"].sel(gamma="A")


def campaign_jobs(size: Size) -> Jobs:
    """What reads the store."""
    pilot, kept = latml.open_ensemble("pilot.zarr"), {}
    limits = {"budget": size.budget, "sources": size.sources, "choose": True}
    yield (
        "choice",
        lambda: kept.update(rule=latml.choice(pilot, axial, targets="c3pt", inputs="c2pt")),
    )
    yield "Rule.probability", lambda: kept["rule"].probability(pilot).compute()
    yield "estimate, by a rule", lambda: latml.estimate(kept["rule"].apply(pilot))
    yield "plan, choosing", lambda: kept.update(plan=latml.plan(pilot, COSTS, axial, **limits))
    yield "estimate, by a plan", lambda: latml.estimate(kept["plan"].apply(pilot), baselines=True)
    fresh_store()
    yield "next_round", lambda: latml.recipes.next_round("run.toml")
    yield "append", lambda: import_files("more.zarr", "run.zarr", Layout(), append=True)
    yield "next_round, after it", lambda: latml.recipes.next_round("run.toml")


def fresh_store() -> None:
    for old in Path().glob("run[.-]*"):
        if old.is_dir():
            shutil.rmtree(old)
    shutil.copytree("pilot.zarr", "run.zarr")


def matrix(operators: int, replicas: int) -> xr.DataArray:
    rng, t = np.random.default_rng(0), np.arange(2 * operators + 4)
    overlaps = np.eye(operators) + 0.2 * rng.normal(size=(operators, operators))
    decays = np.exp(-np.outer(np.linspace(0.2, 0.6, operators), t))
    exact = np.einsum("in,jn,nt->ijt", overlaps, overlaps, decays)
    noisy = exact * rng.normal(1, 1e-5, (300, *exact.shape))
    data = xr.Dataset({"c": (("config", "i", "j", "t"), noisy)}, {"t": t})
    return latml.estimate(data, replicas=replicas).c


def physics_jobs(size: Size) -> Jobs:
    """What works on estimates."""
    pilot = latml.open_ensemble("pilot.zarr")[["c2pt", "c3pt"]]
    est, kept = latml.estimate(pilot, "c3pt", labeled=0.3, replicas=size.replicas), {}
    yield "charges", lambda: kept.update(charges=latml.charges(est))
    yield "show", lambda: str(latml.show(kept["charges"]))
    yield "cost", lambda: latml.cost(kept["charges"]["g"], {"c2pt": 4, "c3pt": 20})
    models = {"c2pt": TwoPoint(), "c3pt": ThreePoint(source="c2pt", sink="c2pt", symmetric=True)}
    scan = {
        "states": [2, 3],
        "windows": {"c2pt": {"t": [[1, 12], [2, 12], [3, 12]]}, "c3pt": {"skip": [1, 2]}},
        "priors": {"log(c2pt_dE*)": (-0.7, 0.7), "log(c2pt_a*)": (0, 1), "V_*": (0, 2)},
    }
    yield "fit, a scan of 12", lambda: latml.fit(est.sel(gamma="A"), models, **scan)
    c = matrix(size.operators, size.replicas)
    yield f"gevp of {size.operators}", lambda: latml.gevp(c, matrix=("i", "j"), t0=1)

    bare = {}
    for seed, a in enumerate(np.linspace(0.05, 0.15, size.ensembles)):
        data = latml.synthetic(200, 2, seed=seed)[["c2pt"]].assign_attrs(ensemble_name=f"a{seed}")
        mass = latml.effective_mass(latml.estimate(data, replicas=size.replicas)).sel(t=8)
        bare[data.ensemble_name] = mass.assign_coords(a=a)
    yield f"join of {size.ensembles}", lambda: kept.update(joined=latml.join(bare))

    def continuum() -> None:
        z = latml.independent((0.95, 0.02), like=kept["joined"], name="Z")
        kept["limit"] = latml.fit(z * kept["joined"], lambda a, m0, slope: m0 + slope * a**2)

    yield "fit across them", continuum
    yield "budget", lambda: latml.budget(kept["limit"]["m0"])
    yield "to_gvar", lambda: latml.to_gvar(kept["joined"])


def commands(placement: str) -> Jobs:
    fresh_store()
    lines = {
        "latml next": f"next run.toml {placement}",
        "latml import --append": f"import more.zarr -o run.zarr --append {placement}",
        "latml run": f"run run.toml -o run-results {placement}",
    }
    if not placement:
        lines |= {
            "latml plan": "plan run.toml",
            "latml adopt": "adopt run.zarr",
            "latml export": "export run-results -o table.tex --overwrite",
        }
    for name, line in lines.items():
        yield name, command(*line.split(), folder=".")


def campaign(name: str, size: Size) -> None:
    latml.write_ensemble(measured(size.configs, size.sources), "pilot.zarr")
    more = measured(size.configs // 10, size.sources, first=size.configs)
    latml.write_ensemble(more[["c2pt"]], "more.zarr")
    Path("run.toml").write_text(RECIPE % size.budget)
    for place, context in (("threads", nullcontext), ("cluster", lambda: cluster(2))):
        with context():
            for title, job in campaign_jobs(size):
                timed(f"{name}, {place}", title, job)
    for title, job in physics_jobs(size):
        timed(name, title, job)
    for place, placement in (("command", ""), ("command, cluster", "--cluster local")):
        for title, job in commands(placement):
            timed(f"{name}, {place}", title, job)


def shipped() -> None:
    latml.write_ensemble(latml.synthetic_campaign(), "campaign.zarr")
    latml.write_ensemble(worked_cases.vector_ensemble(), "vector.zarr")
    for name, ensemble in worked_cases.axial_ensembles().items():
        latml.write_ensemble(ensemble, f"{name}.zarr")
    for recipe in ("sloppy", "campaign", "window", "axial-charge"):
        timed("", f"latml run {recipe}", command("run", recipe, "-o", recipe + "-out", folder="."))


if __name__ == "__main__":
    chosen = options(__doc__, [*SIZES, "shipped"])
    with quietly(one_core=False):
        latml.charges(latml.estimate(latml.example(), "c3pt", labeled=0.3, replicas=50))
        for part in ["small"] if chosen.quick else chosen.parts:
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                if part in SIZES:
                    campaign(part, SIZES[part])
                else:
                    shipped()
