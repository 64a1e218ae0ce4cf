"""Small ensembles and wrong-headed regressors that several test modules use."""

import numpy as np
import xarray as xr
from sklearn.base import BaseEstimator, RegressorMixin

import latml


def small(configs=60, sources=2, **options):
    """One τ and one Γ: four inputs and three targets."""
    return latml.synthetic(
        configs, sources, **({"times": 4, "taus": [2], "gammas": ["A"]} | options)
    )


def pairs(configs, seed=0, r=0.9, sources=None):
    """`x` and `y` with unit variances, correlation r, and means 0 and 5."""
    shape = (configs,) if sources is None else (configs, sources)
    x, noise = np.random.default_rng(seed).normal(size=(2, *shape))
    dims = ("config", "source")[: len(shape)]
    y = 5 + r * x + np.sqrt(1 - r**2) * noise
    return xr.Dataset({"x": (dims, x), "y": (dims, y)}, {"config": np.arange(configs)})


def mean(x):
    """The design's mean: over each configuration's rows, then over configurations."""
    return (x.mean("source") if "source" in x.dims else x).mean("config")


def central(x, estimator="crossfit"):
    return x.sel(estimator=estimator).isel(replica=0).reset_coords(drop=True)


def error(x, estimator="crossfit"):
    return latml.summary(x.sel(estimator=estimator)).error.reset_coords(drop=True)


def assert_same(first, second, rtol=1e-9):
    assert set(first) == set(second)
    for name in first:
        ordered = second[name].transpose(*first[name].dims)
        np.testing.assert_allclose(first[name].values, ordered.values, rtol=rtol, err_msg=name)


class Wrong(RegressorMixin, BaseEstimator):
    """`slope` times the least-squares line, plus `shift` standard deviations."""

    def __init__(self, slope=1.0, shift=0.0):
        self.slope, self.shift = slope, shift

    def fit(self, x, y):
        self.coef_ = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
        self.centre_, self.level_ = x.mean(axis=0), y.mean() + self.shift * y.std()
        return self

    def predict(self, x):
        return self.level_ + self.slope * (x - self.centre_) @ self.coef_


class Memoriser(RegressorMixin, BaseEstimator):
    """Returns the label on rows it has seen, and the mean + 10σ elsewhere: it exposes any leak."""

    def fit(self, x, y):
        self.seen_ = dict(zip(x[:, 0].round(9), y, strict=True))
        self.other_ = y.mean() + 10 * y.std()
        return self

    def predict(self, x):
        return np.array([self.seen_.get(value, self.other_) for value in x[:, 0].round(9)])
