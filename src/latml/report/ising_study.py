"""An Ising estimate prepared for showing: values, errors, and what to compare them with."""

import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr

from latml.errors import LatmlWarning
from latml.ising import exact
from latml.ising.lattice import Lattice
from latml.ising.transfer import solvable
from latml.results import summary

_CURVE_POINTS = 31


@dataclass(frozen=True)
class Study:
    """`truth` is exact where `curve` is, and otherwise the values of `cluster`."""

    estimate: xr.Dataset
    truth: xr.Dataset
    curve: xr.Dataset | None

    @classmethod
    def of(cls, estimate: xr.Dataset) -> "Study":
        if "temperature" not in estimate.dims:
            estimate = estimate.expand_dims("temperature")
        estimate = estimate.sortby("temperature").transpose(..., "temperature")
        lattice, h = Lattice.of(estimate["lattice"].item()), estimate["h"].item()
        scan = estimate["temperature"].values
        if not solvable(lattice):
            return cls(estimate, estimate.sel(estimator="cluster", replica=0, drop=True), None)
        fine = np.union1d(scan, np.linspace(scan[0], scan[-1], _CURVE_POINTS))
        curve = exact(lattice.shape, fine, h)
        return cls(estimate, curve.sel(temperature=scan), curve)

    @property
    def temperatures(self) -> np.ndarray:
        return self.estimate["temperature"].values

    @property
    def estimators(self) -> list[str]:
        return self.estimate["estimator"].values.tolist()

    @property
    def reference(self) -> str:
        return "cluster" if self.curve is None else "exact"

    def replicas(self, name: str, estimator: str) -> xr.DataArray:
        """(replica, temperature). The `chi` of "baseline" is the paper's G₂ − ⟨f₁⟩²."""
        if estimator == "baseline":
            return self.estimate["G2"] - self.replicas("m1", "plain") ** 2
        return self.estimate[name].sel(estimator=estimator, drop=True)

    def numbers(self, name: str, estimator: str) -> tuple[np.ndarray, np.ndarray]:
        """Values and errors along the scan."""
        return value_and_error(self.replicas(name, estimator))

    def error_ratio(self, name: str, estimator: str, over: str = "plain") -> np.ndarray:
        """One estimator's error over another's, along the scan."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.numbers(name, estimator)[1] / self.numbers(name, over)[1]


def value_and_error(estimate: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The summary as arrays. It does not warn of withheld errors, as the page flags those."""
    with warnings.catch_warnings(action="ignore", category=LatmlWarning):
        numbers = summary(estimate)
    return numbers["value"].values, numbers["error"].values
