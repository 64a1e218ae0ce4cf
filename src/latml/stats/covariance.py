"""How a fit weighs its points, given how well their covariance is known."""

from dataclasses import dataclass

import numpy as np

from latml.errors import LatmlError

# Below this share of the largest, an eigenvalue is an exact relation between points, not noise.
_NULL = 1e-13


@dataclass(frozen=True)
class Metric:
    """The weights of a fit: χ² = |(model − data) @ whitening|².

    `modes` counts the directions whose weight comes from the estimated covariance. The rows of
    `added` are the standard deviations that an SVD cut adds to the data, mode by mode.
    """

    whitening: np.ndarray
    correlated: bool
    modes: int
    added: np.ndarray


def choose_metric(
    replicas: np.ndarray,
    *,
    dof: float,
    free: int,
    correlated: bool | None = None,
    svd_cut: float | None = None,
) -> Metric:
    """Weigh the points of `replicas` (replica, point) for `free` parameters without a prior.

    `dof` is the covariance's degrees of freedom ν, or NaN if unknown. Unless told otherwise, the
    full covariance is used when points − free ≤ ν/3, and only its diagonal beyond that.

    >>> replicas = np.random.default_rng(0).normal(size=(500, 15))
    >>> [choose_metric(replicas, dof=dof, free=2).correlated for dof in (19, 44)]
    [False, True]
    """
    points = replicas.shape[1]
    sigma = replicas.std(axis=0, ddof=1)
    if correlated is None:
        correlated = bool(svd_cut) or (points - free <= dof / 3 and points < dof)
    if not correlated:
        return Metric(np.diag(1 / sigma), False, 0, np.empty((0, points)))

    scaled = (replicas - replicas.mean(axis=0)) / sigma
    values, vectors = np.linalg.eigh(scaled.T @ scaled / (len(replicas) - 1))
    floor = (svd_cut or 0.0) * values[-1]
    raised = np.maximum(values, floor)
    cut, kept = values < floor, raised > _NULL * values[-1]
    trusted = int((~cut).sum()) if svd_cut else points
    limit = np.fmin(dof, len(replicas) - 1)
    if trusted >= limit:
        raise LatmlError(
            f"a correlated fit of {trusted} modes needs a covariance with more degrees of freedom "
            f"than the {limit:.0f} it has: fit fewer points, raise svd_cut, or leave `correlated` "
            "and `svd_cut` unset"
        )
    added = np.sqrt(raised - values)[cut & kept, None] * vectors.T[cut & kept] * sigma
    whitening = vectors[:, kept] / np.sqrt(raised[kept]) / sigma[:, None]
    return Metric(whitening, True, int((kept & ~cut).sum()), added)


def goodness(chi2: float, ndof: float, *, dof: float, excess: float) -> float:
    """Q, the chance of a larger χ², when the covariance has only `dof` degrees of freedom.

    This is Hotelling's T² distribution for the `excess` directions that are weighted by an
    estimated covariance and not absorbed by parameters. It tends to the χ² one for large `dof`.

    >>> round(goodness(18.307, 10, dof=1e9, excess=10), 3)
    0.05
    """
    from scipy.special import fdtrc

    if ndof <= 0:
        return np.nan
    left = min(dof, dof - excess + 1)
    return float(fdtrc(ndof, left, chi2 / ndof * left / dof))


def equivalent_chi2(chi2: float, residuals: np.ndarray) -> tuple[float, float]:
    """Rescale a χ² whose `residuals` (replica, point) are not white; returns it and its ndof.

    Such a χ² is a weighted sum of χ² variables. Satterthwaite's rule matches its mean and variance.
    """
    centred = residuals - residuals.mean(axis=0)
    covariance = centred.T @ centred / (len(residuals) - 1)
    mean = np.trace(covariance)
    ndof = mean**2 / np.sum(covariance**2)
    return chi2 * ndof / mean, ndof
