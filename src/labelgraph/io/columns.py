"""From a file's columns to features, as the command line's flags say. Nothing happens unnoted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import Table
from labelgraph.io.files import LAYOUT_HINT, SHORTEST_ROW, Dialect, Note
from labelgraph.io.frames import find_column, unnamed_column
from labelgraph.tables.cells import Marks, as_text
from labelgraph.tables.columns import (
    CATEGORY,
    NO_VALUES,
    NUMBER,
    ONE_VALUE,
    TEXT,
    UNUSED,
    Column,
    Reading,
    guess,
    looks_like_ids,
    read_as,
)
from labelgraph.tables.encoding import Encoding, encode

# A message lists this many columns for each cause, which is about a screenful.
_MOST_LISTED = 30
_ADVICE = {
    "text": "Use text as features with --text, copy it to the output with --id, leave it out with "
    "--ignore, or take it as categories with --categorical.",
    "ids": "Copy ids to the output with --id, leave them out with --ignore, or use them as a "
    "feature with --numeric or --categorical.",
    "form": "Write plain numbers, and dates as 2024-01-31; or give the column to --categorical, "
    "--id or --ignore.",
    "no name": "Name such a column, or give it to --id, --ignore or --numeric.",
}


@dataclass(frozen=True)
class Roles:
    """What the user has said about the columns. The kind of any other column is guessed."""

    label: str | None = None
    ids: Sequence[str] = ()
    ignored: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    impute: bool = False
    text: Sequence[str] = ()
    groups: str | None = None
    # Whether the labels are in another file, so that the table need not have their column.
    has_label_file: bool = False
    # Whether a graph is given, so that the table need not have a feature.
    has_graph: bool = False
    # False leaves numbers in their units beside categories, as the first release did.
    weigh: bool = True
    # A regressor's further targets. Where the table has them, they are no features.
    other_labels: Sequence[str] = ()

    def found_in(self, frame: pd.DataFrame) -> "Roles":
        """The same, with each name spelled as the table has it."""

        def find(names: Sequence[str], flag: str) -> list[str]:
            return [find_column(frame, name, f"for {flag}") for name in names]

        headings = {name.casefold() for name in frame}
        others = [
            name
            for name in self.other_labels
            if name.casefold() in headings or not self.has_label_file
        ]
        found = replace(
            self,
            ids=find(self.ids, "--id"),
            ignored=find(self.ignored, "--ignore") + find(others, "--label"),
            categorical=find(self.categorical, "--categorical"),
            numeric=find(self.numeric, "--numeric"),
            text=find(self.text, "--text"),
            groups=self.groups and find([self.groups], "--groups")[0],
        )
        features = {*found.ids, *found.categorical, *found.numeric, *found.text}
        if self.label is None:
            return found
        if self.has_label_file:
            alike = [name for name in frame if name.casefold() == self.label.casefold()]
            free = [name for name in alike if name not in {*features, *found.ignored}]
            return replace(found, label=free[0] if free else None)
        if (label := find([self.label], "--label")[0]) in features:
            raise InputError(f"The label column {label!r} cannot also be an id or a feature.")
        return replace(found, label=label)


def _reading(dialect: Dialect, roles: Roles, note: Note) -> Reading:
    return Reading(Marks(dialect.decimal, dialect.thousands), roles.impute, "Line", note)


def id_columns(frame: pd.DataFrame, roles: Roles, note: Note) -> list[str]:
    """Those of --id, after the row names that R and pandas write under an empty heading."""
    first = frame.columns[0]
    named = {roles.label, *roles.ids, *roles.ignored, *roles.categorical, *roles.numeric}
    if first == unnamed_column(0) and first not in {*named, *roles.text}:
        texts = as_text(frame[first])
        if len(set(texts)) == len(texts):
            note("The first column has no name, and is kept as the rows' ids.")
            return [first, *roles.ids]
    return list(roles.ids)


def id_frame(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({name: as_text(frame[name]) for name in names}, index=range(len(frame)))


def learn_features(
    frame: pd.DataFrame, dialect: Dialect, roles: Roles, note: Note
) -> tuple[Table, Encoding] | None:
    """The features and how they were made. `roles` has the table's own spellings, and all ids."""
    as_header = pd.to_numeric(pd.Series(frame.columns), errors="coerce")
    if as_header.notna().all() and not as_header.is_monotonic_increasing:
        raise InputError("The first line holds numbers; a table needs a header of column names.")
    reading = _reading(dialect, roles, note)
    columns = _read_columns(frame, roles, reading)
    for reason in (NO_VALUES, ONE_VALUE):
        if names := [name for name, column in columns.items() if column.doubt == reason]:
            note(f"Column {some_of(names)} {reason}, and is left out.")
    columns = {name: column for name, column in columns.items() if column.kind != UNUSED}
    if not columns and roles.has_graph:
        return None
    if not columns:
        raise InputError(f"The table has no feature column. {LAYOUT_HINT}")
    _refuse_short_rows(frame, [name for name in columns if name not in roles.categorical], roles)
    table, encoding = encode(list(columns), list(columns.values()), reading, roles.weigh)
    _tell_what_was_done(encoding, note)
    return table, encoding


def _read_columns(frame: pd.DataFrame, roles: Roles, reading: Reading) -> dict[str, Column]:
    """The feature columns, those of --categorical last. One message names all that need a flag."""
    kinds = dict.fromkeys(roles.numeric, NUMBER) | dict.fromkeys(roles.text, TEXT)
    passed_over = {roles.label, roles.groups, *roles.ids, *roles.ignored} - set(roles.text)
    passed_over = passed_over - ({roles.groups} & set(kinds)) | set(roles.categorical)
    columns, undecided = {}, defaultdict(list)
    for position, (name, cells) in enumerate(frame.items()):
        if name in passed_over:
            continue
        if name in kinds:
            columns[name] = Column(kinds[name], read_as(kinds[name], cells, reading))
        elif name != unnamed_column(position):
            columns[name] = guess(cells, reading)
        elif as_text(cells).any():
            undecided["no name"].append(f"{name!r} has no name")
    is_alone = sum(column.kind == NUMBER for column in columns.values()) == 1
    is_alone &= len(columns) == 1
    for name, column in columns.items():
        if name in kinds:
            continue
        if column.kind == TEXT:
            example = next(filter(None, column.values), "")[:40]
            undecided["text"].append(f"{name!r} holds text, such as {example!r}")
        elif column.kind == NUMBER and not is_alone and looks_like_ids(name, column.values):
            undecided["ids"].append(f"{name!r} looks like row ids")
        elif column.doubt and column.doubt not in (NO_VALUES, ONE_VALUE):
            undecided["ids" if "row ids" in column.doubt else "form"].append(
                f"{name!r} {column.doubt}"
            )
    sentences = []
    for cause, findings in undecided.items():
        more = f"; and {count} more" if (count := len(findings) - _MOST_LISTED) > 0 else ""
        sentences.append(f"Column {'; '.join(findings[:_MOST_LISTED])}{more}. {_ADVICE[cause]}")
    if sentences:
        raise InputError(" ".join(sentences))
    return columns | {name: Column(CATEGORY, as_text(frame[name])) for name in roles.categorical}


def _refuse_short_rows(frame: pd.DataFrame, names: list[str], roles: Roles) -> None:
    """A row may leave off its empty label. If it lacks a feature, its cells may have shifted."""
    line, count = frame.attrs.get(SHORTEST_ROW, (0, frame.shape[1]))
    if not roles.impute and (lacking := [name for name in frame.columns[count:] if name in names]):
        raise InputError(
            f"Line {line} has {count} cells, not {frame.shape[1]}, and ends before the column "
            f"{lacking[0]!r}. Mend it; if only empty cells were left off, --impute accepts that."
        )


def _tell_what_was_done(encoding: Encoding, note: Note) -> None:
    """A note for each column that is more than plain numbers. The summary lists them all."""
    lines = []
    for name, part, n_gaps in zip(encoding.names, encoding.parts, encoding.n_gaps, strict=True):
        if part.kind != NUMBER:
            lines.append(f"Column {name!r}: {part.describe()}.")
        elif n_gaps:
            lines.append(f"{n_gaps} cells of column {name!r} are gaps. It is {part.describe()}.")
    for line in lines[:_MOST_LISTED]:
        note(line)
    if len(lines) > _MOST_LISTED:
        note(f"{len(lines) - _MOST_LISTED} more columns have categories or gaps; see --summary.")


def features_by(
    encoding: Encoding, frame: pd.DataFrame, dialect: Dialect, roles: Roles, note: Note
) -> Table:
    """The features of new rows, from the columns that have the names of the fit's."""
    cells = {
        at: frame[find_column(frame, str(encoding.names[at]), "of the model's")]
        for at in encoding.order
    }
    numbers = [str(one.name) for at, one in cells.items() if encoding.parts[at].kind != CATEGORY]
    _refuse_short_rows(frame, numbers, roles)
    return encoding.apply(cells, _reading(dialect, roles, note))
