"""What a model can still tell of its rows' values, read back from the features that it holds."""

from collections.abc import Collection
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.validation import Table
from labelgraph.tables.columns import IMAGE, NUMBER, TEXT, VECTOR
from labelgraph.tables.encoding import Encoding
from labelgraph.tables.parts import Category, Date, Number
from labelgraph.tables.terms import are_pieces
from labelgraph.tables.text import Joined, Text

# The names and the values of some of a row's columns, as text.
Values = list[tuple[str, str]]

# Features are single-precision numbers, which keep this many digits through their scaling.
_DIGITS = 6
# A person takes in about so many of a text's words, or of a matrix's largest values.
_MOST_WORDS, _MOST_LARGEST = 12, 8
# No one reads more columns than this. Of a wider matrix, such as one of genes, the largest values
# say more about a row than the first ones.
_MOST_COLUMNS = 100


def is_among(name: Any, hidden: Collection[str]) -> bool:
    return any(str(name).casefold() == one.casefold() for one in hidden)


def readable_columns(encoding: Encoding) -> list[int]:
    """The columns to show a person, texts and images first. A wide matrix has none."""
    if encoding.changes_nothing and len(encoding.names) > _MOST_COLUMNS:
        return []
    kinds = {at: part.kind for at, part in enumerate(encoding.parts) if part.kind != VECTOR}
    return sorted(kinds, key=lambda at: kinds[at] not in (TEXT, IMAGE))[:_MOST_COLUMNS]


def held_values(
    features: Table, names: list | None, encoding: Encoding | None, hidden: Collection[str]
) -> list[Values]:
    """The values of each row of a few `features`. `names` are those of a matrix's columns."""
    rows = sp.csr_array(features, dtype=float)
    if encoding is None or (encoding.changes_nothing and not readable_columns(encoding)):
        return [_of_numbers(rows[[at]], names, hidden) for at in range(rows.shape[0])]
    found: list[Values] = [[] for _ in range(rows.shape[0])]
    ends = np.cumsum([len(part.suffixes()) for _, part in encoding.blocks])
    # Of a text that has two parts, the later one has its words.
    blocks = {at: (part, end) for (at, part), end in zip(encoding.blocks, ends, strict=True)}
    are_hidden = {at for at in blocks if is_among(encoding.names[at], hidden)}
    if any(isinstance(part, Joined) for part in encoding.parts):
        texts = {at for at in blocks if encoding.parts[at].kind == TEXT}
        are_hidden |= texts if texts & are_hidden else set()
    for at in (at for at in readable_columns(encoding) if at in blocks.keys() - are_hidden):
        name, (part, end) = str(encoding.names[at]), blocks[at]
        block = rows[:, end - len(part.suffixes()) : end].toarray()
        for values, own in zip(found, block, strict=True):
            if text := _decoded(part, own, encoding.n_gaps[at] > 0):
                values.append((f"words of {name}" if isinstance(part, Text) else name, text))
    return found


def _of_numbers(row: sp.csr_array, names: list | None, hidden: Collection[str]) -> Values:
    def named(columns: Any, values: np.ndarray) -> Values:
        own = (f"column {at + 1}" if names is None else str(names[at]) for at in columns)
        pairs = zip(own, values, strict=True)
        return [(name, f"{one:.{_DIGITS}g}") for name, one in pairs if not is_among(name, hidden)]

    if row.shape[1] <= _MOST_COLUMNS:
        return named(range(row.shape[1]), row.toarray()[0])
    largest = np.argsort(-np.abs(row.data), kind="stable")[:_MOST_LARGEST]
    pairs = named(row.indices[largest], row.data[largest])
    return [("largest values", ", ".join(map("=".join, pairs)))]


def _decoded(part: Any, features: np.ndarray, has_gaps: bool) -> str:
    """An empty text for a gap, and for a value that its features do not give back."""
    if isinstance(part, Category):
        found = np.flatnonzero(features[: len(part.levels)])
        return part.levels[found[0]] if len(found) else ""
    if isinstance(part, Text) and part.axes is None:
        used = np.argsort(-features, kind="stable")[: np.count_nonzero(features)]
        words = np.array([part.words[at] for at in used], object)
        return ", ".join(words[~are_pieces(list(words))][:_MOST_WORDS])
    number = part.trend if isinstance(part, Date) else part
    if not (isinstance(number, Number) and number.kind == NUMBER):
        return ""
    if number.mark is not None and features[1]:
        return ""
    value, size = features[0] if number.scale else number.median, abs(features[0])
    if number.knee is not None:
        offset = number.knee * np.sinh(features[0] / number.scale + number.center)
        value, size = number.median + offset, number.knee + abs(offset)
    decimals = _DIGITS - int(np.ceil(np.log10(size or 1)))
    text = np.format_float_positional(np.round(value, decimals) + 0.0, 12, trim="-")
    if isinstance(part, Date):
        text = str(np.datetime64(int(np.floor(np.round(value, decimals))), "D"))
    # A gap that no feature marks was given the median.
    may_be_gap = has_gaps and number.mark is None and abs(value - number.median) < 10.0**-decimals
    return f"{text} or empty" if may_be_gap else text
