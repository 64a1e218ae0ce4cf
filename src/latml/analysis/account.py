"""What an estimate tells about itself: its design in words, its warnings, and what it used."""

import json
from collections.abc import Iterable

import numpy as np

from latml.analysis.design import Design, by_rows
from latml.analysis.jobs import Job
from latml.analysis.labels import CAUSES, coverage, is_regular
from latml.data.rowsets import RowSet
from latml.errors import listing
from latml.estimators.ama import sloppy_of
from latml.stats.autocorrelation import BlockChoice
from latml.stats.resampling import effective_count

_MOST_LABELS = 64


def target_groups(design: Design) -> list[tuple[RowSet, np.ndarray]]:
    """The targets that lack rows, by the rows they have."""
    groups = by_rows(design.visible, np.flatnonzero(design.target & design.primary))
    return [(rows, columns) for rows, columns in groups if rows != design.rows]


def label_lines(design: Design) -> list[str]:
    """Where each group of targets is labeled."""
    return [
        f"{design.name(columns)}: labeled on {rows.bit_count()} of {design.rows.bit_count()} rows; "
        f"configurations {coverage(rows, design)}"
        for rows, columns in target_groups(design)
    ]


def finding_lines(design: Design, jobs: Iterable[Job]) -> list[str]:
    """What users may not expect: nested levels, and rows or configurations that lack cheap data."""
    lines, crashed = [], 0
    for rows, columns in by_rows(design.measured, np.flatnonzero(design.primary & ~design.target)):
        if rows != design.rows and design.is_cheap(rows):
            crashed |= design.rows & ~rows
            lines.append(
                f"{design.name(columns)} is missing on {_rows(design.rows & ~rows, design)}; "
                "predictions from it leave those out"
            )
    for job in jobs:
        if len(job.inputs) > 1:
            levels = [
                f"{design.name(columns)} ({rows.bit_count() / design.rows.bit_count():.1%} of rows)"
                for rows, columns in zip(job.sets, (*job.inputs, job.columns), strict=True)
            ]
            lines.append(f"nested design: {' → '.join(levels)}")
        if job.unused & ~crashed:
            lines.append(
                f"{design.name(job.columns)}: labels without their inputs are not used for "
                f"prediction, on {_rows(job.unused, design)}"
            )
    if len(empty := design.configs[~design.mask(design.rows).any(axis=1)]):
        lines.append(f"nothing is measured on the configurations {listing(empty, 50)}")
    return list(dict.fromkeys(lines))


def _rows(rows: RowSet, design: Design) -> str:
    configs, sources = np.nonzero(design.mask(rows))
    if design.table.grid[1] == 1:
        return f"{len(configs)} configurations: {listing(design.configs[configs], 50)}"
    places = (f"({c}, {s})" for c, s in zip(design.configs[configs], sources, strict=True))
    return f"{len(configs)} rows (config, source slot): {listing(places, 50)}"


def warning_lines(
    design: Design, block: BlockChoice, factors: np.ndarray | None, zeros: dict[str, int]
) -> list[str]:
    """What a careful analyst should know."""
    lines = []
    irregular = [group for group in target_groups(design) if not is_regular(group[0], design)]
    if irregular:
        names = design.name(np.sort(np.concatenate([columns for _, columns in irregular])))
        lines.append(
            f"The labels of {names} follow no regular pattern, which is fine if they were chosen "
            f"at random. {CAUSES} Labeled configurations: {coverage(irregular[0][0], design)}."
        )
    for _, columns in target_groups(design):
        for field in design.table.fields_of(columns):
            sloppy = design.table.fields.get(sloppy_of(field.name, design.table.fields) or "")
            if sloppy and (sloppy.sizes, sloppy.parts) != (field.sizes, field.parts):
                lines.append(
                    f"{sloppy.name} differs from {field.name} in its dimensions or in being "
                    "complex, so no gain can be compared with all-mode averaging."
                )
    lines += [
        f"{name} is exactly zero on {count} configurations. If that stands for 'not measured', "
        "the results are wrong: write NaN instead."
        for name, count in zeros.items()
    ]
    if factors is not None and (count := effective_count(factors)) < len(factors) / 2:
        lines.append(
            f"The weights are uneven: {len(factors)} configurations count as {count:.0f}. Larger "
            "weights than those seen may exist, and the errors then be too small."
        )
    if block.too_short:
        lines.append(
            f"The chain is too short for its autocorrelation, or it drifts. Errors are widened by "
            f"{block.inflation:.2f}, and may still be too small; check the thermalisation."
        )
    return list(dict.fromkeys(lines))


def usage(design: Design, jobs: Iterable[Job]) -> str:
    """JSON: per variable, and per label, the share of all rows that the jobs read."""
    share = np.full(design.table.width, np.nan)
    for job in jobs:
        share[job.columns] = job.sets[-1].bit_count() / design.rows.bit_count()
    used = {}
    for field in design.table.fields_of(np.flatnonzero(design.primary)):
        cells = share[field.span].reshape(*field.sizes.values(), field.parts)
        by = {}
        for axis, (dim, size) in enumerate(field.sizes.items()):
            parts = np.moveaxis(cells, axis, 0).reshape(size, -1)
            if size <= _MOST_LABELS:
                live = ~np.isnan(parts).all(axis=1)
                labels = map(str, design.table.indexes[dim][live])
                by[str(dim)] = dict(
                    zip(labels, np.nanmean(parts[live], axis=1).tolist(), strict=True)
                )
        used[field.name] = {"share": float(np.nanmean(cells)), "by": by}
    return json.dumps(used)
