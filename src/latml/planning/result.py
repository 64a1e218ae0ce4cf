"""A plan: in words, as a list of measurements, and as a picture."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.ensemble import as_ensemble
from latml.data.rowsets import evenly_spaced
from latml.data.spreadsheets import inert
from latml.errors import LatmlError
from latml.physics.costs import Price
from latml.results import format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 2 * 10**7


@dataclass(frozen=True)
class Measurement:
    """Measure what `price` is for on a `share` of the configurations, with `sources` on each."""

    price: Price
    sourced: bool
    share: float
    sources: int

    @property
    def name(self) -> str:
        """Such as "c3pt[tau=8]"."""
        name, dim, label, _ = self.price
        return name if dim is None else f"{name}[{dim}={label}]"


@dataclass(frozen=True)
class Plan:
    """The recommended design: it `predicts`, or else measures directly.

    `table` compares the best `design` with prediction, measuring everything, and the paper's 30 %:
    their `configs`, `sources`, `error` per quantity, `cost`, and `relative_cost` at equal error,
    each with the uncertainty that the pilot leaves. Its `curve` is the cost against the share.
    """

    predicts: bool
    configs: int
    sources: int
    measurements: tuple[Measurement, ...]
    table: xr.Dataset
    notes: tuple[str, ...]

    @property
    def expected(self) -> xr.Dataset:
        """The row of `table` for the recommended design."""
        return self.table.drop_dims(["by", "share"]).sel(
            design="prediction" if self.predicts else "direct"
        )

    @property
    def verdict(self) -> str:
        """The recommendation, in a sentence."""
        ratio, doubt = self.table["relative_cost"].sel(design="prediction").values
        cost = f"{100 * ratio:.0f} ± {np.ceil(100 * doubt):.0f} % of the direct cost at equal error"
        if self.predicts:
            return (
                f"Prediction pays: it takes {cost}."
                if np.isfinite(ratio)
                else "Only prediction fits the budget."
            )
        reason = (
            f"the best prediction would take {cost}"
            if np.isfinite(ratio) and doubt
            else "prediction cannot help"
        )
        return f"Measure directly: {reason}."

    def steps(self) -> list[str]:
        """What to measure, a line for each set of rows."""
        groups: dict[tuple[int, int], list[str]] = {}
        for each in self.measurements:
            groups.setdefault((int(self._configs(each).sum()), each.sources), []).append(each.name)
        return [
            f"{', '.join(names)}: {configs} configurations × {sources} source{'s' * (sources > 1)} "
            f"({100 * configs * sources / (self.configs * self.sources):.3g} % of the rows)"
            for (configs, sources), names in sorted(groups.items(), reverse=True)
        ]

    def __str__(self) -> str:
        steps = [f"  {step}" for step in self.steps()]
        return "\n".join(
            [self.verdict, *steps, "", comparison(self.table).to_string(), "", " ".join(self.notes)]
        )

    def _configs(self, measurement: Measurement) -> np.ndarray:
        """Each share is evenly spaced within the next larger one, so that the sets nest."""
        chosen, before = np.ones(self.configs, dtype=bool), 1.0
        for share in sorted(
            {m.share for m in self.measurements if m.share >= measurement.share}, reverse=True
        ):
            chosen &= evenly_spaced(chosen, share / before)
            before = share
        return chosen

    def rows(self, measurement: Measurement) -> np.ndarray:
        """Where to take a measurement, as (config, source)."""
        return self._configs(measurement)[:, None] & (np.arange(self.sources) < measurement.sources)

    def listing(self, configs: Sequence[Any] | np.ndarray | None = None) -> pd.DataFrame:
        """Every (config, source, variable) to measure. `configs` are labels, in chain order."""
        labels = np.arange(self.configs) if configs is None else np.asarray(configs)[: self.configs]
        if len(labels) < self.configs:
            raise LatmlError(f"the plan needs {self.configs} configurations, not {len(labels)}")
        if self.configs * self.sources * len(self.measurements) > _MOST_LISTED:
            raise LatmlError(f"the plan has over {_MOST_LISTED} measurements, too many to list")
        dims = dict.fromkeys(each.price.dim for each in self.measurements if each.price.dim)
        parts = []
        for each in self.measurements:
            config, source = np.nonzero(
                self.rows(each) if each.sourced else self._configs(each)[:, None]
            )
            columns = {
                "config": labels[config],
                "source": source if each.sourced else "",
                "variable": each.price.name,
            }
            along = {dim: each.price.label if dim == each.price.dim else "" for dim in dims}
            parts.append(pd.DataFrame(columns | along, index=config * self.sources + source))
        return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)

    def to_csv(
        self, path: str | os.PathLike[str], configs: Sequence[Any] | np.ndarray | None = None
    ) -> None:
        """Write the `listing`."""
        table = self.listing(configs).rename(columns=inert)
        for name in table.columns.drop("source"):
            table[name] = table[name].map({label: inert(label) for label in table[name].unique()})
        table.to_csv(path, index=False, quoting=csv.QUOTE_MINIMAL)

    def apply(self, ensemble: xr.Dataset) -> xr.Dataset:
        """What carrying the plan out would leave of a fully measured ensemble, to try it."""
        ensemble = as_ensemble(ensemble)
        if (
            ensemble.sizes["config"] < self.configs
            or ensemble.sizes.get("source", 1) < self.sources
        ):
            raise LatmlError(
                f"the plan needs {self.configs} configurations of {self.sources} sources"
            )
        ensemble = ensemble.isel(
            config=slice(self.configs), source=slice(self.sources), missing_dims="ignore"
        )
        shown: dict[str, Any] = {}
        for each in self.measurements:
            name, dim, label, _ = each.price
            rows = xr.DataArray(self.rows(each), dims=("config", "source"))
            rows = rows if each.sourced else rows.any("source")
            if dim is not None:
                rows = rows & xr.DataArray(
                    [str(own) == label for own in ensemble.get_index(dim)], dims=dim
                )
            shown[name] = rows | shown.get(name, False)
        return xr.Dataset(
            {name: ensemble[name].where(rows) for name, rows in shown.items()}, attrs=ensemble.attrs
        )

    def figure(self) -> "Figure":
        """The cost against the share of rows that is measured."""
        return draw_curve(self.table)


def comparison(table: xr.Dataset) -> pd.DataFrame:
    """A plan's `table` as text, with a column for each design."""
    rows: dict[str, list[str]] = {}
    for design in table["design"].values:
        own = table.sel(design=design)
        texts = {name: f"{float(own[name]):.0f}" for name in ("configs", "sources")}
        texts |= {"cost": format_value(*own["cost"].values)}
        texts |= {"relative cost": format_value(*own["relative_cost"].values)}
        for quantity, pair in zip(own["quantity"].values, own["error"].values.T, strict=True):
            texts[f"error of {quantity}"] = format_value(*pair)
        for name, text in texts.items():
            rows.setdefault(name, []).append(text if np.isfinite(own["configs"]) else "impossible")
    return pd.DataFrame.from_dict(rows, orient="index", columns=table["design"].values)


def draw_curve(table: xr.Dataset) -> "Figure":
    """The figure of a plan's `table`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter

    figure = Figure(figsize=(5.2, 3.2), layout="constrained")
    axes = figure.subplots()
    for by, marker in zip(table["by"].values, "os", strict=True):
        curve = table["curve"].sel(by=by).dropna("share")
        if curve.size > 1:
            axes.plot(
                100 * curve["share"], 100 * curve, marker=marker, markersize=3, label=f"by {by}"
            )
    axes.axhline(100, color="0.4", linestyle="--", linewidth=1, label="measuring everything")
    axes.set(
        xscale="log",
        ylim=(0, 200),
        xlabel="rows with the rarest measurement (%)",
        ylabel="cost at equal error (%)",
    )
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.legend(frameon=False)
    return figure
