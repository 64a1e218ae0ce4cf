"""One fit, repeated in every replica."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from latml.errors import LatmlError
from latml.stats.covariance import choose_metric, equivalent_chi2, goodness
from latml.stats.least_squares import Minimum, Residuals, minimise

Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Parameters (b, k) -> values (b, n) and their derivatives (b, k, n)."""

_BATCH = 4_000_000  # entries of the Jacobian held at once
_STRAY = 8  # median deviations from the central fit, or 5.4σ
_SINGULAR = 1e-7  # least singular value, of the normalised Jacobian, that still fixes a parameter


@dataclass(frozen=True)
class Problem:
    """A curve, its parameters' names, and Gaussian priors as {name: (mean, width)}.

    The curve is linear in the parameters of `linear` taken together, so they need no start.
    """

    curve: Curve
    names: Sequence[str]
    priors: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    linear: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Fit:
    """Parameters (replica, k), NaN in the replicas that failed, and the central fit's quality."""

    parameters: np.ndarray
    ndof: int
    correlated: bool
    chi2: float = np.nan
    q: float = np.nan
    inflation: float = 1.0

    @property
    def failed(self) -> int:
        return int(np.isnan(self.parameters).any(axis=1).sum())


def fit_replicas(
    problem: Problem,
    data: np.ndarray,
    starts: np.ndarray,
    *,
    dof: float,
    seed: int = 0,
    correlated: bool | None = None,
    svd_cut: float | None = None,
    given: np.ndarray | None = None,
) -> Fit:
    """Fit `data` (replica, point), whose first row is the central value.

    The central fit is the best from `starts` (attempt, k), and the replicas start from it. Points
    that are NaN in every replica are not measured. `given` (replica, m) holds values fixed by an
    earlier fit, which the curve receives ahead of its parameters.

    >>> mean = Problem(lambda p: (p * np.ones(2), np.ones((len(p), 1, 2))), ["c"])
    >>> data = np.array([[1.0, 3.0], [2.0, 4.0], [0.0, 2.0]])
    >>> fit_replicas(mean, data, np.zeros((1, 1)), dof=np.nan).parameters.round(3).ravel()
    array([2., 3., 1.])
    """
    size, count = len(problem.names), len(data)
    fixed = np.empty((count, 0)) if given is None else given
    measured = ~np.isnan(data).all(axis=0)
    data = data[:, measured]
    whole = np.isfinite(data).all(axis=1) & np.isfinite(fixed).all(axis=1)
    parameters = np.full((count, size), np.nan)
    free = size - len(problem.priors)
    if not whole[0] or whole.sum() < 3 or data.shape[1] < max(free, 1):
        return Fit(parameters, data.shape[1] - free, False)
    others = np.flatnonzero(whole)[1:]
    if (np.ptp(data[others], axis=0) <= 1e-14 * np.abs(data[0])).any():
        raise LatmlError(
            "a point of the fit is the same in every replica, so it has no error: "
            "leave it out of the window"
        )

    metric = choose_metric(data[others], dof=dof, free=free, correlated=correlated, svd_cut=svd_cut)
    ndof = metric.whitening.shape[1] - free
    dof = float(np.fmin(dof, len(others) - 1))
    mean, width = np.reshape(list(problem.priors.values()), (-1, 2)).T
    pulls = np.eye(size)[:, [problem.names.index(name) for name in problem.priors]] / width

    def residuals_for(data: np.ndarray, fixed: np.ndarray) -> Residuals:
        def residuals(p: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, slopes = problem.curve(np.hstack([fixed[rows], p]))
            if not measured.all():
                values, slopes = values[:, measured], slopes[..., measured]
            white = slopes[:, -size:].reshape(-1, data.shape[1]) @ metric.whitening
            prior = np.broadcast_to(pulls, (len(p), *pulls.shape))
            return (
                np.hstack([(values - data[rows]) @ metric.whitening, p @ pulls - mean / width]),
                np.concatenate([white.reshape(len(p), size, -1), prior], axis=2),
            )

        return residuals

    first = np.zeros(len(starts), dtype=int)
    central = residuals_for(data[first], fixed[first])
    attempts = minimise(central, _solve_linear(central, starts, problem))
    best = int(np.argmin(np.where(attempts.converged, attempts.chi2, np.inf)))
    if not attempts.converged[best]:
        return Fit(parameters, ndof, metric.correlated)
    centre, chi2 = attempts.parameters[best], float(attempts.chi2[best])
    jacobian = central(centre[None], first[:1])[1][0]
    leverage = _leverage(jacobian)
    if leverage is None:
        # Replicas would not move along a flat direction, and so would claim no error for it.
        return Fit(parameters, ndof, metric.correlated)

    excess = max(0.0, metric.modes - leverage[: metric.whitening.shape[1]].sum())
    inflation = dof / (dof - excess)
    # The SVD cut enters the error as noise in the replicas. Its size is known exactly, so the
    # inflation is divided out beforehand.
    modes = [f"mode {index}" for index in range(len(metric.added))]
    data = data + _noise(modes, count, seed) @ metric.added / inflation

    # The priors' widths are propagated linearly. Refitting with drawn priors would now and then
    # make two states degenerate, and that one replica would set the error.
    drawn = np.pad(
        _noise(list(problem.priors), count, seed), ((0, 0), (metric.whitening.shape[1], 0))
    )
    norms = np.linalg.norm(jacobian, axis=1, keepdims=True)
    shifts = drawn @ np.linalg.pinv(jacobian / norms) / norms.T

    def followed(rows: np.ndarray, steps: int) -> Minimum:
        """Move the data from the central values to those of `rows`, fitting after each step."""
        start = np.tile(centre, (len(rows), 1))
        for part in np.arange(1, steps + 1) / steps:
            moved = (x[0] + part * (x[rows] - x[0]) for x in (data, fixed))
            found = minimise(residuals_for(*moved), start)
            start = found.parameters
        return found

    parameters[0] = centre
    left = []
    batches = -(-len(others) * size * (data.shape[1] + size) // _BATCH)
    for rows in np.array_split(others, min(batches, len(others))):
        found = followed(rows, 1)
        # One long step can land in another valley, and a single such replica would set the error.
        distance = np.abs(found.parameters - centre)
        stray = ~found.converged | (distance > _STRAY * np.median(distance, axis=0)).any(axis=1)
        if 0 < stray.sum() <= len(rows) / 5:
            again = followed(rows[stray], 6)
            better = again.converged & ~(found.converged[stray] & (found.chi2[stray] < again.chi2))
            for name in ("parameters", "residuals", "converged"):
                getattr(found, name)[np.flatnonzero(stray)[better]] = getattr(again, name)[better]
        good = rows[found.converged]
        moves = inflation * (found.parameters[found.converged] - centre)
        parameters[good] = centre + moves + shifts[good]
        left.append(found.residuals[found.converged] + shifts[good] @ jacobian - drawn[good])

    spread = np.concatenate(left)
    if ndof <= 0 or len(spread) < 2:
        q = np.nan
    elif metric.correlated and given is None:
        q = goodness(chi2, ndof, dof=dof, excess=excess)
    else:
        q = goodness(*equivalent_chi2(chi2, spread), dof=dof, excess=excess)
    return Fit(parameters, ndof, metric.correlated, chi2, q, inflation)


def _solve_linear(residuals: Residuals, starts: np.ndarray, problem: Problem) -> np.ndarray:
    """Give the linear parameters their best values, with the others held at their starts."""
    linear = np.array([name in problem.linear for name in problem.names])
    starts = np.where(linear, 0.0, starts)
    if not linear.any():
        return starts
    with np.errstate(all="ignore"):
        r, jacobian = residuals(starts, np.arange(len(starts)))
        norms = np.linalg.norm(jacobian[:, linear], axis=2)
        design = np.nan_to_num(jacobian[:, linear] / norms[..., None], posinf=0, neginf=0)
        step = (r[:, None] @ np.linalg.pinv(design))[:, 0] / norms
    starts[:, linear] -= np.nan_to_num(step)
    return starts


def _leverage(jacobian: np.ndarray) -> np.ndarray | None:
    """How much of a parameter each residual determines; None if some parameter is undetermined."""
    norms = np.linalg.norm(jacobian, axis=1, keepdims=True)
    if not norms.all() or jacobian.shape[1] < len(jacobian):
        return None
    _, singular, directions = np.linalg.svd(jacobian / norms, full_matrices=False)
    return np.sum(directions**2, axis=0) if singular[-1] > _SINGULAR else None


def _noise(names: Sequence[str], count: int, seed: int) -> np.ndarray:
    """Unit noise (replica, name), zero in the central replica.

    It depends on the name and the seed alone, so that fits of different estimators share their
    priors' fluctuations and a mix of them cannot average a prior's width away.
    """
    noise = np.zeros((count, len(names)))
    for column, name in enumerate(names):
        draws = np.random.default_rng([seed, crc32(name.encode())]).normal(size=count - 1)
        noise[1:, column] = (draws - draws.mean()) / draws.std(ddof=1)
    return noise
