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
from labelgraph.io.files import MATRICES, WORKBOOKS, Dialect, kind_of
from labelgraph.io.roles import Roles
from labelgraph.tables.pretrained import MEDIA, model_name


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
        image_model=options.image_model,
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
    """Round the making of features outside a fit, which may take a pretrained model long."""
    with using_threads(options.threads), reporting(not options.quiet):
        yield


def take_models_of(model: Any, options: Namespace) -> None:
    """A saved model's pretrained models stand for the options that name them."""
    models = encoding.models if (encoding := inputs_of(model).encoding) else {}
    for kind in MEDIA:
        given, own = getattr(options, f"{kind}_model"), models.get(kind)
        if given and model_name(given, kind) != (own and own.name):
            raise InputError(f"An update cannot change --{kind}-model. Leave it out, or fit again.")
        setattr(options, f"{kind}_model", own and own.name)


def read_rows_for(
    model: Any, source: Source | None, options: Namespace, *, is_new: bool = True
) -> Dataset:
    """New rows, or the table of a saved model's fit, with features that are made as in the fit.

    If that fit used no features, only the ids of its table are read. If it embedded them, the
    cells are left as they are, since the model holds all but those of added rows.
    """
    described = dialect_of(options), roles_of(options), options.use, partial(note, options)
    has_features = is_new or result_of(model).placement.takes_features
    reader, width = (inputs_of(model), model.n_features_in_) if has_features else (None, None)
    dataset = read_for_model(
        options.table, *described, source=source or Source(), reader=reader, width=width
    )
    is_embedded = (options.text_model or options.image_model) and kind_of(
        options.table
    ) not in MATRICES
    if has_features and (is_new or not is_embedded):
        with embedding(options):
            dataset.X = new_rows_of(model, dataset.X)
    return dataset
