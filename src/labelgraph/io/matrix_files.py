"""Files that hold a matrix of numbers: numpy's, scipy's, svmlight and AnnData."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file

from labelgraph._core.exceptions import InputError
from labelgraph.io.files import Note, kind_of

_OTHER_HDF5 = (".h5", ".hdf5", ".loom", ".h5seurat")
_HDF5_HINT = (
    "Convert 10x Genomics' file with scanpy.read_10x_h5(FILE).write_h5ad('cells.h5ad'), or save "
    "any other's matrix with numpy.save."
)


def refuse_foreign_format(path: Path) -> None:
    """Name the formats of single-cell data that are not read, and how to convert them."""
    if kind_of(path) == ".mtx" or (path.is_dir() and any(path.glob("*matrix.mtx*"))):
        raise InputError(
            f"{path} is Matrix Market data, as 10x Genomics writes. Convert its folder with "
            "scanpy.read_10x_mtx(FOLDER).write_h5ad('cells.h5ad'), or any such matrix with "
            "scipy.sparse.save_npz('X.npz', scipy.io.mmread(FILE))."
        )
    if kind_of(path) in _OTHER_HDF5 and path.exists():
        raise InputError(f"{path}: Of HDF5 formats, only AnnData (.h5ad) is read. {_HDF5_HINT}")


def read_array(path: Path) -> np.ndarray:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"Its array has the shape {array.shape} and the type {array.dtype}. Save a matrix of "
            "real numbers, with a row for each item and a column for each feature."
        )
    return array


def read_sparse(path: Path) -> Any:
    with path.open("rb") as file:
        if not zipfile.is_zipfile(file):
            raise InputError("It is not a sparse matrix as scipy.sparse.save_npz writes one.")
    return sp.load_npz(path)


def read_svmlight(path: Path, width: int | None, note: Note) -> tuple[Any, np.ndarray]:
    """The matrix, with a model's `width` if there is one, and the labels."""
    # Guessing the base from each file could shift the columns between fit and predict.
    X, y = load_svmlight_file(str(path), zero_based=True)
    if width is not None:
        if n_unknown := int((X.indices >= width).sum()):
            note(f"{n_unknown:,} values are ignored, since their index is above any in the fit.")
        X.resize(X.shape[0], width)
    return X, y


def read_anndata(path: Path) -> Any:
    import anndata
    import h5py

    with h5py.File(path) as file:
        if "obs" not in file or "var" not in file:
            raise InputError(f"It is an HDF5 file, but not AnnData. {_HDF5_HINT}")
    return anndata.read_h5ad(path)
