"""Any supported file as features, labels and ids."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import count_rows
from labelgraph.io import matrix_files
from labelgraph.io.files import MATRICES, PARQUET, SVMLIGHT, Dialect, Note, kind_of, reading
from labelgraph.io.image_folders import FILE, LABEL, after_moves, read_images
from labelgraph.io.roles import Roles, check_width, given_for_fit, given_for_model, reading_of
from labelgraph.io.table_files import read_frame
from labelgraph.storage.records import stored
from labelgraph.tables.bookkeeping import refuse_named_total
from labelgraph.tables.cell_values import as_text
from labelgraph.tables.columns import Reading, faulty_cell, settled
from labelgraph.tables.images import holds_images, image_cells
from labelgraph.tables.inputs import GivenTable, from_anndata
from labelgraph.tables.reader import TableReader


@stored("source")
@dataclass(eq=False)
class Source:
    """What a model's file remembers of the fit's table: the columns of its ids and its labels.

    `rows` has the ids of the fitted rows, by which `update` finds them again. Format 1 has none.
    """

    ids: list[str] = field(default_factory=list)
    rows: pd.DataFrame | None = None
    label: str | None = None
    # Whether the fitted rows are a sample of a folder.
    is_of_a_folder: bool = False


@dataclass(eq=False)
class Dataset:
    """`X` is what an estimator takes, or None for a table with no feature."""

    X: Any
    labels: pd.Series | None = None
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)
    groups: np.ndarray | None = None
    # The columns by which a person can judge a row.
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The AnnData object that was read, if any.
    adata: Any = None
    # The `ids` are text. These are the same as a Parquet file typed them.
    typed_ids: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The columns of a fit's table that play no other part.
    feature_names: list = field(default_factory=list)
    # How images are found, if a model reads any. Otherwise no cell leads to a file.
    images: Reading | None = None

    def __post_init__(self) -> None:
        if self.typed_ids.columns.empty:
            self.typed_ids = self.ids

    @property
    def n_rows(self) -> int:
        return len(self.ids) if self.X is None else count_rows(self.X)

    def shown(self, cells: pd.Series, rows: np.ndarray) -> np.ndarray:
        """Some rows of a column as text. An image is an `ImageCell`, which has its picture."""
        if self.images and holds_images(cells):
            return image_cells(cells.iloc[rows], self.images.folder, self.images.row_word)
        return as_text(cells.iloc[rows])

    @property
    def source(self) -> Source:
        label = None if self.labels is None else self.labels.name
        return Source(list(self.ids), self.ids if self.ids.shape[1] else None, label)


def numbered(values: Any) -> pd.Series:
    """Values with their rows' numbers, counted from 1, as the index."""
    return pd.Series(values, index=range(1, len(values) + 1))


def _read_anndata(path: Path, roles: Roles, use: str | None) -> Dataset:
    adata = matrix_files.read_anndata(path)
    obs, label = adata.obs, roles.label
    if roles.has_label_file and label not in obs:
        label = None
    for name in (label, roles.groups):
        if name is not None and name not in obs:
            raise InputError(
                f"There is no column {name!r} in obs. It has {some_of(list(obs)) or 'none'}."
            )
    if use in adata.obsp and use not in (*adata.obsm, *adata.layers):
        raise InputError(f"{use!r} is a graph. Give --use an entry of obsm or layers instead.")
    return Dataset(
        replace(from_anndata(adata, use), path=path),
        labels=None if label is None else numbered(obs[label].array).rename(label),
        ids=pd.DataFrame({"obs_names": adata.obs_names}),
        groups=None if roles.groups is None else as_text(obs[roles.groups]),
        cells=obs.drop(columns=[] if label is None else [label]),
        adata=adata,
    )


def _read_matrix(
    path: Path, roles: Roles, use: str | None, width: int | None, note: Note
) -> Dataset:
    if (kind := kind_of(path)) == ".h5ad":
        return _read_anndata(path, roles, use)
    if kind in SVMLIGHT:
        X, y = matrix_files.read_svmlight(path, width, note)
        return Dataset(GivenTable(X, path=path), numbered(y))
    read = matrix_files.read_array if kind == ".npy" else matrix_files.read_sparse
    return Dataset(GivenTable(read(path), path=path))


def _read_table(path: Path, dialect: Dialect, how: Reading) -> pd.DataFrame:
    frame = read_images(path, how.note) if path.is_dir() else read_frame(path, dialect, how.note)
    if len(frame) == 0:
        raise InputError("The table has a header, but no rows below it.")
    refuse_named_total(frame, how)
    return frame


def _rows_of(frame: pd.DataFrame, roles: Roles, path: Path, how: Reading) -> Dataset:
    """All but the features. `roles` has the table's own spellings."""
    keys = [*roles.ids, *filter(None, [roles.groups])]
    settled([doubt for name in keys if (doubt := faulty_cell(frame[name], how))], how)
    ids = pd.DataFrame({name: as_text(frame[name]) for name in roles.ids}, index=range(len(frame)))
    return Dataset(
        None,
        images=how if roles.image_model else None,
        labels=None if roles.label is None else frame[roles.label],
        ids=ids,
        groups=None if roles.groups is None else as_text(frame[roles.groups]),
        cells=frame[[name for name in frame if name not in (roles.label, *roles.ids)]],
        typed_ids=frame[list(ids)].set_axis(ids.index) if kind_of(path) in PARQUET else ids,
    )


def read_for_fit(
    path: Path, dialect: Dialect, roles: Roles, use: str | None, note: Note
) -> Dataset:
    """Rows whose features an estimator has yet to learn."""
    matrix_files.refuse_foreign_format(path)
    with reading(path):
        if kind_of(path) in MATRICES:
            named = roles.ids or roles.ignore or roles.features or roles.text_model
            named = named or roles.image_model
            if named or roles.impute or (roles.groups and kind_of(path) != ".h5ad"):
                raise InputError(
                    "It is a matrix, with no named columns. Leave out the options that are about "
                    "columns, such as --id, --ignore, --text and --impute."
                )
            return _read_matrix(path, roles, use, None, note)
        frame = _read_table(path, dialect, how := reading_of(dialect, note, roles.impute, path))
        if path.is_dir() and (roles.label is None or roles.has_label_file):
            roles = replace(roles, label=LABEL)
        dataset = _rows_of(frame, roles := roles.found_in(frame, note), path, how)
        dataset.X = given_for_fit(frame, roles, how, path)
        dataset.feature_names = [] if dataset.X is None else dataset.X.names
        return dataset


def read_for_model(
    path: Path,
    dialect: Dialect,
    roles: Roles,
    use: str | None,
    note: Note,
    *,
    source: Source,
    reader: TableReader | None,
    width: int | None,
) -> Dataset:
    """Rows for a model that has this `reader` and `width` columns, or that takes no features."""
    roles = Roles(
        roles.label or source.label,
        roles.ids,
        roles.ignore,
        impute=roles.impute,
        groups=roles.groups,
        has_label_file=roles.label is None,
        image_model=roles.image_model,
    )
    matrix_files.refuse_foreign_format(path)
    with reading(path):
        if kind_of(path) in MATRICES:
            layer = reader.layer if reader else None
            if use and layer not in (None, use):
                note(f"The fit used {layer!r}, and these rows are read from {use!r}.")
            dataset = _read_matrix(path, roles, use or layer, width, note)
            if reader and not reader.encoding and not (reader.names and dataset.X.names):
                check_width(dataset.X.shape[1], width, "Give it the same columns as the fit had.")
            return dataset
        frame = _read_table(path, dialect, how := reading_of(dialect, note, roles.impute, path))
        if path.is_dir() and source.rows is not None and FILE in source.rows:
            source.rows[FILE] = after_moves(source.rows[FILE], frame[FILE])
        ids = roles.ids or [name for name in source.ids if reader is None or name in frame]
        dataset = _rows_of(frame, roles := replace(roles, ids=ids).found_in(frame, note), path, how)
        if reader is not None:
            dataset.X = given_for_model(frame, roles, how, path, reader, width)
        return dataset
