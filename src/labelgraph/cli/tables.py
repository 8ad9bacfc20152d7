"""Reads the table, the labels and the graph that a command's options name."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from labelgraph._core.exceptions import InputError
from labelgraph._estimator import inputs_of
from labelgraph.cli.options import note
from labelgraph.inference.fit import fit_of
from labelgraph.io import label_text, sheets
from labelgraph.io.columns import Roles
from labelgraph.io.datasets import (
    SVMLIGHT,
    Dataset,
    Source,
    read_for_fit,
    read_for_model,
    read_ids,
    reading,
)
from labelgraph.io.files import WORKBOOKS, Dialect, kind_of
from labelgraph.io.label_files import LabelFile
from labelgraph.storage.checkpoint import is_of_format_1


def dialect_of(options: Namespace) -> Dialect:
    if options.thousands == options.decimal:
        raise InputError("--thousands and --decimal must differ.")
    marks = options.sep, options.decimal, options.thousands
    return Dialect(*marks, options.encoding, options.skip_rows, options.sheet)


def side_dialect(options: Namespace) -> Dialect:
    """How to read a file of labels or of edges. A title and a sheet's name are the table's own."""
    sheet = None if kind_of(options.table) in WORKBOOKS else options.sheet
    encoding = options.labels_encoding or options.encoding
    own = replace(dialect_of(options), skip_rows=0, sheet=sheet, encoding=encoding)
    return replace(own, is_beside_table=True)


def roles_of(options: Namespace) -> Roles:
    named = options.id, options.ignore, options.categorical, options.numeric
    folder = getattr(options, "checkpoint", None)
    return Roles(
        options.label,
        *named,
        impute=options.impute,
        text=options.text,
        groups=getattr(options, "groups", None),
        has_graph=bool(getattr(options, "edges", None) or getattr(options, "graph", None)),
        weigh=not (folder and is_of_format_1(folder)),
    )


def label_files(options: Namespace) -> list[LabelFile]:
    tell = partial(note, options)
    return [
        LabelFile.read(one, options.label, side_dialect(options), tell) for one in options.sheets
    ]


def read_labelled(options: Namespace, *, required: bool = True) -> tuple[Dataset, Any]:
    """The table, and its labels with None for a blank. Unless `required`, they are not read."""
    roles, tell, files = roles_of(options), partial(note, options), label_files(options)
    warn = partial(tell, kind="warning")
    if files:
        label = options.label or files[0].name_among(options.id) or None
        roles = replace(roles, label=label, has_label_file=True)
    elif required and options.label is None and options.table.suffix.lower() in (".csv", ".tsv"):
        raise InputError("Name the column of labels with --label, or their file with --labels.")
    dataset = read_for_fit(options.table, dialect_of(options), roles, options.use, tell)
    if not required:
        return dataset, None
    if dataset.labels is None and not files:
        raise InputError(
            f"{options.table} gave no labels. Name their column with --label, or their file with "
            "--labels."
        )
    labels = np.full(dataset.n_rows, None)
    if dataset.labels is not None and (not files or _adds_to_the_table(files, options)):
        _warn_of_svmlights_signs(options, dataset.labels)
        labels = label_text.clean_labels(dataset.labels, options.unlabeled, tell, warn)
    elif dataset.labels is not None and dataset.labels.name and dataset.adata is None:
        tell(f"The labels come from --labels, so the column {dataset.labels.name!r} is left out.")
    labels = with_label_files(labels, files, dataset, options)
    label_text.check_classes(labels, options.unlabeled)
    label_text.point_out_slips(labels, (), tell, warn)
    return dataset, labels


def _adds_to_the_table(files: list[LabelFile], options: Namespace) -> bool:
    """A sheet adds to the labels of the table's --label column. Any other file replaces them."""
    if kind_of(options.table) in SVMLIGHT:
        return False
    own = (options.label or sheets.LABEL).casefold()
    return all(
        sheets.KEY in one.frame
        or (one.column == sheets.LABEL and sheets.ROW in one.frame)
        or (one.column or "").casefold() == sheets.LABEL != own
        for one in files
    )


def _warn_of_svmlights_signs(options: Namespace, cells: pd.Series) -> None:
    if kind_of(options.table) in SVMLIGHT and not options.unlabeled and set(cells) == {-1, 0, 1}:
        advice = (
            "-1 is taken as no label, so the classes are 0 and 1. If they are -1 and +1, and 0 is "
            "no label as in SVMlight, set --unlabeled 0; if not, --unlabeled -1 says so."
        )
        note(options, advice, "warning")


def with_label_files(
    labels: np.ndarray, files: list[LabelFile], dataset: Dataset, options: Namespace
) -> np.ndarray:
    """Some labels, with those of each file added in turn."""
    tell = partial(note, options)
    for file in files:
        known = pd.unique(labels[pd.notna(labels)]).tolist()
        cells = file.for_rows_of(dataset, tell)
        with reading(file.path):
            new = label_text.clean_labels(
                cells, options.unlabeled, tell, partial(tell, kind="warning"), known
            )
        labels = label_text.merged(labels, new, tell) if known else new
    return labels


def read_rows_for(model: Any, source: Source | None, options: Namespace) -> Dataset:
    """The table, with its features made as those of a saved model were."""
    described = dialect_of(options), roles_of(options), options.use, partial(note, options)
    known = {"inputs": inputs_of(model), "source": source, "width": model.n_features_in_}
    return read_for_model(options.table, *described, **known)


def read_fitted_rows(model: Any, source: Source | None, options: Namespace) -> Dataset:
    """The table of a saved model's fit. If that fit used no features, only its ids are read."""
    if fit_of(model).placement.takes_features:
        return read_rows_for(model, source, options)
    return read_ids(options.table, dialect_of(options), source, options.use, partial(note, options))
