"""Bias-corrected machine-learning estimators for lattice observables.

Public names load on first use, so that `import latml` costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOMES = {
    "analysis.diagnostics": ["diagnose", "predict"],
    "analysis.estimation": ["estimate"],
    "analysis.improvement": ["improve"],
    "compute.connection": ["connect"],
    "data.adoption": ["adopt_store"],
    "data.bundled": ["example"],
    "data.campaign": ["synthetic_campaign"],
    "data.folding": ["fold"],
    "data.readers": ["read"],
    "data.store": ["open_ensemble", "write_ensemble"],
    "data.toy": ["synthetic"],
    "errors": ["LatmlError", "LatmlWarning"],
    "estimators": [
        "AMA",
        "CrossFit",
        "Direct",
        "Estimator",
        "Labeled",
        "MatchedRatio",
        "P1",
        "P2",
        "Separate",
        "Thinned",
        "Uncorrected",
    ],
    "export": ["to_gvar", "to_pyerrors"],
    "learn.regressor": ["BoostedTrees"],
    "physics": ["charges", "cost", "cp_phase", "effective_mass", "fit", "gevp", "ratio"],
    "planning": ["choice", "plan"],
    "report.showing": ["show"],
    "results": ["budget", "combine", "independent", "join", "summary"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
_PACKAGES = ("ising", "physics", "planning", "progress", "recipes", "report", "results")

__all__ = sorted([*_HOME_OF, *_PACKAGES])


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"latml.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"latml.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module 'latml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
