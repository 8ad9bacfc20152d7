"""What `fit`, `update` and `predict` write from a model."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import counted
from labelgraph._core.progress import reporting
from labelgraph.automatic.classifier import GraphClassifier
from labelgraph.cli.destinations import Destinations
from labelgraph.cli.findings import Findings
from labelgraph.cli.folders import FolderRows
from labelgraph.cli.json_summary import as_json
from labelgraph.cli.options import note
from labelgraph.cli.rows import Rows
from labelgraph.cluster.labelling import digest_of_job
from labelgraph.cluster.output_folder import kept_fit
from labelgraph.io import results, sheets
from labelgraph.io.datasets import Dataset, Source
from labelgraph.io.files import kind_of
from labelgraph.io.label_files import LabelFile
from labelgraph.io.model_files import save_with_source
from labelgraph.io.rounds import Rounds
from labelgraph.io.single_cell import add_results, write_h5ad
from labelgraph.tables.inputs import GivenTable


class Outputs(Destinations):
    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        self._job, self._counts = "", Counter[str]()
        if options.report:
            import labelgraph.cli.page  # noqa: F401  (a missing extra should stop the job now)

    def identify_fit(self, estimator: Any, dataset: Dataset, *inputs: Any) -> None:
        """Note what a fit on a folder depends on, so that a second run can resume it."""
        if isinstance(dataset, FolderRows) and self.is_in_parts:
            sample, X = dataset.sample, dataset.X
            features = X.names if isinstance(X, GivenTable) else None
            rows = sample.folder.stamps, sample.numbers, sample.columns.ids
            targets = self._options.guarantee, self._options.recall
            self._job = digest_of_job(estimator, *rows, features, targets, *inputs)

    def kept_fit(self) -> Any:
        with reporting(not self._options.quiet):
            return kept_fit(self._options.output, self._job) if self.is_in_parts else None

    def check_method(self, model: Any) -> None:
        options = self._options
        if options.distill and not isinstance(model, GraphClassifier):
            raise InputError(
                f"--distill is for GraphClassifier, not {type(model).__name__}. Leave it out, or "
                "fit without --method."
            )
        if options.distill and options.graph:
            raise InputError(
                "--distill needs the table's features, which --graph does not use. Leave one out."
            )
        if options.random and not options.suggest:
            raise InputError("--random chooses the rows of a sheet. Name the sheet with --suggest.")

    def check_guarantee(self, model: Any) -> None:
        options = self._options
        if not (options.guarantee or options.recall):
            return
        if not isinstance(model, GraphClassifier):
            raise InputError(
                f"--guarantee and --recall are for GraphClassifier, not {type(model).__name__}. "
                "Leave them out, or fit without --method."
            )
        if not (options.suggest and options.model):
            raise InputError(
                "--guarantee and --recall ask for labels in sheets, and keep their audit in the "
                "model. Name the sheet with --suggest, and in a fit the model with --model."
            )

    def refuse_those_for_classes(self, n_targets: int = 1) -> None:
        if self._options.suggest and n_targets > 1:
            raise InputError(
                "--suggest writes a sheet with one column to fill in, but there are several "
                "targets. Leave it out; --report lists the rows to label next."
            )
        if self._options.probabilities:
            raise InputError(
                "GraphRegressor predicts numbers, not classes. Leave out --probabilities."
            )

    def check_rows(self, dataset: Dataset, classes: Iterable, rounds: Rounds | None = None) -> None:
        """Refuse, before the work, rows or classes that the output cannot hold or vouch for."""
        options = self._options
        is_a_sample = isinstance(dataset, FolderRows) and not dataset.sample.is_whole
        if is_a_sample and rounds and (rounds.campaign or options.guarantee or options.recall):
            raise InputError(
                "A guarantee covers only the fitted rows, and those are a sample of the folder. "
                "Give --output a file, so that the folder is read whole, or fit with a larger "
                "--max-rows."
            )
        if self.is_in_parts:
            return
        cells = chain(classes, chain.from_iterable(ids for _, ids in dataset.ids.items()))
        results.check_table_format(options.output, dataset.n_rows, cells)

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
                frame = results.with_probabilities(frame, classes, distributions)
            ids = dataset.typed_ids if kind_of(options.output) == ".parquet" else dataset.ids
            table = results.with_ids(ids, frame)
            results.write_table(table, options.output, file, partial(note, options))

    def write_sheet(self, findings: Findings, rows: Rows) -> None:
        options = self._options
        if not options.suggest:
            return
        assert rows.dataset is not None
        tell, campaign = partial(note, options), findings.rounds.campaign
        is_whole_round = campaign and not options.random and "count" not in options.given
        asked = rows.positions[
            findings.to_label(findings.n_rows if is_whole_round else options.count)
        ]
        if campaign and len(asked) == 0:
            tell(f"No more labels are needed, so {options.suggest} is not written.")
            return
        # Someone who is shown a prediction tends to agree with it, which would flatter an audit.
        shown = [] if campaign else ["prediction", "confidence"]
        guesses = findings.results.filter(shown).round({"confidence": 2})
        sheet = sheets.sheet_of(rows.dataset, asked, guesses.iloc[np.argsort(rows.positions)])
        classes = findings.model.classes_.tolist() if findings.has_classes else []
        with self.writing("sheet") as file:
            results.write_table(
                sheet, options.suggest, file, tell, sheets.LABEL, options.encoding, classes
            )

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

    def write_fit(self, findings: Findings, rows: Rows, seconds: float, rounds: Rounds) -> None:
        """Write all that the options ask for but the model and the sheet."""
        options, model, dataset = self._options, findings.model, rows.dataset
        assert dataset is not None
        order = np.argsort(rows.positions)
        frame = findings.results.iloc[order].reset_index(drop=True)
        if isinstance(dataset, FolderRows) and self.is_in_parts:
            kept = {
                "model": model,
                "schema": rows.source,
                "rounds": vars(rounds),
                "rows": rows.places,
                "audited": findings.audited,
            }
            self._counts = dataset.table.write_parts(
                model, rows.source, self.sources, (self._job, kept)
            )
        elif findings.has_classes:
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

    def print_overview(self, findings: Findings, rows: Rows) -> None:
        if self._options.quiet or findings.is_single_method:
            return
        if isinstance(rows.dataset, FolderRows) and not rows.dataset.sample.is_whole:
            print(findings.overview(rows="rows in the sample that was fitted"), end="\n\n")
            self.print_counts(self._counts, "unlabelled row")
        else:
            print(findings.overview())

    def print_counts(self, counts: Counter[str], which: str) -> None:
        """Say what the results of some rows hold."""
        print(f"Predicted {counted(counts['rows'], which)}.")
        if count := counts["far_from_labels"]:
            print(
                f"{counted(count, 'row is', 'rows are')} unlike the fitted rows or their labels, "
                "and may be of a new kind. The column 'far_from_labels' marks them."
            )
        if counts.get("accepted") == 0:
            print("No predictions are certain enough to accept.")
        elif "accepted" in counts:
            print(
                f"You can accept {counts['accepted']:,} of the predictions, and expect "
                f"{100 * self._options.accept:g}% of those to be right. The column 'accepted' "
                "marks them."
            )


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
