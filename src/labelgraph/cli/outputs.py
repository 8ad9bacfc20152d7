"""What `fit`, `update` and `predict` write from a model."""

import json
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph.cli.destinations import Destinations
from labelgraph.cli.options import note
from labelgraph.cli.summary import Findings
from labelgraph.estimators.small import SmallClassifier
from labelgraph.io import results, sheets
from labelgraph.io.datasets import Dataset, Source
from labelgraph.io.files import kind_of
from labelgraph.io.models import save_with_source
from labelgraph.io.single_cell import add_results, write_h5ad


def results_of(model: Any, X: Any, accept: float) -> pd.DataFrame:
    """The model's columns for new rows or, if X is None, for the fitted ones."""
    if isinstance(model, SmallClassifier):
        chances = model.predict_proba(X)
        columns = {"prediction": model.classes_[chances.argmax(axis=1)]}
        return pd.DataFrame(columns | {"confidence": chances.max(axis=1), "reached": True})
    trust = {"accept": accept} if hasattr(model, "classes_") else {}
    return model.results(X, **trust).reset_index(drop=True)


class Outputs(Destinations):
    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        if getattr(options, "report", None):
            import labelgraph.cli.report  # noqa: F401  (a missing extra should stop the job now)

    def check_method(self, model: Any) -> None:
        options = self._options
        if options.distill and not hasattr(model, "distill"):
            raise InputError(f"--distill is for GraphClassifier, not {type(model).__name__}.")
        if options.distill and getattr(options, "graph", None):
            raise InputError("--distill needs the table's features, which --graph leaves out.")
        if options.random and not options.suggest:
            raise InputError("--random says which rows --suggest writes; name its sheet too.")

    def refuse_those_for_classes(self, n_targets: int = 1) -> None:
        if getattr(self._options, "suggest", None) and n_targets > 1:
            raise InputError(
                "--suggest writes a sheet with one column to fill in, for one --label."
            )
        for name in ("probabilities", "report"):
            if getattr(self._options, name, None):
                raise InputError(f"--{name} is for classes, and GraphRegressor predicts numbers.")

    def check_rows(self, dataset: Dataset, classes: Iterable) -> None:
        """Refuse, before the work, rows or classes that the output cannot hold."""
        self.know_ids(list(dataset.ids))
        cells = chain(classes, chain.from_iterable(ids for _, ids in dataset.ids.items()))
        results.check_table_format(self._options.output, dataset.n_rows, cells)

    def write_rows(
        self, dataset: Dataset, frame: pd.DataFrame, classes: Any, distributions: Any
    ) -> None:
        """Write --output: each row's ids and results, and perhaps its class probabilities."""
        options = self._options
        with self.writing("predictions") as file:
            if kind_of(options.output) == ".h5ad":
                _write_cells(dataset, frame, classes, distributions, file)
                return
            if options.probabilities:
                names = [f"probability_{name}" for name in classes]
                frame = pd.concat([frame, pd.DataFrame(distributions, columns=names)], axis=1)
            ids = dataset.typed_ids if kind_of(options.output) == ".parquet" else dataset.ids
            table = results.with_ids(ids, frame)
            results.write_table(table, options.output, file, partial(note, options))

    def write_fit(self, findings: Findings, dataset: Dataset) -> None:
        """Write all that the options ask for but the model."""
        options, model, order = self._options, findings.model, np.argsort(findings.places)
        frame = findings.results.iloc[order].reset_index(drop=True)
        if hasattr(model, "classes_"):
            self.write_rows(dataset, frame, model.classes_, model.label_distributions_[order])
        else:
            self.write_rows(dataset, frame, None, None)
        if options.suggest:
            rows = findings.places[findings.to_label(options.count)]
            guesses = frame.filter(["prediction", "confidence"]).round({"confidence": 2})
            sheet, tell = sheets.sheet_of(dataset, rows, guesses), partial(note, options)
            with self.writing("sheet") as file:
                results.write_table(
                    sheet, options.suggest, file, tell, sheets.LABEL, options.encoding
                )
        if options.distill:
            # Of the table, it keeps only the names of the columns of ids.
            source = Source(None, list(dataset.ids), None, None)
            with self.writing("distill") as file:
                save_with_source(model.distill(), file, source)
        if options.summary:
            with self.writing("summary") as file:
                file.write_text(json.dumps(findings.summary(), indent=2, allow_nan=False))
        if options.report:
            from labelgraph.cli.report import render

            with self.writing("report") as file:
                file.write_text(render(findings), encoding="utf-8")


def _write_cells(
    dataset: Dataset, frame: pd.DataFrame, classes: Any, distributions: Any, file: Any
) -> None:
    import anndata

    adata = dataset.adata
    if adata is None:
        obs = dataset.ids.reindex(frame.index).rename(index=str)
        adata = anndata.AnnData(obs=obs.rename(columns=lambda name: name.replace("/", "_")))
    add_results(adata, frame, distributions, classes, "labelgraph")
    write_h5ad(adata, file)
