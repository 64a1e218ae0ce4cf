"""The generalised eigenvalue problem of a matrix of two-point functions."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from latml.blas import one_thread
from latml.errors import LatmlError, listing
from latml.options import one_of
from latml.physics.arguments import two_dimensions, variable
from latml.physics.masses import effective_mass
from latml.results.coordinates import check_replicas

# Below this eigenvalue of the normalised C(t0), rounding decides what the highest state is.
_DEPENDENT = 1e-12


@one_thread()
def gevp(
    estimate: xr.DataArray | xr.Dataset,
    *,
    matrix: Sequence[str] = ("i", "j"),
    t0: int,
    reference: int | None = None,
    two_point: str = "c2pt",
    form: str = "log",
    period: int | None = None,
) -> xr.Dataset:
    """Solve C(t) v = λ C(t0) v at every t, for the Hermitian part of C along the dims `matrix`.

    Returns `eigenvalue` λ and `energy` along `t` and `state`, and `vector`, which also has the
    first dimension of `matrix` and obeys v† C(t0) v = 1. `energy` is the `effective_mass` of λ,
    with its `form` and `period`. Of a Dataset, the variable `two_point` is used.

    State 0 has the largest λ at the slice `reference`, by default the one after t0. At every other
    t a state is the one whose vector is most like its own there. Replicas follow the central
    solution to first order, so no state changes places among them.

    >>> import latml
    >>> t, overlaps = np.arange(6), np.array([[1.0, 0.5], [0.4, -0.9]])
    >>> c = np.einsum("in,jn,nt->ijt", overlaps, overlaps, np.exp(-np.outer([0.3, 0.8], t)))
    >>> noise = np.random.default_rng(0).normal(1, 1e-4, (50, *c.shape))
    >>> est = latml.estimate(xr.Dataset({"c": (("config", "i", "j", "t"), c * noise)}, {"t": t}))
    >>> latml.summary(gevp(est.c, matrix=("i", "j"), t0=1).energy.sel(t=2)).value.values.round(3)
    array([[0.3, 0.8]])
    """
    if isinstance(estimate, xr.DataArray):
        two_point = str(estimate.name or two_point)
        estimate = estimate.to_dataset(name=two_point)
    row, column = two_dimensions(matrix)
    c = _square(variable(estimate, two_point, "t"), row, column)
    check_replicas(c)
    times = c.dropna("t", how="all")["t"].values.tolist()
    one_of(t0, times[:-1], "t0")
    later = times[times.index(t0) + 1 :]
    one_of(reference := later[0] if reference is None else reference, later, "reference")

    ordered = c.transpose(..., "replica", "t", row, column)
    values = _hermitian(ordered.values)
    start, anchor = (c["t"].values.tolist().index(t) for t in (t0, reference))
    if not np.isfinite(values[..., 0, [start, anchor], :, :]).all(axis=(-1, -2, -3)).any():
        raise LatmlError(
            f"{c.name} lacks an entry and its mirror image at t = {t0} or {reference}; "
            "leave out one of the two operators"
        )
    eigenvalues, vectors = np.empty(values.shape[:-1]), np.empty_like(values)
    for group in np.ndindex(values.shape[:-4]):
        eigenvalues[group], vectors[group] = _solve(values[group], start, anchor)

    coords = {key: x for key, x in c.coords.variables.items() if column not in x.dims}
    result = xr.Dataset(
        {
            "eigenvalue": ((*ordered.dims[:-2], "state"), eigenvalues),
            "vector": ((*ordered.dims[:-1], "state"), vectors),
        },
        coords | {"state": np.arange(c.sizes[row])},
    )
    result["energy"] = effective_mass(result["eigenvalue"], form=form, period=period)
    return result.transpose("estimator", "replica", ..., "state", row, missing_dims="ignore")


def _square(c: xr.DataArray, row: str, column: str) -> xr.DataArray:
    """`c` with its columns in the order of its rows."""
    if missing := [dim for dim in (row, column) if dim not in c.dims]:
        raise LatmlError(f"matrix names {listing(missing)}, but {c.name} has {listing(c.dims)}")
    if "state" in {*c.dims, *c.coords}:
        raise LatmlError(f"the result has a dimension 'state', so rename that of {c.name}")
    if c.sizes[row] != c.sizes[column]:
        raise LatmlError(f"{c.name} is {c.sizes[row]} by {c.sizes[column]}; it must be square")
    rows, columns = (c[dim].values.tolist() for dim in (row, column))
    if sorted(map(str, rows)) == sorted(map(str, columns)) and len(set(rows)) == len(rows):
        return c.isel({column: [list(map(str, columns)).index(str(label)) for label in rows]})
    return c


def _hermitian(c: np.ndarray) -> np.ndarray:
    """The Hermitian part of C (..., i, j). An entry that is not measured is its mirror image."""
    c = c.astype(np.result_type(c, float))
    mirror = c.swapaxes(-1, -2).conj()
    return np.where(np.isnan(c), mirror, np.where(np.isnan(mirror), c, (c + mirror) / 2))


def _solve(c: np.ndarray, start: int, anchor: int) -> tuple[np.ndarray, np.ndarray]:
    """From C (replica, t, i, j), λ (replica, t, state) and v (replica, t, i, state)."""
    if not np.isfinite(c[0, [start, anchor]]).all():
        return np.full(c.shape[:-1], np.nan), np.full(c.shape, np.nan)
    c = c * np.sign(np.trace(c[0, start]).real)
    v = _central_vectors(c[0], start, anchor)
    dagger = v.swapaxes(-1, -2).conj()
    here, there = dagger @ c @ v, dagger @ c[:, [start]] @ v
    norms = np.einsum("rtnn->rtn", there).real
    eigenvalues = np.einsum("rtnn->rtn", here).real / norms
    # First-order perturbation theory: state n gains each other state m, and keeps its norm.
    of_n, of_m = eigenvalues[0, :, None, :], eigenvalues[0, :, :, None]
    same = np.eye(c.shape[-1], dtype=bool)
    with np.errstate(all="ignore"):
        mixing = (here - here[0] - of_n * (there - there[0])) / (of_n - of_m)
        vectors = v + v @ np.where(same, (1 - norms[:, :, None]) / 2, mixing)
    vectors[:, start] = np.nan  # every vector solves the problem at t0
    return eigenvalues, vectors


def _central_vectors(c: np.ndarray, start: int, anchor: int) -> np.ndarray:
    """The vectors (t, i, state) of C (t, i, j), sorted and phased like those at `anchor`."""
    from scipy.optimize import linear_sum_assignment

    scale = np.sqrt(np.abs(c[start].diagonal()))
    scale = np.where(scale > 0, scale, 1)
    sizes, basis = np.linalg.eigh(c[start] / scale / scale[:, None])
    if sizes[0] <= _DEPENDENT:
        raise LatmlError(
            "the matrix is not positive definite at t0: take an earlier t0, leave out an operator "
            "that the others nearly span, or check the operators' signs and phases"
        )
    # In this basis C(t0) is 1, so that the vectors are orthonormal and can be compared.
    basis = basis / np.sqrt(sizes) / scale[:, None]
    rotations = np.linalg.eigh(np.nan_to_num(basis.conj().T @ c @ basis))[1]
    standard = rotations[anchor, :, ::-1]
    weighted = scale[:, None] * basis @ standard
    largest = weighted[np.abs(weighted).argmax(axis=0), np.arange(len(scale))]
    standard = standard * np.abs(largest) / largest
    vectors = np.full_like(c, np.nan)
    for t in np.flatnonzero(np.isfinite(c).all(axis=(1, 2))):
        overlaps = standard.conj().T @ rotations[t]
        states, order = linear_sum_assignment(np.abs(overlaps) ** 2, maximize=True)
        phases = np.exp(-1j * np.angle(overlaps[states, order]))
        vectors[t] = (
            basis @ rotations[t][:, order] * (phases if np.iscomplexobj(c) else phases.real)
        )
    return vectors
