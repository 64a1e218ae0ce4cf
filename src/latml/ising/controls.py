"""Control variates whose coefficients never see the blocks they correct."""

import numpy as np

FOLDS = 8


def controlled(targets: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """`targets` (block, target) less what `controls` (block, control), of mean zero, explain.

    >>> control = np.random.default_rng(0).normal(size=(64, 1))
    >>> bool(np.allclose(controlled(5 + 2 * control, control), 5))
    True
    """
    result = targets.copy()
    for fold in np.array_split(np.arange(len(targets)), FOLDS):
        x, y = (np.delete(series, fold, axis=0) for series in (controls, targets))
        slopes = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(axis=0))[0]
        result[fold] -= controls[fold] @ slopes
    return result
