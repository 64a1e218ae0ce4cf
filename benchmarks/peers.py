"""latml beside its peers on the jobs they share. Each figure is the peer's time over latml's.

All runs on one core, but for `paper`, the whole P2 analysis, which uses all.
"""

import tempfile

import numpy as np
import xarray as xr
from harness import options, quietly, seconds, show
from shapes import PAPER, every_third, linear, paper

import latml
from latml.learn.learner import Rows
from latml.learn.trees import PAPER_TREES


def paper_problem(targets: int) -> tuple[np.ndarray, ...]:
    """Inputs and targets (config, source, ·) of order 1, and the 60 training configurations."""
    data = latml.synthetic(2263, 64, **PAPER)
    y = data.c3pt.sel(tau=10, t=slice(10)).values.reshape(2263, 64, -1)[..., :targets]
    trains = np.isin(np.arange(2263), np.flatnonzero(every_third(2263))[::11][:60])
    return data.c2pt.values / data.c2pt.values.mean(axis=(0, 1)), y / y.mean(axis=(0, 1)), trains


def peer_training(model, x: np.ndarray, y: np.ndarray, trains: np.ndarray) -> tuple[float, float]:
    """Seconds per target for one training and the prediction means, and the residuals' spread."""
    taught, rest, spreads = x[trains].reshape(-1, 21), x[~trains].reshape(-1, 21), []

    def job() -> None:
        for target in np.moveaxis(y, 2, 0):
            predicted = model.fit(taught, target[trains].ravel()).predict(rest).reshape(-1, 64)
            predicted.mean(axis=1)
            spreads.append((predicted - target[~trains]).std())

    return seconds(job) / y.shape[2], float(np.mean(spreads))


def listing_1():
    from sklearn.ensemble import GradientBoostingRegressor

    return GradientBoostingRegressor(
        n_estimators=100, max_depth=3, learning_rate=0.1, subsample=0.7
    )


def training(quick: bool) -> None:
    """latml's time is that of a whole `estimate` with P1, over its number of trainings."""
    from lightgbm import LGBMRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor
    from xgboost import XGBRegressor

    x, y, trains = paper_problem(40)
    dims, replicas = ("config", "source"), 2 if quick else 50
    data = xr.Dataset({"x": ((*dims, "i"), x), "y": ((*dims, "j"), y)})
    data["y"] = data.y.where(every_third(2263))
    p1 = latml.P1(train=np.flatnonzero(trains))
    latml.estimate(data, estimators=p1, replicas=2)
    ours = seconds(lambda: latml.estimate(data, estimators=p1, replicas=replicas)) / (
        40 * (replicas + 1)
    )
    show("training and prediction means: ms per target", 1000 * ours)
    few = y[..., : 1 if quick else 8]
    taught, rest = Rows(x[trains].reshape(-1, 21)), Rows(x[~trains].reshape(-1, 21))
    forest = PAPER_TREES.fit(
        taught, few[trains].reshape(len(taught), -1), np.ones(len(taught)), np.arange(few.shape[2])
    )
    spread = (forest.predict(rest) - few[~trains].reshape(len(rest), -1)).std(axis=0).mean()
    shape = {
        "n_estimators": 100,
        "max_depth": 3,
        "learning_rate": 0.1,
        "subsample": 0.7,
        "n_jobs": 1,
    }
    peers = {
        "Listing 1": (listing_1(), 150),
        "XGBoost hist": (XGBRegressor(tree_method="hist", **shape), 12),
        "LightGBM": (LGBMRegressor(num_leaves=8, subsample_freq=1, verbose=-1, **shape), 2),
        "HistGradientBoostingRegressor": (
            HistGradientBoostingRegressor(max_depth=3, early_stopping=False),
            2,
        ),
    }
    for name, (model, least) in peers.items():
        theirs, their_spread = peer_training(model, x, few, trains)
        show(f"training: {name}", theirs / ours, least=least)
        show(
            f"  residual spread over {name}'s",
            spread / their_spread,
            most=1.02 if least == 150 else None,
        )


def whole_paper(quick: bool) -> None:
    replicas = 4 if quick else 500
    with quietly():
        x, y, trains = paper_problem(1 if quick else 6)
        listing = peer_training(listing_1(), x, y, trains)[0] * 160 * (replicas + 1)
    with quietly(one_core=False), tempfile.TemporaryDirectory() as folder:
        latml.write_ensemble(paper(), f"{folder}/paper.zarr")
        data = latml.open_ensemble(f"{folder}/paper.zarr")
        show("paper-size CrossFit: seconds", seconds(lambda: latml.estimate(data)), most=30)
        ours = seconds(
            lambda: latml.estimate(data, estimators=latml.P2(train=60), replicas=replicas)
        )
    show("paper-size P2: minutes", ours / 60)
    show("paper-size P2: Listing 1's core-hours, from its time per training", listing / 3600)
    show("paper-size P2: Listing 1", listing / ours, least=250)


def corrected_means(quick: bool) -> None:
    """Train, predict and correct: cross-PPI with 10 ridge models, as `CrossFit` has."""
    from ppi_py import crossppi_mean_ci, crossppi_mean_pointestimate
    from sklearn.linear_model import RidgeCV

    for configs, sources, targets in [(200, 4, 8), (564, 8, 88), (2263, 64, 160)][
        : 2 if quick else 3
    ]:
        data, known = linear(configs, sources, 21, targets), every_third(configs).values

        def peer(
            x: np.ndarray = data.x.values, y: np.ndarray = data.y.values, known: np.ndarray = known
        ) -> None:
            labeled, means, held_out, unlabeled = np.flatnonzero(known), x.mean(axis=1), [], []
            for fold in np.array_split(labeled, 10):
                rest = np.setdiff1d(labeled, fold)
                model = RidgeCV(np.logspace(-3, 4, 15), alpha_per_target=True)
                model.fit(x[rest].reshape(-1, 21), y[rest].reshape(-1, y.shape[2]))
                held_out.append(model.predict(means[fold]))
                unlabeled.append(model.predict(means[~known]))
            by_target = zip(
                y[known].mean(axis=1).T, np.vstack(held_out).T, np.transpose(unlabeled), strict=True
            )
            for arrays in by_target:
                crossppi_mean_pointestimate(*arrays), crossppi_mean_ci(*arrays)

        ours = seconds(
            lambda data=data: latml.summary(latml.estimate(data, estimators="crossfit")), 3
        )
        show(
            f"corrected means, {configs} × {sources} × {targets}: ppi-python",
            seconds(peer, 2) / ours,
            least=2,
        )


def autocorrelated_errors(quick: bool) -> None:
    import pyerrors

    for configs, count in [(500, 64), (2000, 1000), (20_000, 100)][: 1 if quick else 3]:
        data = latml.synthetic(configs, None, tau_int=2, times=count, taus=[0], noise=0.1)[["c2pt"]]
        data = data / data.mean("config")

        def peer(values: np.ndarray = data.c2pt.values) -> None:
            for series in values.T:
                pyerrors.Obs([series], ["a"]).gamma_method()

        ours = seconds(lambda data=data: latml.summary(latml.estimate(data)), 3)
        show(
            f"autocorrelated errors, {configs} × {count}: pyerrors",
            seconds(peer, 2) / ours,
            least=1,
        )
        if count <= 100:

            def with_covariance(values: np.ndarray = data.c2pt.values) -> None:
                observables = [pyerrors.Obs([series], ["a"]) for series in values.T]
                for each in observables:
                    each.gamma_method()
                pyerrors.covariance(observables)

            ours = seconds(lambda data=data: np.cov(latml.estimate(data).c2pt.values[0, 1:].T), 3)
            show("  with their covariance", seconds(with_covariance) / ours, least=2)


def fits(quick: bool) -> None:
    import gvar
    import lsqfit

    est = latml.estimate(latml.example()[["c2pt", "c3pt"]], replicas=100 if quick else 500)
    ours = seconds(lambda: latml.charges(est, states=2, skip=1, taus=[4, 5, 6], window=(1, 7)), 2)
    t2, (tau, t) = (
        np.arange(1, 8),
        np.transpose([(tau, t) for tau in (4, 5, 6) for t in range(1, tau)]),
    )

    def model(p):
        gap, r = p["gap"], p["r"]
        three = (
            p["g"]
            + p["g01"] * r * (np.exp(-gap * t) + np.exp(-gap * (tau - t)))
            + p["g11"] * r**2 * np.exp(-gap * tau)
        )
        two = 1 + r**2 * np.exp(-gap * t2)
        return p["A"] * np.concatenate([two * np.exp(-p["M"] * t2), three * np.exp(-p["M"] * tau)])

    prior = gvar.gvar(
        {
            "A": "0.005(50)",
            "M": "1.8(5)",
            "log(gap)": "0(1)",
            "r": "0.7(2.0)",
            "g": "1(5)",
            "g01": "0(5)",
            "g11": "0(20)",
        }
    )
    points = (
        est.c3pt.sel(tau=xr.DataArray(tau), t=xr.DataArray(t)).transpose("gamma", ...).values[:, 0]
    )

    def peer() -> None:
        for own in points:
            data = np.hstack([est.c2pt.real.values[0][:, t2], own])
            covariance, start = np.cov(data[1:].T), None
            for row in data:
                start = lsqfit.nonlinear_fit(
                    data=gvar.gvar(row, covariance), fcn=model, prior=prior, p0=start
                ).pmean

    show("four charges, 500 replicas: seconds per estimator", ours, most=2)
    show("charges: lsqfit in a loop over the replicas", seconds(peer) / ours, least=10)


PARTS = {part.__name__: part for part in (training, corrected_means, autocorrelated_errors, fits)}

if __name__ == "__main__":
    chosen = options(__doc__, [*PARTS, "paper"])
    for name in chosen.parts:
        if name == "paper":
            whole_paper(chosen.quick)
        else:
            with quietly():
                PARTS[name](chosen.quick)
