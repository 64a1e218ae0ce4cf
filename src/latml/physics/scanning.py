"""Run a fit for every group, number of states and window. A single fit is a scan of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, product
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from latml.blas import one_thread
from latml.errors import LatmlError
from latml.options import number, one_of, table
from latml.physics.frame import Frame
from latml.physics.joint import JointModel, Priors
from latml.physics.models import Model
from latml.physics.outcome import Choice, Outcome, lost_a_parameter
from latml.physics.pieces import Piece, Window
from latml.physics.points import points_of, signs_of
from latml.stats.averaging import log_weights
from latml.stats.covariance import Metric, Points, choose_metric
from latml.stats.minima import Problem, departures
from latml.stats.replica_fit import Fit, fit_replicas

_MOST_FITS = 5000  # each keeps its parameters in every replica
# If a refit lies this many errors from the linear answer, the quadratic term alone would add a
# tenth to the error.
_FAR_FROM_LINEAR = 0.75
_REFITS_WITH_CONSTANTS = 3  # each leaves under a tenth of the bias that a common factor causes

Solved = dict[tuple[int, int], tuple[Problem, Fit]]
"""For each (group, window) that has enough points: the problem, and its solution."""


@dataclass(frozen=True)
class Scan:
    """The fits of `models`, one for each number of states, to the windows of the `pieces`.

    `points` are each group's data times `signs` (group, point), so that correlators are positive.
    """

    frame: Frame
    pieces: Sequence[Piece]
    models: Mapping[int, JointModel]
    points: Sequence[Points]
    signs: np.ndarray
    correlated: bool | None
    svd_cut: float | None
    own_priors: bool
    _metrics: dict[Any, Metric] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        variables: Mapping[Any, xr.DataArray],
        alternatives: Mapping[int, Mapping[str, Model]],
        *,
        windows: Mapping[str, Any],
        priors: Priors,
        start: Mapping[str, float] | None = None,
        correlated: bool | None = None,
        svd_cut: float | None = None,
        own_priors: bool = False,
    ) -> "Scan":
        """`alternatives` is {states: {variable: model}}, and the options are those of `fit`.

        A prior is one quantity wherever it has the same name and numbers, unless each group has
        its `own_priors`.
        """
        _check_weighting(correlated, svd_cut)
        first = next(iter(alternatives.values()))
        pieces = [
            Piece.of(name, variables[name], model, table(windows.get(name), f"windows.{name}"))
            for name, model in first.items()
        ]
        if (count := len(alternatives) * prod(len(p.windows) for p in pieces)) > _MOST_FITS:
            raise LatmlError(f"the scan has {count} fits, and the limit is {_MOST_FITS}")
        frame = Frame.around(*((variables[p.data.name], p.along) for p in pieces))
        models = {
            states: JointModel.of(
                [model.term(p.points) for model, p in zip(own.values(), pieces, strict=True)],
                priors,
                start or {},
            )
            for states, own in alternatives.items()
        }
        data = [frame.flatten(piece.data, piece.along)[..., piece.inside] for piece in pieces]
        signs = signs_of(list(first.values()), pieces, data)
        points = points_of(frame, pieces, np.concatenate(data, axis=2), signs)
        return cls(frame, pieces, models, points, signs, correlated, svd_cut, own_priors)

    @cached_property
    def windows(self) -> list[tuple[Window, ...]]:
        """Each combination of the pieces' windows."""
        return list(product(*(piece.windows for piece in self.pieces)))

    @one_thread()
    def run(self, *, first: int = 0, watched: Mapping[str, str] | None = None) -> Outcome:
        """Do the fits. The `first` few pieces are fitted first, and then fix their parameters.

        The fit of largest weight is tested for linearity in the `watched` parameters, given with
        the names to report. The default is those that the data, more than a prior, determine.
        """
        used = np.array([np.concatenate([w.used for w in each]) for each in self.windows])
        early = np.arange(used.shape[1]) < sum(piece.inside.sum() for piece in self.pieces[:first])
        solved: dict[int, Solved] = {}
        logs = np.zeros((len(self.models) * len(used), self.frame.groups))
        if first:
            for states, model in self.models.items():
                own = {name for term in model.terms[:first] for name in term.names}
                held = np.where([name in own for name in model.names], np.nan, 0.0)
                held = np.broadcast_to(held, (len(self.points[0].deviations), len(held)))
                solved[states] = self._solve(
                    model, used & early, dict.fromkeys(np.ndindex(logs.shape[1], len(used)), held)
                )
            logs += self._log_weights(self._fits(solved), used & early)
        for states, model in self.models.items():
            earlier = _found_first(solved[states]) if first else None
            solved[states] = self._solve(model, used & ~early, earlier)
        fits = self._fits(solved)
        logs += self._log_weights(fits, used & ~early)

        choices = [
            Choice(states, model, each)
            for states, model in self.models.items()
            for each in self.windows
        ]
        for group, tried in enumerate(fits):
            logs[lost_a_parameter(choices, tried, logs[:, group]), group] = -np.inf
        nonlinear = self._nonlinear(solved, logs.argmax(axis=0), watched)
        cut = self.svd_cut or 0.0
        return Outcome(self.frame, self.pieces, self.signs, choices, fits, logs, nonlinear, cut)

    def _solve(
        self, model: JointModel, used: np.ndarray, held: Mapping[Any, np.ndarray] | None
    ) -> Solved:
        """Fit one model to the points `used` (window, point), in every group."""
        means, widths = (
            np.hstack(
                [self.frame.spread(model.priors.get(n, (0.0, np.inf))[i]) for n in model.names]
            )
            for i in (0, 1)
        )
        most, free = used.sum(axis=1).max(), len(model.names) - len(model.priors)
        if held is None and most < free:
            raise LatmlError(
                f"the windows hold {most} points, too few for {free} parameters without a prior"
            )
        bounds = np.cumsum([piece.inside.sum() for piece in self.pieces])[:-1]
        problems = {}
        for group, points in enumerate(self.points):
            data = np.array([points.values, np.sqrt(points.covariance.diagonal())])
            starts = model.starts(np.split(data, bounds, axis=1), means[group])
            noise = self._prior_noise(model, group)
            for window, own in enumerate(used & np.isfinite(points.values)):
                fixed = None if held is None else held.get((group, window))
                if held is not None and fixed is None:
                    continue
                varied = np.ones(len(model.names), bool) if fixed is None else np.isnan(fixed[0])
                free = int((varied & np.isinf(widths[group])).sum())
                if own.sum() < max(free, 1) or points.replicas < 2:
                    continue
                metric = self._metric(group, own, free)
                begin = starts if fixed is None else np.where(varied, starts, fixed[0])
                problems[group, window] = Problem(
                    points,
                    metric,
                    begin,
                    means[group],
                    widths[group],
                    noise,
                    self._svd_noise,
                    fixed,
                )
        solved = _solved(model, problems)
        for _ in range(_REFITS_WITH_CONSTANTS):
            again = {
                key: self._without_scale_bias(problem, fit)
                for key, (problem, fit) in solved.items()
                if len(problem.points.common) and np.isfinite(fit.chi2)
            }
            solved |= _solved(model, again)
        return solved

    def _metric(self, group: int, used: np.ndarray, free: int) -> Metric:
        if (key := (group, used.tobytes(), free)) not in self._metrics:
            self._metrics[key] = self._weights(self.points[group], used, free)
        return self._metrics[key]

    def _weights(self, points: Points, used: np.ndarray, free: int) -> Metric:
        options: dict[str, Any] = {"correlated": self.correlated, "svd_cut": self.svd_cut}
        return choose_metric(points, used, free=free, **options)

    def _without_scale_bias(self, problem: Problem, fit: Fit) -> Problem:
        """The problem with constants such as Z_A acting on the curve of its last `fit`."""
        used = np.asarray(problem.metric.whitening.any(axis=1))
        piece = np.repeat(range(len(self.pieces)), [each.inside.sum() for each in self.pieces])
        # A factor belongs to a variable on one ensemble, or on all if each has a single point.
        sets = []
        for own in (used & (piece == index) for index in np.unique(piece[used])):
            ensembles = np.unique(problem.points.ensemble[own])
            apart = [own & (problem.points.ensemble == each) for each in ensembles]
            sets += [own] if len(apart) == own.sum() else apart
        points = problem.points.scaling(fit.values, [np.flatnonzero(own) for own in sets])
        metric = self._weights(points, used, int(problem.unconstrained.sum()))
        return replace(problem, metric=metric, starts=fit.parameters[:1])

    def _prior_noise(self, model: JointModel, group: int) -> np.ndarray:
        # Estimators share it, so that a mix of them cannot average a prior's width away.
        if self.own_priors:
            names = [f"{self.frame.titles[group]} {name}" for name in model.priors]
        else:
            names = [f"{name} = {text}" for name, text in model.prior_texts().items()]
        noise = np.zeros((len(self.points[0].deviations), len(model.names)))
        columns = [model.names.index(name) for name in model.priors]
        noise[:, columns] = self.frame.noise("priors", names)
        return noise

    @cached_property
    def _svd_noise(self) -> np.ndarray | None:
        if not self.svd_cut:
            return None
        # A point's noise goes by its labels, so that the order of the points changes nothing.
        names = [
            str((piece.data.name, *labels))
            for piece in self.pieces
            for labels in compress(
                product(*(piece.data[d].values.tolist() for d in piece.along)), piece.inside
            )
        ]
        return self.frame.noise("svd cut", names)

    def _fits(self, solved: Mapping[int, Solved]) -> list[list[Fit]]:
        """Each group's fits, by number of states and then by window."""
        return [
            [
                solved[states][group, window][1]
                if (group, window) in solved[states]
                else Fit.failure(points, len(model.names))
                for states, model in self.models.items()
                for window in range(len(self.windows))
            ]
            for group, points in enumerate(self.points)
        ]

    def _log_weights(self, fits: Sequence[Sequence[Fit]], used: np.ndarray) -> np.ndarray:
        """The fits' weights as logarithms (fit, group), up to a constant for each group."""
        # Evidence compares models only if all their parameters without a prior are common.
        flat = {frozenset(model.names) - set(model.priors) for model in self.models.values()}
        _, index, same = np.unique(used, axis=0, return_index=True, return_inverse=True)
        windows = np.tile(index[same.ravel()], len(self.models))
        logs = []
        for own, points in zip(fits, self.points, strict=True):
            left_out = (~used & np.isfinite(points.values)).sum(axis=1)[windows]
            logs.append(log_weights(own, windows, left_out, by_evidence=len(flat) == 1))
        return np.transpose(logs)

    def _nonlinear(
        self, solved: Mapping[int, Solved], best: np.ndarray, watched: Mapping[str, str] | None
    ) -> list[str]:
        """For each group, the parameters in which its `best` fit is far from linear."""
        found = [""] * self.frame.groups
        which, window = np.divmod(best, len(self.windows))
        for index, (states, model) in enumerate(self.models.items()):
            keys = [(int(g), int(window[g])) for g in np.flatnonzero(which == index)]
            keys = [k for k in keys if k in solved[states] and solved[states][k][1].chi2 >= 0]
            if not keys or model.linear.all():
                continue
            problems, fits = zip(*(solved[states][key] for key in keys), strict=True)
            replicas = [fit.parameters for fit in fits]
            if watched is None:
                widths = np.array([problem.width for problem in problems])
                counts = np.array([np.nanstd(p, axis=0) for p in replicas]) < widths / 2
            else:
                counts = np.tile(np.isin(model.names, list(watched)), (len(fits), 1))
            if not counts.any():
                continue
            far = departures(model.curve, problems, replicas, counts.any(axis=0)) > _FAR_FROM_LINEAR
            for (group, _), own in zip(keys, far & counts, strict=True):
                names = np.array(model.names)[own].tolist()
                found[group] = ", ".join((watched or {}).get(name, name) for name in names)
        return found


def _check_weighting(correlated: bool | None, svd_cut: float | None) -> None:
    one_of(correlated, (None, True, False), "correlated")
    if svd_cut is not None and not 0 <= number(svd_cut, "svd_cut") < 1:
        raise LatmlError(f"svd_cut is {svd_cut!r}; it must lie between 0 and 1")
    if svd_cut and correlated is False:
        raise LatmlError("svd_cut acts on the correlations, so it needs a correlated fit")


def _solved(model: JointModel, problems: Mapping[tuple[int, int], Problem]) -> Solved:
    fits = fit_replicas(model.curve, list(problems.values()), model.linear)
    return dict(zip(problems, zip(problems.values(), fits, strict=True), strict=True))


def _found_first(solved: Solved) -> dict[tuple[int, int], np.ndarray]:
    """The parameters that a first stage determined, and NaN for the rest."""
    return {
        key: np.where(problem.varied, fit.parameters, np.nan)
        for key, (problem, fit) in solved.items()
        if np.isfinite(fit.chi2)
    }
