"""Learns how a table becomes features, whether it is a frame, a matrix or came from a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import column_names, counted, some_of
from labelgraph._core.sentinels import sampled_rows, sentinels_among_features
from labelgraph._core.validation import Table, check_features
from labelgraph.tables.bookkeeping import find_ids, refuse_named_total, refuse_sums
from labelgraph.tables.cell_values import as_text
from labelgraph.tables.columns import (
    IMAGE,
    LEAKS,
    MOST_LISTED,
    NUMBER,
    TEXT,
    UNUSED,
    Column,
    Doubt,
    LeftOut,
    Reading,
    is_text_when_alone,
    read_column,
    settled,
    spelling_of_gaps,
    usual_unit,
    with_gaps,
)
from labelgraph.tables.encoding import Encoding, Unused
from labelgraph.tables.groups import NoFeaturesError, encode
from labelgraph.tables.images import holds_images
from labelgraph.tables.inputs import GivenTable, as_frame, with_fields
from labelgraph.tables.leaks import find_leaks
from labelgraph.tables.missing import has_gaps, without_gaps
from labelgraph.tables.parts import Number, Part
from labelgraph.tables.pretrained import keeping_embeddings
from labelgraph.tables.times import may_be_serial_dates


def learn_features(given: GivenTable, labels: Any = None) -> tuple[Table, Encoding | None]:
    """The checked features of any table, less the columns that give the `labels` away."""
    with given.naming_the_file(), keeping_embeddings(given.checkpoint):
        if given.kinds or given.is_read_by_columns:
            table, encoding = learn_encoding(given, labels)
            return check_features(table), encoding
        return learn_from_numbers(check_features(given.cells, gaps=True), given, labels)


def learn_from_numbers(
    table: Table, given: GivenTable, labels: Any
) -> tuple[Table, Encoding | None]:
    """The same for checked numbers. Plain ones are kept as they are, with no copy or encoding."""
    names, leaks = given.names or [*range(table.shape[1])], find_leaks(table, labels)
    if not isinstance(table, np.ndarray):
        return _of_sparse(table, names, leaks, given.reading)
    if given.is_frame:
        refuse_named_total(given.cells, given.reading)
    columns = [
        Column(UNUSED, left_out=leaks[at]) if at in leaks else Column(NUMBER, values)
        for at, values in enumerate(table.T)
    ]
    _screen(columns, names, given, table)
    if not (has_gaps(table) or any(one.kind == UNUSED or one.spelling for one in columns)):
        return table, None
    features, encoding = _encoded(columns, names, given.reading)
    return check_features(features), encoding


def learn_encoding(given: GivenTable, labels: Any = None) -> tuple[Table, Encoding]:
    """The features of a dense table, whose every column is read by its cells."""
    frame, kinds, reading = as_frame(given.cells), given.kinds, given.reading
    images = [name for name, cells in frame.items() if reading.image_model and holds_images(cells)]
    frame = with_fields(frame, {*kinds, *images})
    names = column_names(frame) or []
    if unknown := [name for name in kinds if name not in names]:
        raise InputError(
            f"X has no column {some_of(unknown)}; it has {some_of(names, MOST_LISTED)}."
        )
    # First, since the word Total may also stand among numbers.
    refuse_named_total(frame, reading)
    leaks = {at: why for at, why in find_leaks(frame, labels).items() if names[at] not in kinds}
    found: list[Column | Doubt] = []
    for at, (_, cells) in enumerate(frame.items()):
        if at in leaks:
            found.append(Column(UNUSED, left_out=leaks[at]))
        else:
            unit = usual_unit(cells) if (kind := kinds.get(names[at])) == NUMBER else None
            found.append(read_column(cells, reading, kind, unit))
    columns = settled(found, reading)
    used = [at for at, one in enumerate(columns) if one.kind != UNUSED]
    for at, (_, cells) in enumerate(frame.items()):
        is_alone = used in ([], [at]) and names[at] not in kinds
        if is_alone and not (reading.image_model or reading.text_model) and holds_images(cells):
            advice = "Name a model with {image_model} or, to compare the names, use {text}."
            raise NoFeaturesError(
                f"Column {names[at]!r} names images.", advice.format_map(reading.options)
            )
        if is_alone and is_text_when_alone(cells, columns[at], reading):
            columns[at] = Column(TEXT, as_text(cells))
    _screen(columns, names, given)
    return _encoded(columns, names, reading)


def _screen(
    columns: list[Column], names: list, given: GivenTable, table: np.ndarray | None = None
) -> None:
    """Among the columns of numbers, leave out ids, refuse totals, and turn sentinels into gaps.

    If the columns are those of one `table`, whole rows are sampled from that, which is faster.
    """
    plain = {at: one.values for at, one in enumerate(columns) if one.kind == NUMBER}
    # In a matrix, every column and every row is data.
    if given.is_frame:
        guessed = [at for at in plain if names[at] not in given.kinds and not columns[at].spelling]
        ids = find_ids(names, {at: plain[at] for at in guessed})
        for at in ids if len(ids) < sum(one.kind != UNUSED for one in columns) else ():
            columns[at] = Column(UNUSED, left_out=LeftOut.IDS)
            del plain[at]
        refuse_sums(plain.values(), given.cells.index, given.reading)
    if places := [at for at in plain if not columns[at].spelling]:
        rows = sampled_rows(len(plain[places[0]]), len(places))
        if table is None:
            sample = np.column_stack([plain[at][rows] for at in places])
        else:
            sample = table[rows].take(places, axis=1)
        for at, sentinels in sentinels_among_features(sample).items():
            columns[places[at]] = with_gaps(columns[places[at]], sentinels)
    _tell_of_idle_models({one.kind for one in columns}, given.reading)


def _encoded(columns: list[Column], names: list, reading: Reading) -> tuple[Table, Encoding]:
    table, encoding = encode(names, columns, reading)
    _tell_of_leaks(names, {at: one.left_out for at, one in enumerate(columns)}, reading)
    _tell_what_was_done(encoding, columns, reading)
    return table, encoding


def _of_sparse(
    table: sp.csr_array, names: list, leaks: Mapping[int, LeftOut], reading: Reading
) -> tuple[Table, Encoding | None]:
    """A sparse matrix stays so, since its gaps and its sentinels become zeros."""
    _tell_of_idle_models({NUMBER}, reading)
    # Among mostly zeros, any count lies far out. So only the well-filled columns are judged.
    sample = table[sampled_rows(table.shape[0], 1 + 2 * table.nnz // table.shape[0])]
    filled = np.flatnonzero(2 * np.bincount(sample.indices) > sample.shape[0])
    found = sentinels_among_features(sample[:, filled].toarray())
    if not (leaks or found):
        return without_gaps(table, None), None
    _tell_of_leaks(names, leaks, reading)
    kept, places = Number(NUMBER, 0.0), range(len(names))
    parts: list[Part] = [Unused(leaks[at].value) if at in leaks else kept for at in places]
    spellings = {filled[at]: spelling_of_gaps(sentinels) for at, sentinels in found.items()}
    order = [at for at in places if at not in leaks]
    encoding = Encoding(names, parts, [0] * len(names), order, False, [*map(spellings.get, places)])
    return encoding.transform(GivenTable(table)).table, encoding


def _tell_of_leaks(names: list, leaks: Mapping[int, LeftOut], reading: Reading) -> None:
    for reason in LEAKS:
        if own := [names[at] for at in leaks if leaks[at] is reason]:
            reading.warn(f"Column {some_of(own)} {reason.value}, and is left out.")


def _tell_of_idle_models(kinds: set[str], reading: Reading) -> None:
    if reading.image_model is not None and IMAGE not in kinds:
        reading.warn(
            "No column holds images, so the image model is not used. Give PIL images, encoded "
            "bytes, or paths with endings such as .jpg and .png."
        )
    if reading.text_model is not None and TEXT not in kinds:
        reading.warn(
            "No column is read as text, so the sentence model is not used. Short texts are taken "
            f"for categories, unless {reading.options['text']} names their column."
        )


def _tell_what_was_done(encoding: Encoding, columns: list[Column], reading: Reading) -> None:
    """A line for each column that is more than plain numbers."""
    lines, ids = [], []
    described = zip(encoding.names, encoding.parts, encoding.n_gaps, columns, strict=True)
    for at, (name, part, n_gaps, column) in enumerate(described):
        if column.left_out in LEAKS:
            continue
        if column.left_out is LeftOut.IDS:
            ids.append(name)
        elif part.kind != NUMBER:
            lines.append(f"Column {name!r}: {encoding.describe(at)}.")
        elif may_be_serial_dates(column.values):
            advice = "If they are dates, format them as dates."
            lines.append(f"Column {name!r} is read as numbers. {advice}")
        elif n_gaps:
            rows = counted(n_gaps, "row")
            lines.append(f"Column {name!r} is empty in {rows}. It is {encoding.describe(at)}.")
    if len(lines) > MOST_LISTED:
        lines[MOST_LISTED:] = [f"{len(lines) - MOST_LISTED} more columns have categories or gaps."]
    for line in lines:
        reading.note(line)
    if ids:
        advice = (
            "To name the rows by it, use {id}. To keep it as a feature, use {numeric}, "
            "{categorical} or {text}. If it names images, use {image_model}."
        )
        finding = f"Column {some_of(ids)} {LeftOut.IDS.value}, and is left out."
        reading.warn(f"{finding} {advice.format_map(reading.options)}")
