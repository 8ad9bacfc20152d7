"""Small sets of every kind, for the benchmarks of trust and of the labelling loop.

Rules are set on `TUNING`, and judged on `SCORED`. DATA names a folder with cells/mouse_bladder.npz,
cells/starmap_mpfc.npz, tables/adult.csv, networks/*.npz and table2/*.mat; see also `texts`.
"""

import os
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.io import loadmat
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize, scale

from benchmarks import data, texts

# "name/kind:a-b" is a set of texts, cut to its classes a to b.
SCORED = (
    *("Digit1", "USPS", "COIL", "g241d", "segment", "spambase", "magic", "letter"),
    *("penbased", "texture", "adult", "Fashion-MNIST", "mouse_bladder", "starmap_mpfc"),
    *("banking77/words:0-20", "clinc150/words:0-15", "sms_spam/words"),
    *("banking77/embedded:0-20", "clinc150/embedded:0-15", "trec/embedded"),
)
TUNING = (
    *("optdigits", "satimage", "vehicle", "twonorm", "phoneme", "splice", "vowel"),
    *("COIL20", "Isolet1", "cora", "amazon_photo"),
    *("banking77/words:50-62", "clinc150/words:100-125", "sms_spam/embedded"),
    *("banking77/embedded:62-77", "clinc150/embedded:130-140", "WordNet/embedded:5-16"),
)
N_ROWS = 1500


def data_file(name: str) -> Path:
    if "DATA" not in os.environ:
        raise FileNotFoundError(f"Set DATA to the folder that holds {name}.")
    return Path(os.environ["DATA"], name)


def arrays(name: str) -> data.Data:
    file = np.load(data_file(name))
    if "X" in file:
        return file["X"], file["y"]
    parts = file["X_data"], file["X_indices"], file["X_indptr"]
    return sp.csr_array(parts, shape=file["X_shape"]), file["y"]


def _cells(name: str) -> data.Data:
    """Counts after the usual steps: equal totals, logarithms, and 50 principal axes."""
    counts, y = arrays(f"cells/{name}.npz")
    logs = sp.csr_array(normalize(counts, "l1") * np.median(counts.sum(axis=1))).log1p()
    known = y.astype(str) != "NA"
    return PCA(50, svd_solver="arpack", random_state=0).fit_transform(logs)[known], y[known]


def _texts(name: str) -> data.Data:
    name, _, kind = name.partition("/")
    kind, _, span = kind.partition(":")
    X, y = texts.tfidf(name) if kind == "words" else texts.embeddings(name)
    low, high = map(int, span.split("-")) if span else (0, y.max() + 1)
    rows = np.flatnonzero((y >= low) & (y < high))
    return X[rows], y[rows]


def _whole(name: str) -> data.Data:
    if "/" in name:
        return _texts(name)
    if name in ("mouse_bladder", "starmap_mpfc"):
        return _cells(name)
    if name in ("COIL20", "Isolet1"):
        file = loadmat(data_file(f"table2/{name}.mat"))
        return np.ascontiguousarray(file["fea"]), file["gnd"].ravel()
    if name in ("cora", "amazon_photo"):
        words, y = arrays(f"networks/{name}.npz")
        return sp.csr_array(TfidfTransformer().fit_transform(words)), y
    if name == "adult":
        table = pd.read_csv(data_file("tables/adult.csv"))
        y = table.pop("label").to_numpy()
        numbers = table.select_dtypes("number")
        return np.hstack([scale(numbers), pd.get_dummies(table.drop(columns=[*numbers]))]), y
    return data.named(name)


@lru_cache(2)
def whole(name: str) -> data.Data:
    X, y = _whole(name)
    return X, np.unique(y, return_inverse=True)[1]


def sample(name: str, draw: int, n_rows: int = N_ROWS) -> data.Data:
    """Some random rows, in a random order."""
    X, y = whole(name)
    rows = np.random.default_rng(draw).permutation(len(y))[:n_rows]
    return X[rows], np.unique(y[rows], return_inverse=True)[1]


def per_class(y: np.ndarray, count: int, draw: int) -> np.ndarray:
    """So many labels of each class, but no more than half of a small one."""
    rng = np.random.default_rng(draw)
    members = [rng.permutation(np.flatnonzero(y == code)) for code in np.unique(y[y >= 0])]
    chosen = [rows[: min(count, max(1, len(rows) // 2))] for rows in members]
    return data.keep_labels(y, np.concatenate(chosen))
