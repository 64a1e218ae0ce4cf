"""The two-state model of C2 and C3, written for the ratios in which it is fitted.

C2(t+1) / C2(t) and C3(τ, t) / C2(τ) hold the same information as the correlators. But they lack the
large fluctuation that all points share, so a fit that cannot trust the correlations loses little.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from latml.errors import LatmlError

# "excited" is |A1/A0|² e^(−gap · origin); "edge" and "offset" are ⟨0|O|1⟩ and ⟨1|O|1⟩ with their
# factors at the nearest point fitted. So they stay finite, and nearly independent, at any gap.
SPECTRUM = ("log(gap)", "M0", "excited")
ELEMENTS = ("g", "edge", "offset")


@dataclass(frozen=True)
class TwoState:
    """The model at the `steps` t of the effective mass, and at the points (`tau`, `t`) of C3."""

    steps: np.ndarray
    tau: np.ndarray
    t: np.ndarray

    def masses(self, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """C2(t+1) / C2(t), and its derivatives by the first parameters."""
        gap, ground, excited = np.exp(p[:, :1]), np.exp(-p[:, 1:2]), p[:, 2:3]
        distance = self.steps - self.steps[0]
        here = np.exp(-gap * distance)
        there = here * np.exp(-gap)
        below = 1 + excited * here
        value = ground * (1 + excited * there) / below
        slopes = np.zeros((*p.shape, len(distance)))
        slopes[:, 0] = (
            gap * excited * (value * distance * here - ground * (distance + 1) * there) / below
        )
        slopes[:, 1] = -value
        slopes[:, 2] = (ground * there - value * here) / below
        return value, slopes

    def ratios(self, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """C3(τ, t) / C2(τ), and its derivatives."""
        gap, excited, g, edge, offset = np.exp(p[:, :1]), *(p[:, i : i + 1] for i in range(2, 6))
        distances = np.stack([self.t, self.tau - self.t, self.tau, self.tau])
        distances = (
            distances - np.array([self._skip, self._skip, self.tau.min(), self.steps[0]])[:, None]
        )
        source, sink, both, two_point = decays = np.exp(-gap * distances[:, None])
        below = 1 + excited * two_point
        value = (g + edge * (source + sink) + offset * both) / below
        by_gap = -gap * distances[:, None] * decays
        slopes = [
            edge * (by_gap[0] + by_gap[1]) + offset * by_gap[2] - value * excited * by_gap[3],
            np.zeros_like(value),
            -value * two_point,
            np.ones_like(value),
            source + sink,
            both,
        ]
        return value, np.stack(slopes, axis=1) / below[:, None]

    def both(self, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The masses, and then the ratios."""
        values, slopes = zip(self.masses(p), self.ratios(p), strict=True)
        return np.concatenate(values, axis=1), np.concatenate(slopes, axis=2)

    @property
    def _skip(self) -> float:
        return float(min(self.t.min(), (self.tau - self.t).min()))

    def physical(self, p: np.ndarray, first: np.ndarray) -> dict[str, np.ndarray]:
        """The usual parameters, from the fitted ones (..., 6) and C2 at the `first` step."""
        log_gap, mass, excited, g, edge, offset = np.moveaxis(p, -1, 0)
        with np.errstate(all="ignore"):
            gap = np.exp(log_gap)
            squared = excited * np.exp(gap * self.steps[0])
            relative = np.sign(squared) * np.sqrt(np.abs(squared))
            ground = np.sqrt(np.abs(first * np.exp(mass * self.steps[0]) / (1 + excited)))
            return {
                "g": g,
                "g01": edge * np.exp(gap * self._skip) / relative,
                "g11": offset * np.exp(gap * self.tau.min()) / squared,
                "M0": mass,
                "M1": mass + gap,
                "A0": ground,
                "A1": ground * relative,
            }


def charge_curve(
    result: xr.Dataset, tau: Sequence[float] | np.ndarray, t: Sequence[float] | np.ndarray
) -> xr.DataArray:
    """The ratio C3 / C2 that a two-state `result` of `charges` gives, for drawing.

    >>> import latml
    >>> fitted = latml.charges(latml.estimate(latml.synthetic()), skip=1, window=(1, 10))
    >>> charge_curve(fitted, [8], np.linspace(1, 7, 20)).dims
    ('estimator', 'replica', 'gamma', 'tau', 't')
    """
    if "g01" not in result:
        raise LatmlError("charge_curve needs a two-state fit: the method 'joint' or 'sequential'")
    taus, times = (
        xr.DataArray(np.asarray(v), {dim: np.asarray(v)}) for dim, v in (("tau", tau), ("t", t))
    )
    gap, relative = result["M1"] - result["M0"], result["A1"] / result["A0"]
    both = relative * abs(relative) * xr.ufuncs.exp(-gap * taus)
    ends = xr.ufuncs.exp(-gap * (taus - times)) + xr.ufuncs.exp(-gap * times)
    curve = (result["g"] + result["g01"] * relative * ends + result["g11"] * both) / (1 + both)
    return curve.where(times <= taus).rename("ratio_fit")
