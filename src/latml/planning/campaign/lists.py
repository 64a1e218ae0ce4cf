"""The rows that a campaign is waiting for, as tables; and giving them up."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from latml.data.orders import Config, Order, Unit, on_rows
from latml.data.rounds import GIVEN_UP
from latml.data.spreadsheets import inert
from latml.errors import LatmlError
from latml.planning.campaign.ledger import Ledger

# Rows of a table, and where the record has them: in an account or an order, each at an index.
Entries = tuple[pd.DataFrame, Unit | Order, np.ndarray]
_ALWAYS = ["stream", "config", "slot", "source", "variable", "round", "cost"]


def awaited(ledger: Ledger) -> pd.DataFrame:
    """Every row that was asked for and has not arrived, with its `round` and its `cost`."""
    dims = list(dict.fromkeys(unit.dim for unit in ledger.accounts if unit.dim))
    chained = ["stream"] if any(stream for stream, _ in ledger.configs) else []
    columns = [*chained, "config", "source", "variable", *dims, "round", "cost"]
    tables = [table for table, _, _ in _entries(ledger)] or [pd.DataFrame(columns=_ALWAYS)]
    rows = pd.concat(table.reindex(columns=[*_ALWAYS, *dims], fill_value="") for table in tables)
    rows = rows.infer_objects().sort_values(["stream", "config", "slot"], kind="stable")
    return rows[columns].reset_index(drop=True)


def cost_of(rows: pd.DataFrame, ledger: Ledger) -> float:
    """What some of the `awaited` rows cost, with the configurations that they are the first on."""
    configs = rows.reindex(columns=["stream", "config"], fill_value="").drop_duplicates()
    new = set(configs.itertuples(index=False, name=None)) - set(ledger.begun)
    return float(rows["cost"].sum()) + ledger.config_cost * len(new)


def write_list(rows: pd.DataFrame, path: Path) -> None:
    """Write the rows as CSV. Jobs may be reading an earlier one, so it appears all at once."""
    draft = path.with_name(f".{path.name}.partial")
    rows.drop(columns="cost").map(inert).rename(columns=inert).to_csv(draft, index=False)
    draft.replace(path)


def read_list(path: Path) -> pd.DataFrame:
    """Read what `write_list` wrote, or some of its lines under its header."""
    try:
        return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
    except (ValueError, csv.Error) as error:
        raise LatmlError(f"{path} is no list of rows, as `latml next` writes: {error}") from error


def give_up(ledger: Ledger, rows: pd.DataFrame) -> None:
    """Stop waiting for these of the `awaited` rows."""
    columns = [name for name in awaited(ledger).columns if name not in ("round", "cost")]
    rows = rows.rename(columns={inert(name): name for name in columns})
    if absent := [name for name in columns if name not in rows]:
        raise LatmlError(
            f"the rows to give up have no column {absent[0]!r}; take their lines from "
            "outstanding.csv, with its header"
        )

    def key(row: Any) -> tuple[str, ...]:
        return tuple(str(inert(row.get(name, ""))).strip() for name in columns)

    known = {
        key(row): (holder, tuple(index))
        for table, holder, indices in _entries(ledger)
        for row, index in zip(table.to_dict("records"), indices.tolist(), strict=True)
    }
    for wanted in dict.fromkeys(map(key, rows.to_dict("records"))):
        if wanted not in known:
            raise LatmlError(f"the row {','.join(wanted)} is not outstanding; nothing is given up")
        holder, index = known[wanted]
        if isinstance(holder, Order):
            holder.given_up.append(list(index))
        else:
            ledger.accounts[holder].request[index] = GIVEN_UP
    for order in ledger.orders:
        _cancel_beyond_chains(ledger, order)
    ledger.close_orders()


def _cancel_beyond_chains(ledger: Ledger, order: Order) -> None:
    """Configurations given up after a chain's end were never made, which is no bias."""
    last: dict[str, int] = dict(ledger.begun)
    asked, missing = order.asked(ledger.ensemble), order.missing(ledger.ensemble)
    kept = [
        i
        for i, (stream, number) in enumerate(order.configs)
        if missing[i].any() or number <= last.get(stream, number - 1)
    ]
    place = {old: new for new, old in enumerate(kept)}
    order.configs = [order.configs[i] for i in kept]
    order.given_up = [[place[i], *rest] for i, *rest in order.given_up if i in place]
    ledger.state["ordered"] -= int(asked.sum() - asked[kept].sum())


def _entries(ledger: Ledger) -> Iterator[Entries]:
    ensemble = ledger.ensemble
    for order in ledger.orders:
        if len(indices := np.argwhere(order.missing(ensemble))):
            i, slot, j = indices.T
            table = _table(ledger, order.configs, order.units, i, j)
            _name_sources(table, ensemble, order.places(ensemble)[i], slot)
            yield table.assign(round=order.round), order, indices
    for unit, account in ledger.accounts.items():
        if len(indices := np.argwhere(account.outstanding)):
            place, slot = indices.T
            table = _table(ledger, ledger.configs, [unit], place, np.zeros_like(place))
            _name_sources(table, ensemble, place, slot)
            yield table.assign(round=account.round[place, slot].astype(int)), unit, indices


def _table(
    ledger: Ledger, configs: list[Config], units: list[Unit], config: np.ndarray, unit: np.ndarray
) -> pd.DataFrame:
    """A row for each pair of places in `configs` and in `units`."""
    where = pd.DataFrame(configs, columns=["stream", "config"])
    what = pd.DataFrame(
        {"variable": own.name, "cost": ledger.accounts[own].price}
        | {other.dim: "" for other in units if other.dim}
        | ({own.dim: own.label} if own.dim else {})
        for own in units
    )
    parts = where.take(config), what.take(unit)
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def _name_sources(
    table: pd.DataFrame, ensemble: xr.Dataset, place: np.ndarray, slot: np.ndarray
) -> None:
    """Add `slot` and `source`. The `place` of a configuration that is not stored yet is -1."""
    slots = ensemble["source"].values.tolist() if "source" in ensemble.dims else [""]
    names = np.array(slots, dtype=object)[slot]
    if "source_id" in ensemble.coords:
        # Where each configuration has sources of its own, those of a new one have no name yet.
        ids = on_rows(ensemble["source_id"].broadcast_like(ensemble["config"])).astype(object)
        own = ids[place, slot]
        names = np.where((place >= 0) & own.astype(bool), own, names)
    sourced = [name for name, x in ensemble.variables.items() if "source" in x.dims]
    table["slot"] = slot
    table["source"] = np.where(table["variable"].isin(sourced), names, "")
