"""Pulls of the default `charges` and `cp_phase`, on spectra with more states than data resolve.

A pull is (value − truth) / error. The seeds are not those on which the priors were chosen.
"""

import sys
from pathlib import Path

import numpy as np
from harness import options, quietly, show

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from spectra import SPECTRA

FIRST_SEED = 50_000
WITH_AN_ERROR_TARGET = ("two", "three", "n_pi")


def calibration(name: str, ensembles: int) -> None:
    spectrum, first = SPECTRA[name], FIRST_SEED + 1000 * list(SPECTRA).index(name)
    rows = [spectrum.pulls(spectrum.estimate(seed)) for seed in range(first, first + ensembles)]
    *pulls, errors = np.transpose(rows)
    for quantity, own in zip(("g", "M0", "α"), pulls, strict=True):
        show(f"{name}, {quantity}: mean pull", own.mean(), -0.9, 0.9)
        show(f"{name}, {quantity}: rms pull", np.sqrt(np.mean(own**2)), most=1.35)
    # A campaign stops on a small error, so those must be as honest as the others.
    smallest = pulls[0][errors <= np.quantile(errors, 0.25)]
    show(f"{name}, g: rms pull of the quarter with least error", np.sqrt(np.mean(smallest**2)))
    bound = 0.06 if name in WITH_AN_ERROR_TARGET else None
    show(f"{name}: median error of g", np.median(errors), most=bound)


if __name__ == "__main__":
    chosen = options(__doc__, list(SPECTRA))
    with quietly():
        for part in chosen.parts:
            calibration(part, 2 if chosen.quick else 40)
