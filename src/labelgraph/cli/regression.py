"""What `fit` and `predict` do differently for `GraphRegressor`: its targets and its outputs."""

import json
from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.atomic import replacing
from labelgraph._core.exceptions import InputError
from labelgraph._estimator import result_of
from labelgraph.cli import tables
from labelgraph.cli.options import note
from labelgraph.io import results
from labelgraph.io.datasets import Dataset, read_for_fit, reading
from labelgraph.io.files import kind_of
from labelgraph.io.frames import find_column
from labelgraph.io.label_files import LabelFile
from labelgraph.regression.regressor import GraphRegressor
from labelgraph.tables.cells import Marks, as_numbers, as_text, words_in

_FOR_CLASSES = ("probabilities", "suggest", "report", "groups")


def is_named_by(method: Any) -> bool:
    return str(method).lower() == GraphRegressor.__name__.lower()


def check_options(options: Namespace) -> None:
    for name in _FOR_CLASSES:
        if getattr(options, name, None):
            raise InputError(f"--{name} is for classes, and GraphRegressor predicts numbers.")
    if kind_of(options.output) == ".h5ad":
        raise InputError("GraphRegressor writes a table; name a .csv, .tsv, .parquet or .xlsx.")


def read_targets(options: Namespace) -> tuple[Dataset, pd.DataFrame]:
    """The table, and a column of numbers for each --label, with NaN for what is unknown."""
    tell, names = partial(note, options), list(dict.fromkeys(options.label_columns))
    if len(options.sheets) > 1:
        raise InputError(
            "GraphRegressor takes one file of --labels, with a column for each --label."
        )
    files = [
        LabelFile.read(path, name, tables.side_dialect(options), tell)
        for path in options.sheets
        for name in names or [None]
    ]
    first = names[0] if names else (files[0].name_among(options.id) or None) if files else None
    roles = replace(tables.roles_of(options), label=first, has_label_file=bool(files))
    # No target may be a feature of the others.
    roles = replace(roles, other_labels=names[1:])
    dataset = read_for_fit(options.table, tables.dialect_of(options), roles, options.use, tell)
    if files:
        columns = [file.for_rows_of(dataset, tell) for file in files]
    elif dataset.labels is None:
        raise InputError("Name the column of targets with --label, or their file with --labels.")
    else:
        others = [find_column(dataset.cells, name, "for --label") for name in names[1:]]
        lines = dataset.labels.index
        columns = [dataset.labels, *(dataset.cells[name].set_axis(lines) for name in others)]
    with reading(files[0].path if files else options.table):
        numbers = {str(one.name or "target"): _numbers(one, options) for one in columns}
    return dataset, pd.DataFrame(numbers)


def _numbers(cells: pd.Series, options: Namespace) -> np.ndarray:
    marks, blanks = Marks(options.decimal, options.thousands), options.unlabeled or []
    numbers = as_numbers(cells, marks)
    is_blank = np.isin(as_text(cells), blanks)
    is_blank |= np.isin(numbers, as_numbers(pd.Series(blanks, dtype=object), marks))
    if len(bad := words_in(cells[np.isnan(numbers) & ~is_blank])):
        raise InputError(
            f"Line {bad.index[0]} has {bad.iloc[0]!r} for a target, which is not a number. Leave "
            "an unknown value empty, or name its mark with --unlabeled. For decimal commas, set "
            "--decimal; for classes, leave out --method."
        )
    return np.where(is_blank, np.nan, numbers)


def write_predictions(
    options: Namespace, model: Any, dataset: Dataset, predictions: np.ndarray, **more: np.ndarray
) -> None:
    predictions = predictions.reshape(len(predictions), -1)
    names = result_of(model).values.names or range(predictions.shape[1])
    columns = [f"prediction_{name}" for name in names] if len(names) > 1 else ["prediction"]
    frame = pd.DataFrame(predictions, columns=columns).assign(**more)
    tell = partial(note, options)
    results.write_table(results.with_ids(dataset.ids, frame), options.output, tell)


def write_fit(options: Namespace, model: Any, dataset: Dataset, seconds: float) -> None:
    values = result_of(model).values
    labeled = np.isin(np.arange(values.n_rows), values.rows[values.known.all(axis=1)])
    flags = {"reached": model.reached_, "labeled": labeled}
    write_predictions(options, model, dataset, model.transduction_, **flags)
    if options.summary:
        summary = {
            "method": type(model).__name__,
            "rows": values.n_rows,
            "known": dict(zip(values.names, values.known.sum(axis=0).tolist(), strict=True)),
            "estimated_error": dict(zip(values.names, model.estimated_error_, strict=True)),
            "candidates": model.candidates_.to_dict("records"),
            "seconds": seconds,
            "notes": options.notes,
        }
        with replacing(options.summary) as partial_file:
            partial_file.write_text(json.dumps(summary, indent=2, allow_nan=False))
