"""From a user's arguments to a design and its graph: what `estimate` and the diagnostics share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from latml.analysis.derived import Function, with_derived
from latml.analysis.design import Design, with_targets
from latml.analysis.graph import Graph
from latml.analysis.jobs import Job, jobs_of
from latml.analysis.survey import survey
from latml.compute.checkpoints import Checkpoints
from latml.data.ensemble import ROW_DIMS, as_ensemble, chains
from latml.data.selection import Selection, cells_of, variable_of
from latml.errors import LatmlError, listing
from latml.estimators import AMA, ESTIMATORS, Estimator, MatchedRatio
from latml.options import whole_number
from latml.stats.autocorrelation import BlockChoice, choose_block
from latml.stats.resampling import Chains, Resampling

Estimators: TypeAlias = str | Estimator | Sequence[str | Estimator] | Mapping[str, str | Estimator]


@dataclass(frozen=True)
class Study:
    """An ensemble that has been surveyed, and the choices that hold for all its estimators."""

    ensemble: xr.Dataset
    graph: Graph
    inputs: Selection | None
    block: BlockChoice
    data_hash: str
    zeros: dict[str, int]

    @property
    def design(self) -> Design:
        """The targets and their rows."""
        return self.graph.design

    def jobs(self, estimator: Estimator) -> list[Job]:
        """What `estimator` does, with its own inputs if it names any."""
        own = getattr(estimator, "inputs", None)
        inputs = self.inputs if own is None else own
        named = (
            None
            if inputs is None
            else self.design.table.chosen(cells_of(self.ensemble, inputs, "inputs"))
        )
        return jobs_of(estimator, self.design, named)

    def baselines(self) -> dict[str, Estimator]:
        """The estimators beyond `labeled` that learn nothing, as far as they apply."""
        found: dict[str, Estimator] = {}
        for estimator in (AMA(), MatchedRatio()):
            try:
                self.jobs(estimator)
            except LatmlError:
                continue
            found[estimator.kind] = estimator
        return found

    def coords(self, *, rows: bool = False) -> dict[Any, xr.Variable]:
        """The coordinates of all cells, and of the `rows` if asked."""
        coords = {
            dim: xr.Variable([dim], index.values)
            for dim, index in self.design.table.indexes.items()
            if dim not in self.ensemble.dims
        }
        return coords | {
            name: coord.variable.compute()
            for name, coord in self.ensemble.coords.items()
            if rows or not set(coord.dims) & set(ROW_DIMS)
        }


def study(
    ensemble: xr.Dataset,
    targets: Selection | None,
    inputs: Selection | None,
    labeled: float | xr.DataArray | None,
    *,
    replicas: int,
    seed: int,
    block: int | None,
    weights: str | None,
    derived: Mapping[str, Function] | None,
    checkpoint: str | os.PathLike[str] | None,
) -> Study:
    """Check the arguments, survey the data, and choose the resampling."""
    ensemble = as_ensemble(ensemble)
    if "source" in ensemble.indexes and not ensemble.indexes["source"].is_monotonic_increasing:
        ensemble = ensemble.sortby("source")
    whole_number(replicas, "replicas", 2)
    whole_number(seed, "seed", 0)
    if block is not None:
        whole_number(block, "block", 1)
        if block > ensemble.sizes["config"] // 2:
            raise LatmlError(
                f"block is {block}, over half of the {ensemble.sizes['config']} configurations"
            )
    cells = None if targets is None else cells_of(ensemble, targets, "targets")
    if inputs is not None:
        cells_of(ensemble, inputs, "inputs")
    factors = None if weights is None else _factors(ensemble, weights)
    seen = survey(ensemble)
    along = Chains.of(*chains(ensemble))
    nothing = np.zeros(seen.table.width, dtype=bool)
    design = Design(
        seen.table,
        ensemble["config"].values,
        along,
        seen.rows,
        seen.measured,
        seen.measured,
        nothing,
    )
    design = with_targets(
        design, None if cells is None else seen.table.chosen(cells), labeled, ensemble
    )
    design, tiles, derivations = with_derived(design, seen.tiles, ensemble, derived or {})
    choice = choose_block(along, seen.series) if block is None else BlockChoice(int(block), False)
    resampling = Resampling(along, choice.length, int(replicas), int(seed), choice.inflation)
    kept = None if checkpoint is None else Checkpoints(checkpoint)
    graph = Graph(design, tiles, resampling, factors, derivations, kept)
    return Study(ensemble, graph, inputs, choice, seen.data_hash, seen.zeros)


def named_estimators(estimators: Estimators) -> dict[str, Estimator]:
    """Name each estimator, by its kind unless it has a name."""
    if not isinstance(estimators, Mapping):
        given: list[Any] = (
            list(estimators) if isinstance(estimators, list | tuple) else [estimators]
        )
        estimators = {_estimator(each).kind: each for each in given}
        if len(estimators) < len(given):
            raise LatmlError("estimators holds two of one kind; name them in a dict")
    if not estimators:
        raise LatmlError("estimators is empty")
    return {str(name): _estimator(each) for name, each in estimators.items()}


def _estimator(given: object) -> Estimator:
    if isinstance(given, str) and given in ESTIMATORS:
        return ESTIMATORS[given]()
    if not isinstance(given, Estimator):
        raise LatmlError(
            f"estimators: {given!r} is none of {listing(ESTIMATORS)}, "
            "nor an estimator such as latml.P2()"
        )
    return given


def _factors(ensemble: xr.Dataset, name: str) -> np.ndarray:
    if not isinstance(name, str):
        raise LatmlError("weights must be the name of a variable of the ensemble")
    variable = variable_of(ensemble, name, "weights")
    if variable.dims != ("config",) or variable.dtype.kind == "c":
        raise LatmlError(
            f"weights: {name!r} must hold one real number per configuration, not {variable.dtype} "
            f"over {variable.dims}"
        )
    factors = variable.values.astype(float)
    if len(lacking := ensemble["config"].values[~np.isfinite(factors)]):
        raise LatmlError(f"weights: {name!r} is missing on the configurations {listing(lacking)}")
    return factors / (np.abs(factors).max() or 1)
