"""Nucleon-like ensembles with several states and a decaying signal, whose truth is known."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

import latml

CHARGE, PHASE = 1.25, -0.06


@dataclass(frozen=True)
class Spectrum:
    """For each excited state: its gap above the ground state, amplitude, and ⟨0|O|n⟩."""

    gaps: tuple
    amplitudes: tuple
    transitions: tuple
    mass: float = 0.45
    diagonal: float = 1.0  # ⟨n|O|n⟩ of the excited states
    mixing: float = 0.5  # their phase, over the ground state's
    taus: tuple = (10, 12, 14, 16)
    times: int = 25
    noise: float = 0.03
    growth: float = 0.22  # of the noise, per slice
    configs: int = 500
    sink: float = 1.0  # the excited states' amplitudes at C2's sink, over those at its source
    charge: float = CHARGE

    def ensemble(self, seed):
        rng, t = np.random.default_rng(seed), np.arange(self.times)

        def field(length, memory):
            apart = abs(t[:length, None] - t[:length])
            return rng.normal(size=(self.configs, length)) @ np.linalg.cholesky(memory**apart).T

        amplitudes = np.r_[1, self.amplitudes]
        states = amplitudes[:, None] * np.exp(-np.outer(self.mass + np.r_[0, self.gaps], t))
        elements = self.diagonal * np.eye(len(states))
        elements[0] = elements[:, 0] = np.r_[self.charge, self.transitions]
        size, common = self.noise * np.hypot(1, 0.4 * np.exp(self.growth * t)), field(len(t), 0.9)
        c3pt = np.full((self.configs, len(self.taus), len(t)), np.nan)
        for i, tau in enumerate(self.taus):
            mean = np.sum(states[:, tau::-1] * (elements @ states[:, : tau + 1]), axis=0)
            c3pt[:, i, : tau + 1] = mean * (
                1 + size[tau] * (common[:, [tau]] + field(tau + 1, 0.8))
            )
        phases = PHASE * np.r_[1, np.full(len(self.gaps), self.mixing)]
        amplitudes = amplitudes * np.r_[1, np.full(len(self.gaps), self.sink)]
        odd = (phases * amplitudes) @ states * (1 + size * (common + 2 * field(len(t), 0.9)))
        variables = {
            "c2pt": (("config", "t"), amplitudes @ states * (1 + size * common)),
            "c3pt": (("config", "tau", "t"), c3pt),
            "c2pt_g5_cedm": (("config", "t"), 1j * odd),
        }
        return xr.Dataset(variables, {"t": t, "tau": list(self.taus)})

    def estimate(self, seed, replicas=300):
        return latml.estimate(self.ensemble(seed), replicas=replicas, block=1, seed=seed)

    def pulls(self, estimate, **options):
        """The default fits' (value − truth) / error for g, M0 and α, and the error of g."""
        charges, phases = latml.charges(estimate, **options), latml.cp_phase(estimate, **options)
        truths = [(charges.g, self.charge), (charges.M0, self.mass), (phases.alpha, PHASE)]
        found = [latml.summary(x - truth) for x, truth in truths]
        return [*(each.value.item() / each.error.item() for each in found), found[0].error.item()]


THREE = Spectrum((0.25, 0.7), (0.6, 1.0), (-0.2, -0.15))
SPECTRA = {
    "two": Spectrum((0.35,), (0.8,), (-0.2,)),
    "three": THREE,
    "n_pi": Spectrum((0.14, 0.35, 0.9), (0.2, 0.7, 0.9), (-0.25, -0.15, -0.1)),
    "heavy": replace(THREE, mass=0.9, gaps=(0.3, 0.8), growth=0.15),
    "noisy": replace(THREE, noise=0.12),
    "precise": replace(THREE, noise=0.008),
    "close": Spectrum((0.17, 0.34, 0.6), (0.5, 0.6, 0.9), (-0.15, -0.15, -0.1)),
    "short": replace(THREE, taus=(6, 8, 10)),
    "coarse": Spectrum(
        (0.4, 1.0), (0.7, 1.1), (0.25, -0.2), 0.75, 1.6, 1.5, (4, 6, 8), 16, growth=0.35
    ),
    "fine": Spectrum(
        (0.15, 0.4, 0.8),
        (0.6, 1, 1),
        (-0.2, 0.1, -0.1),
        0.3,
        0.7,
        0.3,
        (14, 18, 22),
        36,
        0.03,
        0.14,
    ),
    "point_source": replace(THREE, amplitudes=(1.5, 4.0), mixing=1.4),
    "other_sink": replace(THREE, sink=-0.5),
    "few_configs": replace(THREE, configs=50),
    "small_charge": replace(THREE, charge=0.1, diagonal=0.3),
    "large_transitions": replace(THREE, transitions=(-0.9, -0.6), mixing=-2.0),
}


FORM_FACTOR = np.array([1.0, 0.69, 0.39])


def momentum_transfer():
    """Two states at each end, with the sink at rest and three momenta at the source."""
    t, taus, rng = np.arange(15), [8, 10, 12], np.random.default_rng(0)
    energies = np.hypot([0.5, 1.0], np.array([[0], [0.25], [0.45]]))
    amplitudes = np.array([[1, 0.7], [0.9, 0.7], [0.7, 0.6]])
    states = amplitudes[..., None] * np.exp(-energies[..., None] * t)
    c3pt = np.full((3, 3, 15), np.nan)
    for mom, i in np.ndindex(3, 3):
        elements = np.array([[FORM_FACTOR[mom], 0.1], [0.1 + 0.05 * mom, 0.8]])
        ends = states[mom, :, : taus[i] + 1], states[0, :, taus[i] :: -1]
        c3pt[mom, i, : taus[i] + 1] = np.einsum("mt,nt,mn->t", *ends, elements)
    means = {"c2pt": np.einsum("pn,pnt->pt", amplitudes, states), "c3pt": c3pt}
    dims = {"c2pt": ("config", "mom", "t"), "c3pt": ("config", "mom", "tau", "t")}
    data = {k: (dims[k], x * rng.normal(1, 0.01, (400, *x.shape))) for k, x in means.items()}
    return xr.Dataset(data, {"mom": [0, 1, 3], "tau": taus, "t": t})
