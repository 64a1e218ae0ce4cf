"""Arithmetic in recipes: a small part of xarray's notation, which is read and never executed."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing

Names = Mapping[Any, Any]
Term = Callable[[Names], Any]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(np, name)
        for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "sinh", "cosh", "arccosh", "conj")
    },
    "real": np.real,
    # An unmeasured nan+0j must not become a measured zero.
    "imag": lambda x: np.imag(x) + 0 * np.real(x),
}
_ALLOWED = (
    f"numbers, names, + - * / **, {', '.join(_FUNCTIONS)}, x.sel(dim=label), x.sum('dim'), "
    "x.mean('dim') and var('name')"
)


@dataclass(frozen=True)
class Expression:
    """A function of named arrays, given as text. `key` is its place in the recipe.

    >>> float(Expression("2 * sqrt(x)", "derived.y")({"x": 9.0}))
    6.0
    """

    text: str
    key: str

    def __post_init__(self) -> None:
        self._term()

    def __call__(self, names: Names) -> Any:
        try:
            return self._term()(names)
        except (KeyError, ValueError, TypeError, AttributeError) as error:
            reason = error.args[0] if error.args else error
            raise LatmlError(f"{self.key}: cannot evaluate {self.text!r}: {reason}") from error

    @property
    def names(self) -> set[str]:
        """The names that it refers to; of `charges.g`, the first."""
        found = set()
        for node in ast.walk(self._tree()):
            match node:
                case ast.Call(ast.Name("var"), [ast.Constant(str(name))]):
                    found.add(name.partition(".")[0])
                case ast.Name(name) if name not in (*_FUNCTIONS, "var"):
                    found.add(name)
        return found

    def _tree(self) -> ast.expr:
        return ast.parse(" ".join(self.text.split()), mode="eval").body

    def _term(self) -> Term:
        try:
            return _read(self._tree())
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            reason = error.msg if isinstance(error, SyntaxError) else error
            raise LatmlError(f"{self.key}: cannot read {self.text!r}: {reason}") from error


def _read(node: ast.expr) -> Term:
    match node:
        case ast.Constant(int() | float() | complex() as number):
            # NumPy's floats overflow to infinity, where Python's integers would grow for ever.
            value = np.float64(1) * (number if isinstance(number, complex) else float(number))
            return lambda names: value
        case ast.Name(name) | ast.Call(ast.Name("var"), [ast.Constant(str(name))], []):
            return lambda names: _look_up(names, name)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _applied(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], operand)
        case ast.Call(ast.Name(name), [argument], []) if name in _FUNCTIONS:
            return _applied(_FUNCTIONS[name], argument)
        case ast.Attribute(argument, "real" | "imag" as name):
            return _applied(_FUNCTIONS[name], argument)
        case ast.Attribute(ast.Name(group), member) if not member.startswith("_"):
            return lambda names: _look_up(names, f"{group}.{member}")
        case ast.Call(ast.Attribute(array, "sum" | "mean" as how), [ast.Constant(str(dim))], []):
            _check_dim(dim)
            return _applied(lambda x: getattr(x, how)(dim, skipna=False), array)
        case ast.Call(ast.Attribute(array, "sel"), [], keywords):
            return _selection(_read(array), {_check_dim(k.arg): k.value for k in keywords})
        case ast.BinOp(op=ast.BitXor()):
            raise ValueError("write powers with **, not ^")
    raise ValueError(f"{ast.unparse(node)} is not among {_ALLOWED}")


def _applied(function: Callable[..., Any], *arguments: ast.expr) -> Term:
    terms = [_read(argument) for argument in arguments]
    return lambda names: function(*(term(names) for term in terms))


def _look_up(names: Names, name: str) -> Any:
    if name not in names:
        raise ValueError(f"there is no {name!r}, only {listing(names, 20)}")
    return names[name]


def _check_dim(dim: str | None) -> str:
    if dim in (None, "config", "source", "estimator", "replica"):
        raise ValueError(f"an expression cannot select or sum along {dim}")
    return str(dim)


def _selection(array: Term, where: dict[str, ast.expr]) -> Term:
    # A bare name is another dimension, as in c2pt.sel(t=tau).
    by_dim = {dim: node.id for dim, node in where.items() if isinstance(node, ast.Name)}
    labels = {dim: ast.literal_eval(node) for dim, node in where.items() if dim not in by_dim}

    def select(names: Names) -> xr.DataArray:
        others = {dim: _look_up(names, name) for dim, name in by_dim.items()}
        chosen = array(names).sel(labels | others, drop=True)
        return chosen.drop_vars(list(others), errors="ignore")

    return select
