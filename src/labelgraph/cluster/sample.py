"""The rows that a fit sees of a table in parts: all that have a label, and some of every part."""

import shlex
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelgraph._core.exceptions import InputError, InputWarning, warn
from labelgraph._core.frames import some_of
from labelgraph.cluster.clients import each_result
from labelgraph.cluster.parquet import FilePart, ParquetTable, UsedColumns, naming
from labelgraph.io.row_lookup import NamedRows
from labelgraph.labels.classes import refuse_ids
from labelgraph.labels.spellings import LabelValues, markers_in, seeks_blanks
from labelgraph.tables.bookkeeping import find_ids


@dataclass(frozen=True)
class Draw:
    """The rows to draw. All that have a value in a column of `labels`, or are `named`, are."""

    labels: Sequence[str]
    # The estimator's word on the blanks among the labels.
    unlabeled: Any
    is_numeric: bool
    max_rows: int
    seed: int = 0
    named: NamedRows | None = None
    # Whether random rows are drawn, up to `max_rows` in all.
    fills_up: bool = True


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a folder in its order: their positions in it, their files and rows, and their ids.

    In `frame`, every blank label is a null.
    """

    folder: ParquetTable
    columns: UsedColumns
    numbers: np.ndarray
    place: pd.DataFrame
    ids: pd.DataFrame
    frame: pd.DataFrame

    @property
    def is_whole(self) -> bool:
        return len(self.numbers) == self.folder.n_rows


def _count_values(schema: pa.Schema, part: FilePart) -> dict[Any, int]:
    with naming(part.path):
        cells = pa.concat_tables(rows for _, rows in part.batches(schema))[0]
    counts = pc.value_counts(cells.filter(pc.invert(pc.is_null(cells, nan_is_null=True))))
    return dict(zip(*(counts.field(at).to_pylist() for at in (0, 1)), strict=True))


def _too_many_labels(max_rows: int, tally: Counter, n_rows: int) -> InputError:
    ((value, count),) = tally.most_common(1)
    advice = "Raise {} or, if that value marks a row with no label, set {}."
    return InputError(
        f"The fit is limited to {max_rows:,} rows, and the labelled rows alone fill that limit. "
        f"Their commonest value, {value!r}, is on {count:,} of the {n_rows:,} rows.",
        advice.format("max_rows", f"unlabeled={value!r}"),
        flags=advice.format("--max-rows", f"--unlabeled={shlex.quote(str(value))}"),
    )


def _read_labels(
    client: Any, folder: ParquetTable, columns: UsedColumns, name: str, wanted: Draw
) -> tuple[list, int]:
    """The values that the whole column shows to be blanks, and the count of its labels."""
    schema, n_rows, max_rows = (
        pa.schema([columns.schema.field(name)]),
        folder.n_rows,
        wanted.max_rows,
    )
    if pa.types.is_null(kind := schema.types[0]):
        return [], 0
    if pa.types.is_nested(kind):
        raise InputError(
            "The labels are lists or records, but a row takes a single label. Name a column of "
            "text or numbers."
        )
    tally: Counter = Counter()
    for _, counts in each_result(client, partial(_count_values, schema), folder.parts, "labels"):
        tally.update(counts)
        if not wanted.is_numeric:
            refuse_ids(len(tally))
        elif len(tally) > max_rows:
            raise _too_many_labels(max_rows, tally, n_rows)
    values = np.array(sorted(tally), object)
    counts = np.array([tally[value] for value in values], int)
    unlabeled = wanted.unlabeled
    if wanted.is_numeric:
        unlabeled = [*([] if seeks_blanks(unlabeled) else markers_in(unlabeled)), None]
    distinct = LabelValues(values, counts, n_rows, name in columns.categorical, unlabeled)
    distinct.refuse_words_for_gaps()
    # The fit will say which spellings it joins.
    labels = [at for _, places in distinct.classes(lambda _: None) for at in places]
    if (n_labels := int(counts[labels].sum())) >= max_rows < n_rows:
        raise _too_many_labels(max_rows, Counter({v: tally[v] for v in values[labels]}), n_rows)
    return np.delete(values, labels).tolist(), n_labels


def _draw(
    columns: UsedColumns, blanks: dict[str, list], share: float, wanted: Draw, part: FilePart
) -> tuple[np.ndarray, pa.Table, pa.Table]:
    """Some of a part's rows: their positions in the table, their file and row, and their cells."""
    count = int(share * (part.start + part.n_rows)) - int(share * part.start)
    count = max(count, int(share > 0))  # even the smallest part is seen
    is_drawn, drawn = np.zeros(part.n_rows, bool), []
    is_drawn[np.random.default_rng([wanted.seed, part.start]).choice(part.n_rows, count, False)] = (
        True
    )
    with naming(part.path):
        for places, rows in part.batches(columns.schema):
            at = places - part.first
            for name, values in blanks.items():
                field = columns.schema.field(name)
                is_blank = pc.is_in(rows[name], pa.array(values, field.type))
                is_blank = pc.or_(is_blank, pc.is_null(rows[name], nan_is_null=True))
                labels = pc.if_else(is_blank, pa.scalar(None, field.type), rows[name])
                rows = rows.set_column(rows.schema.get_field_index(name), field, labels)
                is_drawn[at] |= ~is_blank.to_numpy()
            if wanted.named and share < 1:
                ids = columns.frame(columns.ids_in(rows, part.place_of(places)))
                is_drawn[at] |= wanted.named.among(ids)
            drawn.append(rows.filter(is_drawn[at]))
    places = part.first + np.flatnonzero(is_drawn)
    return part.numbers(places), part.place_of(places), pa.concat_tables(drawn)


def draw_sample(client: Any, folder: ParquetTable, columns: UsedColumns, wanted: Draw) -> Sample:
    """About `max_rows` rows. No task holds more than a batch beside those that it draws."""
    found = {name: _read_labels(client, folder, columns, name, wanted) for name in wanted.labels}
    blanks = {name: values for name, (values, _) in found.items()}
    n_needed = max([0, *(count for _, count in found.values())]) + len(wanted.named or ())
    if not wanted.fills_up:
        share = 0.0
    elif folder.n_rows <= wanted.max_rows:
        share = 1.0
    elif (share := (wanted.max_rows - n_needed) / folder.n_rows) <= 0:
        raise InputError(
            f"The fit is limited to {wanted.max_rows:,} rows, and the {n_needed:,} that have a "
            "label or a line in a file of labels fill that limit. Raise --max-rows."
        )
    draw = partial(_draw, columns, blanks, share, wanted)
    drawn = dict(each_result(client, draw, folder.parts, "sample"))
    numbers, places, parts = zip(*(drawn.pop(at) for at in sorted(drawn)), strict=True)
    place, rows = pa.concat_tables(places), pa.concat_tables(parts)
    frames = place.to_pandas(), columns.frame(columns.ids_in(rows, place)), columns.frame(rows)
    # Arrow keeps the memory of the batches, which the fit could not use.
    del parts, rows
    pa.default_memory_pool().release_unused()
    return Sample(folder, columns, np.concatenate(numbers), *frames)


def row_counters(sample: Sample, spared: Collection[str]) -> list[str]:
    """The columns that count a table's rows. In a sample their gaps hide them from the fit."""
    if sample.is_whole:
        return []
    closed_up = {}
    for at, (name, cells) in enumerate(sample.frame.items()):
        if name not in spared and cells.dtype.kind in "iuf" and not cells.hasnans:
            values = cells.to_numpy(float)
            if (values == values.round()).all() and cells.is_unique:
                # The same order, at the density that the column has in the whole table.
                density = max(1.0, np.ptp(values) / sample.folder.n_rows)
                closed_up[at] = np.floor(cells.rank().to_numpy(float) * density)
    names = [sample.frame.columns[at] for at in find_ids(list(sample.frame), closed_up)]
    if names:
        warn(
            InputWarning(
                f"Column {some_of(names)} looks like row ids, and is left out.",
                "To copy it to the output, name it in id=.",
                flags="To copy it to the output, name it with --id.",
            )
        )
    return names
