"""What each estimator does for each group of columns: the rows it averages, and its inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_

import numpy as np

from latml.analysis.design import CRASHED, Design, by_rows
from latml.data.rowsets import RowSet
from latml.errors import LatmlError, listing
from latml.estimators import Direct, Estimator, Labeled, Separate
from latml.estimators.base import Paired

FEWEST_LABELS = 5
_FEWEST_COMMON = 10
_MOST_LEVELS = 4
# A sloppy solve is worth far more than this share of the labels, if it lacks them.
_SPARE = 0.15


@dataclass(frozen=True)
class Job:
    """Columns that are estimated together, from nested sets of rows: the last is the labeled one.

    `inputs[k]` are the columns that join on the rows `sets[k]`; without any, the job is a plain
    mean. `parts` are the columns that derived ones are computed from, and `partners` those that
    stand in for a model. A `pooled` job has one row per configuration.
    """

    columns: np.ndarray
    sets: tuple[RowSet, ...]
    pooled: bool
    inputs: tuple[np.ndarray, ...] = ()
    parts: np.ndarray | None = None
    partners: np.ndarray | None = None
    unused: RowSet = field(default=0, repr=False)

    def level(self, design: Design) -> np.ndarray:
        """For each (config, source), the last of the sets that it is in, or -1."""
        masks = np.stack([design.mask(rows) for rows in self.sets])
        masks = masks.max(axis=2, keepdims=True) if self.pooled else masks
        return masks.sum(axis=0, dtype=np.int8) - 1


def jobs_of(estimator: Estimator, design: Design, inputs: np.ndarray | None) -> list[Job]:
    """Jobs for every live column. `inputs` marks the columns named as such, if any are."""
    if isinstance(estimator, Direct):
        return list(_groups(design, design.measured))
    if isinstance(estimator, Separate):
        return list(_groups(design, design.visible))
    if isinstance(estimator, Labeled):
        common = common_rows(design)
        # A variable that is no target may lie elsewhere altogether, and then keeps its own rows.
        return [
            replace(job, sets=(shared,))
            if design.count(shared := job.sets[0] & common) > 1
            else job
            for job in _groups(design, design.visible)
        ]
    if isinstance(estimator, Paired):
        return _paired_jobs(estimator, design)
    design = design if inputs is None else design.showing(inputs)
    usable = np.flatnonzero(design.primary if inputs is None else design.primary & inputs)
    candidates = sorted(by_rows(design.visible, usable), key=lambda group: -group[0].bit_count())
    jobs = [
        _nested(job, design, candidates, inputs) if design.target[job.columns[0]] else job
        for job in _groups(design, design.visible)
    ]
    wanting = [
        job for job in jobs if design.target[job.columns[0]] and not design.is_cheap(job.sets[-1])
    ]
    if (
        wanting
        and not any(job.inputs for job in jobs)
        and (inputs is None or not all(inputs[job.columns].all() for job in wanting))
    ):
        _refuse_without_inputs(
            min(wanting, key=lambda job: job.sets[0].bit_count()), design, candidates
        )
    return jobs


def common_rows(design: Design) -> RowSet:
    """The rows that have all targets, and on which no cheap job crashed."""
    targets = by_rows(design.visible, np.flatnonzero(design.target & design.primary))
    common = reduce(and_, (rows for rows, _ in targets), design.rows)
    fewest = min((design.count(rows) for rows, _ in targets), default=0)
    if design.count(common) < min(fewest, _FEWEST_COMMON):
        groups = [f"{design.name(columns)} on {design.count(rows)}" for rows, columns in targets]
        raise LatmlError(
            f"only {design.count(common)} configurations have all targets, too few for the "
            f"estimator 'labeled'; the groups are {listing(groups)}"
        )
    for rows, _ in by_rows(design.visible, np.flatnonzero(design.primary & ~design.target)):
        if design.is_cheap(rows) and (common & rows).bit_count() >= 0.8 * common.bit_count():
            common &= rows
    return common


def _groups(design: Design, sets: np.ndarray) -> Iterator[Job]:
    """Plain means over `sets`, of columns that agree in variable, role and rows."""
    for variable in design.table.fields.values():
        own = np.arange(variable.span.start, variable.span.stop)
        for role in (design.target, ~design.target):
            for rows, columns in by_rows(sets, own[(role & design.primary)[own]]):
                yield Job(columns, (rows,), not variable.sourced)
    for columns, parts in design.composites:
        fields = design.table.fields_of(np.r_[columns, parts])
        yield Job(columns, (sets[columns[0]],), not any(f.sourced for f in fields), parts=parts)


def _covers(rows: RowSet, labeled: RowSet, design: Design, spare: float = CRASHED) -> bool:
    lacking = (labeled & ~rows).bit_count()
    return design.is_cheap(rows) or lacking <= spare * labeled.bit_count()


def _nested(
    job: Job, design: Design, candidates: list[tuple[RowSet, np.ndarray]], named: np.ndarray | None
) -> Job:
    """Stack the inputs that cover the job's rows into levels, from the widest inwards."""
    (labeled,) = job.sets
    if labeled == design.rows:
        return job
    if named is not None and job.parts is None and not named[job.columns].all():
        _check_named(job, design, candidates)
    if job.parts is not None:
        known = by_rows(design.visible, job.parts)
        candidates = [group for group in known if design.is_cheap(group[0])] + candidates
    size = int.bit_count
    whole = not job.pooled and not design.table.fields_of(job.columns)[0].sourced
    sets: list[RowSet] = []
    inputs: list[np.ndarray] = []
    kept, taken = labeled, np.zeros(design.table.width, dtype=bool)
    for rows, columns in candidates:
        if job.pooled:
            # A source average would see the hidden rows.
            columns = columns[design.visible[columns] == design.measured[columns]]
            rows = design.touched(rows)
        rows = design.whole(rows) if whole else rows
        columns = columns[~taken[columns]]
        inner = rows & (sets[-1] if sets else design.rows)
        merges = bool(sets) and size(inner) >= (1 - CRASHED) * size(sets[-1])
        if (
            not columns.size
            or not _covers(rows, kept, design, _SPARE if sets and named is None else CRASHED)
            or size(kept & inner) < 0.8 * size(labeled)
            or size(inner) <= size(kept & inner) * (1 + CRASHED * bool(sets))
            or (len(sets) == _MOST_LEVELS and not merges)
        ):
            continue
        if merges:
            sets[-1], inputs[-1] = inner, np.union1d(inputs[-1], columns)
        else:
            sets.append(inner)
            inputs.append(columns)
        kept &= inner
        taken[columns] = True
    if not sets:
        return job
    return replace(job, sets=(*sets, kept), inputs=tuple(inputs), unused=labeled & ~kept)


def _check_named(job: Job, design: Design, candidates: list[tuple[RowSet, np.ndarray]]) -> None:
    """Refuse a named input of which no cell covers the target."""
    covering = {design.table.fields_of(job.columns)[0].name}
    for rows, columns in candidates:
        if _covers(rows, job.sets[0], design):
            covering |= {variable.name for variable in design.table.fields_of(columns)}
    for rows, columns in candidates:
        for variable in design.table.fields_of(columns):
            if variable.name not in covering:
                raise _missing_input(variable.name, rows, job, design)


def _missing_input(name: str, rows: RowSet, job: Job, design: Design) -> LatmlError:
    lacking = job.sets[0] & ~rows
    return LatmlError(
        f"the input {name} is missing on {lacking.bit_count()} rows where the target "
        f"{design.name(job.columns)} is measured (configurations "
        f"{listing(design.configs[design.mask(lacking).any(axis=1)])}), and on more than "
        f"{CRASHED:.0%} of all rows; measure it there, or leave those configurations out"
    )


def _refuse_without_inputs(
    job: Job, design: Design, candidates: list[tuple[RowSet, np.ndarray]]
) -> None:
    for rows, columns in candidates:
        if rows.bit_count() > job.sets[0].bit_count() and not _covers(rows, job.sets[0], design):
            raise _missing_input(design.name(columns), rows, job, design)
    raise LatmlError(
        f"nothing can predict {design.name(job.columns)}: no input is measured on more rows than "
        "it. For plain means, ask for the estimator 'direct'"
    )


def _paired_jobs(estimator: Paired, design: Design) -> list[Job]:
    """Pair each target with the column that the estimator takes for its prediction."""
    table = design.table
    partner = np.full(table.width, -1)
    numbers = {name: table.numbers(name) for name in table.fields}
    for variable in table.fields_of(np.flatnonzero(design.target & design.primary)):
        found, own = estimator.partner(variable.name, numbers), numbers[variable.name]
        if found is not None and set(found.dims) <= set(own.dims):
            partner[variable.span] = found.variable.set_dims(own.sizes).values.ravel()
    partner_rows = np.where(partner >= 0, design.visible[partner], 0)
    jobs = []
    for job in _groups(design, design.visible):
        for rows, columns in by_rows(partner_rows, job.columns):
            kept = rows & job.sets[0]
            if (
                design.target[columns[0]]
                and kept
                and kept != rows
                and _covers(rows, job.sets[0], design, _SPARE)
            ):
                jobs.append(
                    Job(
                        columns,
                        (rows, kept),
                        job.pooled,
                        partners=partner[columns],
                        unused=job.sets[0] & ~kept,
                    )
                )
            else:
                jobs.append(replace(job, columns=columns))
    if all(job.partners is None for job in jobs):
        raise LatmlError(f"the estimator {estimator.kind!r} needs {estimator.needs}")
    return jobs
