"""From a user's arguments to a design: what `estimate` and the diagnostics share."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from dask.delayed import Delayed

from latml.analysis.derived import Derivation, Function, with_derived
from latml.analysis.survey import Survey, look_at, rows_of, survey, with_draws_screened
from latml.analysis.targets import with_targets
from latml.analysis.tiles import Tiles
from latml.compute.checkpoints import Checkpoints
from latml.compute.execution import check_portable
from latml.compute.tasks import constant, parts, task
from latml.data.ensemble import ROW_DIMS, as_ensemble, chains, name_of
from latml.data.rounds import settled
from latml.data.selection import Selection, cells_of, variable_of
from latml.data.zeros import Zeros, check_zeros
from latml.errors import LatmlError
from latml.estimators.design import Design
from latml.estimators.draws import draws_of, probability_names, with_undrawn
from latml.options import whole_number
from latml.stats.autocorrelation import BlockChoice, choose_block
from latml.stats.resampling import Chains, Resampling, replica_count
from latml.stats.reweighting import factors_of

# 64 MB: the most numbers that a task's replicas may take.
MOST_VALUES = 2**23


@dataclass(frozen=True)
class Study:
    """An ensemble that has been surveyed, and the choices that hold for all its estimators."""

    design: Design
    seen: Survey
    derivations: dict[str, Derivation]
    block: BlockChoice
    resampling: Resampling
    factors: np.ndarray | None
    checkpoint: Checkpoints | None
    frames: dict[Any, Delayed] = field(default_factory=dict)

    @cached_property
    def weights(self) -> list[tuple[slice, Delayed]]:
        """Tasks for the replicas' weights, a bounded number at a time."""
        shared, most = constant(self.resampling), MOST_VALUES / len(self.design.configs)
        return [
            (
                part,
                task("replica-weights", Resampling.shared_weights, shared, part.start, part.stop),
            )
            for part in parts(self.resampling.replicas + 1, most)
        ]

    @property
    def data_hash(self) -> str:
        """A digest of the data, with its labels and probabilities."""
        table, design = self.design.table, self.design
        fields = [
            (f.name, f.sizes) for f in table.fields.values() if f.name not in self.derivations
        ]
        labels = [design.configs.tolist(), [index.tolist() for index in table.indexes.values()]]
        digest = hashlib.sha256(repr([fields, labels, self.seen.digest]).encode())
        for draw in design.draws:
            digest.update(np.nan_to_num(draw.probability).tobytes())
        return digest.hexdigest()[:32]

    def coords(self, *, rows: bool = False) -> dict[Any, xr.Variable]:
        """The coordinates of all cells, and of the `rows` if asked."""
        ensemble = self.design.ensemble
        coords = {
            dim: xr.Variable([dim], index.values)
            for dim, index in self.design.table.indexes.items()
            if dim not in ensemble.dims
        }
        return coords | {
            name: coord.compute()
            for name, coord in ensemble.coords.variables.items()
            if rows or not set(coord.dims) & set(ROW_DIMS)
        }


def study(
    ensemble: xr.Dataset,
    targets: Selection | None,
    inputs: Selection | None,
    labeled: float | xr.DataArray | None,
    *,
    replicas: int = 2,
    seed: int = 0,
    block: int | None = None,
    weights: str | None = None,
    derived: Mapping[str, Function] | None = None,
    zeros: Zeros = "refuse",
    checkpoint: str | os.PathLike[str] | None = None,
) -> Study:
    """Check the arguments, survey the data, and choose the resampling."""
    ensemble = settled(as_ensemble(ensemble))
    if "source" in ensemble.indexes and not ensemble.indexes["source"].is_monotonic_increasing:
        ensemble = ensemble.sortby("source")
    names = probability_names(ensemble)
    probabilities = {name: ensemble.variables[own] for name, own in names.items()}
    ensemble = ensemble.drop_vars(names.values()) if names else ensemble
    _check(ensemble, {"targets": targets, "inputs": inputs}, replicas, seed, block, weights)
    check_zeros(zeros)
    check_portable(derived)
    factors = None if weights is None else factors_of(variable_of(ensemble, weights, "weights"))

    along = Chains.of(*chains(ensemble))
    table, seen = survey(ensemble, along, zeros)
    rows = with_undrawn(probabilities, table, seen.measured, rows_of(seen.measured))
    draws, measured = draws_of(probabilities, table, seen.measured, rows)
    nothing = np.zeros(table.width, dtype=bool)
    design = Design(ensemble, table, rows, measured, measured, nothing, draws, inputs)
    design = with_targets(design, targets, labeled)
    design, slabs, derivations = with_derived(design, seen.tiles, derived or {})
    if slabs:
        more = look_at(Tiles(seen.tiles.blocks, slabs), design.table, along, design.configs)
        tiles = Tiles(seen.tiles.blocks, seen.tiles.slabs + more.tiles.slabs)
        evidence, bounds = seen.evidence + more.evidence, seen.bounds + more.bounds
        seen = replace(seen, tiles=tiles, evidence=evidence, bounds=bounds)
    if draws:
        seen = with_draws_screened(seen, design, along)

    choice = choose_block(along, seen.evidence) if block is None else BlockChoice(int(block), False)
    resampling = Resampling(
        along, choice.length, int(replicas), int(seed), choice.inflation, name_of(ensemble)
    )
    kept = None if checkpoint is None else Checkpoints(checkpoint)
    return Study(design, seen, derivations, choice, resampling, factors, kept)


def _check(
    ensemble: xr.Dataset, selections: dict, replicas: Any, seed: Any, block: Any, weights: Any
) -> None:
    """Refuse bad options before any data is read."""
    replica_count(replicas)
    whole_number(seed, "seed", 0)
    configs = ensemble.sizes["config"]
    if block is not None and whole_number(block, "block", 1) > configs // 2:
        raise LatmlError(f"block is {block}, over half of the {configs} configurations")
    if weights is not None and not isinstance(weights, str):
        raise LatmlError("weights must be the name of a variable of the ensemble")
    for option, selection in selections.items():
        if selection is not None:
            cells_of(ensemble, selection, option)
