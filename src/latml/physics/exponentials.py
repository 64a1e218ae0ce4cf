"""Ready models: sums over states for two- and three-point functions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from latml.errors import LatmlError
from latml.options import number, whole_number
from latml.physics.models import Points, Term


@dataclass(frozen=True, kw_only=True)
class TwoPoint:
    """C(t) = Σ a_n² e^(−E_n t) − (−1)^t Σ ao_n² e^(−Eo_n t), with E_n = E_(n−1) + dE_n.

    The parameters are `<name>_a0`, `<name>_E0`, `<name>_a1`, `<name>_dE1`, ..., and `<name>_ao0`,
    `<name>_Eo0`, ... for the `oscillating` states. `name` defaults to the variable's; models with
    one name share their energies. `period` T adds the image at T − t, and −T subtracts it.
    `amplitudes=("a", "b")` replaces a_n² by a_n b_n, for different operators at source and sink.

    >>> TwoPoint(states=2, oscillating=1, name="D").energies
    ('D_E0', 'D_dE1', 'D_Eo0')
    """

    states: int = 1
    oscillating: int = 0
    period: int | None = None
    name: str | None = None
    amplitudes: Sequence[str] = ("a", "a")

    def __post_init__(self) -> None:
        whole_number(self.states, "states", 1)
        whole_number(self.oscillating, "oscillating")
        if self.period is not None:
            whole_number(abs(self.period) if number(self.period, "period") else 0, "period", 2)
        if not isinstance(self.amplitudes, list | tuple) or len(self.amplitudes) != 2:
            raise LatmlError(f"amplitudes is {self.amplitudes!r}; it must be two names")

    @property
    def levels(self) -> list[tuple[str, int]]:
        """Each state as ("" or "o" for oscillating, its number)."""
        return [("", n) for n in range(self.states)] + [("o", n) for n in range(self.oscillating)]

    @property
    def energies(self) -> tuple[str, ...]:
        return tuple(f"{self.name}_{'d' * (n > 0)}E{kind}{n}" for kind, n in self.levels)

    def overlaps(self, end: int) -> tuple[str, ...]:
        return tuple(f"{self.name}_{self.amplitudes[end]}{kind}{n}" for kind, n in self.levels)

    def propagate(
        self, gaps: np.ndarray, t: np.ndarray, period: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each state's signed e^(−E t), and its derivative by E, as (batch, state, point)."""
        energy = (gaps @ self._ladder())[..., None]
        sign = np.array([np.where((t % 2 == 0) & (kind == "o"), -1, 1) for kind, _ in self.levels])
        decay = sign * np.exp(-energy * t)
        if period is None:
            return decay, -t * decay
        back = abs(period) - t
        image = np.sign(period) * sign * np.exp(-energy * back)
        return decay + image, -t * decay - back * image

    def by_gap(self, by_energy: np.ndarray) -> np.ndarray:
        """Derivatives (batch, state, point) by the energies, as derivatives by the gaps."""
        return self._ladder() @ by_energy

    def _ladder(self) -> np.ndarray:
        """[gap, state] is 1 where the gap is part of the state's energy."""
        return np.array(
            [[a == b and m <= n for b, n in self.levels] for a, m in self.levels], float
        )

    def coordinates(self, available: Iterable[str]) -> list[str]:
        return ["t"]

    def term(self, points: Points) -> Term:
        t = points["t"]

        def curve(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            a, b, gaps = np.split(p[..., None], 3, axis=1)
            decay, slope = self.propagate(gaps[..., 0], t, self.period)
            slopes = np.concatenate([b * decay, a * decay, self.by_gap(a * b * slope)], axis=1)
            return (a * b * decay).sum(axis=1), slopes

        def guess(data: np.ndarray, known: Mapping[str, float], factor: float) -> dict[str, float]:
            measured = np.isfinite(data[0])
            y, sigma, times = data[0, measured], np.nanstd(data[:, measured], axis=0), t[measured]
            mass = _ground_energy(y, sigma, times, self.period)
            gap = factor * max(0.5 * mass, 0.3)
            starts = {
                name: known.get(name, gap if n else mass + 0.5 * gap * (kind == "o"))
                for name, (kind, n) in zip(self.energies, self.levels, strict=True)
            }
            design = self.propagate(np.array([list(starts.values())]), times, self.period)[0][0]
            design = np.nan_to_num(design / sigma, posinf=0, neginf=0)
            norms = np.maximum(np.linalg.norm(design, axis=1), 1e-150)
            weights = np.linalg.lstsq(design.T / norms, np.nan_to_num(y / sigma))[0] / norms
            # Excited states that the data barely see would otherwise start absurdly large.
            weights = np.sign(weights) * np.minimum(np.abs(weights), 10 * abs(weights[0]))
            for a, b, weight in zip(self.overlaps(0), self.overlaps(1), weights, strict=True):
                starts[a] = known.get(a, np.sqrt(abs(weight)))
                starts.setdefault(b, weight / (starts[a] or 1.0))
            return starts

        names = (*self.overlaps(0), *self.overlaps(1), *self.energies)
        return Term(names, curve, guess, positive=frozenset(self.energies))


@dataclass(frozen=True, kw_only=True)
class ThreePoint:
    """C(τ, t) = Σ a_m e^(−E_m t) V_mn b_n e^(−E_n (τ − t)), over the source's and sink's states.

    `source` and `sink` are two-point models, or the names of variables that have one in the same
    fit; their first amplitudes and their energies are shared, signs of oscillation included. `tau`
    is needed when the variable has no such coordinate. The new parameters are `<name>_nn_<m>_<n>`,
    with `o` in place of an `n` for an oscillating state; `symmetric` imposes V_mn = V_nm.
    """

    source: TwoPoint | str
    sink: TwoPoint | str
    tau: int | None = None
    name: str = "V"
    symmetric: bool = False

    def __post_init__(self) -> None:
        if self.tau is not None:
            whole_number(self.tau, "tau", 1)

    def coordinates(self, available: Iterable[str]) -> list[str]:
        if self.tau is not None and "tau" in available:
            raise LatmlError("the variable has a coordinate tau: choose it by a window, not by tau")
        return ["tau", "t"] if self.tau is None else ["t"]

    def term(self, points: Points) -> Term:
        source, sink = self.source, self.sink
        assert isinstance(source, TwoPoint) and isinstance(sink, TwoPoint)
        if self.symmetric and source.energies != sink.energies:
            raise LatmlError("a symmetric three-point model needs the same states at both ends")
        t, rest = points["t"], points.get("tau", self.tau) - points["t"]
        m, n = len(source.levels), len(sink.levels)

        def curve(p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            a, gaps_a, b, gaps_b, v = np.split(p, np.cumsum([m, m, n, n]), axis=1)
            a, b, v = a[..., None], b[..., None], v.reshape(-1, m, n)
            out, out_slope = source.propagate(gaps_a, t)
            back, back_slope = sink.propagate(gaps_b, rest)
            to_sink, to_source = v @ (b * back), v.transpose(0, 2, 1) @ (a * out)
            slopes = [
                out * to_sink,
                source.by_gap(a * out_slope * to_sink),
                back * to_source,
                sink.by_gap(b * back_slope * to_source),
                ((a * out)[:, :, None] * (b * back)[:, None]).reshape(len(p), m * n, -1),
            ]
            return (a * out * to_sink).sum(axis=1), np.concatenate(slopes, axis=1)

        pairs = [(left, right) for left in source.levels for right in sink.levels]
        elements = [
            f"{self.name}_{kind_i or 'n'}{kind_j or 'n'}_{i}_{j}"
            for (kind_i, i), (kind_j, j) in (map(sorted, pairs) if self.symmetric else pairs)
        ]
        names = (*source.overlaps(0), *source.energies, *sink.overlaps(0), *sink.energies)
        return Term(
            (*names, *elements),
            curve,
            lambda data, known, factor: dict.fromkeys(elements, 0.0),
            linear=frozenset(elements),
            positive=frozenset(source.energies + sink.energies),
        )


def _ground_energy(y: np.ndarray, sigma: np.ndarray, t: np.ndarray, period: int | None) -> float:
    """A late effective mass, over two slices so that oscillations cancel."""
    distance = t if period is None else np.minimum(t, abs(period) - t)
    order = np.unique(distance, return_index=True)[1]
    order = order[np.abs(y[order]) > 3 * sigma[order]]
    if len(order) < 2:
        return 0.5
    step = min(2, len(order) - 1)
    middle = (len(order) - step) // 2
    early, late = order[middle], order[middle + step]
    return max(np.log(abs(y[early] / y[late])) / (distance[late] - distance[early]), 0.01)
