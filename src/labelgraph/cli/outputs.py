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
from labelgraph.cli.findings import Findings
from labelgraph.cli.options import note
from labelgraph.cli.rows import Rows
from labelgraph.cli.summary import as_json
from labelgraph.io import results, sheets
from labelgraph.io.datasets import Dataset, Source
from labelgraph.io.files import kind_of
from labelgraph.io.label_files import LabelFile
from labelgraph.io.models import save_with_source
from labelgraph.io.single_cell import add_results, write_h5ad

NO_PROBABILITIES = "GraphRegressor predicts numbers, not classes. Leave out --probabilities."


class Outputs(Destinations):
    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        if getattr(options, "report", None):
            import labelgraph.cli.page  # noqa: F401  (a missing extra should stop the job now)

    def check_method(self, model: Any) -> None:
        options = self._options
        if options.distill and not hasattr(model, "distill"):
            raise InputError(
                f"--distill is for GraphClassifier, not {type(model).__name__}. Leave it out, or "
                "fit without --method."
            )
        if options.distill and getattr(options, "graph", None):
            raise InputError(
                "--distill needs the table's features, which --graph does not use. Leave one out."
            )
        if options.random and not options.suggest:
            raise InputError("--random chooses the rows of a sheet. Name the sheet with --suggest.")

    def refuse_those_for_classes(self, n_targets: int = 1) -> None:
        if getattr(self._options, "suggest", None) and n_targets > 1:
            raise InputError(
                "--suggest writes a sheet with one column to fill in, but there are several "
                "targets. Leave it out; --report lists the rows to label next."
            )
        if self._options.probabilities:
            raise InputError(NO_PROBABILITIES)

    def check_rows(self, dataset: Dataset, classes: Iterable) -> None:
        """Refuse, before the work, rows or classes that the output cannot hold."""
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

    def write_sheet(self, findings: Findings, rows: Rows) -> None:
        options = self._options
        if not options.suggest:
            return
        assert rows.dataset is not None
        asked = rows.places[findings.to_label(options.count)]
        guesses = findings.results.filter(["prediction", "confidence"]).round({"confidence": 2})
        sheet = sheets.sheet_of(rows.dataset, asked, guesses.iloc[np.argsort(rows.places)])
        tell = partial(note, options)
        with self.writing("sheet") as file:
            results.write_table(sheet, options.suggest, file, tell, sheets.LABEL, options.encoding)

    def check_sheet(self, files: list[LabelFile], dataset: Dataset) -> None:
        """A sheet that was read may be replaced by the next, if it holds nothing but its labels."""
        options = self._options
        for file in files if options.suggest and not options.force else ():
            if file.path.resolve() == options.suggest.resolve() and not file.is_plain_sheet(
                dataset
            ):
                raise InputError(
                    f"{file.path} is not a sheet with only its labels filled in, and is left as it "
                    "is. Give --suggest another file, or set --force to replace it."
                )

    def write_fit(self, findings: Findings, rows: Rows, seconds: float) -> None:
        """Write all that the options ask for but the model and the sheet."""
        options, model, dataset = self._options, findings.model, rows.dataset
        assert dataset is not None
        order = np.argsort(rows.places)
        frame = findings.results.iloc[order].reset_index(drop=True)
        if hasattr(model, "classes_"):
            self.write_rows(dataset, frame, model.classes_, model.label_distributions_[order])
        else:
            self.write_rows(dataset, frame, None, None)
        if options.distill:
            # Of the table, it keeps only the names of the columns of ids.
            source = Source(list(dataset.ids))
            with self.writing("distill") as file:
                save_with_source(model.distill(), file, source)
        if options.summary:
            summary = as_json(findings, rows, options, seconds)
            with self.writing("summary") as file:
                file.write_text(json.dumps(summary, indent=2, allow_nan=False))
        if options.report:
            from labelgraph.cli.page import render

            page = render(findings, rows, options.table.name, options.notes)
            with self.writing("report") as file:
                file.write_text(page, encoding="utf-8")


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
