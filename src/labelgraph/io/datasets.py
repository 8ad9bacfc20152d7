"""Any supported file as features, labels and ids."""

import errno
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.validation import count_rows
from labelgraph.io.columns import Roles, feature_columns, features_by, learn_features, reading_of
from labelgraph.io.files import PARQUET, Dialect, Note, kind_of
from labelgraph.io.frames import read_frame
from labelgraph.storage.records import stored
from labelgraph.tables.bookkeeping import refuse_named_total
from labelgraph.tables.cells import as_text
from labelgraph.tables.columns import NUMBER, Reading, faulty_cell, settled
from labelgraph.tables.encoding import Encoding, of_plain_numbers
from labelgraph.tables.frames import apply_to_frame
from labelgraph.tables.reader import Prepared, TableReader, features_of

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_MATRICES = (".npy", ".npz", ".h5ad", *SVMLIGHT)
_OTHER_HDF5 = (".h5", ".hdf5", ".loom", ".h5seurat")
# What the libraries raise on bytes that are not what they expect. Bad XML is a SyntaxError.
_DAMAGE = (ValueError, EOFError, LookupError, SyntaxError, zipfile.BadZipFile, zlib.error)
_HDF5_HINT = (
    "Convert 10x Genomics' file with scanpy.read_10x_h5(FILE).write_h5ad('cells.h5ad'), or save "
    "any other's matrix with numpy.save."
)


@stored("source")
@dataclass(eq=False)
class Source:
    """What a model's file remembers of the fit's table: its encoding, and its columns' roles.

    `rows` has the ids of the fitted rows, by which `update` finds them again. Format 1 has none.
    """

    encoding: Encoding | None
    ids: list[str]
    rows: pd.DataFrame | None
    label: str | None

    @property
    def may_be_a_folder(self) -> bool:
        """Nothing marks the fit of a folder, but it remembers only the names of some columns."""
        return self.label is not None and self.rows is None and self.encoding is None


@dataclass(eq=False)
class Dataset:
    """`X` is what an estimator takes, or None for a table with no feature."""

    X: Any
    labels: pd.Series | None = None
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)
    encoding: Encoding | None = None
    groups: np.ndarray | None = None
    # The columns by which a person can judge a row.
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The AnnData object that was read, if any.
    adata: Any = None
    # The `ids` are text. These are the same as a Parquet file typed them.
    typed_ids: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The columns of a fit's table that play no other part.
    feature_names: list = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.typed_ids.columns.empty:
            self.typed_ids = self.ids

    @property
    def n_rows(self) -> int:
        return len(self.ids) if self.X is None else count_rows(self.X)

    @property
    def features(self) -> Any:
        """X as a plain matrix or frame."""
        return self.X.table if isinstance(self.X, Prepared) else self.X

    @property
    def source(self) -> Source:
        rows, label = self.ids if self.ids.shape[1] else None, getattr(self.labels, "name", None)
        return Source(self.encoding, list(self.ids), rows, label)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in the errors of the libraries that read it."""
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            # The system failed, which says nothing about the file's content.
            raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
        cause = error.with_flags if isinstance(error, InputError) else str(error)
        raise InputError(cause if str(path) in cause else f"{path}: {cause}") from None


def numbered(values: Any) -> pd.Series:
    """Values with their rows' numbers, counted from 1, as the index."""
    return pd.Series(values, index=range(1, len(values) + 1))


def _refuse_foreign_format(path: Path) -> None:
    """Name the formats of single-cell data that are not read, and how to convert them."""
    if kind_of(path) == ".mtx" or (path.is_dir() and any(path.glob("*matrix.mtx*"))):
        raise InputError(
            "This is Matrix Market data, as 10x Genomics writes. Convert its folder with "
            "scanpy.read_10x_mtx(FOLDER).write_h5ad('cells.h5ad'), or any such matrix with "
            "scipy.sparse.save_npz('X.npz', scipy.io.mmread(FILE))."
        )
    if kind_of(path) in _OTHER_HDF5 and path.exists():
        raise InputError(f"The only HDF5 format that is read is AnnData (.h5ad). {_HDF5_HINT}")


def _read_svmlight(path: Path, width: int | None, note: Note) -> Dataset:
    # Guessing the base from each file could shift the columns between fit and predict.
    X, y = load_svmlight_file(str(path), zero_based=True)
    if width is not None:
        if n_unknown := int((X.indices >= width).sum()):
            note(f"{n_unknown:,} values are ignored, since their index is above any in the fit.")
        X.resize(X.shape[0], width)
    return Dataset(X, numbered(y))


def _read_anndata(path: Path, roles: Roles, use: str | None) -> Dataset:
    import anndata
    import h5py

    with h5py.File(path) as file:
        if "obs" not in file or "var" not in file:
            raise InputError(f"It is an HDF5 file, but not AnnData. {_HDF5_HINT}")
    adata = anndata.read_h5ad(path)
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
        features_of(adata, use),
        labels=None if label is None else numbered(obs[label].array).rename(label),
        ids=pd.DataFrame({"obs_names": adata.obs_names}),
        groups=None if roles.groups is None else as_text(obs[roles.groups]),
        cells=obs.drop(columns=[] if label is None else [label]),
        adata=adata,
    )


def read_sparse(path: Path) -> Any:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError("It is not a sparse matrix as scipy.sparse.save_npz writes one.")
    return sp.load_npz(path)


def _read_matrix(
    path: Path, roles: Roles, use: str | None, width: int | None, note: Note
) -> Dataset:
    if (kind := kind_of(path)) == ".h5ad":
        return _read_anndata(path, roles, use)
    if kind == ".npy":
        array = np.lib.format.open_memmap(path, mode="r")
        if array.ndim != 2 or array.dtype.kind not in "biuf":
            raise InputError(
                f"Its array has the shape {array.shape} and the type {array.dtype}. Save a matrix "
                "of real numbers, with a row for each item and a column for each feature."
            )
        return Dataset(array)
    return Dataset(read_sparse(path)) if kind == ".npz" else _read_svmlight(path, width, note)


def _read_table(path: Path, dialect: Dialect, how: Reading) -> pd.DataFrame:
    _refuse_foreign_format(path)
    frame = read_frame(path, dialect, how.note)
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
        labels=None if roles.label is None else frame[roles.label],
        ids=ids,
        groups=None if roles.groups is None else as_text(frame[roles.groups]),
        cells=frame[[name for name in frame if name not in (roles.label, *roles.ids)]],
        typed_ids=frame[list(ids)].set_axis(ids.index) if kind_of(path) in PARQUET else ids,
    )


def read_for_fit(
    path: Path,
    dialect: Dialect,
    roles: Roles,
    use: str | None,
    note: Note,
    targets_of: Callable[[Dataset], Any] = lambda _: None,
) -> Dataset:
    """`targets_of` finds the rows' labels, before the features, which must not give them away."""
    with reading(path):
        if kind_of(path) in _MATRICES:
            named = roles.ids or roles.ignore or roles.features or roles.text_model
            if named or roles.impute or (roles.groups and kind_of(path) != ".h5ad"):
                raise InputError(
                    "It is a matrix, with no named columns. Leave out the options that are about "
                    "columns, such as --id, --ignore, --text and --impute."
                )
            dataset, frame = _read_matrix(path, roles, use, None, note), None
        else:
            frame = _read_table(path, dialect, how := reading_of(dialect, note, roles.impute))
            dataset = _rows_of(frame, roles := roles.found_in(frame, note), path, how)
            dataset.feature_names = list(feature_columns(frame, roles))
    targets = targets_of(dataset)
    with reading(path):
        if frame is not None and (learned := learn_features(frame, roles, how, targets)):
            table, dataset.encoding = learned
            names = dataset.encoding.names
            # An estimator reads a frame afresh, and would not know what --numeric said.
            if dataset.encoding.changes_nothing and not roles.numeric:
                dataset.X = pd.DataFrame(table, columns=names, copy=False)
            else:
                dataset.X = Prepared(table, TableReader(names, dataset.encoding))
        return dataset


def read_for_model(
    path: Path,
    dialect: Dialect,
    roles: Roles,
    use: str | None,
    note: Note,
    *,
    source: Source | None,
    inputs: TableReader | None,
    width: int | None,
) -> Dataset:
    """Rows for a model that has these `inputs` and `width` columns, or that takes no features.

    Columns are matched by name if both the model and the file have names, else by position.
    """
    source, known = source or Source(None, [], None, None), inputs or TableReader()
    encoding = known.encoding or source.encoding
    names = encoding.names if known.names is None and encoding else known.names
    is_named = names is not None and all(isinstance(name, str) for name in names)
    with reading(path):
        if kind_of(path) in _MATRICES:
            if use and known.layer not in (None, use):
                note(f"The fit used {known.layer!r}, and these rows are read from {use!r}.")
            labelled = Roles(
                roles.label or source.label, groups=roles.groups, has_label_file=roles.label is None
            )
            dataset = _read_matrix(path, labelled, use or known.layer, width, note)
            if inputs is not None:
                own = dataset.X.inputs.names if isinstance(dataset.X, Prepared) else None
                dataset.X = _for_model(
                    dataset.features, own if is_named else None, names, inputs, width
                )
            return dataset
        frame = _read_table(path, dialect, how := reading_of(dialect, note, roles.impute))
        ids = roles.ids or [name for name in source.ids if inputs is None or name in frame]
        label = roles.label or source.label
        roles = Roles(
            label, ids, roles.ignore, groups=roles.groups, has_label_file=roles.label is None
        )
        dataset = _rows_of(frame, roles := roles.found_in(frame, note), path, how)
        if inputs is None:
            return dataset
        if is_named:
            rows = features_by(encoding := encoding or of_plain_numbers(names or []), frame, how)
        else:
            encoding = encoding or of_plain_numbers(list(range(width or 0)))
            cells = feature_columns(frame, roles)
            advice = "Give it exactly those; name any others with --id or --ignore."
            _check_width(cells.shape[1], len(encoding.names), advice)
            rows = apply_to_frame(encoding, cells.set_axis(range(cells.shape[1]), axis=1), how)
        dataset.X = Prepared(rows.table, TableReader(encoding=encoding), rows)
        return dataset


def _check_width(count: int, width: int | None, advice: str) -> None:
    if count != width:
        raise InputError(
            f"It has {count:,} columns of features, but the model takes {width:,}, which are "
            f"matched by position. {advice}"
        )


def _for_model(
    matrix: Any, own: list | None, names: list | None, inputs: TableReader, width: int | None
) -> Any:
    """A matrix as a model takes it: by the names of its columns, if it has `own` ones."""
    encoding = inputs.encoding
    if encoding and any(part.kind != NUMBER for part in encoding.parts):
        # A matrix cannot hold categories or text, so it must hold their features.
        return Prepared(matrix, TableReader(encoding=encoding))
    if own is None:
        _check_width(matrix.shape[1], width, "Give it the same columns as the fit had.")
    if inputs.names is None:
        # Models of format 1 keep the names of their genes in their source.
        return Prepared(TableReader(names).matched(matrix, own), TableReader())
    return Prepared(matrix, TableReader(own))
