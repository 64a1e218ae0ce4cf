"""Bias and errors with drawn rows, over synthetic ensembles with heavy tails and autocorrelation.

q is the mean quoted error over the true scatter, and `bias` the mean miss in its own standard
errors. Each ensemble has 400 configurations of 4 sources with τ_int = 2, and 30 % of its rows are
drawn. Every row's fluctuation is scaled by a log-normal factor, which gives a kurtosis of 21.
"""

import numpy as np
import xarray as xr
from harness import options, quietly, show

import latml

SHAPE = {"times": 9, "taus": (4, 6, 8), "gammas": ["A"]}
TRUTH = latml.synthetic(2, 1, noise=0, **SHAPE).isel(config=0, source=0, drop=True)
CELL = {"tau": 8, "t": 4, "gamma": "A"}


def ensemble(seed: int, tails: float = 0.7, **physics) -> xr.Dataset:
    data = latml.synthetic(400, 4, seed=seed, **SHAPE, **({"tau_int": 2, "noise": 0.02} | physics))
    size = np.random.default_rng([seed, 1]).lognormal(0, tails, (400, 4))
    return TRUTH + (data - TRUTH) * xr.DataArray(size, dims=("config", "source"))


def ratio(x: xr.Dataset) -> xr.DataArray:
    return x.c3pt.sel(CELL, drop=True) / x.c2pt.sel(t=CELL["tau"], drop=True)


def learned(**physics):
    """The probabilities of a rule from a pilot of its own."""
    return latml.choice(
        ensemble(10**6, **physics), ratio, targets="c3pt", inputs="c2pt"
    ).probability


def poor(data: xr.Dataset) -> xr.DataArray:
    """Prefers the rows whose C2 is small, and shuns half of those with large surprises."""
    x = data.c2pt.sel(t=CELL["tau"], drop=True) / TRUTH.c2pt.sel(t=CELL["tau"], drop=True) - 1
    return 0.1 + 0.4 / (1 + np.exp(x / 0.02))


RULES = {
    "learned": learned,
    "poor": lambda: poor,
    "other_physics": lambda: learned(tails=1.1, noise=0.1, correlation=0.3, tau_int=0.5),
}


def study(name: str, count: int) -> None:
    probability, found, by_default, refused = RULES[name](), [], [], 0
    for seed in range(count):
        data = ensemble(seed)
        p = probability(data).transpose("config", "source")
        drawn = np.random.default_rng([seed, 2]).random(p.shape) < p
        try:
            est = latml.estimate(data.assign(c3pt=data.c3pt.where(drawn), c3pt_probability=p))
        except latml.LatmlError:
            refused += 1
            continue
        own = est.sel(estimator=["crossfit"])
        g = latml.charges(own, states=2, window=(1, 8), skip=1)["g"]
        by_default.append(latml.summary(latml.charges(own, states=2)["g"]))
        numbers = [est.c3pt.sel(CELL, drop=True), ratio(est), g]
        series = [x.sel(estimator="crossfit").values.ravel() for x in numbers]
        series += [x.sel(estimator="labeled").values for x in numbers[:2]]
        series += [latml.combine(numbers[1]).values]
        found.append([(each[0], each[1:].std(ddof=1)) for each in series])
    truths = {"mean": TRUTH.c3pt.sel(CELL).item(), "ratio": ratio(TRUTH).item()}
    truths |= {"two-state fit": TRUTH.attrs["charges"][0]}
    truths |= {"mean, labeled": truths["mean"], "ratio, labeled": truths["ratio"]}
    truths |= {"ratio, combined": truths["ratio"]}
    show(f"{name} rule: ensembles refused, of {count}", refused, most=count / 500)
    for (label, truth), (values, errors) in zip(
        truths.items(), np.transpose(found, (1, 2, 0)), strict=True
    ):
        show(f"  {label}: q", errors.mean() / values.std(), least=0.92, most=1.08)
        bias = (values.mean() - truth) / values.std() * np.sqrt(len(values))
        show(f"  {label}: bias", bias, least=-3, most=3)
    default_windows(by_default)


def default_windows(fits: list[xr.Dataset]) -> None:
    """A window that Q has moved may leave so few points that one such fit sets the scatter."""
    values, errors = np.transpose([(fit.value.item(), fit.error.item()) for fit in fits])
    pulls = (values - TRUTH.attrs["charges"][0]) / errors
    moved = np.array(["t = 1..8" not in fit.window.item() for fit in fits])
    show("  two-state fit, default window: q", errors.mean() / values.std(), least=0.92, most=1.08)
    show("    width of the pulls", pulls.std())
    for label, own in (("moved", pulls[moved]), ("stayed", pulls[~moved])):
        show(f"    of {len(own)} whose window {label}, beyond 3 errors", (abs(own) > 3).sum())


if __name__ == "__main__":
    chosen = options(__doc__, list(RULES))
    with quietly():
        for part in chosen.parts:
            study(part, 200 if chosen.quick else 2000)
