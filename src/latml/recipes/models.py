"""Estimators and their models, by name. A recipe can name a regressor, and never any other code."""

from collections.abc import Mapping
from typing import Any

from latml.errors import LatmlError
from latml.estimators import ESTIMATORS, Estimator
from latml.learn.hybrid import Hybrid
from latml.learn.linear import Linear
from latml.learn.trees import PAPER_TREES
from latml.recipes.checking import at_key, checked, known, options_for
from latml.recipes.selections import selection

_OWN = {"default": Hybrid(), "linear": Linear(), "trees": PAPER_TREES}


def model_of(spec: Any, key: str) -> Any:
    """The model `"name"` or `{name = "name", parameter = value}`.

    >>> model_of({"name": "ridge", "alpha": 2}, "model")
    Ridge(alpha=2)
    """
    spec = checked(spec, str | dict[str, Any], key)
    parameters = {"name": spec} if isinstance(spec, str) else dict(spec)
    if "name" not in parameters:
        raise LatmlError(f'{key}.name is missing; name a regressor, such as "Ridge"')
    name = checked(parameters.pop("name"), str, f"{key}.name")
    if name.lower() in _OWN:
        if parameters:
            raise LatmlError(f'{key}: {name!r} has no parameters; "BoostedTrees" and "Ridge" have')
        return _OWN[name.lower()]
    regressor = _regressor(name, key)
    for parameter in parameters:
        known(
            parameter, regressor._get_param_names(), f"{key}.{parameter} is no parameter of {name}"
        )
    try:
        model = regressor(**parameters)
        model._validate_params()
    except (TypeError, ValueError) as error:
        raise LatmlError(f"{key}: {error}") from error
    return model


def _regressor(name: str, key: str) -> Any:
    from sklearn.utils import all_estimators

    from latml.learn.regressor import BoostedTrees

    if name.lower() == "boostedtrees":
        return BoostedTrees
    regressors = dict(all_estimators("regressor"))
    spelled = {each.lower(): each for each in regressors}.get(name.lower(), name)
    known(
        spelled, [*_OWN, "BoostedTrees", *regressors], f"{key}: {name!r} is not a regressor's name"
    )
    return regressors[spelled]


def estimators_of(spec: str | list[str] | Mapping[str, Any]) -> dict[str, Estimator]:
    """The recipe's `estimators`: kinds, or a table whose `kind` defaults to each entry's name."""
    if not isinstance(spec, Mapping):
        spec = dict.fromkeys([spec] if isinstance(spec, str) else spec, {})  # noqa: RUF024
    if not spec:
        raise LatmlError("estimators is empty")
    return {name: _estimator(name, entry) for name, entry in spec.items()}


def _estimator(name: str, entry: str | Mapping[str, Any]) -> Estimator:
    key = f"estimators.{name}"
    if name == "combined" or not name.strip():
        raise LatmlError(f"{key}: an estimator cannot be called {name!r}")
    table = {"kind": entry} if isinstance(entry, str) else dict(entry)
    kind = checked(table.pop("kind", name), str, f"{key}.kind").lower()
    known(kind, ESTIMATORS, f"{key}: {kind!r} is no kind of estimator")
    options = options_for(ESTIMATORS[kind], table, key)
    if "model" in options:
        options["model"] = model_of(options["model"], f"{key}.model")
    if "inputs" in options:
        options["inputs"] = selection(options["inputs"], f"{key}.inputs")
    with at_key(key):
        return ESTIMATORS[kind](**options)
