"""Splitting the replicas' deviations into the parts that each origin causes.

Some vectors over the replicas have a known split: a constant's random numbers, the entries that
`join` was given, and the parameters of a fit. An estimate carries those as coordinates. Whatever
is computed from them is, to first order, a sum of such vectors, and regression finds that sum.
"""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import xarray as xr

from latml.blas import one_thread
from latml.results.origins import (
    CONSTANT,
    ENSEMBLE,
    FORMAT_1_APART,
    Origin,
    digest,
    origins_of,
    record_texts,
)

# The key of what no origin accounts for.
REST = "other"
# A record of more values (4 bytes each) would weigh on every result that carries it.
_MOST_RECORDED = 2**19
# A sum that leaves less of the variance unexplained needs no further vector.
_EXPLAINED = 1e-6

Parts = dict[str, np.ndarray]  # by an origin's key, each (replica, entry) without replica 0


@dataclass(frozen=True)
class Known:
    """Vectors (replica, vector) with a known split: they are the sum of their `parts`."""

    parts: Mapping[str, np.ndarray]

    @property
    def total(self) -> np.ndarray:
        """The vectors themselves."""
        return np.sum(list(self.parts.values()), axis=0)


def deviations(x: xr.DataArray) -> np.ndarray:
    """(replica, entry) about the replicas' mean, and 0 where a replica failed.

    Replica 0 is left out. A complex entry is two real ones.
    """
    values = x.variable.transpose("replica", ...).values.reshape(x.sizes["replica"], -1)
    if values.dtype.kind == "c":
        values = np.ascontiguousarray(values, dtype=complex).view(float)
    with np.errstate(invalid="ignore"):
        moved = values[1:].astype(float) - values[0]
    finite = np.isfinite(moved)
    moved[~finite] = 0
    return np.where(finite, moved - moved.sum(axis=0) / np.maximum(finite.sum(axis=0), 1), 0)


def like_entries(x: xr.DataArray, part: np.ndarray) -> xr.DataArray:
    """The inverse of `deviations`: `part` with the shape of `x`, and 0 in replica 0."""
    values = np.ascontiguousarray(np.vstack([np.zeros(part.shape[1]), part]))
    values = values.view(complex) if x.dtype.kind == "c" else values
    ordered = x.transpose("replica", ...)
    return ordered.copy(data=values.reshape(ordered.shape)).transpose(*x.dims)


def unit_noise(source: str, replicas: int, size: int) -> np.ndarray:
    """Gaussian numbers (replica, size) with a mean of exactly 0 and a variance of exactly 1.

    If the replicas far outnumber them, their correlations are exactly 0 too.

    >>> np.cov(unit_noise("00ff", 100, 2).T).round(12) + 0
    array([[1., 0.],
           [0., 1.]])
    """
    noise = np.random.default_rng(int(source, 16)).normal(size=(replicas, size))
    noise -= noise.mean(axis=0)
    if 2 * size > replicas:
        return noise / noise.std(axis=0, ddof=1)
    variances, axes = np.linalg.eigh(noise.T @ noise / (replicas - 1))
    return noise @ (axes / np.sqrt(variances)) @ axes.T


def parts_record(parts: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The coordinate that records a split, or none if it is too large."""
    stacked = np.array(list(parts.values()))
    size = np.abs(stacked).max(axis=(0, 1), initial=0)
    stacked = stacked[:, :, size > 0] / size[size > 0]
    if not 0 < stacked.size <= _MOST_RECORDED:
        return {}
    packed = base64.b64encode(stacked.astype("<f4").tobytes()).decode()
    text = json.dumps({"keys": list(parts), "shape": stacked.shape, "values": packed})
    return {f"parts_{digest(text)}": np.array(text, dtype=object)}


def known_in(x: xr.DataArray | xr.Dataset) -> list[Known]:
    """The vectors whose split `x` has on record, on its replicas."""
    rows = x["replica"].values[1:] % FORMAT_1_APART - 1
    constants = {each.key: each for each in origins_of(x) if each.kind == CONSTANT}
    splits = [
        {key: unit_noise(each.source, rows.max() + 1, each.size)} for key, each in constants.items()
    ]
    splits += map(_unpacked, record_texts(x, "parts_"))
    return [
        Known({key: part[rows] - part[rows].mean(axis=0) for key, part in parts.items()})
        for parts in splits
        if len(next(iter(parts.values()))) > rows.max()
    ]


def split(x: xr.DataArray, more: Sequence[Known] = ()) -> Parts:
    """The deviations of `x` by origin. They add up to the whole; `REST` holds what is unknown."""
    origins, moved = origins_of(x), deviations(x)
    if len(keys := {origin.key for origin in origins}) == 1:
        return {keys.pop(): moved}
    parts = regress(moved, [*known_in(x), *more])
    owner = _owner_of_rest(origins)
    parts[owner] = parts.pop(REST) + parts.get(owner, 0)
    return parts


@one_thread()
def regress(moved: np.ndarray, known: Sequence[Known]) -> Parts:
    """Write deviations (replica, entry) as sums of known vectors, and add up their parts."""
    totals = [each.total for each in known]
    if not any(total.size for total in totals):
        return {REST: moved}
    vectors = np.hstack(totals)
    lengths, sizes = column_lengths(vectors), column_lengths(moved)
    lengths[lengths == 0], sizes[sizes == 0] = 1, 1
    factors = _factors(vectors / lengths, moved / sizes)
    edges = np.cumsum([total.shape[1] for total in totals])[:-1]
    parts: Parts = {}
    pieces = zip(known, np.split(factors, edges), np.split(lengths, edges), strict=True)
    for each, own, length in pieces:
        for key, part in each.parts.items():
            parts[key] = parts.get(key, 0) + (part / length) @ own * sizes
    return parts | {REST: moved - sum(part for key, part in parts.items() if key != REST)}


def column_lengths(values: np.ndarray) -> np.ndarray:
    """The length of each column, also where its squares would underflow."""
    unit = np.maximum(np.abs(values).max(axis=0), 1e-300)
    return unit * np.linalg.norm(values / unit, axis=0)


def _owner_of_rest(origins: Sequence[Origin]) -> str:
    """Constants are always known, so the rest is the ensemble's if there is only one."""
    ensembles = {origin.key for origin in origins if origin.kind == ENSEMBLE}
    return ensembles.pop() if len(ensembles) == 1 else REST


def _factors(vectors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The factors (vector, target) that best make the targets; all columns have length 1 or 0."""
    replicas, count = vectors.shape
    factors = np.zeros((count, targets.shape[1]))
    open_ = np.flatnonzero(targets.any(axis=0))
    if 2 * count <= replicas:
        # Records keep seven digits, so smaller singular values are rounding.
        factors = np.linalg.lstsq(vectors, targets, rcond=1e-5)[0]
        left = np.square(targets - vectors @ factors).sum(axis=0)
        # By chance each vector takes 1 / replicas of what is left. Allow them 1 % of the variance.
        open_ = np.flatnonzero(left * count / (replicas - count) > 0.01) if count > 1 else open_[:0]
    gram = vectors.T @ vectors if open_.size else vectors
    for target in open_:
        factors[:, target] = _few_factors(gram, vectors.T @ targets[:, target], replicas)
    return factors


def _few_factors(gram: np.ndarray, overlaps: np.ndarray, replicas: int) -> np.ndarray:
    """Forward selection: take the most telling vector, while it tells more than chance would."""
    chosen: list[int] = []
    basis = np.zeros((0, len(gram)))  # the overlaps of the chosen vectors, made orthonormal
    unused, open_overlaps, left = np.diag(gram).copy(), overlaps.copy(), 1.0
    while left > _EXPLAINED and 2 * len(chosen) < replicas:
        gains = np.where(unused > 1e-8, open_overlaps**2 / np.maximum(unused, 1e-8), 0)
        best = int(gains.argmax())
        if gains[best] <= 2 * np.log(len(gram)) * left / (replicas - len(chosen)):
            break
        row = (gram[best] - basis[:, best] @ basis) / np.sqrt(unused[best])
        open_overlaps -= row * open_overlaps[best] / np.sqrt(unused[best])
        unused -= row**2
        basis, left = np.vstack([basis, row]), left - gains[best]
        chosen.append(best)
    factors = np.zeros(len(gram))
    factors[chosen] = np.linalg.solve(gram[np.ix_(chosen, chosen)], overlaps[chosen])
    return factors


@lru_cache(maxsize=16)
def _unpacked(text: str) -> Parts:
    record = json.loads(text)
    values = np.frombuffer(base64.b64decode(record["values"]), "<f4").reshape(record["shape"])
    return dict(zip(record["keys"], values.astype(float), strict=True))
