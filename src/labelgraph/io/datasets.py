"""Any supported file as features, labels and ids."""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from labelgraph.io.columns import Columns, Roles, Schema, features, learn_schema, read_by_schema
from labelgraph.io.frames import Dialect, encoding_error, kind_of, open_text, read_frames
from labelgraph.io.single_cell import anndata_matrix

_SVMLIGHT = (".svm", ".svmlight", ".libsvm")
_MATRICES = (".npy", ".npz", ".h5ad", *_SVMLIGHT)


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


def _numbered(values: Any) -> pd.Series:
    return pd.Series(values, index=range(1, len(values) + 1))


def _read_matrix(path: Path, label: str | None, use: str | None, width: int | None) -> Dataset:
    kind = kind_of(path)
    if kind == ".npy":
        return Dataset(np.lib.format.open_memmap(path, mode="r"))
    if kind == ".npz":
        return Dataset(sp.load_npz(path))
    if kind in _SVMLIGHT:
        # Guessing the base from each file could shift the columns between fit and predict.
        X, y = load_svmlight_file(str(path), n_features=width, zero_based=True)
        return Dataset(X, _numbered(y))
    import anndata

    cells = anndata.read_h5ad(path)
    if label is not None and label not in cells.obs:
        raise ValueError(f"There is no column {label!r} in obs; found {list(cells.obs)[:8]}.")
    X, graph = anndata_matrix(cells, use)
    if graph is not None:
        raise ValueError(f"{use!r} is a graph; on the command line, --use names features.")
    labels = None if label is None else _numbered(cells.obs[label].to_numpy())
    schema = None if use not in (None, "X", *cells.layers) else Schema(list(cells.var_names))
    return Dataset(X, labels, pd.DataFrame({"obs_names": cells.obs_names}), schema)


def read_for_fit(
    path: Path, dialect: Dialect, roles: Roles, use: str | None, note: Callable[[str], None]
) -> Dataset:
    with reading(path):
        if kind_of(path) in _MATRICES:
            if roles.ids or roles.ignored or roles.categorical or roles.numeric or roles.impute:
                raise ValueError(
                    "It has no named columns for --id, --ignore and the like to act on."
                )
            return _read_matrix(path, roles.label, use, None)
        columns = Columns(read_frames(path, dialect), dialect)
        schema, values, labels = learn_schema(columns, roles, note)
        X = features(columns, schema, values, roles.impute, note)
        return Dataset(X, labels, columns.id_frame(schema.ids), schema)


def read_for_predict(
    path: Path,
    dialect: Dialect,
    roles: Roles,
    use: str | None,
    note: Callable[[str], None],
    schema: Schema | None,
    width: int,
) -> Dataset:
    """Columns are matched by name if both the model and the file have names, else by position."""
    if schema is None and kind_of(path) not in _MATRICES:
        return read_for_fit(path, dialect, roles, use, note)
    with reading(path):
        if kind_of(path) in _MATRICES:
            dataset = _read_matrix(path, None, use, width)
            if schema and dataset.schema and schema.numeric != dataset.schema.numeric:
                dataset.X = dataset.X[:, _positions(dataset.schema.numeric, schema.numeric)]
            return dataset
        assert schema is not None
        columns = Columns(read_frames(path, dialect), dialect)
        values, ids = read_by_schema(columns, schema, roles.ids)
        X = features(columns, schema, values, roles.impute, note)
        return Dataset(X, None, columns.id_frame(ids))


def _positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    position = {name: at for at, name in enumerate(names)}
    if len(position) < len(names):
        raise ValueError("Its features' names are not unique, so they cannot be matched.")
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"It lacks {len(missing)} of the model's features, such as {missing[0]!r}."
        )
    return [position[name] for name in wanted]


def read_label_file(path: Path, column: str | None, dialect: Dialect, n_rows: int) -> pd.Series:
    """One label for each row: a .npy vector, a .txt of one to a line, or a column of a table."""
    with reading(path):
        labels = _label_cells(path, column, dialect, n_rows)
    if len(labels) != n_rows:
        raise ValueError(
            f"{path} has {len(labels)} labels, but there are {n_rows} rows. A .txt file has no "
            "header, a table has one, and a row with no label needs its own empty line or cell."
        )
    return labels


def _label_cells(path: Path, column: str | None, dialect: Dialect, n_rows: int) -> pd.Series:
    kind = kind_of(path)
    if kind == ".npy":
        values = np.load(path, allow_pickle=False)
        if values.size != len(values):
            raise ValueError(f"It must hold one label for each row; its shape is {values.shape}.")
        return _numbered(values.astype(str).ravel() if values.dtype.kind == "S" else values.ravel())
    if kind in (".parquet", ".pq", ".xlsx", ".xlsm"):
        frames = read_frames(path, Dialect(sheet=dialect.sheet))
    else:
        try:
            with open_text(path, dialect.encoding) as file:
                lines = _numbered([line.rstrip("\n") for line in file]).astype(object)
        except UnicodeError:
            raise encoding_error(path, dialect.encoding) from None
        lines = lines.str.replace(r'^\s*"([^"]*)"\s*$', r"\1", regex=True)
        headed = len(lines) > 0 and (
            lines.iloc[0].strip() == column or (column is None and kind != ".txt")
        )
        if headed and column is None and any(mark in lines.iloc[0] for mark in ",;\t"):
            raise ValueError("It has several columns; name the labels' with --label.")
        if headed or column is None:
            lines = lines.iloc[int(headed) :]
            # Empty lines are rows with no label, but for those past the end.
            return lines if lines.iloc[n_rows:].str.strip().any() else lines.iloc[:n_rows]
        frames = read_frames(path, Dialect(dialect.sep, encoding=dialect.encoding))
    columns = Columns(frames, dialect)
    if column is None and len(columns.names) > 1:
        raise ValueError("It has several columns; name the labels' with --label.")
    name = columns.find(column or columns.names[0], "for --label")
    columns.read([name], [])
    return columns.cells[name]
