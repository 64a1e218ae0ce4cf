"""Whether the labeled rows can stand for the rest."""

from statistics import NormalDist
from typing import Any

import numpy as np

from latml.analysis.design import Design
from latml.analysis.work import Frame
from latml.data.rowsets import RowSet
from latml.errors import LatmlError, listing

CAUSES = (
    "The estimate is biased if the labels lie on one stretch of a drifting chain, or are missing "
    "where the solver failed."
)


def is_regular(labeled: RowSet, design: Design) -> bool:
    """Whether the labels follow a rule, evenly or periodically, through every chain."""
    rows, labels = design.mask(design.rows).sum(axis=1), design.mask(labeled).sum(axis=1)
    chain = design.chains.chain[rows > 0]
    rows, labels = rows[rows > 0], labels[rows > 0]
    for series in (labels / rows, labels / labels.max()):
        parts = np.split(series, np.flatnonzero(np.diff(chain)) + 1)
        fair = all(
            abs(part.sum() - series.mean() * len(part)) <= 2 + 0.1 * part.sum() for part in parts
        )
        if fair and all(_is_even(part) or _is_periodic(part) for part in parts):
            return True
    return False


def _is_even(shares: np.ndarray) -> bool:
    excess = np.cumsum(shares - shares.mean())
    return len(np.unique(shares[shares > 0])) <= 1 and np.ptp(excess) <= 2 * shares.max()


def _is_periodic(shares: np.ndarray) -> bool:
    periods = range(1, min(len(shares) // 6, 256) + 1)
    return any(np.array_equal(shares[period:], shares[:-period]) for period in periods)


def coverage(labeled: RowSet, design: Design) -> str:
    """How many configurations of each chain have labels, in all and by quarter."""
    has = design.mask(labeled).any(axis=1)
    starts = np.flatnonzero(np.diff(design.chains.chain)) + 1
    texts = [
        f"{configs[0]} to {configs[-1]}: {part.sum()} of {len(part)} "
        f"(by quarter {'/'.join(str(quarter.sum()) for quarter in np.array_split(part, 4))})"
        for configs, part in zip(
            np.split(design.configs, starts), np.split(has, starts), strict=True
        )
    ]
    return listing(texts, 12)


def compare_predictions(
    frame: Frame,
    measured: np.ndarray,
    models: np.ndarray,
    weights: list[np.ndarray],
    targets: int,
    short: bool,
) -> dict[str, np.ndarray]:
    """Refuse labels whose predictions differ from the other rows' by 4σ, among `targets` tries.

    A drift makes a chain too `short` for its block length. The replicas would then excuse any
    difference, so the errors are those of labels drawn at random.
    """
    sample = frame.sample(measured, models, np.vstack(weights))
    sides = [sample.per_config(models[:, 0], rows) for rows in (sample.labeled, sample.unlabeled)]
    if sides[1][1].sum() < 2:
        return {}
    unit = np.maximum(np.abs(np.vstack([series for series, _ in sides])).max(axis=0), 1e-300)
    labeled, unlabeled = (series[members] / unit for series, members in sides)
    # With heavy tails the pooled variance fails if the outlier is labeled, and the separate ones
    # if it is not.
    variances: list[Any] = [
        np.vstack([labeled, unlabeled]).var(axis=0, ddof=1)
        * (1 / len(labeled) + 1 / len(unlabeled)),
        sum(side.var(axis=0, ddof=1) / len(side) for side in (labeled, unlabeled)),
        np.full(len(unit), 1e-24),
    ]
    if not short:
        means = [frame.resampling.means(s / unit, m, weights=np.vstack(weights)) for s, m in sides]
        variances.append((means[0] - means[1])[1:].var(axis=0))
    sigmas = np.abs(labeled.mean(axis=0) - unlabeled.mean(axis=0)) / np.sqrt(
        np.max(variances, axis=0)
    )
    if sigmas.max() > -NormalDist().inv_cdf(NormalDist().cdf(-4) / targets):
        raise LatmlError(
            f"the labels of {frame.name} are not representative: predictions on labeled and "
            f"unlabeled rows differ by {sigmas.max():.1f}σ. {CAUSES} Label evenly, cut the "
            "thermalisation, or override this with trust_labels"
        )
    return {}
