"""The part that each of a file's columns plays, as the command line's options say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import Table
from labelgraph.io.files import INDEX, LAYOUT_HINT, SHORTEST_ROW, Dialect, Note
from labelgraph.io.frames import find_column, unnamed_column
from labelgraph.tables.cells import Marks, as_text
from labelgraph.tables.columns import OPTIONS, UNUSED, Reading
from labelgraph.tables.encoding import Encoding, NewRows, NoFeaturesError
from labelgraph.tables.frames import apply_to_frame, encode_table, kinds_named, with_fields
from labelgraph.tables.times import DATE_ORDERS

_FLAGS = {name: f"--{name}" for name in OPTIONS} | {
    name.replace(" ", "_"): f"--date-order {order}" for order, name in DATE_ORDERS.items()
}


@dataclass(frozen=True)
class Roles:
    """What the user has said about the columns. The kind of any other column is guessed."""

    label: str | None = None
    ids: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    text: Sequence[str] = ()
    impute: bool = False
    groups: str | None = None
    # Whether the labels are in another file, so that the table need not have their column.
    has_label_file: bool = False
    # Whether a graph is given, so that the table need not have a feature.
    has_graph: bool = False
    # A regressor's further targets. Where the table has them, they are no features.
    other_labels: Sequence[str] = ()
    text_model: str | None = None

    @property
    def features(self) -> set[str]:
        return {*self.categorical, *self.numeric, *self.text}

    def found_in(self, frame: pd.DataFrame, note: Note) -> "Roles":
        """The same, with each name spelled as the table has it, and the table's own row names."""

        def find(names: Sequence[str], flag: str) -> list[str]:
            return [find_column(frame, name, f"for --{flag}") for name in names]

        headings = {name.casefold() for name in frame}
        others = [
            n for n in self.other_labels if n.casefold() in headings or not self.has_label_file
        ]
        found = replace(
            self,
            ids=find(self.ids, "id"),
            ignore=find(self.ignore, "ignore") + find(others, "label"),
            categorical=find(self.categorical, "categorical"),
            numeric=find(self.numeric, "numeric"),
            text=find(self.text, "text"),
            groups=self.groups and find([self.groups], "groups")[0],
        )
        label, taken = self.label, {*found.ids, *found.features}
        if label is not None and self.has_label_file:
            alike = (name for name in frame if name.casefold() == str(label).casefold())
            label = next((name for name in alike if name not in {*taken, *found.ignore}), None)
        elif label is not None and (label := find([label], "label")[0]) in taken:
            raise InputError(
                f"The label column {label!r} cannot also be an id or a feature. Name it only in "
                "--label."
            )
        # Like the index of a frame, the names that R and pandas write for the rows are no features.
        first, index = frame.columns[0], frame.attrs.get(INDEX, [])
        if first == unnamed_column(0) and pd.Index(as_text(frame[first])).is_unique:
            index = [first]
        if index := [name for name in index if name not in {label, *taken, *found.ignore}]:
            note(f"The column {some_of(index)} names the rows, and is kept as their ids.")
        return replace(found, label=label, ids=[*index, *found.ids])


def reading_of(dialect: Dialect, note: Note, impute: bool = False) -> Reading:
    marks = Marks(dialect.decimal, dialect.thousands)
    return Reading(marks, impute, dialect.date_order, "Line", _FLAGS, note, note)


def feature_columns(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The columns that play no other part. `roles` has the table's own spellings."""
    as_header = pd.to_numeric(pd.Series(frame.columns), errors="coerce")
    if as_header.notna().all() and not as_header.is_monotonic_increasing:
        raise InputError("The first line holds numbers. Add a header of column names above it.")
    others = {roles.label, roles.groups, *roles.ids, *roles.ignore} - roles.features
    for at, name in enumerate(frame):
        if name == unnamed_column(at) and name not in {*others, *roles.features}:
            if as_text(frame[name]).any():
                raise InputError(
                    f"Column {name!r} has no name. Name it, or give it to --id, --ignore or "
                    f"--numeric. {LAYOUT_HINT}"
                )
            others.add(name)
    return frame[[name for name in frame if name not in others]]


def learn_features(
    frame: pd.DataFrame, roles: Roles, reading: Reading, targets: Any = None
) -> tuple[Table, Encoding] | None:
    """The features and how they were made, or None if a graph makes up for their lack."""
    kinds = {n: kind for n, kind in kinds_named(vars(roles), reading).items() if kind != UNUSED}
    features = feature_columns(frame, roles)
    _refuse_short_rows(frame, [name for name in features if name not in roles.categorical], reading)
    try:
        if features.columns.empty:
            raise NoFeaturesError("The table has no feature column.", LAYOUT_HINT)
        return encode_table(features, kinds, replace(reading, text_model=roles.text_model), targets)
    except NoFeaturesError:
        if roles.has_graph:
            return None
        raise


def _refuse_short_rows(frame: pd.DataFrame, names: list[str], reading: Reading) -> None:
    """A row may leave off its empty label. If it lacks a feature, its cells may have shifted."""
    line, count = frame.attrs.get(SHORTEST_ROW, (0, frame.shape[1]))
    if not reading.impute and (lacking := [n for n in frame.columns[count:] if n in names]):
        raise InputError(
            f"Line {line} has {count} values, not {frame.shape[1]}, and ends before the column "
            f"{lacking[0]!r}. Correct the line or, if only empty values were left off its end, "
            "set --impute."
        )


def features_by(encoding: Encoding, frame: pd.DataFrame, reading: Reading) -> NewRows:
    """The features of new rows, from the columns that have the names of the fit's."""
    names, flat = [encoding.names[at] for at in encoding.order], with_fields(frame, encoding.names)
    own = [find_column(flat, name, "that the model needs") for name in names]
    _refuse_short_rows(frame, own, reading)
    return apply_to_frame(encoding, flat[own].set_axis(names, axis=1), reading)
