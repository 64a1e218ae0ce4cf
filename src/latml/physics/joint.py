"""Several models as one least-squares problem: shared parameters, priors and starting values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from latml.errors import LatmlError, listing
from latml.options import number, one_of, pair
from latml.physics.models import Term
from latml.stats.replica_fit import Problem

_ATTEMPTS = (1.0, 0.5, 2.0, 0.25)


@dataclass(frozen=True)
class JointModel:
    """Terms with shared parameters. Those marked in `logs` are fitted as their logarithms."""

    terms: Sequence[Term]
    names: list[str]
    logs: np.ndarray
    priors: dict[str, tuple[float, float]]
    start: dict[str, float]

    @classmethod
    def of(
        cls, terms: Sequence[Term], priors: Mapping[str, Any], start: Mapping[str, Any]
    ) -> "JointModel":
        names = list(dict.fromkeys(name for term in terms for name in term.names))
        if not names:
            raise LatmlError("the models have no parameters")
        logs = {name: any(name in term.positive for term in terms) for name in names}
        chosen = {}
        # Patterns come first, so that a parameter's own prior overrides them.
        for key in sorted(priors, key=lambda key: not set(key) & set("*?[")):
            mean, width = pair(priors[key], f"the prior {key!r}", "mean, width")
            if width <= 0:
                raise LatmlError(f"the prior {key!r} needs a positive width, not {width:g}")
            log = key.startswith("log(") and key.endswith(")")
            matches = [name for name in names if fnmatchcase(name, key[4:-1] if log else key)]
            if not matches:
                raise LatmlError(f"the prior {key!r} matches none of {listing(names, most=30)}")
            for name in matches:
                chosen[name], logs[name] = (mean, width), log
        for name, value in start.items():
            one_of(name, names, "a name in start")
            if number(value, f"start.{name}") <= 0 and logs[name]:
                raise LatmlError(f"start.{name} is {value!r}; it must be positive")
        return cls(terms, names, np.array(list(logs.values())), chosen, dict(start))

    @property
    def problem(self) -> Problem:
        bent = {name for term in self.terms for name in term.names if name not in term.linear}
        linear = frozenset(np.array(self.names)[~self.logs].tolist()) - bent - set(self.start)
        return Problem(self._curve, self.names, self.priors, linear)

    def columns(self, term: Term) -> list[int]:
        return [self.names.index(name) for name in term.names]

    def natural(self, fitted: np.ndarray) -> np.ndarray:
        """Parameters (..., k) as the models know them."""
        with np.errstate(over="ignore"):
            return np.where(self.logs, np.exp(fitted), fitted)

    def _curve(self, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p = self.natural(fitted)
        values, slopes = [], []
        for term in self.terms:
            columns = self.columns(term)
            value, own = term.curve(p[:, columns])
            slope = np.zeros((*p.shape, value.shape[1]))
            for index, column in enumerate(columns):
                slope[:, column] += own[:, index]
            values.append(value)
            slopes.append(slope)
        chain = np.where(self.logs, p, 1.0)[..., None]
        return np.hstack(values), np.concatenate(slopes, axis=2) * chain

    def starts(self, data: Sequence[np.ndarray]) -> np.ndarray:
        """Starting points (attempt, k) from each term's `data`, and one from the priors."""
        centres = self.natural(np.array([self.priors.get(n, (np.nan,))[0] for n in self.names]))
        believed = {n: c for n, c in zip(self.names, centres, strict=True) if n in self.priors}
        attempts = [(dict(self.start), factor) for factor in _ATTEMPTS]
        if believed:
            attempts.append((believed | self.start, 1.0))
        with np.errstate(all="ignore"):
            for known, factor in attempts:
                for term, own in zip(self.terms, data, strict=True):
                    if np.isfinite(own[0]).any():
                        known |= {**term.guess(own, known, factor), **known}
            starts = np.array(
                [[known.get(name, 1.0) for name in self.names] for known, _ in attempts]
            )
            return np.where(self.logs, np.log(np.abs(starts) + (starts == 0)), starts)

    def describe_priors(self) -> str:
        shared: dict[tuple[float, float], list[str]] = {}
        for name, log in zip(self.names, self.logs, strict=True):
            if name in self.priors:
                shared.setdefault(self.priors[name], []).append(f"log({name})" if log else name)
        return "; ".join(
            f"{listing(names, most=4)} = {mean:.4g} ± {width:.4g}"
            for (mean, width), names in shared.items()
        )
