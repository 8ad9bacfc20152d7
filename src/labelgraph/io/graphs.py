"""The file of `labelgraph graph`: scipy's sparse .npz, with a digest of each row's id beside it."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph.io.datasets import Dataset
from labelgraph.io.files import reading
from labelgraph.io.matrix_files import read_sparse

ROWS = "labelgraph_rows"


def _digests(ids: pd.DataFrame) -> np.ndarray:
    if ids.shape[1] == 0:
        return np.empty(0, np.uint64)
    return pd.util.hash_pandas_object(ids[sorted(ids)].astype(object), index=False).to_numpy()


def write_graph(weights: Any, ids: pd.DataFrame, path: Path) -> None:
    with path.open("wb") as file:
        sp.save_npz(file, weights, compressed=False)
    with (
        zipfile.ZipFile(path, "a") as archive,
        archive.open(f"{ROWS}.npy", "w", force_zip64=True) as member,
    ):
        np.save(member, _digests(ids))


def is_graph(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return f"{ROWS}.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def read_graph(path: Path, dataset: Dataset) -> Any:
    """The weights between the table's rows: by their ids if both files have them, else in order."""
    with reading(path, is_table=False):
        try:
            weights = read_sparse(path)
        except InputError as error:
            raise InputError(f"{error} For a list of edges, use --edges, not --graph.") from None
        with np.load(path) as arrays:
            theirs, ours = pd.Index(arrays.get(ROWS, [])), pd.Index(_digests(dataset.ids))
    if weights.shape[0] != dataset.n_rows:
        raise InputError(
            f"{path} has {weights.shape[0]:,} rows, but the table has {dataset.n_rows:,}. Build "
            "the graph from this table, with `labelgraph graph`."
        )
    if theirs.empty or ours.empty or ours.equals(theirs):
        return weights
    if (odd := ~ours.isin(theirs) | ours.duplicated()).any():
        raise InputError(
            f"{path} was built for other rows: the id {some_of(dataset.ids.iloc[odd, -1])} is new "
            "or repeated. Give the same table and --id as to `labelgraph graph`."
        )
    order = theirs.get_indexer(ours)
    return sp.csr_array(weights)[order][:, order]
