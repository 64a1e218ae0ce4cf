"""The Ising model in a field, by the worm algorithm: Kim and Unger's study, and what follows it."""

from latml.ising.critical import crossing, peak
from latml.ising.estimation import observables
from latml.ising.simulation import simulate
from latml.ising.transfer import exact

__all__ = ["crossing", "exact", "observables", "peak", "simulate"]
