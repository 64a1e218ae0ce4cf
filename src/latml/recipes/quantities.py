"""The derived quantities that a recipe asks for: the physics functions, and expressions of them."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import xarray as xr

from latml import physics
from latml.errors import LatmlError
from latml.physics.arguments import real_part
from latml.physics.quality import fit_coords
from latml.recipes.checking import at_key, checked, known, options_for
from latml.recipes.expressions import Expression
from latml.recipes.formulas import Formula
from latml.results.coordinates import check_replicas

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ratio": physics.ratio,
    "effective_mass": physics.effective_mass,
    "charges": physics.charges,
    "cp_phase": physics.cp_phase,
    "gevp": physics.gevp,
    "fit": physics.fit,
}
# The functions that return one array, which their result's name then stands for.
SINGLE = ("ratio", "effective_mass")


@dataclass(frozen=True)
class Request:
    """A call of the physics function `kind`, whose result is stored as `name`."""

    kind: str
    name: str
    options: Mapping[str, Any]

    @classmethod
    def of(cls, kind: str, table: Mapping[str, Any]) -> "Request":
        """From the recipe's table, whose keys are the function's options."""
        options = dict(table)
        name = checked(options.pop("name", kind), str, f"{kind}.name")
        at = {"at": options.pop("at")} if kind == "fit" and "at" in options else {}
        options = options_for(FUNCTIONS[kind], options, kind, skip=1) | at
        if kind == "fit":
            checked(options["models"], dict[str, str | dict[str, Any]], "fit.models")
            checked(options.get("at", {}), dict[str, float], "fit.at")
        if "method" in options:
            methods = physics.matrix_elements.METHODS
            known(options["method"], methods, f"{kind}.method: {options['method']!r} is no method")
        request = cls(kind, name, options)
        if not request.formulas and at:
            raise LatmlError("fit.at needs a model that is written as an expression")
        return request

    @cached_property
    def formulas(self) -> dict[str, Expression]:
        """The models that are written as expressions, by their variable."""
        models = self.options.get("models", {}).items()
        return {n: Expression(m, f"fit.models.{n}") for n, m in models if isinstance(m, str)}

    @cached_property
    def variables(self) -> list[tuple[str, str]]:
        """The data that it reads, each with the option that names it."""
        given = {**(FUNCTIONS[self.kind].__kwdefaults__ or {}), **self.options}
        keys = [k for k in ("two_point", "three_point", "sink") if isinstance(given.get(k), str)]
        named = [(key, given[key]) for key in keys]
        named += [("operators", name) for name in (given.get("operators") or {}).values()]
        return named + [("models", name) for name in given.get("models", ())]

    @property
    def needs(self) -> set[str]:
        """The names that must exist; of `charges.g`, the first."""
        return {name.partition(".")[0] for _, name in self.variables}

    @property
    def names(self) -> set[str]:
        """The names that it uses if they exist. In a model, the others are parameters."""
        in_models = {name for formula in self.formulas.values() for name in formula.names}
        return self.needs | (in_models - {self.name})

    @property
    def references(self) -> list[str]:
        """The whole names of its data."""
        return [name for _, name in self.variables]

    def check(self, variables: Collection[str], ensemble: xr.Dataset) -> None:
        """Refuse names that the estimate will not have, before it is computed."""
        for key, name in self.variables:
            first = name if name in variables else name.partition(".")[0]
            known(first, variables, f"{self.kind}.{key}: there is no variable {name!r}")
        given = {**(FUNCTIONS[self.kind].__kwdefaults__ or {}), **self.options}
        if given.get("three_point", "") in ensemble:
            real_part(ensemble[given["three_point"]], given["part"], f"{self.kind}.part")

    def __call__(self, estimate: xr.Dataset, names: Mapping[str, Any]) -> dict[str, xr.Dataset]:
        """The result's groups by their paths. `names` are the recipe's other results."""
        with at_key(self.kind if self.name == self.kind else f"{self.kind} {self.name!r}"):
            others = [name for name in self.references if name not in estimate.data_vars]
            for name in others:
                known(name, names, f"there is no variable {name!r}")
            data = estimate.assign({name: without_quality(names[name]) for name in others})
            if self.formulas:
                return self._fit_formulas(data, names)
            result = FUNCTIONS[self.kind](data, **self.options)
        return {self.name: as_group(result, self.kind, self.options)}

    def _fit_formulas(self, data: xr.Dataset, names: Mapping[str, Any]) -> dict[str, xr.Dataset]:
        for formula in self.formulas.values():
            given = [name for name in formula.references if name in names]
            given = [name for name in given if name not in data.coords]
            if noisy := [name for name in given if "replica" in getattr(names[name], "dims", ())]:
                raise LatmlError(
                    f"{formula.key} uses {noisy[0]!r}, which has an error. Apply it to the data in "
                    "a quantity and fit that, or make it a parameter of another name with a prior"
                )
            data = data.assign_coords({name: names[name] for name in given})
        models = {name: Formula.of(text, data[name]) for name, text in self.formulas.items()}
        options = {**self.options, "models": self.options["models"] | models}
        point = options.pop("at", None)
        result = physics.fit(data, **options)
        if point is None:
            return {self.name: as_group(result, self.kind, self.options)}
        usable = [name for model in models.values() for name in (*model.coordinates, *model.fixed)]
        for name in point:
            known(name, usable, f"at: the models have no coordinate {name!r}")
        result = result.assign(
            {f"{name}_at": each.at(result, point) for name, each in models.items()}
        )
        name, first = next(iter(models.items()))
        curves = first.curves(result, data[name], point)
        return {self.name: as_group(result, self.kind, self.options), f"{self.name}/curves": curves}


def evaluated(name: str, expression: Expression, result: xr.DataArray) -> xr.Dataset:
    """The group of an entry of `[quantities]`."""
    with at_key(expression.key):
        check_replicas(result)
    ordered = result.transpose("estimator", "replica", ..., missing_dims="ignore").rename(name)
    return as_group(without_quality(ordered), "quantity", {"expression": expression.text})


def without_quality(x: xr.DataArray) -> xr.DataArray:
    """`x` without the coordinates that describe the fit from which it came."""
    return x.drop_vars(fit_coords(x), errors="ignore")


def as_group(
    result: xr.DataArray | xr.Dataset, kind: str, options: Mapping[str, Any]
) -> xr.Dataset:
    """A result as the results store keeps it."""
    dataset = result.to_dataset() if isinstance(result, xr.DataArray) else result
    return dataset.drop_attrs().assign_attrs(kind=kind, options=json.dumps(options))
