"""Learns the encoding of a table's columns: as one whole, or each group of columns by itself.

The groups are each column of images or of long lists of numbers, the meaning of the joined texts,
their words, and the other columns. That is the order of their features.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from labelgraph._core.exceptions import InputError
from labelgraph._core.validation import Table
from labelgraph.storage.checkpoint import begun_before
from labelgraph.tables.columns import (
    CATEGORY,
    DATE,
    DURATION,
    IMAGE,
    NUMBER,
    TEXT,
    UNUSED,
    VECTOR,
    Column,
    LeftOut,
    Reading,
)
from labelgraph.tables.encoding import Encoding, Unused, gaps_in, side_by_side
from labelgraph.tables.parts import Category, Date, Embedding, Number, Part, Vector
from labelgraph.tables.pretrained import PretrainedModel
from labelgraph.tables.terms import Terms
from labelgraph.tables.text import Joined, Text, joined

# Sentence embeddings have at least this many columns.
EMBEDDING_COLUMNS = 256
# Gaps get a feature of their own if this share of a column is missing, in at most this many
# columns. Gaps that are strewn over more columns than that seldom mean anything.
_MARKED_SHARE, _MOST_MARKED = 0.02, 10
# In one metric, a text or an embedding weighs as much as all the plain columns together, and at
# least this many.
_LEAST_BLOCK_VARIANCE = 8


class NoFeaturesError(InputError):
    """Every column was left out."""


def encode(names: list, columns: list[Column], reading: Reading) -> tuple[Table, Encoding]:
    """Learn each column's part, and make the features."""
    # A column that has a kind, and yet ends in no group, is left out for one of these reasons.
    idle = {TEXT: LeftOut.NO_WORDS, IMAGE: LeftOut.NO_IMAGES}
    reasons = (
        one.left_out if one.kind == UNUSED else idle.get(one.kind, LeftOut.ONE_VALUE)
        for one in columns
    )
    parts: list[Part] = [Unused(reason.value) for reason in reasons]
    n_gaps = [0 if one.values is None else int(gaps_in(one.values).sum()) for one in columns]
    blank = Encoding(names, parts, n_gaps, [], False, [one.spelling for one in columns])
    plan = _groups(names, columns, reading)
    groups = [_learned(blank, columns, own, how, len(plan) > 1) for own, how in plan if own]
    found = [(group.features(values), group) for group, values in groups if group.order]
    if not found:
        raise NoFeaturesError(
            "The table has no feature column.",
            "; ".join(f"{n!r} is {p.describe()}" for n, p in zip(names, parts[:5], strict=False)),
        )
    if len(found) > 1:
        found = [one for one in found if _varies(one[0])] or found[:1]
    tables, kept = map(list, zip(*found, strict=True))
    return side_by_side(tables), Encoding.of_groups(kept)


def _varies(table: Table) -> bool:
    return bool((table.max(axis=0) != table.min(axis=0)).sum())


def _by_name(names: list, columns: Iterable[int]) -> list[int]:
    """So that the order of the table's columns changes nothing."""
    return sorted(columns, key=lambda at: (str(names[at]).casefold(), str(names[at])))


def _groups(
    names: list, columns: list[Column], reading: Reading
) -> list[tuple[list[int], Reading]]:
    """The columns of each group, and how they are to be read."""
    used = [at for at, column in enumerate(columns) if column.kind != UNUSED]
    # A checkpoint of an older format has seen one group, whose texts were not joined.
    if not reading.splits_groups or begun_before(4):
        return [(used, reading)]
    lists = _by_name(names, (at for at in used if columns[at].kind == VECTOR))
    lists = [at for at in lists if columns[at].values.shape[1] >= EMBEDDING_COLUMNS]
    lists = _by_name(names, (at for at in used if columns[at].kind == IMAGE)) + lists
    texts = [at for at in used if columns[at].kind == TEXT]
    groups = [
        *(([at], reading) for at in lists),
        (texts if reading.text_model else [], reading),
        (texts, replace(reading, text_model=None)),
        (sorted({*used} - {*lists, *texts}), reading),
    ]
    return [group for group in groups if group[0]]


def _learned(
    blank: Encoding, columns: list[Column], used: list[int], reading: Reading, is_a_group: bool
) -> tuple[Encoding, dict[int, Any]]:
    """The encoding of the `used` columns under one metric, and the values that it takes."""
    names, n_gaps, kinds = blank.names, blank.n_gaps, [columns[at].kind for at in used]
    is_one_block = kinds in ([VECTOR], [IMAGE]) or set(kinds) == {TEXT}
    # Beside other groups the features are in float32, which numbers in their own units may outgrow.
    weighed = not is_one_block and (is_a_group or set(kinds) != {NUMBER})
    gappy = [
        at
        for at in used
        if columns[at].kind in (NUMBER, DURATION, DATE)
        and _MARKED_SHARE <= n_gaps[at] / len(columns[at].values) < 1
    ]
    marked = set() if reading.impute or len(gappy) > _MOST_MARKED else set(gappy)
    n_plain = sum(kind not in (TEXT, VECTOR, IMAGE) for kind in kinds)
    variance = max(n_plain, _LEAST_BLOCK_VARIANCE) if weighed else None

    found = {at: columns[at].values for at in used}
    texts = _by_name(names, (at for at in used if columns[at].kind == TEXT))
    if later := [] if begun_before(4) else texts[1:]:
        # A title goes before its body.
        texts.sort(key=lambda at: sum(map(len, found[at])))
        found[texts[0]], later = joined([found[at] for at in texts]), texts[1:]

    def part_of(at: int) -> Part | None:
        kind, values = columns[at].kind, found[at]
        if kind == CATEGORY:
            return Category.of(names[at], values, reading.note)
        if kind == DATE:
            return Date.of(values, at in marked)
        if kind == VECTOR:
            return Vector.of(values, variance)
        if kind == IMAGE:
            source = PretrainedModel.named(reading.image_model, IMAGE)
            found[at] = source.embed(values)
            n_gaps[at] = int(gaps_in(found[at]).sum())
            return Embedding.of(source, found[at], variance) if n_gaps[at] < len(values) else None
        if kind == TEXT and reading.text_model is not None and values.any():
            source = PretrainedModel.named(reading.text_model, TEXT)
            found[at] = source.embed(values)
            return Embedding.of(source, found[at], variance)
        if kind == TEXT:
            found[at] = Terms.of(values)
            return Text.of(found[at], variance)
        return Number.of(kind, values, weighed, at in marked)

    own = {at: part for at in used if at not in later and (part := part_of(at))}
    order = _by_name(names, own) if weighed else [*own]
    if later and texts[0] in own:
        own |= {at: Joined() for at in later}
        after = order.index(texts[0]) + 1
        order[after:after] = later
    parts = [own.get(at, part) for at, part in enumerate(blank.parts)]
    return replace(blank, parts=parts, order=order, is_weighed=weighed), found
