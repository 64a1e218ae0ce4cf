"""The estimators: for each, which configurations train its models, and its formula."""

from latml.estimators.ama import AMA
from latml.estimators.base import Estimator
from latml.estimators.crossfit import CrossFit
from latml.estimators.matched_ratio import MatchedRatio
from latml.estimators.paper import P1, P2
from latml.estimators.plain import Direct, Labeled, Separate
from latml.estimators.uncorrected import Uncorrected

ESTIMATORS: dict[str, type[Estimator]] = {
    estimator.kind: estimator
    for estimator in (Direct, Labeled, Separate, CrossFit, P1, P2, Uncorrected, AMA, MatchedRatio)
}

__all__ = [
    "AMA",
    "ESTIMATORS",
    "P1",
    "P2",
    "CrossFit",
    "Direct",
    "Estimator",
    "Labeled",
    "MatchedRatio",
    "Separate",
    "Uncorrected",
]
