"""The numba kernels of `trees`.

Residuals and weights are integers, packed into one 64-bit word: a histogram then takes one addition
per row and input, its sums are exact, and ties between splits never depend on rounding.

A tree is a table of nodes with the columns below. A node's children are `LEFT` and `LEFT + 1`, and
come after it; a leaf has `LEFT` = 0. Rows whose bin exceeds `CUT` go right.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from latml.jit import kernel

INPUT, CUT, LEFT, VALUE = range(4)


def _typed_popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


_popcount: Any = intrinsic(_typed_popcount)


@kernel
def place_edges(edges: np.ndarray, columns: np.ndarray, ranks: np.ndarray) -> None:
    """Put edges between distinct values of sorted `columns`: all, or the next after each rank."""
    for edge, column in zip(edges, columns):  # noqa: B905 (numba has no `strict`)
        few, count = np.sum(column[1:] > column[:-1]) <= len(ranks), 0
        passed = 0
        for i in range(len(column) - 1):
            due = passed < len(ranks) and ranks[passed] <= i
            if column[i + 1] > column[i] and (few or due):
                edge[count] = column[i] / 2 + column[i + 1] / 2
                count += 1
                while passed < len(ranks) and ranks[passed] <= i:
                    passed += 1


@kernel
def to_bins(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Bins (input, row) of `values` (row, input); `edges` (input, 2ⁿ) ends in infinity."""
    rows, inputs = values.shape
    bins = np.zeros((inputs, rows), np.uint8)
    for start in range(0, rows, 256):
        for j in range(inputs):
            edge, column, found = edges[j], values[start : start + 256, j], bins[j, start:]
            step = len(edge) >> 1
            # One bisection step for many rows at a time, so that they do not wait for each other.
            while step:
                for i in range(len(column)):
                    found[i] += step * (column[i] > edge[np.uint64(found[i] + step - 1)])
                step >>= 1
    return bins


@kernel
def _histogram(
    out: np.ndarray, slots: np.ndarray, packed: np.ndarray, rows: np.ndarray, count: int
) -> None:
    """Cumulative sums of `packed` over the first `count` of `rows`, laid out as (bin, input)."""
    inputs = slots.shape[1]
    out[:] = 0
    for k in range(0, count - 1, 2):
        first, second = rows[k], rows[k + 1]
        a, b, slots_a, slots_b = packed[first], packed[second], slots[first], slots[second]
        for j in range(inputs):
            out[slots_a[j]] += a
            out[slots_b[j]] += b
    if count % 2:
        for j in range(inputs):
            out[slots[rows[count - 1], j]] += packed[rows[count - 1]]
    for start in range(inputs, len(out), inputs):
        below, here = out[start - inputs : start], out[start : start + inputs]
        for j in range(inputs):
            here[j] += below[j]


@kernel
def _best_split(cumulative: np.ndarray, mask: int, least: int, gains: np.ndarray) -> int:
    """The slot of the split that lowers the squared error most, or -1."""
    weight = np.int32(cumulative[-1] & mask)
    mean = np.float32(np.int32(cumulative[-1] >> 32)) / np.float32(weight)
    smallest = np.int32(least)
    for k in range(len(cumulative)):
        left = np.int32(cumulative[k] & mask)
        right = np.int32(weight - left)
        excess = np.float32(np.int32(cumulative[k] >> 32)) - mean * np.float32(left)
        gain = excess * excess / (np.float32(left) * np.float32(right))
        gains[k] = gain if min(left, right) >= smallest else np.float32(0)
    # Non-negative floats order as their bit patterns do, and an integer maximum vectorises.
    patterns = gains.view(np.int32)
    best = np.int32(0)
    for k in range(len(patterns)):
        best = max(best, patterns[k])
    if best > 0:
        for k in range(len(patterns)):
            if patterns[k] == best:
                return k
    return -1


@kernel
def _descend(node_of: np.ndarray, bins: np.ndarray, node: int, cut: int, left: int) -> None:
    """Move the rows of `node` to its children."""
    here, limit, child = np.int32(node), np.uint8(cut), np.int32(left)
    for i in range(len(node_of)):
        below = np.int32(child + np.int32(bins[i] > limit))
        node_of[i] = below if node_of[i] == here else node_of[i]


@kernel
def _draw(bag: np.ndarray, share: float, state: np.uint64) -> tuple[int, np.uint64]:
    """Fill `bag` with each row's index with probability `share`; return the count."""
    limit, count, bits = np.uint64(share * 65536), np.uint64(0), np.uint64(0)
    for i in range(len(bag)):
        if i % 4 == 0:  # SplitMix64, used 16 bits at a time
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
        bag[count] = i
        count += np.uint64((bits & np.uint64(65535)) < limit)
        bits >>= np.uint64(16)
    return int(count), state


@kernel
def boost(
    trees: np.ndarray,
    bins: np.ndarray,
    slots: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    weight_bits: int,
    least_leaf: int,
    least_split: int,
    max_depth: int,
    rate: float,
    subsample: float,
    seed: int,
) -> None:
    """Grow `trees` (tree, node, column) on `residual`, which is updated in place."""
    inputs, rows = bins.shape
    mask = (1 << weight_bits) - 1
    size = (np.int64(slots.max()) // inputs + 1) * inputs
    # Open nodes form a stack with the lighter child on top, which bounds its height.
    height = min(max_depth, weight_bits) + 2
    histograms, stack = np.empty((height, size), np.int64), np.empty((height, 2), np.int64)
    gains, packed = np.empty(size, np.float32), np.empty(rows, np.int64)
    bag, members = np.empty(rows, np.uint32), np.empty(rows + 1, np.uint32)
    node_of, value = np.zeros(rows, np.uint32), np.zeros(trees.shape[1], np.int64)
    signed_node_of = node_of.view(np.int32)
    state = np.uint64(seed)
    for tree in trees:
        for i in range(rows):
            residual[i] -= value[node_of[i]]
            packed[i] = weight[i] * ((residual[i] << weight_bits) + 1)
        node_of[:] = 0
        in_bag, state = _draw(bag, subsample, state)
        _histogram(histograms[0], slots, packed, bag, in_bag)
        value[0] = _step(histograms[0, -1], weight_bits, rate)
        stack[0] = 0
        top, nodes = 0, 1
        while top >= 0:
            node, depth, parent = stack[top, 0], stack[top, 1], histograms[top]
            top -= 1
            if (parent[-1] & mask) < least_split or nodes + 2 > len(tree):
                continue
            slot = _best_split(parent, mask, least_leaf, gains)
            if slot < 0:
                continue
            tree[node, INPUT], tree[node, CUT], tree[node, LEFT] = (
                slot % inputs,
                slot // inputs,
                nodes,
            )
            _descend(signed_node_of, bins[slot % inputs], node, slot // inputs, nodes)
            left, right = parent[slot], parent[-1] - parent[slot]
            value[nodes] = _step(left, weight_bits, rate)
            value[nodes + 1] = _step(right, weight_bits, rate)
            if depth + 1 < max_depth:
                right_is_lighter = int((right & mask) < (left & mask))
                lighter, count = nodes + right_is_lighter, np.uint64(0)
                for k in range(in_bag):
                    members[count] = bag[k]
                    count += np.uint64(node_of[bag[k]] == lighter)
                top += 2
                child = histograms[top]
                _histogram(child, slots, packed, members, np.int64(count))
                for k in range(size):
                    parent[k] -= child[k]
                stack[top, 0], stack[top - 1, 0] = lighter, nodes + 1 - right_is_lighter
                stack[top - 1 : top + 1, 1] = depth + 1
            nodes += 2
        for node in range(nodes):
            tree[node, VALUE] = value[node]


@kernel
def _step(packed: int, weight_bits: int, rate: float) -> int:
    """The learning rate times the mean residual."""
    return round(rate * (packed >> weight_bits) / max(packed & ((1 << weight_bits) - 1), 1))


@kernel
def predict(trees: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """The sum of the trees, for each row."""
    total = np.zeros(bins.shape[1], np.int64)
    for start in range(0, len(total), 2048):
        out = total[start : start + 2048]
        node_of = np.empty(len(out), np.uint32)
        for tree in trees:
            node_of[:] = 0
            for node in range(len(tree)):
                if tree[node, LEFT]:
                    column = bins[tree[node, INPUT], start:]
                    _descend(
                        node_of.view(np.int32), column, node, tree[node, CUT], tree[node, LEFT]
                    )
            for i in range(len(out)):
                out[i] += tree[node_of[i], VALUE]
    return total


@kernel
def to_masks(bins: np.ndarray, starts: np.ndarray, levels: int) -> np.ndarray:
    """Bit masks (input, cut, word) of the rows at or below each cut.

    Word w holds the rows from `starts[w]` to `starts[w + 1]`, which are at most 64.
    """
    masks = np.zeros((len(bins), levels, len(starts) - 1), np.uint64)
    for j in range(len(bins)):
        for word in range(len(starts) - 1):
            column = bins[j, starts[word] : starts[word + 1]]
            for i in range(len(column)):
                masks[j, column[i], word] |= np.uint64(1) << np.uint64(i)
        for cut in range(1, levels):
            below, here = masks[j, cut - 1], masks[j, cut]
            for word in range(len(here)):
                here[word] |= below[word]
    return masks


@kernel
def word_sums(trees: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The sum of the trees over the rows of each word, without visiting any row.

    Give each node the value of its rightmost leaf. A tree is then its root's value, plus for each
    split the difference of the children's values on the rows that go left: one population count.
    """
    words = masks.shape[2]
    total, offset = np.zeros(words, np.int64), 0
    inside = np.empty((trees.shape[1], words), np.uint64)
    inside[0] = masks[0, -1]
    rightmost = np.empty(trees.shape[1], np.int64)
    for tree in trees:
        for node in range(len(tree) - 1, -1, -1):
            left = tree[node, LEFT]
            rightmost[node] = rightmost[left + 1] if left else tree[node, VALUE]
        offset += rightmost[0]
        for node in range(len(tree)):
            left = tree[node, LEFT]
            if not left:
                continue
            here, low = inside[node], masks[tree[node, INPUT], tree[node, CUT]]
            step = np.int64(np.int32(rightmost[left] - rightmost[left + 1]))
            for word in range(words):
                total[word] += step * _popcount(here[word] & low[word])
            for child in range(left, left + 2):
                if tree[child, LEFT]:
                    out, flip = inside[child], np.uint64(left - child)
                    for word in range(words):
                        out[word] = here[word] & (low[word] ^ flip)
    for word in range(words):
        total[word] += offset * _popcount(inside[0, word])
    return total
