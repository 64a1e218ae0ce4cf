"""Least-squares fits of models to the variables of an estimate."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from latml.errors import LatmlError, listing
from latml.options import interval, one_of, table, whole_number
from latml.physics.arguments import real_part, variable
from latml.physics.exponentials import ThreePoint, TwoPoint
from latml.physics.frame import Frame
from latml.physics.joint import JointModel
from latml.physics.models import Constant, Function, Term
from latml.physics.quality import DESCRIPTIONS, QUALITY, warn_of_failures

Model = TwoPoint | ThreePoint | Constant | Function
MODELS: dict[str, type] = {"two_point": TwoPoint, "three_point": ThreePoint, "constant": Constant}


def fit(
    estimate: xr.Dataset | xr.DataArray,
    models: Any,
    *,
    windows: Mapping[str, Any] | None = None,
    priors: Mapping[str, Sequence[float]] | None = None,
    start: Mapping[str, float] | None = None,
    parts: Any = None,
    correlated: bool | None = None,
    svd_cut: float | None = None,
) -> xr.Dataset:
    """Fit `models`, {variable: model}, together: parameters of one name are shared.

    A model is a function such as `lambda t, a, m: a * np.exp(-m * t)`, a `TwoPoint`, `ThreePoint`
    or `Constant`, or a table like `{"model": "two_point", "states": 2}`. The fit is repeated over
    every dimension that no model uses. For a DataArray, give its one model, window and part as
    they are, without the variable's name.

    `windows` is {variable: {coordinate: [first, last], "skip": slices}}. `priors` is {name or
    pattern: [mean, width]}, and "log(name)" puts one on the logarithm. `parts` chooses "real" or
    "imag" of a complex variable. By default the fit is `correlated` as far as the data support it;
    `svd_cut` raises the correlation matrix's eigenvalues to that share of the largest.

    Returns each parameter as (estimator, replica, ...) and each curve as `<variable>_fit`, with the
    coordinates `chi2`, `ndof`, `Q`, `correlated`, `inflation`, `failed`, `window` and `priors`.

    >>> import latml
    >>> estimate = latml.estimate(latml.synthetic(), replicas=100)
    >>> result = fit(estimate, {"c2pt": TwoPoint(states=2)}, windows={"c2pt": {"t": [1, 10]}})
    >>> list(result), result["c2pt_E0"].dims
    (['c2pt_a0', 'c2pt_a1', 'c2pt_E0', 'c2pt_dE1', 'c2pt_fit'], ('estimator', 'replica'))
    """
    if isinstance(estimate, xr.DataArray):
        name = str(estimate.name or "data")
        estimate = estimate.to_dataset(name=name)
        models, windows, parts = {name: models}, {name: windows}, {name: parts}
    resolved = _resolve(table(models, "models"))
    windows, parts = table(windows, "windows"), table(parts, "parts")
    for option, names in (("windows", windows), ("parts", parts)):
        for name in names:
            one_of(name, resolved, f"a variable in {option}")
    pieces = [
        _piece(estimate, name, model, table(windows.get(name), f"windows.{name}"), parts.get(name))
        for name, model in resolved.items()
    ]
    frame = Frame.around(
        *((piece.data, piece.along) for piece in pieces), correlated=correlated, svd_cut=svd_cut
    )
    joint = JointModel.of(
        [piece.term for piece in pieces], table(priors, "priors"), table(start, "start")
    )
    taken = {*QUALITY, *DESCRIPTIONS, *(name for piece in pieces for name in piece.data.coords)}
    if clash := [name for name in joint.names if name in taken]:
        raise LatmlError(f"the parameter {clash[0]!r} is named like a coordinate of the result")
    points, free = sum(int(p.inside.sum()) for p in pieces), len(joint.names) - len(joint.priors)
    if points < free:
        raise LatmlError(
            f"the windows hold {points} points, too few for {free} parameters without a prior"
        )

    blocks = [frame.flatten(piece.data, piece.along)[..., piece.inside] for piece in pieces]
    fits = [
        frame.fit(group, joint.problem, np.hstack(data), joint.starts(data))
        for group, data in enumerate(zip(*blocks, strict=True))
    ]
    values = joint.natural(np.stack([each.parameters for each in fits]))
    variables = {name: frame.wrap(values[..., column]) for column, name in enumerate(joint.names)}
    coords: dict[Hashable, np.ndarray] = {}
    for piece in pieces:
        curve = np.full((*values.shape[:2], piece.inside.size), np.nan)
        with np.errstate(all="ignore"):
            for group, own in enumerate(values[..., joint.columns(piece.term)]):
                curve[group][:, piece.inside] = piece.term.curve(own)[0]
        sizes = {dim: piece.data.sizes[dim] for dim in piece.along}
        variables[f"{piece.data.name}_fit"] = frame.wrap(curve, sizes)
        coords |= {dim: piece.data[dim].values for dim in piece.along}
    window = "; ".join(piece.window for piece in pieces)
    result = frame.result(fits, variables, window=window, priors=joint.describe_priors())
    warn_of_failures(result)
    return result.assign_coords(coords)


@dataclass(frozen=True)
class _Piece:
    """One variable of a fit. `inside` marks the fitted points `along` its dimensions."""

    data: xr.DataArray
    along: list[Hashable]
    inside: np.ndarray
    term: Term
    window: str


def _resolve(models: Mapping[str, Any]) -> dict[str, Model]:
    """Build the models given as tables or functions, and tie three-point models to their ends."""
    if not models:
        raise LatmlError("models is empty; it must give a model for at least one variable")
    built = {name: _build(name, model) for name, model in models.items()}
    ends = {name: model for name, model in built.items() if isinstance(model, TwoPoint)}

    def tied(end: TwoPoint | str, option: str) -> TwoPoint:
        if isinstance(end, TwoPoint) and end.name is not None:
            return end
        if not isinstance(end, str) or end not in ends:
            raise LatmlError(
                f"{option} is {end!r}; it must be a named TwoPoint, or a variable with a "
                f"two-point model in this fit: {listing(ends) or 'there is none'}"
            )
        return ends[end]

    for name, model in built.items():
        if isinstance(model, ThreePoint):
            source = tied(model.source, f"models.{name}.source")
            built[name] = replace(
                model, source=source, sink=tied(model.sink, f"models.{name}.sink")
            )
    return built


def _build(name: str, model: Any) -> Model:
    if isinstance(model, Mapping):
        options = dict(model)
        kind = options.pop("model", None)
        one_of(kind, MODELS, f"models.{name}.model")
        try:
            model = MODELS[kind](**options)
        except (TypeError, LatmlError) as error:
            raise LatmlError(f"models.{name}: {error}") from error
    if isinstance(model, TwoPoint) and model.name is None:
        return replace(model, name=name)
    if isinstance(model, Model):
        return model
    if callable(model) and not isinstance(model, type):
        return Function(model)
    raise LatmlError(
        f"models.{name} is {model!r}; it must be a function, a ready model, or a table such as "
        '{"model": "two_point", "states": 2}'
    )


def _piece(
    estimate: xr.Dataset, name: str, model: Model, window: Mapping[str, Any], part: Any
) -> _Piece:
    x = variable(estimate, name)
    x = real_part(x, part or ("real" if isinstance(model, TwoPoint) else None), f"parts.{name}")
    available = [
        str(key)
        for key in {**x.sizes, **x.coords}
        if key not in (*QUALITY, *DESCRIPTIONS) and not {"estimator", "replica"} & set(x[key].dims)
    ]
    used = model.coordinates(available)
    if missing := [key for key in used if key not in available]:
        raise LatmlError(f"the model of {name} needs the coordinate {listing(missing)}")
    along = [dim for dim in x.dims if any(dim in x[key].dims for key in used)]
    if not along:
        raise LatmlError(
            f"the model of {name} has no argument named like a dimension of it: {listing(x.dims)}"
        )
    sizes = {dim: x.sizes[dim] for dim in along}
    grid = {key: x[key].variable.set_dims(sizes).values.ravel() for key in used}
    # Unsigned labels would wrap around in −t.
    grid = {key: at.astype(float) if at.dtype.kind in "iu" else at for key, at in grid.items()}
    inside = x.notnull().any([dim for dim in x.dims if dim not in along]).values.ravel()

    tau: Any = grid.get("tau", getattr(model, "tau", None))
    three_point = tau is not None and "t" in grid
    ranges = dict(window)
    words = []
    if three_point and ("skip" in window or isinstance(model, ThreePoint)):
        # At t = 0 and τ the operator touches the source or sink, and is no matrix element.
        skip = whole_number(ranges.pop("skip", 1), f"windows.{name}.skip")
        inside &= (grid["t"] >= skip) & (grid["t"] <= tau - skip)
        words.append(f"skip {skip}")
    numeric = [key for key in used if grid[key].dtype.kind == "f"]
    for key, limits in ranges.items():
        one_of(key, numeric + ["skip"] * three_point, f"a key of windows.{name}")
        first, last = interval(limits, f"windows.{name}.{key}")
        inside &= (grid[key] >= first) & (grid[key] <= last)
    if not inside.any():
        raise LatmlError(f"the window of {name} holds no measured point")
    points = {key: at[inside] for key, at in grid.items()}
    spans = [f"{key} = {points[key].min():g}..{points[key].max():g}" for key in numeric]
    return _Piece(x, along, inside, model.term(points), f"{name}: {', '.join(spans + words)}")
