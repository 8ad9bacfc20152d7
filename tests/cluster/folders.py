"""A mixed table that is sorted by class, and ways to write it as Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.samples import blobs

_X, _Y, _CODES = blobs(1200, per_class=8, spread=5)
_ORDER, _NAMES = np.argsort(_CODES, kind="stable"), np.array(["ant", "bee", "fly", None])
TRUTH = _NAMES[_CODES[_ORDER]]
NUMBERS = pd.DataFrame(_X[_ORDER], columns=list("abcd")).assign(kind=_NAMES[_Y[_ORDER]])
MIXED = NUMBERS.assign(
    key=2**60 + np.arange(1200),
    nest=pd.Categorical(_CODES[_ORDER] * 7),
    town=np.where(_CODES[_ORDER] == 0, None, np.where(_X[_ORDER, 3] > 0, "Oslo", "Rome")),
    legs=pd.array(np.where(np.arange(1200) > 1100, None, 6 + _CODES[_ORDER]), "Int16"),
)


def write_folder(table, folder="in", n_files=4):
    Path(folder).mkdir(exist_ok=True)
    for at, rows in enumerate(np.array_split(np.arange(len(table)), n_files)):
        table.iloc[rows].to_parquet(f"{folder}/{at:02}.parquet")


def versions(folder="out"):
    """What changes when a file is written again."""
    files = [*Path(folder).glob("part-*"), Path(folder, "_model.lgz")]
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}
