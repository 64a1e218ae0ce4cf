"""Gradient-boosted regression trees on binned inputs, for a batch of targets."""

from dataclasses import dataclass

import numpy as np

from latml.learn.learner import Rows


@dataclass(frozen=True)
class Trees:
    """The learner behind `BoostedTrees`, which describes the parameters."""

    n_estimators: int = 100
    learning_rate: float = 0.1
    max_depth: int | None = 3
    subsample: float = 1.0
    min_samples_leaf: int = 1
    min_samples_split: int = 2
    max_bins: int = 64

    def seconds(self, rows: int, inputs: int) -> float:
        """Roughly how long one target takes."""
        return 2.5e-10 * self.n_estimators * (self.max_depth or 16) * (rows + 500) * (inputs + 5)

    def fit(self, x: Rows, y: np.ndarray, weights: np.ndarray, seeds: np.ndarray) -> "Forest":
        """Boost each column of `y` on its own."""
        from latml.learn import tree_kernels

        edges, bins, slots = x.derived(("bins", self.max_bins), lambda: _binned(x, self.max_bins))
        # A 64-bit word holds the sum of the weights and, above it, that of weight × residual.
        weight_bits = max(22, len(x).bit_length() + 4)
        per_weight = 2.0 ** (weight_bits - 2 - np.floor(np.log2(weights.sum())))
        counts = np.rint(weights * per_weight).astype(np.int64)
        per_row = counts.sum() / len(x)
        least_leaf, least_split = (
            int((rows - 0.5) * per_row) if rows > default else default
            for rows, default in ((self.min_samples_leaf, 1), (self.min_samples_split, 2))
        )
        depth = min(self.max_depth or len(x), len(x))
        nodes = 2 * min(2 ** min(depth, 30), len(x)) - 1
        trees = np.zeros((y.shape[1], self.n_estimators, nodes, 4), dtype=np.int32)
        centre, unit = _scales(y, weights / weights.sum())
        unit *= 2.0 ** (weight_bits - 38)
        for target, seed in enumerate(seeds):
            residual = np.rint((y[:, target] - centre[target]) / unit[target]).astype(np.int64)
            tree_kernels.boost(
                *(trees[target], bins, slots, residual, counts, weight_bits),
                *(least_leaf, least_split, depth),
                *(float(self.learning_rate), float(self.subsample), int(seed)),
            )
        return Forest(edges, trees, centre, unit)


PAPER_TREES = Trees(n_estimators=100, learning_rate=0.1, max_depth=3, subsample=0.7)


@dataclass(frozen=True)
class Forest:
    """Trees (target, tree, node, column), whose values count in `unit` from `centre`."""

    edges: np.ndarray
    trees: np.ndarray
    centre: np.ndarray
    unit: np.ndarray

    def predict(self, x: Rows) -> np.ndarray:
        """Predictions (row, target)."""
        from latml.learn import tree_kernels

        bins = self._bins(x)
        steps = np.stack([tree_kernels.predict(trees, bins) for trees in self.trees], axis=1)
        return self.centre + self.unit * steps

    def sums(self, x: Rows) -> np.ndarray:
        """The predictions summed to (unit, target)."""
        from latml.learn import tree_kernels

        # Bit masks pay when a word holds several rows and trees are small.
        if len(x) < 4 * len(x.starts) or self.trees.shape[2] > 127:
            return x.total(self.predict(x))
        words, masks = x.derived("masks", lambda: self._masks(x), of=self.edges)
        steps = np.stack([tree_kernels.word_sums(trees, masks) for trees in self.trees], axis=1)
        return x.sizes[:, None] * self.centre + self.unit * words.total(steps)

    def _bins(self, x: Rows) -> np.ndarray:
        from latml.learn import tree_kernels

        return x.derived("binned", lambda: tree_kernels.to_bins(_plain(x), self.edges), self.edges)

    def _masks(self, x: Rows) -> tuple[Rows, np.ndarray]:
        from latml.learn import tree_kernels

        first = np.flatnonzero((np.arange(len(x)) - np.repeat(x.starts, x.sizes)) % 64 == 0)
        masks = tree_kernels.to_masks(self._bins(x), np.r_[first, len(x)], self.edges.shape[1])
        return Rows(first, x.unit[first]), masks


def _plain(x: Rows) -> np.ndarray:
    """The values in the one memory layout that the kernels are compiled for."""
    return np.require(x.values, float, ["C", "W"])


def _scales(y: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weighted mean and standard deviation of each column, at any magnitude."""
    size = np.maximum(np.abs(y).max(axis=0), 1e-280)
    scaled = y / size
    centre = shares @ scaled
    scaled -= centre
    return size * centre, size * np.maximum(np.sqrt(shares @ (scaled * scaled)), 1e-9)


def _binned(x: Rows, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Edges (input, bin), bins (input, row), and histogram slots (row, input)."""
    from latml.learn import tree_kernels

    inputs = x.values.shape[1]
    edges = np.full((inputs, 1 << (most - 1).bit_length()), np.inf)
    # Quantiles that crowd towards both ends: with equal shares, the tails' wide bins would set a
    # floor under the error of an almost linear relation.
    ranks = ((len(x) - 1) * np.sin(np.pi / 2 * np.arange(1, most) / most) ** 2).astype(int)
    tree_kernels.place_edges(edges, np.sort(np.ascontiguousarray(_plain(x).T)), ranks)
    bins = tree_kernels.to_bins(_plain(x), edges)
    slots = np.ascontiguousarray(bins.T, dtype=np.uint32) * np.uint32(inputs)
    return edges, bins, slots + np.arange(inputs, dtype=np.uint32)
