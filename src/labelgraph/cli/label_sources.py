"""Gathers the labels that a command's options name: a model's, a column's, and those of files."""

from argparse import Namespace
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import counted
from labelgraph.cli import tables
from labelgraph.cli.folders import FolderTable, is_folder
from labelgraph.cli.options import note
from labelgraph.io import label_text
from labelgraph.io.datasets import Dataset, Source, read_for_fit
from labelgraph.io.files import SVMLIGHT, kind_of, reading
from labelgraph.io.label_files import LabelFile
from labelgraph.io.roles import Roles
from labelgraph.io.rounds import Rounds
from labelgraph.io.sheets import KEY, LABEL, heading
from labelgraph.labels.classes import check_classes, encode, with_classes
from labelgraph.tables.cell_values import Marks, as_text


@dataclass(eq=False)
class Labelling:
    """The sources of one command's labels. `names` has the heading of each target, if known."""

    options: Namespace
    names: list[str]
    are_numbers: bool = False
    rounds: Rounds = field(default_factory=Rounds)
    # The columns of ids in an earlier fit.
    ids: list[str] = field(default_factory=list)
    # The classes that have a description, and so need no label.
    described: list = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.options.label_columns) > 1 and not self.are_numbers:
            raise InputError(
                "--label is given twice, but a classifier predicts one column. Fit once for each, "
                "with --ignore for the other; for numbers or tags, set --method GraphRegressor."
            )
        self.rounds.markers = self.options.unlabeled or self.rounds.markers
        self._tell = partial(note, self.options)
        described = (
            self.names,
            self.options.id or self.ids,
            tables.side_dialect(self.options),
            self._tell,
        )
        # Sorted, so that the order of the options decides nothing, not even a class's spelling.
        self.files = [LabelFile.read(path, *described) for path in sorted({*self.options.sheets})]

    def read_labelled_table(self) -> tuple[Dataset, Any]:
        """The table of a fit, and its y."""
        dataset = self.read_table()
        return dataset, self.gather(dataset)

    def read_table(self) -> Dataset:
        """The table of a fit. No column of labels becomes a feature."""
        options, names = self.options, self.names
        if self.files and not names:
            columns = self.files[0].columns_for(None, options.id)
            names = columns if len(columns) == 1 and columns[0] else []
        roles = replace(
            tables.roles_of(options),
            label=names[0] if names else None,
            other_labels=names[1:],
            has_label_file=bool(self.files),
        )
        if is_folder(options):
            return self._folder(roles).read_for_fit()
        dialect = tables.dialect_of(options)
        return read_for_fit(options.table, dialect, roles, options.use, self._tell)

    def read_fitted_rows(self, model: Any, source: Source | None) -> Dataset:
        """The table of a saved model's fit."""
        if not is_folder(self.options):
            return tables.read_rows_for(model, source, self.options, is_new=False)
        roles = replace(tables.roles_of(self.options), other_labels=self.names[1:])
        return self._folder(roles).read_for_model(model, source, is_new=False)

    def _folder(self, roles: Roles) -> FolderTable:
        return FolderTable(self.options, roles, self.files, self.rounds.markers, self.are_numbers)

    def gather(
        self, dataset: Dataset, old: np.ndarray | None = None, order: np.ndarray | None = None
    ) -> Any:
        """The y of a fit: a vector of classes, or a frame of numbers, in the model's order.

        `old` has a model's labels, a column for each target. Row i of the table is its `order[i]`.
        """
        if dataset.labels is None and not (self.files or self.described or old is not None):
            raise InputError("Name the column of labels with --label, or their file with --labels.")
        order = np.arange(dataset.n_rows) if order is None else order
        blank = np.full(dataset.n_rows, np.nan if self.are_numbers else None)
        targets = {}
        for at, name in enumerate(self.names or [""]):
            labels = blank if old is None else old[order, at]
            if (cells := self._column(dataset, name)) is not None:
                labels = self._with_column(labels, cells, order, is_fit=old is None)
            answers = {file: self._cells_of(file, dataset, name) for file in self.files}
            if answers:
                labels = self._with_files(labels, answers, dataset, order)
            last = [cells, *answers.values()][-1]
            title = name or (last is not None and last.name) or "target"
            targets[str(title)] = labels[np.argsort(order)]
        if self.are_numbers:
            return pd.DataFrame(targets)
        (y,) = targets.values()
        labels = encode(y, None)
        check_classes(with_classes(labels, self.described)[0] if self.described else labels)
        known = self._known(blank if old is None else old[:, 0])
        label_text.point_out_slips(y, known, self._tell, partial(self._tell, kind="warning"))
        return y

    def _column(self, dataset: Dataset, name: str) -> pd.Series | None:
        """The table's own cells of a target."""
        first = dataset.labels
        if len(self.names) < 2 or first is None or str(first.name).casefold() == name.casefold():
            return first
        own = heading(dataset.cells, name)
        return dataset.cells[own].set_axis(first.index) if own else None

    def _with_column(
        self, labels: np.ndarray, cells: pd.Series, order: np.ndarray, *, is_fit: bool
    ) -> np.ndarray:
        """The labels with those of the table's own column, to which files of labels then add."""
        name, is_svmlight = str(cells.name), kind_of(self.options.table) in SVMLIGHT
        # In SVMlight every row needs a label, so beside a file they only fill the place. An update
        # does not begin to read a column unasked.
        is_unasked = is_svmlight or not (is_fit or self.options.label)
        if self.files and is_unasked and name not in self.rounds.columns:
            return labels
        if is_svmlight and not self.rounds.markers and set(cells) == {-1, 0, 1}:
            raise InputError(
                "The labels are -1, 0 and 1. If the classes are -1 and +1, and 0 is no label as in "
                "SVMlight, set --unlabeled 0; if they are 0 and 1, set --unlabeled=-1."
            )
        with reading(self.options.table):
            new = self._read(cells, labels) if is_fit else None
            edited = self.rounds.edits(name, cells, order)
            if new is not None:
                return new
            # With no earlier reading to go by, the column only fills the rows that have no label.
            is_read = pd.isna(labels) if edited is None else edited
            new = self._read(cells.astype(object).where(is_read, None), labels)
            kept = np.where(is_read & pd.isna(new), new, labels)
            return label_text.merged(kept, new, self._tell)

    def _with_files(
        self,
        labels: np.ndarray,
        answers: dict[LabelFile, pd.Series],
        dataset: Dataset,
        order: np.ndarray,
    ) -> np.ndarray:
        """The files add to the labels and correct them. A row on which they disagree has none."""
        blank = np.nan if self.are_numbers else None
        pooled, said, is_asked = np.full(len(labels), blank), {}, np.zeros(len(labels), bool)
        for file, cells in answers.items():
            with reading(file.path):
                said[file.path] = self._read(cells, np.append(labels, pooled))
            pooled = label_text.merged(pooled, said[file.path], lambda _: None)
            # A list of all the rows asks for none in particular.
            if file.is_sheet and (KEY in file.frame or len(file.frame) < dataset.n_rows):
                is_asked |= cells.index > 0
        is_skipped = is_asked & pd.isna(labels) & pd.isna(pooled)
        self.rounds.skipped = np.union1d(self.rounds.skipped, order[is_skipped])
        disputes = _disputes(said)
        pooled[disputes.index] = blank
        labels = label_text.merged(labels, pooled, self._tell)
        labels[disputes.index] = blank
        if len(disputes):
            self._tell(_naming(disputes, dataset.ids), kind="warning")
        return labels

    def _cells_of(self, file: LabelFile, dataset: Dataset, name: str) -> pd.Series:
        is_plain = file.frame.shape[1] == 1 or LABEL in map(str.casefold, file.frame)
        is_demanded = len(self.names) > 1 or bool(self.options.label and not is_plain)
        cells = file.for_rows_of(dataset, name, is_demanded)
        if not self.names and cells.name in dataset.feature_names:
            raise InputError(
                f"The labels of {file.path} are in its column {cells.name!r}, which the table has "
                "too. Give that name to --label, so that the column is not used as a feature."
            )
        return cells

    def _read(self, cells: pd.Series, earlier: np.ndarray) -> np.ndarray:
        if self.are_numbers:
            marks = Marks(self.options.decimal, self.options.thousands)
            return label_text.numbers_in(cells, self.rounds.markers, marks)
        return label_text.classes_in(cells, self.rounds.markers, self._known(earlier), self._tell)

    def _known(self, labels: np.ndarray) -> list:
        return [*dict.fromkeys([*pd.unique(labels[pd.notna(labels)]).tolist(), *self.described])]


def _disputes(said: dict[Path, np.ndarray]) -> pd.DataFrame:
    """What each file says, as text, of the rows to which they give different labels."""
    rows = np.flatnonzero(np.sum([pd.notna(labels) for labels in said.values()], axis=0) > 1)
    texts = pd.DataFrame({path: as_text(labels[rows]) for path, labels in said.items()}, rows)
    return texts.loc[[len(set(row) - {""}) > 1 for row in texts.to_numpy()], :]


def _naming(disputes: pd.DataFrame, ids: pd.DataFrame) -> str:
    lines = []
    for row, *texts in disputes.itertuples():
        name = repr("/".join(ids.iloc[row])) if ids.shape[1] else f"Row {row + 1}"
        answers = zip(disputes, texts, strict=True)
        lines.append(f"{name} is {' and '.join(f'{t!r} in {path}' for path, t in answers if t)}.")
    return (
        f"The files of labels disagree on {counted(len(disputes), 'row')}, for which no label is "
        f"used. Correct the wrong file, and run the same command again. {' '.join(lines)}"
    )
