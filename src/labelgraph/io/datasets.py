"""Any supported file as features, labels and ids."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from labelgraph.io.columns import Columns, Roles, Schema, features, learn_schema, read_by_schema
from labelgraph.io.files import Dialect, Note, kind_of
from labelgraph.io.frames import find_column, note_total_row, read_frame
from labelgraph.io.single_cell import anndata_matrix

SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_MATRICES = (".npy", ".npz", ".h5ad", *SVMLIGHT)
_OTHER_HDF5 = (".h5", ".hdf5", ".loom", ".h5seurat")
_HDF5_HINT = (
    "Convert 10x Genomics' file with scanpy.read_10x_h5(FILE).write_h5ad('cells.h5ad'), or save "
    "any other's matrix with numpy.save."
)


@dataclass(eq=False)
class Dataset:
    X: Any
    labels: pd.Series | None = None
    ids: pd.DataFrame = field(default_factory=pd.DataFrame)
    schema: Schema | None = None


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in the errors of the libraries that read it."""
    try:
        yield
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except (ValueError, OSError, EOFError, LookupError, zipfile.BadZipFile, zlib.error) as error:
        named = str(path) in str(error)
        raise ValueError(str(error) if named else f"{path}: {error}") from None


def numbered(values: Any) -> pd.Series:
    """Values with their rows' numbers, counted from 1, as the index."""
    return pd.Series(values, index=range(1, len(values) + 1))


def _refuse_foreign_format(path: Path) -> None:
    """Name the formats of single-cell data that are not read, and how to convert them."""
    if kind_of(path) == ".mtx" or (path.is_dir() and any(path.glob("*matrix.mtx*"))):
        raise ValueError(
            "This is Matrix Market data, as 10x Genomics writes. Convert its folder with "
            "scanpy.read_10x_mtx(FOLDER).write_h5ad('cells.h5ad'), or any such matrix with "
            "scipy.sparse.save_npz('X.npz', scipy.io.mmread(FILE))."
        )
    if kind_of(path) in _OTHER_HDF5 and path.exists():
        raise ValueError(f"Of HDF5 files only AnnData is read, under a name in .h5ad. {_HDF5_HINT}")


def _read_svmlight(path: Path, width: int | None, note: Note) -> Dataset:
    # Guessing the base from each file could shift the columns between fit and predict.
    X, y = load_svmlight_file(str(path), zero_based=True)
    if width is not None:
        if n_unknown := int((X.indices >= width).sum()):
            note(f"{n_unknown} values have an index above the fit's last, and are passed over.")
        X.resize(X.shape[0], width)
    return Dataset(X, numbered(y))


def _read_anndata(path: Path, label: str | None, use: str | None) -> Dataset:
    import anndata
    import h5py

    with h5py.File(path) as file:
        if "obs" not in file or "var" not in file:
            raise ValueError(f"It is an HDF5 file, but not AnnData. {_HDF5_HINT}")
    cells = anndata.read_h5ad(path)
    if label is not None and label not in cells.obs:
        raise ValueError(f"There is no column {label!r} in obs; found {list(cells.obs)[:8]}.")
    X, graph = anndata_matrix(cells, use)
    if graph is not None:
        raise ValueError(f"{use!r} is a graph; on the command line, --use names features.")
    labels = None if label is None else numbered(cells.obs[label].array)
    schema = None if use not in (None, "X", *cells.layers) else Schema(list(cells.var_names))
    return Dataset(X, labels, pd.DataFrame({"obs_names": cells.obs_names}), schema)


def _read_matrix(
    path: Path, label: str | None, use: str | None, width: int | None, note: Note
) -> Dataset:
    kind = kind_of(path)
    if kind == ".npy":
        return Dataset(np.lib.format.open_memmap(path, mode="r"))
    if kind == ".npz":
        return Dataset(sp.load_npz(path))
    return (
        _read_svmlight(path, width, note) if kind in SVMLIGHT else _read_anndata(path, label, use)
    )


def _read_table(path: Path, dialect: Dialect, note: Note) -> pd.DataFrame:
    _refuse_foreign_format(path)
    frame = read_frame(path, dialect, note)
    if len(frame) == 0:
        raise ValueError("The table has a header, but no rows.")
    return frame


def read_for_fit(
    path: Path, dialect: Dialect, roles: Roles, use: str | None, note: Note
) -> Dataset:
    with reading(path):
        if kind_of(path) in _MATRICES:
            if roles.ids or roles.ignored or roles.categorical or roles.numeric or roles.impute:
                raise ValueError(
                    "It has no named columns for --id, --ignore and the like to act on."
                )
            return _read_matrix(path, roles.label, use, None, note)
        frame = _read_table(path, dialect, note)
        roles, columns = roles.found_in(frame), Columns(frame, dialect)
        note_total_row(columns.cells.values(), note)
        schema = learn_schema(columns, roles, note)
        labels = None if roles.label is None else columns.cells[roles.label]
        X = features(columns, schema, roles.impute, note)
        return Dataset(X, labels, columns.id_frame(schema.ids), schema)


def read_for_predict(
    path: Path,
    dialect: Dialect,
    roles: Roles,
    use: str | None,
    note: Note,
    schema: Schema | None,
    width: int,
) -> Dataset:
    """Columns are matched by name if both the model and the file have names, else by position."""
    if schema is None and kind_of(path) not in _MATRICES:
        return read_for_fit(path, dialect, roles, use, note)
    with reading(path):
        if kind_of(path) in _MATRICES:
            dataset = _read_matrix(path, None, use, width, note)
            if schema and dataset.schema and schema.numeric != dataset.schema.numeric:
                dataset.X = dataset.X[:, _positions(dataset.schema.numeric, schema.numeric)]
            return dataset
        assert schema is not None
        frame = _read_table(path, dialect, note)
        columns = read_by_schema(frame, dialect, schema)
        note_total_row(columns.cells.values(), note)
        ids = [find_column(frame, name, "for --id") for name in roles.ids]
        ids = ids or [name for name in schema.ids if name in frame]
        return Dataset(features(columns, schema, roles.impute, note), None, columns.id_frame(ids))


def _positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    position = {name: at for at, name in enumerate(names)}
    if len(position) < len(names):
        raise ValueError("Its features' names are not unique, so they cannot be matched.")
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"It lacks {len(missing)} of the model's features, such as {missing[0]!r}."
        )
    return [position[name] for name in wanted]
