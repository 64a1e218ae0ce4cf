"""What is done to an ensemble before training: cuts, linear combinations, parts and folding."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import add
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.ensemble import GREEK, ROW_DIMS, as_ensemble, chains
from latml.data.folding import fold
from latml.data.selection import cells_of, variable_of
from latml.data.unfilled import resolved
from latml.data.zeros import KEPT, Zeros, check_zeros, is_kept
from latml.errors import LatmlError, listing

PROBABILITY = "_probability"
# Coefficients by label or by name; a list stands for the average.
Terms = dict[str, float] | list[str | int]


@dataclass(frozen=True)
class Folding:
    """The options of `fold` for one variable; `backward` names another variable."""

    period: int | None = None
    sign: Literal[1, -1] = 1
    backward: str | None = None


@dataclass(frozen=True)
class Preparation:
    """A recipe's `[prepare]`. Its steps run in the order of the fields, and are lazy.

    A variable's `NAME_probability` goes wherever the variable goes.

    >>> import latml
    >>> steps = Preparation(thermalisation=10, along={"gamma": {"A": 1, "V": -1}})
    >>> dict(steps.apply(latml.synthetic(50, 2)).c3pt.sizes)
    {'config': 40, 'source': 2, 'tau': 3, 't': 13}
    """

    thermalisation: int | dict[str, int] = 0
    first_config: int | dict[str, int] | None = None
    exclude: list[int | str] = field(default_factory=list)
    linear: dict[str, Terms] = field(default_factory=dict)
    along: dict[str, Terms | dict[str, Terms]] = field(default_factory=dict)
    parts: dict[str, Literal["real", "imag"]] = field(default_factory=dict)
    fold: list[str] | dict[str, Folding] = field(default_factory=dict)
    keep: list[str] | dict[str, dict[str, Any]] | None = None

    def apply(self, dataset: xr.Dataset, zeros: Zeros = "keep") -> xr.Dataset:
        """The prepared ensemble, which is lazy if `dataset` is.

        A sum would hide a term's unfilled zeros from `estimate`. So the terms of sums are read
        here, and treated as `zeros` says, unless that is "keep".
        """
        check_zeros(zeros)
        raw = self._cut(as_ensemble(dataset))
        if zeros != "keep":
            raw = resolved(raw, [n for n in self._summed(raw) if (raw[n] == 0).any()], zeros)
        chances = {f"{name}{PROBABILITY}" for name in raw} & set(raw.data_vars)
        ensemble = _combine_variables(raw.drop_vars(chances), self.linear)
        for dim, terms in self.along.items():
            ensemble = _combine_labels(ensemble, GREEK.get(dim, dim), terms)
        for name, part in self.parts.items():
            ensemble = ensemble.assign({name: _part(ensemble, name, part)})
        ensemble = self._fold(ensemble)
        if isinstance(self.keep, dict):
            ensemble = restrict(ensemble, {k: v for k, v in self.keep.items() if k not in chances})
        elif self.keep is not None:
            ensemble = restrict(ensemble, [name for name in self.keep if name not in chances])
        inherited: dict[str, xr.DataArray] = {}
        for name in map(str, ensemble.data_vars):
            inherited |= self._inherited(ensemble[name], raw)
        return as_ensemble(ensemble.assign(inherited))

    def _terms(self, name: str) -> list[str]:
        """The raw variables that a prepared one is made of."""
        backward = self.fold.get(name, Folding()).backward if isinstance(self.fold, dict) else None
        made_of = (name, backward) if backward else (name,)
        return [str(term) for each in made_of for term in self.linear.get(each, [each])]

    def _summed(self, raw: xr.Dataset) -> set[str]:
        """The raw variables that are added to others, or whose labels are added to each other."""
        along = {GREEK.get(dim, dim) for dim in self.along}
        summed = set()
        for name in (*map(str, raw), *self.linear) if self.keep is None else self.keep:
            terms = [t for t in self._terms(name) if t in raw and not t.endswith(PROBABILITY)]
            summed |= {term for term in terms if len(terms) > 1 or along & set(raw[term].dims)}
        return summed

    def _inherited(self, x: xr.DataArray, raw: xr.Dataset) -> dict[str, xr.DataArray]:
        """What a prepared variable takes from its terms: their probability, and kept zeros."""
        name = str(x.name)
        terms = self._terms(name)
        found = {}
        if any(is_kept(raw[term].attrs) for term in terms):
            found[name] = x.assign_attrs({KEPT: 1})
        chances = [raw.get(f"{term}{PROBABILITY}") for term in terms]
        if all(each is None for each in chances):
            return found
        if (first := chances[0]) is not None:
            combined = {GREEK.get(dim, dim) for dim in self.along} & set(first.dims)
            common = first.isel(dict.fromkeys(combined, 0), drop=True)
            if all(p is not None and p.variable.broadcast_equals(common.variable) for p in chances):
                return found | {name + PROBABILITY: common}
        raise LatmlError(
            f"prepare: {name} would combine measurements of {listing(dict.fromkeys(terms))} whose "
            "rows were chosen with different probabilities; estimate them apart, and combine the "
            "estimates"
        )

    def _cut(self, ensemble: xr.Dataset) -> xr.Dataset:
        streams, numbers = chains(ensemble)
        place = pd.Series(numbers).groupby(streams).cumcount().to_numpy()
        skipped = _per_config(self.thermalisation, streams, "thermalisation")
        if (skipped < 0).any():
            raise LatmlError("prepare.thermalisation counts configurations and cannot be negative")
        kept = place >= skipped
        if self.first_config is not None:
            kept &= numbers >= _per_config(self.first_config, streams, "first_config")
        if lost := sorted(set(streams) - set(streams[kept])):
            raise LatmlError(
                f"prepare: the cut leaves nothing of the chain {listing(lost)}".rstrip()
                + "; thermalisation counts configurations, and first_config is a number"
            )
        kept[_positions(ensemble, "config", self.exclude, "exclude")] = False
        if not kept.any():
            raise LatmlError("prepare.exclude leaves no configuration")
        return ensemble if kept.all() else ensemble.isel(config=kept)

    def _fold(self, ensemble: xr.Dataset) -> xr.Dataset:
        ways = self.fold if isinstance(self.fold, dict) else dict.fromkeys(self.fold, Folding())
        if not ways:
            return ensemble
        partners = {
            name: variable_of(ensemble, way.backward or name, "prepare.fold")
            for name, way in ways.items()
        }
        folded = {
            name: fold(
                variable_of(ensemble, name, "prepare.fold"),
                period=way.period,
                sign=way.sign,
                backward=partners[name] if way.backward else None,
                zeros="keep",  # `apply` has seen to them
            )
            for name, way in ways.items()
        }
        used = {partner.name for partner in partners.values()} - set(ways)
        result = ensemble.assign_coords(t=ensemble["t"]).assign(folded).drop_vars(used)
        if all(name in folded for name in result.data_vars if "t" in result[name].dims):
            return result.sel(t=reduce(np.union1d, (x["t"].values for x in folded.values())))
        return result


def restrict(ensemble: xr.Dataset, selection: Any) -> xr.Dataset:
    """Only the selected cells: others become NaN, and labels that no variable uses are dropped."""
    cells = cells_of(ensemble, selection, "prepare.keep")
    result = ensemble[list(cells)]
    used: dict[Any, np.ndarray] = {}
    for name, mask in cells.items():
        if not mask.all():
            result[name] = result[name].where(mask)
        for dim in mask.dims:
            others = [other for other in mask.dims if other != dim]
            used[dim] = used.get(dim, False) | mask.any(others).values
    partly = {dim: labels for dim, labels in used.items() if not labels.all()}
    return result.assign_coords({dim: result[dim] for dim in partly}).isel(partly)


def _per_config(value: int | dict[str, int], streams: np.ndarray, key: str) -> np.ndarray:
    if not isinstance(value, dict):
        return np.full(len(streams), value)
    if absent := sorted(set(value) - set(streams)):
        there = listing(dict.fromkeys(streams)) or "one, without a name"
        raise LatmlError(f"prepare.{key}: there is no stream {listing(absent)}, only {there}")
    return np.array([value.get(stream, 0) for stream in streams])


def _positions(ensemble: xr.Dataset, dim: str, labels: Iterable[Any], key: str) -> list[int]:
    # The keys of a TOML table are always text.
    known = {str(label): i for i, label in enumerate(ensemble[dim].values)}
    if absent := [label for label in labels if str(label) not in known]:
        raise LatmlError(
            f"prepare.{key}: the ensemble has no {dim} = {listing(absent)}; it has {listing(known)}"
        )
    return [known[str(label)] for label in labels]


def _coefficients(terms: Terms, key: str) -> dict[str, float]:
    if not terms or len(set(terms)) < len(terms):
        raise LatmlError(f"prepare.{key} needs at least one term, and each only once")
    return terms if isinstance(terms, dict) else dict.fromkeys(map(str, terms), 1 / len(terms))


def _combine_variables(ensemble: xr.Dataset, linear: Mapping[str, Terms]) -> xr.Dataset:
    """Sums of variables replace their terms, which would otherwise be predicted too."""
    sums, used = {}, set()
    for name, terms in linear.items():
        key = f"linear.{name}"
        factors = _coefficients(terms, key)
        parts = [c * variable_of(ensemble, term, f"prepare.{key}") for term, c in factors.items()]
        if len({frozenset(part.dims) for part in parts}) > 1:
            raise LatmlError(f"prepare.{key}: {listing(factors)} differ in their dimensions")
        sums[name] = reduce(add, parts)
        used |= set(factors)
    if taken := (set(sums) - used) & set(ensemble.variables):
        raise LatmlError(f"prepare.linear: the ensemble has {listing(taken)} already")
    return ensemble.assign(sums).drop_vars(used - set(sums))


def _combine_labels(ensemble: xr.Dataset, dim: str, spec: Any) -> xr.Dataset:
    """One sum removes the dimension; a table of sums gives it new labels."""
    if dim not in ensemble.dims or dim in ROW_DIMS:
        free = [str(other) for other in ensemble.dims if other not in ROW_DIMS]
        raise LatmlError(f"prepare.along: cannot combine along {dim!r}, only {listing(free)}")

    def total(x: xr.DataArray, terms: Terms) -> xr.DataArray:
        factors = _coefficients(terms, f"along.{dim}")
        places = zip(
            _positions(ensemble, dim, factors, f"along.{dim}"), factors.values(), strict=True
        )
        return reduce(add, (c * x.isel({dim: i}, drop=True) for i, c in places))

    def combined(x: xr.DataArray) -> xr.DataArray:
        if not (isinstance(spec, dict) and any(isinstance(v, dict | list) for v in spec.values())):
            return total(x, spec)
        whole = all(label.lstrip("-").isdecimal() and str(int(label)) == label for label in spec)
        labels = np.array(list(spec), dtype=int if whole else object)
        stacked = xr.concat([total(x, terms) for terms in spec.values()], dim)
        return stacked.assign_coords({dim: labels}).transpose(*x.dims)

    changed = {name: combined(x) for name, x in ensemble.data_vars.items() if dim in x.dims}
    return ensemble.drop_dims(dim).assign(changed)[list(ensemble.data_vars)]


def _part(ensemble: xr.Dataset, name: str, part: str) -> xr.DataArray:
    x = variable_of(ensemble, name, "prepare.parts")
    if part == "imag" and x.dtype.kind != "c":
        raise LatmlError(f"prepare.parts: {name!r} is real, so it has no imaginary part")
    # "Not measured" is often nan+0j, whose imaginary part would pass for a measured zero.
    return getattr(x, part).where(x.notnull())
