"""Labels every part of a folder with a saved model, in a task for each part."""

import gc
import re
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.base import is_classifier

from labelgraph._core.atomic import digest_of
from labelgraph._core.exceptions import InputError, warn
from labelgraph._core.frames import counted
from labelgraph._core.progress import say
from labelgraph.cluster.clients import each_result, task_threads
from labelgraph.cluster.output_folder import Results, marked, new_draft
from labelgraph.cluster.parquet import FilePart, ParquetTable, UsedColumns, naming
from labelgraph.inference.fit import fit_of
from labelgraph.io.fitted_rows import labels_of
from labelgraph.io.results import table_of
from labelgraph.storage.archive import read_archive
from labelgraph.storage.checkpoint import fingerprint

# So many words tell one warning from another, such as those about two columns.
_WORDS = 5


@dataclass(frozen=True)
class Request:
    """Which results to give, from the model in this file and with these `settings` of it."""

    model: Path
    columns: UsedColumns
    features: list[str]
    accept: float
    probabilities: bool
    settings: dict[str, Any]
    # Whether the model was fitted on a sample of these very rows.
    is_of_a_fit: bool = True
    # From some rows, whose index has their positions in their file, to the X of the model.
    prepare: Callable[[pd.DataFrame], Any] = lambda rows: rows


class _Labeller:
    """A model, with the results of the folder's rows that it was fitted on."""

    def __init__(self, request: Request, digest: str, in_process: bool) -> None:
        content = read_archive(request.model, mmap=True)
        if digest_of(request.model) != digest:
            raise InputError(
                f"Another job has replaced {request.model}. Wait for that job to end, and run this "
                "one again."
            )
        threads = {} if in_process else {"n_jobs": task_threads()}
        self._model = content["model"].set_params(**request.settings | threads | {"verbose": 0})
        self._request = request
        if request.is_of_a_fit:
            order = np.argsort(content["rows"])
            self._numbers = content["rows"][order]
            # A guarantee covers the predictions that were audited, and not the model's newer ones.
            fitted = self._of_the_fit().assign(**content.get("audited", {}))
            self._fitted = pa.Table.from_pandas(fitted).take(order)

    def _results(self, X: Any, is_labeled: Any = False) -> pd.DataFrame:
        request = self._request
        results = table_of(self._model, X, request.accept, request.probabilities)
        if not request.is_of_a_fit:
            return results
        if not is_classifier(self._model):
            # Only new rows are checked, and so have this column.
            results["far_from_labels"] = results.get("far_from_labels", False)
        shares = results.filter(regex="^probability_")
        return results.drop(columns=list(shares)).assign(labeled=is_labeled).join(shares)

    def _of_the_fit(self) -> pd.DataFrame:
        results = self._results(None, pd.notna(labels_of(self._model)[1]).all(axis=1))
        if is_classifier(self._model):
            # Some methods let a row's neighbours outvote its own label.
            labels = fit_of(self._model).labels
            results.loc[labels.indices, "prediction"] = labels.classes[labels.given]
            results.loc[labels.indices, "confidence"] = 1.0
            for code, (name, shares) in enumerate(results.filter(regex="^probability_").items()):
                results.loc[labels.indices, name] = labels.one_hot[:, code].astype(shares.dtype)
        return results

    def _of_new(self, rows: pa.Table, places: np.ndarray) -> pd.DataFrame:
        frame = self._request.columns.frame(rows.select(self._request.features))
        frame.index = pd.Index(places)
        return self._results(self._request.prepare(frame))

    def label(self, rows: pa.Table, places: np.ndarray, part: FilePart) -> pa.Table:
        """The results of a batch, whose rows have these `places` in their file."""
        if not self._request.is_of_a_fit:
            return pa.Table.from_pandas(self._of_new(rows, places))
        start = part.numbers(places)[0]
        begin, end = np.searchsorted(self._numbers, [start, start + len(rows)])
        fitted, known = self._fitted[begin:end], self._numbers[begin:end] - start
        if len(new := np.delete(np.arange(len(rows)), known)) == 0:
            return fitted
        results = pa.Table.from_pandas(self._of_new(rows.take(new), places[new]), fitted.schema)
        return pa.concat_tables([fitted, results]).take(np.argsort(np.r_[known, new]))


# A worker loads the model once for all the tasks of a run.
_labellers: dict[str, _Labeller] = {}
_loading = threading.Lock()


def _forget_model() -> None:
    _labellers.clear()


def _label_part(
    request: Request, run: str, load: Callable[[], _Labeller], output: Path, part: FilePart
) -> tuple[Path, dict[tuple, str]]:
    """A draft of a part's file, and the first warning of each kind, which a worker would hide."""
    with _loading:
        if (labeller := _labellers.get(key := f"{run} {request.settings}")) is None:
            _forget_model()
            labeller = _labellers[key] = load()
    draft, writer = new_draft(output), None
    with naming(part.path), warnings.catch_warnings(record=True, action="always") as caught:
        for places, rows in part.batches(request.columns.schema):
            results = labeller.label(rows, places, part)
            ids, own = request.columns.ids_in(rows, part.place_of(places)), results.schema.names
            names = [f"input_{name}" if name in own else name for name in ids.schema.names]
            table = pa.table([*ids.columns, *results.columns], [*names, *own])
            writer = writer or pq.ParquetWriter(draft, marked(table.schema, run))
            writer.write_table(table)
            gc.collect(1)  # frames in cycles of references would pile up, a batch each
    assert writer is not None
    writer.close()
    # Warnings of one kind begin alike, but for their numbers.
    texts = [(one.category, str(one.message)) for one in reversed(caught)]
    return draft, {(kind, *re.findall(r"[^\W\d]+", text)[:_WORDS]): text for kind, text in texts}


def label_parts(
    client: Any,
    folder: ParquetTable,
    request: Request,
    results: Results,
    guards: list[Path],
    about: Any,
) -> None:
    """Write the parts that an earlier run has not. `about` is all else that they depend on."""
    digest, n_parts = digest_of(request.model), len(folder.parts)
    run = fingerprint([digest, about, request.columns.ids, request.accept, request.probabilities])
    numbers = results.begin(run, n_parts)
    say(f"{len(numbers):,} of {n_parts:,} parts to label")
    load = partial(_Labeller, request, digest, client is None)
    task = partial(_label_part, request, run, load, results.path)
    todo, warned = [folder.parts[number] for number in numbers], dict[tuple, list[str]]()
    try:
        # Tasks in threads of this process may leave its handling of warnings changed.
        with warnings.catch_warnings():
            for at, (draft, caught) in each_result(client, task, todo, "parts"):
                results.put(numbers[at], draft, guards)
                for kind, message in caught.items():
                    warned.setdefault(kind, []).append(f"In {todo[at].name}: {message}")
    finally:
        _forget_model()
    if client is not None:
        client.run(_forget_model, on_error="ignore")
    results.finish(run, n_parts, not request.is_of_a_fit or digest_of(request.model) == digest)
    for (category, *_), messages in warned.items():
        more = f" {counted(len(messages), 'part')} have such a warning." if messages[1:] else ""
        warn(min(messages) + more, category)
