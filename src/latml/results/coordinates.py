"""What travels with an estimate. It is all in coordinates, since arithmetic drops attributes."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.results.mixing import check_mix
from latml.results.naming import giving_way, own_among
from latml.results.origins import FORMAT_1_APART, ensemble_origin, is_record, origins_of
from latml.stats.resampling import Resampling

# Coordinates that serve later steps, and that a summary leaves out.
BOOKKEEPING = (
    "kind",
    "dof",
    "combined",
    "usage",
    "direct_share",
    "config_share",
    "block",
    "design",
    "data_hash",
    "no_baseline",
    "external",
)


def is_bookkeeping(name: object) -> bool:
    """Whether a coordinate serves later steps only, if the data do not use its name."""
    return str(name).removeprefix("latml_") in BOOKKEEPING or is_record(name)


def described(x: xr.DataArray | xr.Dataset) -> dict[Any, xr.Variable]:
    """The coordinates that a reader of `x` wants: none of the bookkeeping or of the replicas."""
    hidden = own_among(x, BOOKKEEPING)
    return {
        name: coord
        for name, coord in x.coords.variables.items()
        if name not in hidden and not is_record(name) and "replica" not in coord.dims
    }


def estimate_coords(
    resampling: Resampling,
    names: Sequence[str],
    *,
    dof: Sequence[float],
    combined: Sequence[bool],
    kind: Sequence[str] | None = None,
    biased: Sequence[bool] | None = None,
    usage: Sequence[str] | None = None,
    warnings: Sequence[str] = (),
    checksums: Mapping[str, str] | None = None,
    taken: Container[Any] = (),
    **scalars: float | str,
) -> dict[str, Any]:
    """The coordinates of an estimate with the estimators `names`; `kind` defaults to the names.

    `checksums` has an `origins.checksum` of each variable of the ensemble. They tell apart unnamed
    ensembles whose configurations have the same labels. `taken` holds the names that the data use.

    >>> from latml.stats.resampling import Chains
    >>> resampling = Resampling(Chains.single(50), block=1, replicas=3, seed=0)
    >>> estimate_coords(resampling, ["direct"], dof=[49], combined=[True])["replica"]
    array([0, 1, 2, 3])
    """
    origin = ensemble_origin(resampling, dict(zip(names, dof, strict=True)), checksums or {})
    coords: dict[str, Any] = {
        "kind": _texts(kind or names),
        "dof": ("estimator", np.array(dof, dtype=float)),
        "biased": ("estimator", np.array(biased or [False] * len(names))),
        "combined": ("estimator", np.array(combined, dtype=bool)),
        "block": resampling.block,
    }
    if usage is not None:
        coords["usage"] = _texts(usage)
    for name, value in {"warnings": "\n".join(warnings), **scalars}.items():
        coords[name] = _texts(value) if isinstance(value, str) else value
    labels = {
        "estimator": np.array(names, dtype=object),
        "replica": np.arange(resampling.replicas + 1),
    }
    return labels | giving_way(coords, taken) | origin.coords()


def _texts(texts: str | Sequence[str]) -> xr.Variable:
    """One text, or one for each estimator."""
    dims = () if isinstance(texts, str) else ("estimator",)
    # Without `fastpath`, pandas searches them for dates, which is most of a small Dataset's time.
    return xr.Variable(dims, np.array(texts, dtype=object), fastpath=True)


def check_replicas(x: xr.DataArray | xr.Dataset) -> None:
    """Refuse what is not an estimate with its central value and its replicas."""
    if not isinstance(x, xr.DataArray | xr.Dataset) or "replica" not in x.dims:
        raise LatmlError("this needs an estimate, with its dimension 'replica'")
    if x.sizes["replica"] < 3:
        raise LatmlError(
            "no replicas are left. If the arithmetic mixed results of latml 0.1 with others, bring "
            "them together with latml.join, or with latml.independent(x, like=estimate)"
        )
    if x.sizes.get("estimator") == 0:
        raise LatmlError(
            "no estimators are left: the arithmetic mixed estimates that have none in common; "
            "select one of each with .sel(estimator=name, drop=True)"
        )
    labels = x["replica"].values
    if labels[0] != 0:
        raise LatmlError("the first replica must be replica 0, the central value")
    if len(np.unique(labels // FORMAT_1_APART)) > 2:
        raise LatmlError(
            "this joins estimates that do not share their replicas; bring in those of another "
            "ensemble with latml.independent(x, like=estimate) first"
        )
    check_mix(origins_of(x))
