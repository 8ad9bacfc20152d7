"""The part that each of a file's columns plays, as the command line's options say."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.io.files import INDEX, LAYOUT_HINT, SHORTEST_ROW, Dialect, Note
from labelgraph.io.table_files import find_column, unnamed_column
from labelgraph.tables.cell_values import Marks, as_text
from labelgraph.tables.columns import OPTIONS, UNUSED, Reading
from labelgraph.tables.groups import NoFeaturesError
from labelgraph.tables.inputs import GivenTable, kinds_named, with_fields
from labelgraph.tables.reader import TableReader
from labelgraph.tables.times import DATE_ORDERS

_FLAGS = {name: f"--{name.replace('_', '-')}" for name in OPTIONS} | {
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
    image_model: str | None = None
    # The folder that keeps the embeddings of those models.
    checkpoint: Path | None = None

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


def reading_of(dialect: Dialect, note: Note, impute: bool, path: Path) -> Reading:
    marks, folder = (
        Marks(dialect.decimal, dialect.thousands),
        path if path.is_dir() else path.parent,
    )
    told = "Line", _FLAGS, note, note
    return Reading(marks, impute, dialect.date_order, *told, folder=folder, is_of_a_file=True)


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


def given_for_fit(
    frame: pd.DataFrame, roles: Roles, reading: Reading, path: Path | None = None
) -> GivenTable | None:
    """The X of a fit, from a file's frame or a folder's sample. None if a graph is to serve alone.

    The estimator learns the features, and leaves out the columns that give its labels away.
    """
    kinds = {n: kind for n, kind in kinds_named(vars(roles), reading).items() if kind != UNUSED}
    features = feature_columns(frame, roles)
    _refuse_short_rows(frame, [name for name in features if name not in roles.categorical], reading)
    if features.columns.empty:
        if roles.has_graph:
            return None
        raise NoFeaturesError("The table has no feature column.", LAYOUT_HINT)
    reading = replace(reading, text_model=roles.text_model, image_model=roles.image_model)
    checkpoint = roles.checkpoint if roles.text_model or roles.image_model else None
    return GivenTable(features, kinds, reading, path=path, checkpoint=checkpoint)


def given_for_model(
    frame: pd.DataFrame,
    roles: Roles,
    reading: Reading,
    path: Path | None,
    reader: TableReader,
    width: int | None,
) -> GivenTable:
    """New rows for a model that has this `reader` and `width` columns, from a file or a part.

    Columns are found by name, in any case, if the fit had names. Otherwise they go by position.
    """
    if reader.names and all(isinstance(name, str) for name in reader.names):
        used = reader.encoding.order if reader.encoding else range(len(reader.names))
        names, flat = [reader.names[at] for at in used], with_fields(frame, {*reader.names})
        own = [find_column(flat, name, "that the model needs") for name in names]
        _refuse_short_rows(frame, own, reading)
        return GivenTable(flat[own].set_axis(names, axis=1), reading=reading, path=path)
    cells = feature_columns(frame, roles)
    advice = "Give it exactly those; name any others with --id or --ignore."
    check_width(cells.shape[1], width, advice)
    return GivenTable(cells.set_axis(range(cells.shape[1]), axis=1), reading=reading, path=path)


def check_width(count: int, width: int | None, advice: str) -> None:
    if count != width:
        raise InputError(
            f"It has {count:,} columns of features, but the model takes {width:,}, which are "
            f"matched by position. {advice}"
        )


def _refuse_short_rows(frame: pd.DataFrame, names: list[str], reading: Reading) -> None:
    """A table may leave off its empty labels. Any other short row may have shifted its cells."""
    if reading.impute or (row := frame.attrs.get(SHORTEST_ROW)) is None:
        return
    lacking = [name for name in frame.columns[row.n_values :] if name in names]
    if lacking or row.is_odd:
        finding = "though other lines write their empty last value"
        finding = f"and ends before the column {lacking[0]!r}" if lacking else finding
        raise InputError(
            f"Line {row.line} has {row.n_values} values, not {frame.shape[1]}, {finding}. Correct "
            "the line or, if only empty values were left off its end, set --impute."
        )
