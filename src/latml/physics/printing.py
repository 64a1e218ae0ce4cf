"""A fit's result as text."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from latml.errors import LatmlError
from latml.physics.quality import fit_flags, is_fit
from latml.results import errors, format_value
from latml.results.naming import own_coord


def fit_summary(result: xr.Dataset) -> str:
    """All that a referee asks about a result of `fit`, `charges` or `cp_phase`, for printing.

    Each estimator, and each label that the fit was repeated over, gets a paragraph; select some
    with `.sel` for fewer. A scan also lists its fits, and splits each error into two parts.

    >>> import latml
    >>> result = latml.fit(latml.estimate(latml.synthetic()).c2pt, latml.physics.TwoPoint(states=2))
    >>> print(fit_summary(result))  # doctest: +ELLIPSIS
    window: c2pt: t = 0..12
    priors: none
    SVD cut: none
    <BLANKLINE>
    estimator = direct
      χ²/dof = ... [9], Q = ...
      parameter  value...
    """
    if not isinstance(result, xr.Dataset) or not is_fit(result):
        raise LatmlError("fit_summary needs the whole result of fit, charges or cp_phase")
    common = list(_settings(result))
    lines = common.copy()
    dims = result["chi2"].dims
    for index in np.ndindex(result["chi2"].shape):
        own = result.isel(dict(zip(dims, index, strict=True))).drop_vars(dims, errors="ignore")
        title = ", ".join(
            f"{dim} = {result[dim].values[i]}" for dim, i in zip(dims, index, strict=True)
        )
        # Joined results may differ in their settings.
        text = [*(line for line in _settings(own) if line not in common), *_paragraph(own)]
        lines += ["", *filter(None, [title]), *(f"  {line}" for line in text)]
    if flags := fit_flags(result):
        lines += ["", *flags]
    return "\n".join(lines)


def _settings(result: xr.Dataset) -> Iterator[str]:
    """What was fitted, as far as it is the same for all of `result`."""
    titles = {"method": "method", "window": "window", "priors": "priors", "svd_cut": "SVD cut"}
    for name, title in titles.items():
        if (setting := own_coord(result, name)) is not None and not setting.dims:
            yield f"{title}: {setting.item() or 'none'}"


def _paragraph(fit: xr.Dataset) -> Iterator[str]:
    if fit["chi2"].isnull():
        yield "failed"
        return
    chi2, ndof, scan = float(fit["chi2"]), int(fit["ndof"]), "scan" in fit.dims
    yield (
        f"{'fit of largest weight: ' * scan}χ²/dof = {chi2 / max(ndof, 1):.2f} [{ndof}], "
        f"Q = {float(own_coord(fit, 'Q')):.2g}, log evidence = {float(fit['evidence']):.2f}, "
        f"{'correlated' if fit['correlated'] else 'uncorrelated'}, "
        f"inflation {float(fit['inflation']):.3f}, {int(fit['raised'])} modes raised"
    )
    names = [str(name) for name, x in fit.items() if x.dims == ("replica",)]
    rows = [["parameter", "value", *(["statistical", "systematic"] * scan), "prior"]]
    for name in names:
        parts = [f"{part:.2g}" for part in _error_parts(fit, name)] if scan else []
        rows.append([name, _written(fit[name]), *parts, fit[name].attrs.get("prior", "")])
    yield from _table(rows)
    if scan:
        lead = next((n for n in names if n.endswith(("nn_0_0", "_E0"))), names[0])
        rows = [["states", lead, "χ²/dof", "Q", "log evidence", "weight", "window"]]
        for index in range(fit.sizes["scan"]):
            each = fit.isel(scan=index)
            figures = [each["scan_chi2"] / each["scan_ndof"], each["scan_Q"], each["scan_evidence"]]
            rows.append(
                [
                    str(each["scan_states"].item()) if "scan_states" in each.coords else "",
                    _written(each[f"scan_{lead}"]),
                    *(f"{float(x):.4g}" for x in figures),
                    f"{float(each['scan_weight']):.3f}",
                    each["scan_window"].item(),
                ]
            )
        yield from _table(rows)


def _error_parts(fit: xr.Dataset, name: str) -> tuple[float, float]:
    """The error of the weighted sum of the fits, and what the differences among them add."""
    each, weights = (
        fit[f"scan_{name}"].transpose("replica", "scan").values,
        fit["scan_weight"].values,
    )
    weights = np.where(np.isfinite(each[0]), np.maximum(weights, 1e-300), 0)
    mean = np.where(weights > 0, each, 0) @ (weights / weights.sum())
    return float(np.nanstd(mean[1:], ddof=1)), float(
        np.nanstd((fit[name].values - mean)[1:], ddof=1)
    )


def _written(x: xr.DataArray) -> str:
    return format_value(x.values[0], errors(x).item())


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Aligned columns, without those that have only a heading."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    for row in zip(*columns, strict=True):
        cells = (cell.ljust(max(map(len, own))) for cell, own in zip(row, columns, strict=True))
        yield "  ".join(cells).rstrip()
