"""Tells an earlier output, which a command may replace, from any other file."""

import json
import re
import zipfile
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from labelgraph.io.files import kind_of
from labelgraph.io.graphs import ROWS
from labelgraph.io.results import separator_of
from labelgraph.io.sheets import KEY, LABEL, ROW

REPORT_START = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Labels for '
_RESULT = re.compile(
    r"(prediction|probability|low|high)(_.*)?|confidence|reached|labeled|novelty|far_from_labels|accepted",
    re.DOTALL,
)
_SWEEP_COLUMNS = ["status", "accuracy", "estimated_accuracy", "seconds", "message"]


def is_earlier(kind: str, path: Path, encoding: str, ids: Collection[str] | None) -> bool:
    """Whether a file is an output of this kind, to which no one has added labels or columns.

    `ids` names the columns that identify the table's rows, once they are known.
    """
    try:
        return path.stat().st_size == 0 or _is_of(kind, path, encoding, ids)
    except (ImportError, MemoryError):
        raise
    except Exception:  # whatever a library cannot read is not a file that we wrote
        return False


def _is_of(kind: str, path: Path, encoding: str, ids: Collection[str] | None) -> bool:
    if kind in ("model", "distill"):
        with zipfile.ZipFile(path) as archive:
            manifest = archive.read("manifest.json")
        # A full model holds labels, which a small one would not bring back.
        is_small = re.search(rb'"name": ?"SmallClassifier"', manifest) is not None
        return json.loads(manifest)["format"] == "labelgraph" and (kind == "model" or is_small)
    if kind == "graph":
        with zipfile.ZipFile(path) as archive:
            return f"{ROWS}.npy" in archive.namelist()
    if kind == "summary":
        return {"method", "seconds", "notes"} <= json.loads(path.read_bytes()).keys()
    if kind == "report":
        with path.open("rb") as file:
            return file.read(len(REPORT_START)) == REPORT_START.encode()
    if kind == "sheet":
        sheet = _read(path, encoding, None)
        is_ours = sheet.columns[-1] == KEY or sheet.columns[0] == ROW
        return is_ours and not sheet[LABEL].str.strip().any()
    if kind_of(path) == ".h5ad":
        import h5py

        # anndata drops this attribute when someone saves the file again.
        with h5py.File(path) as file:
            return "labelgraph" in file.attrs
    names = list(_read(path, "utf-8", 0))
    return names[-5:] == _SWEEP_COLUMNS if kind == "sweep" else _are_predictions(names, ids)


def _are_predictions(names: list[str], ids: Collection[str] | None) -> bool:
    leading = [name for name in names if not _RESULT.fullmatch(name)]
    results = names[len(leading) :]
    # Someone's own `id, prediction` may be a file of labels.
    if not (results and results[0].startswith("prediction") and "reached" in results):
        return False
    # One column is the id of an earlier run, whatever this run's are.
    is_id = len(leading) == 1 and leading[0].casefold() != LABEL
    own = {name.lstrip("'").removeprefix("input_") for name in leading}
    are_ids = ids is None or is_id or own <= {name.removeprefix("input_") for name in ids}
    return are_ids and names[: len(leading)] == leading


def _read(path: Path, encoding: str, n_rows: int | None) -> pd.DataFrame:
    """A table as we write one, in text."""
    if kind_of(path) == ".parquet":
        names = pq.read_schema(path).names
        return pd.DataFrame(columns=names) if n_rows == 0 else pd.read_parquet(path).fillna("")
    as_text = {"dtype": str, "keep_default_na": False, "nrows": n_rows}
    if kind_of(path) == ".xlsx":
        (only_tab,) = pd.read_excel(path, sheet_name=None, engine="openpyxl", **as_text).values()
        return only_tab
    return pd.read_csv(path, sep=separator_of(path), encoding=encoding, **as_text)
