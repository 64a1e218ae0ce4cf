"""The derived quantities that a recipe asks for: the physics functions, and expressions of them."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from latml import physics
from latml.errors import LatmlError
from latml.physics.arguments import real_part
from latml.recipes.checking import at_key, checked, known, options_for
from latml.recipes.expressions import Expression

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ratio": physics.ratio,
    "effective_mass": physics.effective_mass,
    "charges": physics.charges,
    "cp_phase": physics.cp_phase,
    "fit": physics.fit,
}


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
        options = options_for(FUNCTIONS[kind], options, kind, skip=1)
        if kind == "fit":
            checked(options["models"], dict[str, dict[str, Any]], "fit.models")
        if "method" in options:
            methods = physics.matrix_elements.METHODS
            known(options["method"], methods, f"{kind}.method: {options['method']!r} is no method")
        return cls(kind, name, options)

    def check(self, variables: Collection[str], ensemble: xr.Dataset) -> None:
        """Refuse names that the estimate will not have, before it is computed."""
        defaults = FUNCTIONS[self.kind].__kwdefaults__ or {}
        given = {**defaults, **self.options}
        named: list[tuple[str, str]] = [
            (key, given[key]) for key in ("two_point", "three_point") if key in given
        ]
        named += [("operators", name) for name in (given.get("operators") or {}).values()]
        for key, name in named + [("models", name) for name in given.get("models", ())]:
            known(name, variables, f"{self.kind}.{key}: there is no variable {name!r}")
        if given.get("three_point", "") in ensemble:
            real_part(ensemble[given["three_point"]], given["part"], f"{self.kind}.part")

    def __call__(self, estimate: xr.Dataset) -> xr.Dataset:
        with at_key(self.kind if self.name == self.kind else f"{self.kind} {self.name!r}"):
            result = FUNCTIONS[self.kind](estimate, **self.options)
        return _group(result, self.kind, self.options)


def evaluated(name: str, expression: Expression, names: Mapping[str, Any]) -> xr.Dataset:
    """An entry of `[quantities]`."""
    result = expression(names)
    if not isinstance(result, xr.DataArray) or "estimator" not in result.dims:
        raise LatmlError(f"{expression.key}: {expression.text!r} uses nothing of the estimate")
    ordered = result.transpose("estimator", "replica", ...).rename(name)
    own = [
        c for c in ordered.coords if c in (*physics.quality.QUALITY, *physics.quality.DESCRIPTIONS)
    ]
    return _group(ordered.drop_vars(own), "quantity", {"expression": expression.text})


def _group(result: xr.DataArray | xr.Dataset, kind: str, options: Mapping[str, Any]) -> xr.Dataset:
    dataset = result.to_dataset() if isinstance(result, xr.DataArray) else result
    return dataset.drop_attrs().assign_attrs(kind=kind, options=json.dumps(options))
