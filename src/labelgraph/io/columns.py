"""From a table's columns to features. No column is dropped, retyped or filled in silently."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from labelgraph._core.threads import chunks
from labelgraph.io.cells import as_numbers, as_text, gap_error, spelling_key, words_in
from labelgraph.io.files import LAYOUT_HINT, Dialect, Note
from labelgraph.io.frames import find_column, unnamed_column
from labelgraph.storage.records import stored

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|index|key|no|nr|number|row)\W*$|^id[\W_]|^unnamed)|[a-z]I[Dd]$"
)
# Each category becomes a dense column, and a column with more of them is most likely ids.
_MOST_CATEGORIES = 1000
# Whole numbers under a name such as "id" are ids if this share are distinct; a few may repeat.
_DISTINCT_SHARE = 0.9
# Fewer measurements than this could count up by one by chance.
_LEAST_COUNTER = 20
# A message lists this many columns for each cause, which is about a screenful.
_MOST_LISTED = 30
# Columns are copied into the rows this many at a time, which fills whole lines of the cache.
_COLUMNS_AT_ONCE = 16
_ADVICE = {
    "text": "Copy text to the output with --id, leave it out with --ignore, or encode it with "
    "--categorical.",
    "ids": "Copy ids to the output with --id, leave them out with --ignore, or use them as a "
    "feature with --numeric.",
    "no values": "Leave an empty column out with --ignore.",
    "no name": "Name such a column, or give it to --id, --ignore or --numeric.",
    "categories": f"The limit is {_MOST_CATEGORIES:,}; give such a column to --id or --ignore.",
}


@dataclass(frozen=True)
class Roles:
    """What the user has said about the columns. Any other column must be numeric."""

    label: str | None = None
    ids: Sequence[str] = ()
    ignored: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    impute: bool = False

    def found_in(self, frame: pd.DataFrame) -> "Roles":
        """The same, with each name spelled as the table has it."""

        def find(names: Sequence[str], flag: str) -> list[str]:
            return [find_column(frame, name, f"for {flag}") for name in names]

        return replace(
            self,
            label=None if self.label is None else find([self.label], "--label")[0],
            ids=find(self.ids, "--id"),
            ignored=find(self.ignored, "--ignore"),
            categorical=find(self.categorical, "--categorical"),
            numeric=find(self.numeric, "--numeric"),
        )


@stored("table_schema")
@dataclass(eq=False)
class Schema:
    """How a fit made its features, so that new rows are made alike."""

    numeric: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    medians: dict[str, float] = field(default_factory=dict)
    ids: list[str] = field(default_factory=list)


class Columns:
    """A table's columns, and the numbers that have been read from them."""

    def __init__(self, frame: pd.DataFrame, dialect: Dialect) -> None:
        self.n_rows, self.dialect = len(frame), dialect
        self.cells: dict[str, pd.Series] = dict(frame.items())
        self.numbers: dict[str, np.ndarray] = {}

    def spread_lists(self, name: str) -> list[str]:
        """Turn a column of lists, such as embeddings, into the columns name[0], name[1] and so on.

        Returns their names, or the name itself for any other column.
        """
        cells = self.cells[name]
        if cells.dtype != object:
            return [name]
        sizes = np.array([len(cell) if isinstance(cell, np.ndarray) else 0 for cell in cells])
        if not sizes.any() or cells.iloc[sizes.argmax()].dtype.kind not in "iufb":
            return [name]
        width = int(np.bincount(sizes[sizes > 0]).argmax())
        if len(odd := np.flatnonzero((sizes != width) & (sizes > 0))):
            raise ValueError(
                f"Line {cells.index[odd[0]]}, column {name!r}: the list has {sizes[odd[0]]} "
                f"numbers, and most have {width}. Mend it, or leave the column out by --ignore."
            )
        table = np.full((self.n_rows, width), np.nan, order="F")
        table[sizes > 0] = np.stack(cells[sizes > 0].tolist())
        names = [f"{name}[{at}]" for at in range(width)]
        self.cells |= dict(pd.DataFrame(table, cells.index, names, copy=False).items())
        return names

    def read_numbers(self, name: str) -> pd.Series | None:
        """Read a column into `numbers`. If it has gaps, returns the words among them."""
        self.numbers[name] = values = as_numbers(self.cells[name], self.dialect)
        gaps = np.isnan(values)
        return words_in(self.cells[name][gaps], self.dialect) if gaps.any() else None

    def id_frame(self, names: Iterable[str]) -> pd.DataFrame:
        texts = {name: as_text(self.cells[name]) for name in names}
        return pd.DataFrame(texts, index=range(self.n_rows))


def _looks_like_ids(name: str, values: np.ndarray) -> bool:
    if _ID_NAME.search(name):
        is_ids = len(np.unique(values)) > _DISTINCT_SHARE * len(values)
    else:
        is_ids = len(values) >= _LEAST_COUNTER and values[-1] - values[0] == len(values) - 1
        is_ids = is_ids and bool((np.diff(values) == 1).all())
    return is_ids and bool((values == np.round(values)).all())


def _categories(cells: pd.Series, note: Note) -> list[str]:
    spellings = defaultdict(list)
    for text in dict.fromkeys(as_text(cells)):
        spellings[spelling_key(text)].append(text)
    if merged := [texts for texts in spellings.values() if len(texts) > 1]:
        note(
            f"In column {cells.name!r}, spellings that differ only in case, spaces or Unicode "
            f"form are one category, such as {' and '.join(map(repr, merged[0][:2]))}."
        )
    if twins := [key for key in spellings if key.endswith(".") and key[:-1] in spellings]:
        note(
            f"In column {cells.name!r}, {twins[0]!r} and {twins[0][:-1]!r} look alike, but stay "
            "separate categories."
        )
    return sorted(spellings)


def _refuse_undecided(undecided: dict[str, list[str]]) -> None:
    """One message for all columns that need a flag, so that one more run is enough."""
    sentences = []
    for cause, findings in undecided.items():
        more = f"; and {count} more" if (count := len(findings) - _MOST_LISTED) > 0 else ""
        sentences.append(f"Column {'; '.join(findings[:_MOST_LISTED])}{more}. {_ADVICE[cause]}")
    if sentences:
        raise ValueError(" ".join(sentences))


def learn_schema(columns: Columns, roles: Roles, note: Note) -> Schema:
    """Decide what each column is for, and read the numeric ones. `roles` has the table's names."""
    names = list(columns.cells)
    as_header = pd.to_numeric(pd.Series(names), errors="coerce")
    if as_header.notna().all() and not as_header.is_monotonic_increasing:
        raise ValueError("The first line holds numbers; a table needs a header of column names.")
    if roles.label in {*roles.ids, *roles.categorical, *roles.numeric}:
        raise ValueError(f"The label column {roles.label!r} cannot also be an id or a feature.")
    spoken_for = {roles.label, *roles.ids, *roles.ignored, *roles.categorical}
    schema, undecided = Schema([], ids=list(roles.ids)), defaultdict(list)

    for position, name in enumerate(names):
        if name in spoken_for:
            continue
        if name != unnamed_column(position) or name in roles.numeric:
            schema.numeric += columns.spread_lists(name)
            continue
        texts = as_text(columns.cells[name])
        if position == 0 and len(set(texts)) == len(texts):
            note("The first column has no name, and is kept as the rows' ids.")
            schema.ids.insert(0, name)
        elif any(texts):
            undecided["no name"].append(f"{name!r} has no name")
    for name in schema.numeric:
        words, known = columns.read_numbers(name), columns.numbers[name]
        if words is not None:
            known = known[~np.isnan(known)]
        if words is not None and len(words) >= max(1, len(known)):
            undecided["text"].append(f"{name!r} holds text, such as {words.iloc[0][:40]!r}")
        elif len(known) == 0:
            undecided["no values"].append(f"{name!r} has no values")
        elif name not in roles.numeric and len(schema.numeric) > 1 and _looks_like_ids(name, known):
            undecided["ids"].append(f"{name!r} looks like row ids")
        else:
            schema.medians[name] = float(np.median(known))
    for name in roles.categorical:
        schema.categories[name] = levels = _categories(columns.cells[name], note)
        if len(levels) > _MOST_CATEGORIES:
            undecided["categories"].append(f"{name!r} has {len(levels):,} categories")
    _refuse_undecided(undecided)
    if not schema.numeric and not schema.categories:
        raise ValueError(f"The table has no feature column. {LAYOUT_HINT}")
    return schema


def read_by_schema(frame: pd.DataFrame, dialect: Dialect, schema: Schema) -> Columns:
    """New rows' columns under the names that a fit gave them, with the numeric ones read."""
    columns, numeric = Columns(frame, dialect), set(schema.numeric)
    for name in frame.columns:
        if f"{name}[0]" in numeric and name not in numeric:
            parts = columns.spread_lists(name)
            if f"{name}[{len(parts)}]" in numeric or parts[-1] not in numeric:
                raise ValueError(f"Column {name!r} must hold lists as long as those of the fit.")
    for name in (*schema.numeric, *schema.categories):
        if name not in columns.cells:
            columns.cells[name] = columns.cells[find_column(frame, name, "of the model's")]
    for name in schema.numeric:
        columns.read_numbers(name)
    return columns


def _filled(columns: Columns, name: str, median: float | None, note: Note) -> np.ndarray:
    """A column's numbers, with its gaps filled if there is a median to fill them with."""
    values = columns.numbers.pop(name)
    if not (gaps := np.isnan(values)).any():
        return values
    if median is None:
        raise gap_error(columns.cells[name][gaps])
    note(f"{gaps.sum()} cells of column {name!r} were filled with {median:g}.")
    return np.where(gaps, median, values)


def _category_codes(cells: pd.Series, levels: list[str]) -> np.ndarray:
    """Each cell's position among the levels, or -1.

    Older models have levels that differ only in spaces or Unicode form. Each keeps its own cells.
    """
    exact = {level: at for at, level in enumerate(levels)}
    alike = {spelling_key(level): at for level, at in exact.items()}
    codes, texts = pd.factorize(as_text(cells))
    found = [exact.get(text.casefold(), alike.get(spelling_key(text), -1)) for text in texts]
    return np.array(found)[codes]


def features(columns: Columns, schema: Schema, impute: bool, note: Note) -> pd.DataFrame:
    """The numeric columns with their gaps filled, and one column for each category."""
    indicators = [(name, level) for name, levels in schema.categories.items() for level in levels]
    table = np.empty((columns.n_rows, len(schema.numeric) + len(indicators)))
    medians = schema.medians if impute else {}
    for part in chunks(len(schema.numeric), _COLUMNS_AT_ONCE):
        block = [_filled(columns, name, medians.get(name), note) for name in schema.numeric[part]]
        table[:, part] = np.array(block).T
    position = len(schema.numeric)
    for name, levels in schema.categories.items():
        codes = _category_codes(columns.cells[name], levels)
        if (codes < 0).any():
            note(f"{(codes < 0).sum()} cells of column {name!r} hold a new category.")
        table[:, position : position + len(levels)] = codes[:, None] == np.arange(len(levels))
        position += len(levels)
    names = [*schema.numeric, *(f"{name}={level}" for name, level in indicators)]
    return pd.DataFrame(table, columns=names, copy=False)
