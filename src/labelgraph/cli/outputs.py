"""The files that `fit`, `update` and `predict` write: checked before the work, written after."""

import json
from argparse import Namespace
from collections.abc import Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.atomic import replacing
from labelgraph.auto.suggestions import suggest_labels
from labelgraph.cli.options import note
from labelgraph.cli.summary import Findings
from labelgraph.inference.fit import fit_of
from labelgraph.io import results, sheets
from labelgraph.io.datasets import Dataset
from labelgraph.io.files import kind_of
from labelgraph.io.single_cell import add_results


def check_outputs(options: Namespace, others: Iterable[Path | None], inputs: Iterable) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or someone's labels."""
    sheet = getattr(options, "suggest", None)
    extras = [getattr(options, name, None) for name in ("summary", "report")]
    outputs = [path for path in (options.output, *extras, *others) if path is not None]
    results.check_writable([*outputs, sheet], [options.table, *inputs])
    results.check_table_format(options.output)
    for path in outputs:
        sheets.refuse_to_replace_labels(path, options.encoding)
    if sheet is not None:
        sheets.check_sheet_writable(sheet, options.encoding)
    if getattr(options, "report", None):
        import labelgraph.cli.report  # noqa: F401  (a missing extra should stop the job now)


def check_texts(options: Namespace, dataset: Dataset, classes: Iterable) -> None:
    texts = chain(classes, dataset.ids.to_numpy().flat)
    results.check_table_format(options.output, dataset.n_rows, texts)


def write_rows(
    options: Namespace, dataset: Dataset, frame: pd.DataFrame, classes: Any, distributions: Any
) -> None:
    """Write --output: each row's ids and results, and perhaps its class probabilities."""
    frame = frame.reset_index(drop=True)
    if kind_of(options.output) == ".h5ad":
        import anndata

        adata = dataset.adata
        if adata is None:
            obs = dataset.ids.reindex(frame.index).rename(index=str)
            adata = anndata.AnnData(obs=obs.rename(columns=lambda name: name.replace("/", "_")))
        add_results(adata, frame, distributions, classes, "labelgraph")
        with replacing(options.output) as partial_file:
            adata.write_h5ad(partial_file)
        return
    if options.probabilities:
        names = [f"probability_{name}" for name in classes]
        frame = pd.concat([frame, pd.DataFrame(distributions, columns=names)], axis=1)
    results.write_table(
        results.with_ids(dataset.ids, frame), options.output, partial(note, options)
    )


def write_fit(
    options: Namespace,
    model: Any,
    dataset: Dataset,
    seconds: float,
    order: np.ndarray | None = None,
) -> None:
    """Write all that the options ask for but the model. Row i of the table is its `order[i]`."""
    fit = fit_of(model)
    order = np.arange(dataset.n_rows) if order is None else order
    frame = model.results(accept=options.accept)
    # The columns of the first release keep their places.
    frame.insert(3, "labeled", ~fit.labels.unlabeled)
    if "far_from_labels" in frame:
        frame.insert(4, "far_from_labels", frame.pop("far_from_labels"))
    frame = frame.iloc[order]
    write_rows(options, dataset, frame, model.classes_, model.label_distributions_[order])
    places = np.argsort(order)
    if options.suggest:
        suggest = getattr(model, "suggest_labels", partial(suggest_labels, fit))
        rows, guesses = places[suggest(options.count)], frame[["prediction", "confidence"]]
        tell = partial(note, options)
        sheets.write_sheet(dataset, rows, guesses.round(2), options.suggest, tell, options.encoding)
    if options.summary or options.report:
        ids = dataset.ids.iloc[places] if dataset.ids.shape[1] else dataset.ids
        findings = Findings(
            model, ids, options.table.name, seconds, options.notes, places, options.accept
        )
        if options.summary:
            with replacing(options.summary) as partial_file:
                partial_file.write_text(json.dumps(findings.summary(), indent=2, allow_nan=False))
        if options.report:
            from labelgraph.cli.report import render

            with replacing(options.report) as partial_file:
                partial_file.write_text(render(findings), encoding="utf-8")
