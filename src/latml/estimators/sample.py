"""What an estimator's formula works on."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sample:
    """Per-configuration sums of the measured targets O and of their predictions F.

    Rows have a level. The last level is labeled; a row of level k has the inputs of the models 0
    to k, so a plain design has the levels unlabeled and labeled, and one model. A set of rows is
    a boolean array (config, level). Every mean is an array (replica, target).
    """

    counts: np.ndarray  # (config, level)
    measured: np.ndarray  # (config, target), over the labeled rows
    models: np.ndarray  # (config, model, level, target)
    trained: np.ndarray  # (config), whether it trained the model that predicts the others
    average: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (series, members) -> replica means

    @property
    def everywhere(self) -> np.ndarray:
        """All rows."""
        return self.counts > 0

    @property
    def labeled(self) -> np.ndarray:
        """The rows that have O."""
        return self.everywhere & (np.arange(self.counts.shape[1]) == self.counts.shape[1] - 1)

    @property
    def unlabeled(self) -> np.ndarray:
        """The other rows."""
        return self.everywhere & ~self.labeled

    @property
    def held_out(self) -> np.ndarray:
        """The rows of the configurations that were not trained on."""
        return self.everywhere & ~self.trained[:, None]

    def per_config(self, sums: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per-configuration means of `sums` (config, level, target) over `rows`; who has any."""
        counts = (self.counts * rows).sum(axis=1)
        totals = np.einsum("cl,clt->ct", rows.astype(float), sums)
        return totals / np.maximum(counts, 1)[:, None], counts > 0

    def _mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.average(*self.per_config(sums, rows))

    def observed(self) -> np.ndarray:
        """The mean of O over the labeled rows."""
        return self._mean(self.measured[:, None], self.labeled)

    def predicted(self, rows: np.ndarray) -> np.ndarray:
        """The mean of F over `rows`; in a nested design, each model corrects the one below it."""
        mean = self._mean(self.models[:, 0], rows)
        for k in range(1, self.models.shape[1]):
            step = self.models[:, k, k:] - self.models[:, k - 1, k:]
            mean += self._mean(np.pad(step, ((0, 0), (k, 0), (0, 0))), rows & self._from(k))
        return mean

    def bias(self, rows: np.ndarray) -> np.ndarray:
        """The mean of O − F over those of `rows` that are labeled."""
        return self._mean((self.measured - self.models[:, -1, -1])[:, None], rows & self.labeled)

    def labeled_share(self) -> float:
        """N / M: the weight that the labeled rows have in a mean over all rows."""
        totals = self.counts.sum(axis=1)
        return float(np.mean(self.counts[totals > 0, -1] / totals[totals > 0]))

    def _from(self, level: int) -> np.ndarray:
        return np.arange(self.counts.shape[1]) >= level
