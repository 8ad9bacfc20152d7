"""The task that labels one part, from the model in the output folder."""

import threading
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelgraph._core.exceptions import InputError
from labelgraph.cluster.clients import task_threads
from labelgraph.cluster.parquet import Columns, Part, naming
from labelgraph.cluster.results import MODEL, marked, new_draft
from labelgraph.storage.archive import read_archive

_loading = threading.Lock()


@dataclass(frozen=True)
class Request:
    """Which columns of results to give, from the fit that has this name in this folder."""

    folder: Path
    fit: str
    accept: float
    probabilities: bool
    in_process: bool

    @property
    def run(self) -> str:
        return f"{self.fit} {self.accept} {self.probabilities}"


class _Labeller:
    """A model, with the results of the rows that it was fitted on."""

    def __init__(self, request: Request) -> None:
        content = read_archive(request.folder / MODEL, mmap=True)
        kept, self._model, self._request = content["cluster"], content["model"], request
        if kept["fit"] != request.fit:
            raise InputError(
                f"Another job has replaced the model in {request.folder}. Wait for that job to "
                "end, or name another output folder."
            )
        threads = {} if request.in_process else {"n_jobs": task_threads()}
        self._model.set_params(verbose=0, **threads)
        self._numbers, self._features = kept["numbers"], kept["features"]
        results, is_labeled = self._results(None), np.zeros(len(self._numbers), bool)
        is_labeled[kept["labeled"]] = True
        self._keep_labels(results, is_labeled, kept["labels"])
        self._fitted = pa.Table.from_pandas(_with_labeled(results, is_labeled))

    def _results(self, X: pd.DataFrame | None) -> pd.DataFrame:
        model, request = self._model, self._request
        if not hasattr(model, "classes_"):
            results = model.results(X).reset_index(drop=True)
            # Only new rows are checked, and so have this column.
            return results.assign(far_from_labels=results.get("far_from_labels", False))
        results = model.results(X, accept=request.accept).reset_index(drop=True)
        if not request.probabilities:
            return results
        shares = model.label_distributions_ if X is None else model.predict_proba(X)
        return results.join(pd.DataFrame(shares, columns=self._probability_names()))

    def _probability_names(self) -> list[str]:
        return [f"probability_{name}" for name in self._model.classes_]

    def _keep_labels(self, results: pd.DataFrame, rows: np.ndarray, labels: np.ndarray) -> None:
        """Some methods let a row's neighbours outvote its own label."""
        if (classes := getattr(self._model, "classes_", None)) is None:
            results.loc[rows, "prediction"] = labels.astype(results["prediction"].dtype)
            return
        results.loc[rows, "prediction"], results.loc[rows, "confidence"] = classes[labels], 1.0
        for code, name in enumerate(self._probability_names() * self._request.probabilities):
            results.loc[rows, name] = (labels == code).astype(results[name].dtype)

    def label(self, rows: pa.Table, columns: Columns, start: int, first: int) -> pa.Table:
        """The results of rows that begin at `start` in the table, and at `first` in their file."""
        begin, end = np.searchsorted(self._numbers, [start, start + len(rows)])
        fitted, known = self._fitted[begin:end], self._numbers[begin:end] - start
        if len(new := np.delete(np.arange(len(rows)), known)) == 0:
            return fitted
        X = columns.frame(rows.select(self._features).take(new))
        X.index = pd.Index(first + new)
        results = _with_labeled(self._results(X), False)
        both = pa.concat_tables([fitted, pa.Table.from_pandas(results, fitted.schema)])
        return both.take(np.argsort(np.r_[known, new]))


def _with_labeled(results: pd.DataFrame, is_labeled: Any) -> pd.DataFrame:
    shares = results.filter(regex="^probability_")
    return results.drop(columns=list(shares)).assign(labeled=is_labeled).join(shares)


_labeller_for = lru_cache(1)(_Labeller)


def forget_model() -> None:
    _labeller_for.cache_clear()


def label_part(
    request: Request, columns: Columns, ids: list[str], part: Part
) -> tuple[Path, dict[type[Warning], str]]:
    """A draft of a part's file, and the first warning of each kind, which a worker would hide."""
    with _loading:
        labeller = _labeller_for(request)
    draft, writer = new_draft(request.folder), None
    with naming(part.path), warnings.catch_warnings(record=True, action="always") as caught:
        for done, rows in part.batches(columns.schema):
            first = part.first + done
            results = labeller.label(rows, columns, part.start + done, first)
            place = {"file": pa.repeat(part.name, len(rows)), "row": first + np.arange(len(rows))}
            names = {f"input_{n}" if n in results.schema.names else n: rows[n] for n in ids}
            table = pa.table((names or place) | {n: results[n] for n in results.schema.names})
            writer = writer or pq.ParquetWriter(draft, marked(table.schema, request.run))
            writer.write_table(table)
    assert writer is not None
    writer.close()
    return draft, {one.category: str(one.message) for one in reversed(caught)}
