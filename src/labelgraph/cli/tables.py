"""Reads the table, the labels and the graph that a command's options name."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.base import is_regressor

from labelgraph._core.exceptions import InputError
from labelgraph._core.progress import reporting
from labelgraph._core.threads import using_threads
from labelgraph._estimator import inputs_of, new_rows_of, result_of
from labelgraph.cli.options import note
from labelgraph.io.datasets import Dataset, Source, read_for_model
from labelgraph.io.files import WORKBOOKS, Dialect, kind_of
from labelgraph.io.roles import Roles


def dialect_of(options: Namespace) -> Dialect:
    if options.thousands == options.decimal:
        raise InputError(
            f"--thousands and --decimal are both {options.decimal!r}. Set them to different marks."
        )
    marks = options.sep, options.decimal, options.thousands
    return Dialect(*marks, options.encoding, options.skip_rows, options.sheet, options.date_order)


def side_dialect(options: Namespace) -> Dialect:
    """How to read a file of labels or of edges. A title and a sheet's name are the table's own."""
    sheet = None if kind_of(options.table) in WORKBOOKS else options.sheet
    encoding = options.labels_encoding or options.encoding
    own = replace(dialect_of(options), skip_rows=0, sheet=sheet, encoding=encoding)
    return replace(own, is_beside_table=True)


def roles_of(options: Namespace) -> Roles:
    named = options.id, options.ignore, options.categorical, options.numeric, options.text
    return Roles(
        options.label,
        *named,
        impute=options.impute,
        text_model=options.text_model,
        checkpoint=options.checkpoint,
        groups=options.groups,
        has_graph=bool(options.edges or options.graph),
    )


def leave_blanks_as_read(model: Any, markers: Sequence[str] | None) -> None:
    """The named blanks are gone before a model sees y. If none was named, it looks for one."""
    if markers:
        model.set_params(unlabeled=None)
    elif not is_regressor(model):
        model.set_params(unlabeled=[])  # as "auto", but a -1 that is left is a class


@contextmanager
def embedding(options: Namespace) -> Iterator[None]:
    """Round the making of features outside a fit, which may take a sentence model long."""
    with using_threads(options.threads), reporting(not options.quiet):
        yield


def read_rows_for(
    model: Any, source: Source | None, options: Namespace, *, with_features: bool = True
) -> Dataset:
    """The table, with its features made as those of a saved model were."""
    described = dialect_of(options), roles_of(options), options.use, partial(note, options)
    reader, width = (inputs_of(model), model.n_features_in_) if with_features else (None, None)
    dataset = read_for_model(
        options.table, *described, source=source or Source(), reader=reader, width=width
    )
    if with_features:
        with embedding(options):
            dataset.X = new_rows_of(model, dataset.X)
    return dataset


def read_fitted_rows(model: Any, source: Source | None, options: Namespace) -> Dataset:
    """The table of a saved model's fit. If that fit used no features, only its ids are read."""
    return read_rows_for(
        model, source, options, with_features=result_of(model).placement.takes_features
    )
