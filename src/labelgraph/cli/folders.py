"""A folder of Parquet files as a command's table.

The command works on a sample, just as on a file. The sample has every row that has a label, or that
a file of labels or a saved model names. Only the predictions are then made for all the rows.
"""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import some_of
from labelgraph._core.progress import reporting
from labelgraph._estimator import inputs_of, new_rows_of, result_of
from labelgraph.cli import tables
from labelgraph.cli.folder_options import is_asked_for
from labelgraph.cli.options import new_row_settings, note
from labelgraph.cluster.clients import connected
from labelgraph.cluster.labelling import MAX_ROWS
from labelgraph.cluster.output_folder import Results
from labelgraph.cluster.parquet import UsedColumns, survey
from labelgraph.cluster.prediction import Request, label_parts
from labelgraph.cluster.sample import Draw, Sample, draw_sample, row_counters
from labelgraph.io.datasets import Dataset, Source
from labelgraph.io.files import INDEX, reading
from labelgraph.io.label_files import LabelFile
from labelgraph.io.roles import Roles, feature_columns, given_for_fit, given_for_model, reading_of
from labelgraph.io.row_lookup import NamedRows, as_ids
from labelgraph.io.sheets import KEY, PLACE, heading
from labelgraph.labels.spellings import AUTO
from labelgraph.tables.cell_values import as_text
from labelgraph.tables.columns import Reading
from labelgraph.tables.reader import TableReader


@dataclass(eq=False)
class FolderRows(Dataset):
    """A sample as a command's table. If the folder has no ids, a row's file and row name it."""

    sample: Sample = field(kw_only=True)
    table: "FolderTable" = field(kw_only=True)

    @property
    def source(self) -> Source:
        ids, is_in_parts = self.sample.columns.ids, self.table.is_in_parts
        return replace(super().source, ids=ids, is_of_a_folder=is_in_parts)


def is_folder(options: Namespace) -> bool:
    # The reader of files says how to convert a folder of 10x Genomics.
    is_parquet = options.table.is_dir() and not any(options.table.glob("*matrix.mtx*"))
    if is_parquet and options.image_model and not any(options.table.rglob("*.parquet")):
        if is_asked_for(options) and options.command != "suggest":
            raise InputError(
                "A folder of images is read whole. Give --output a file, such as out.csv."
            )
        return False
    return is_parquet or is_asked_for(options)


def _tidy(name: str) -> str:
    return " ".join(name.split())


def _given(reader: TableReader, width: int, roles: Roles, how: Reading, rows: pd.DataFrame) -> Any:
    """Some rows as a model's X. The caller names their file in an error."""
    return given_for_model(rows, roles, how, None, reader, width)


class FolderTable:
    """The folder of a command, whose columns have these `roles`. `markers` mark blank labels."""

    def __init__(
        self,
        options: Namespace,
        roles: Roles,
        files: Sequence[LabelFile] = (),
        markers: Sequence[str] | None = None,
        are_numbers: bool = False,
    ) -> None:
        self._options, self._roles, self._files = options, roles, files
        self.is_in_parts = is_asked_for(options)
        max_rows = (options.max_rows or MAX_ROWS) if self.is_in_parts else sys.maxsize
        seed = vars(options).get("seed", 0)
        self._wanted = Draw((), list(markers or ()) or AUTO, are_numbers, max_rows, seed)
        with reporting(not options.quiet):
            self._folder = survey(options.table, max_rows, _tidy)
        options.guards = self._folder.guards
        self._header = pd.DataFrame(columns=self._folder.names)
        self._header.attrs[INDEX] = self._folder.index
        told = tables.dialect_of(options), partial(note, options), options.impute
        how = reading_of(*told, options.table)
        self._how = replace(how, row_word="Row")

    def read_for_fit(self) -> FolderRows:
        path = self._options.table
        with reading(path):
            roles = self._roles.found_in(self._header, self._how.note)
            features = [*feature_columns(self._header, roles)]
        rows = self._draw(roles, features)
        counters = row_counters(rows.sample, {*features} - roles.features)
        with reading(path):
            roles = replace(roles, ignore=[*roles.ignore, *counters])
            rows.X = given_for_fit(rows.cells, roles, self._how, path)
        return rows

    def read_for_model(self, model: Any, source: Source | None, *, is_new: bool) -> FolderRows:
        """All the rows or, if they are read in parts, the model's own and those with new labels."""
        roles, features = self._for_model(model, source := source or Source())
        fitted = source.rows if self.is_in_parts else None
        if fitted is not None and not {*fitted} <= {*(roles.ids or PLACE)}:
            raise InputError(
                f"The model knows its rows by {some_of([*fitted])}. Give the table and the --id of "
                "its fit; to label another folder, use `labelgraph predict`."
            )
        rows = self._draw(replace(roles, label=None) if is_new else roles, features, fitted)
        if is_new or result_of(model).placement.takes_features:
            with reading(self._options.table), tables.embedding(self._options):
                X = _given(inputs_of(model), model.n_features_in_, roles, self._how, rows.cells)
                rows.X = new_rows_of(model, X)
        return rows

    def write_parts(
        self, model: Any, source: Source | None, guards: list[Path], fit: tuple[str, dict] | None
    ) -> Counter[str]:
        """Label every part. `fit` has the digest of a fit on this folder, and its content."""
        options, (roles, features) = self._options, self._for_model(model, source or Source())
        columns = self._columns(Roles(ids=roles.ids), features)[0]
        # A task's notes come back as warnings.
        how = replace(self._how, note=warn, warn=warn)
        prepare = partial(_given, inputs_of(model), model.n_features_in_, roles, how)
        settings = {"n_jobs": options.threads} | new_row_settings(options, model)
        asked = features, options.accept, options.probabilities, settings
        about = (
            self._folder.stamps,
            features,
            options.date_order,
            options.decimal,
            options.thousands,
        )
        with (
            self._running() as client,
            Results.claimed(options.output.resolve(), options.force) as results,
        ):
            path = results.put_model(*fit) if fit else options.model.resolve()
            request = Request(path, columns, *asked, is_of_a_fit=bool(fit), prepare=prepare)
            label_parts(client, self._folder, request, results, guards, about)
            return results.counts()

    @contextmanager
    def _running(self) -> Iterator[Any]:
        scheduler = self._options.scheduler if self.is_in_parts else None
        with reporting(not self._options.quiet), connected(scheduler, "lower --max-rows") as client:
            yield client

    def _for_model(self, model: Any, source: Source) -> tuple[Roles, list[str]]:
        """The roles of the columns, and those that a model needs."""
        own, reader = self._roles, inputs_of(model)
        ids = own.ids or [name for name in source.ids if name in self._header]
        may_lack_label = own.has_label_file or not own.label
        roles = replace(
            own, label=own.label or source.label, ids=ids, has_label_file=may_lack_label
        )
        with reading(self._options.table):
            roles = roles.found_in(self._header, self._how.note)
            if not (reader.names and all(isinstance(name, str) for name in reader.names)):
                return roles, [*feature_columns(self._header, roles)]
        used = reader.encoding.order if reader.encoding else range(len(reader.names))
        # A name such as "point.x" may be a field of the column "point".
        paths = (_tidy(reader.names[at]).casefold().split(".") for at in used)
        needed = {".".join(path[: end + 1]) for path in paths for end in range(len(path))}
        return roles, [name for name in self._header if name.casefold() in needed]

    def _columns(self, roles: Roles, features: Sequence[str]) -> tuple[UsedColumns, list[str]]:
        """What to read, and the columns of labels in it."""
        targets = [heading(self._header, name) for name in roles.other_labels]
        labels = [name for name in (roles.label, *targets) if name]
        others = {*self._header} - {*features, roles.groups}
        return self._folder.columns([*dict.fromkeys(roles.ids)], labels, others), labels

    def _draw(
        self, roles: Roles, features: Sequence[str], fitted: pd.DataFrame | None = None
    ) -> FolderRows:
        """A sample with no X yet. Beside a model's `fitted` rows, none is drawn at random."""
        columns, labels = self._columns(roles, features)
        named = {file.path: file.named_rows(columns.ids or PLACE) for file in self._files}
        keys = [key for file in self._files for key in as_text(file.frame.get(KEY, ()))]
        needed = NamedRows.of([*named.values(), pd.DataFrame(fitted)], keys)
        wanted = replace(self._wanted, labels=labels, named=needed, fills_up=fitted is None)
        with self._running() as client:
            sample = draw_sample(client, self._folder, columns, wanted)
        cells, place, ids = sample.frame, sample.place, as_ids(sample.ids)
        if not sample.is_whole:
            self._refuse_unclear_rows(ids, named)
            self._how.note(
                f"A sample of {len(cells):,} of the {self._folder.n_rows:,} rows is used."
            )
        # Messages name a row as "Row 7 of 01.parquet".
        cells.index = pd.Index(place["row"].astype(str) + " of " + place["file"])
        for name in {*roles.ids} - {*features, roles.groups}:
            del cells[name]
        return FolderRows(
            None,
            labels=cells.pop(roles.label) if roles.label else None,
            ids=ids,
            groups=as_text(cells[roles.groups]) if roles.groups else None,
            cells=cells,
            typed_ids=sample.ids,
            feature_names=[*features],
            images=self._how if self._options.image_model else None,
            sample=sample,
            table=self,
        )

    def _refuse_unclear_rows(self, ids: pd.DataFrame, named: dict[Path, pd.DataFrame]) -> None:
        """A position in a sample means nothing outside it, so rows must be known by their ids."""
        if lacking := [path for path, own in named.items() if own.columns.empty]:
            raise InputError(
                f"{lacking[0]} lacks the column {some_of([*ids])}. Only a sample of the folder is "
                "held, so labels are matched to its rows by their ids, and not by position. Give "
                "the file those columns, or name its own with --id."
            )
        is_a_round = self._options.command != "fit" or self._options.suggest
        if is_a_round and len(repeated := ids[ids.duplicated()]):
            raise InputError(
                f"Several rows have the id {'/'.join(repeated.iloc[0])!r}, so they cannot be found "
                "again in the next round. Add another --id, or give that column to --ignore "
                "instead; rows are then known by their file and row."
            )
