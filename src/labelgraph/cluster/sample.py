"""The rows that a fit sees of a table in parts: all that have a label, and some of every part."""

import shlex
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from labelgraph._core.exceptions import InputError, InputWarning, warn
from labelgraph._core.frames import some_of
from labelgraph._core.label_values import Reading, Tally
from labelgraph._core.labels import refuse_ids
from labelgraph.cluster.clients import each_result
from labelgraph.cluster.parquet import Columns, Part, naming
from labelgraph.tables.bookkeeping import find_ids


@dataclass(frozen=True)
class Target:
    """The column of labels, and the estimator's word on its blanks."""

    name: str
    unlabeled: Any
    is_numeric: bool


def _count_values(schema: pa.Schema, part: Part) -> dict[Any, int]:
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
    client: Any, parts: list[Part], columns: Columns, target: Target, max_rows: int
) -> tuple[list, int]:
    """The values that the whole column shows to be blanks, and the count of its labels."""
    schema, n_rows = columns.only([target.name]), sum(part.n_rows for part in parts)
    if pa.types.is_null(kind := schema.types[0]):
        raise InputError(
            f"The column {target.name!r} holds no label in any file. Label some rows, or name "
            "another column."
        )
    if pa.types.is_nested(kind):
        raise InputError(
            "The labels are lists or records, but a row takes a single label. Name a column of "
            "text or numbers."
        )
    tally: Counter = Counter()
    for _, counts in each_result(client, partial(_count_values, schema), parts, "labels"):
        tally.update(counts)
        if not target.is_numeric:
            refuse_ids(len(tally))
        elif len(tally) > max_rows:
            raise _too_many_labels(max_rows, tally, n_rows)
    values = np.array(sorted(tally), object)
    counts = np.array([tally[value] for value in values], int)
    found = Tally(values, counts, n_rows - tally.total(), target.name in columns.categorical)
    reading = Reading(found, target.unlabeled, ())
    reading.refuse_words_for_gaps()
    # The fit will say which spellings it joins.
    labels = [at for _, places in reading.classes(lambda _: None) for at in places]
    if (n_labels := int(counts[labels].sum())) >= max_rows < n_rows:
        raise _too_many_labels(max_rows, Counter({v: tally[v] for v in values[labels]}), n_rows)
    return np.delete(values, labels).tolist(), n_labels


def _draw(
    schema: pa.Schema, label: str, blanks: list, share: float, seed: int, part: Part
) -> tuple[np.ndarray, pa.Table]:
    """Some of a part's rows, with null for each blank label, and their numbers in the table."""
    count = max(1, int(share * (part.start + part.n_rows)) - int(share * part.start))
    is_drawn = np.zeros(part.n_rows, bool)
    is_drawn[np.random.default_rng([seed, part.start]).choice(part.n_rows, count, False)] = True
    drawn, field = [], schema.field(label)
    with naming(part.path):
        for done, rows in part.batches(schema):
            is_blank = pc.is_in(rows[label], pa.array(blanks, field.type))
            is_blank = pc.or_(is_blank, pc.is_null(rows[label], nan_is_null=True))
            labels = pc.if_else(is_blank, pa.scalar(None, field.type), rows[label])
            is_drawn[batch := slice(done, done + len(rows))] |= ~is_blank.to_numpy()
            rows = rows.set_column(schema.get_field_index(label), field, labels)
            drawn.append(rows.filter(is_drawn[batch]))
    return part.start + np.flatnonzero(is_drawn), pa.concat_tables(drawn)


def draw_sample(
    client: Any, parts: list[Part], columns: Columns, target: Target, max_rows: int, seed: int
) -> pd.DataFrame:
    """About `max_rows` rows in the table's order, with their numbers in it as the index."""
    blanks, n_labels = _read_labels(client, parts, columns, target, max_rows)
    n_rows = sum(part.n_rows for part in parts)
    share = 1.0 if n_rows <= max_rows else (max_rows - n_labels) / n_rows
    draw = partial(_draw, columns.schema, target.name, blanks, share, seed)
    drawn = dict(each_result(client, draw, parts, "sample"))
    numbers, rows = zip(*(drawn[at] for at in range(len(parts))), strict=True)
    sample = columns.frame(pa.concat_tables(rows))
    sample.index = pd.Index(np.concatenate(numbers))
    return sample


def row_counters(sample: pd.DataFrame, n_rows: int, spared: set[str]) -> list[str]:
    """The columns that count a table's rows. In a sample their gaps hide them from the fit."""
    if len(sample) == n_rows:
        return []
    closed_up = {}
    for at, (name, cells) in enumerate(sample.items()):
        if name not in spared and cells.dtype.kind in "iuf" and not cells.hasnans:
            values = cells.to_numpy(float)
            if (values == values.round()).all() and cells.is_unique:
                # The same order, at the density that the column has in the whole table.
                density = max(1.0, np.ptp(values) / n_rows)
                closed_up[at] = np.floor(cells.rank().to_numpy(float) * density)
    names = [sample.columns[at] for at in find_ids(list(sample), closed_up)]
    if names:
        warn(
            InputWarning(
                f"Column {some_of(names)} looks like row ids, and is left out.",
                "To copy it to the output, name it in id=.",
                flags="To copy it to the output, name it with --id.",
            )
        )
    return names
