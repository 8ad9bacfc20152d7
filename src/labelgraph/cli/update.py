"""Add new labels and new rows to a saved model, and label the table's rows again.

This is much quicker than a new fit. TABLE must have all the rows of the model, and may have more.
If the fit had --id, the rows may be in any order; if not, new rows must come last. Of a folder
that is labelled in parts, only new rows with a label are added, and the others are predicted.

examples:
  labelgraph update mail.lgz mail.csv --labels second.xlsx --output out.csv --suggest third.xlsx
  labelgraph update mail.lgz mail.csv --output out.csv --suggest next.xlsx --guarantee 0.95
  labelgraph update cells.lgz cells.csv --label type --output out.csv
  labelgraph update mail.lgz mail-and-more.csv --output out.csv --distill small.lgz
  labelgraph update events.lgz events/ --labels second.xlsx --output labelled/
"""

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from labelgraph.cli import folder_options
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    about = "a model from `fit --model`; the updated model replaces it"
    parser.add_argument("model", type=Path, metavar="MODEL", help=about)
    shared.add_outputs(parser, of_a_fit=True)
    shared.add_table(parser, labelled=True)
    about = "the column of groups, as in the fit; it is needed only when rows are added"
    parser.add_argument("--groups", metavar="COLUMN", help=about)
    folder_options.add_arguments(parser, draws_a_sample=False)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    from labelgraph._core.locks import locked
    from labelgraph.cli.outputs import Outputs

    outputs = Outputs(options)
    taken = f"Another command is updating {options.model}. Wait for it to end, and run this again."
    with locked(options.model, taken):
        _update(options, outputs)


def _add_rows(options: Namespace, model: Any, source: Any, dataset: Any, places: Any) -> None:
    """The model's row i is to be the table's `places[i]`."""
    from labelgraph._core.exceptions import InputError
    from labelgraph._estimator import result_of
    from labelgraph.inference.added_rows import refuse_other_graphs

    refuse_other_graphs(fit := result_of(model))
    if fit.groups is not None and dataset.groups is None:
        raise InputError("The model has groups. Name their column with --groups, for the new rows.")
    new = places[len(model.reached_) :]
    rows = dataset.X.take(new)
    flagging = shared.new_row_settings(options, model)
    saved = {name: model.get_params()[name] for name in flagging}
    groups = None if dataset.groups is None else dataset.groups[places]
    model.set_params(**flagging).add_rows(rows, groups=groups).set_params(**saved)
    if source and source.rows is not None:
        source.rows = dataset.ids[list(source.rows)].iloc[places].reset_index(drop=True)
    shared.note(options, f"The table has {len(new):,} new rows, which are added.")


def _update(options: Namespace, outputs: Any) -> None:
    import numpy as np
    import pandas as pd
    from sklearn.base import is_regressor

    from labelgraph._core.atomic import version_of
    from labelgraph._core.exceptions import InputError
    from labelgraph.cli import tables
    from labelgraph.cli.findings import Findings
    from labelgraph.cli.label_sources import Labelling
    from labelgraph.cli.rows import Rows
    from labelgraph.inference.fit import fit_of
    from labelgraph.io.fitted_rows import find_fitted_rows, labels_of
    from labelgraph.io.model_files import load_with_rows, save_with_source

    model, source, rounds = load_with_rows(options.model)
    tables.take_models_of(model, options)
    outputs.check_method(model)
    outputs.check_guarantee(model)
    names, old = labels_of(model)
    if is_numeric := is_regressor(model):
        outputs.refuse_those_for_classes(len(names))
    if len(names) < 2:
        names = options.label_columns or ([source.label] if source and source.label else names)
    known = source.ids if source else [], [] if is_numeric else fit_of(model).described
    labelling = Labelling(options, names, is_numeric, rounds, *known)
    dataset = labelling.read_fitted_rows(model, source)
    with tables.embedding(options):
        order = find_fitted_rows(model, source, dataset)
    n_added, has_labels = len(order) - len(old), options.sheets or options.label or rounds.columns
    if not (has_labels or n_added or options.distill or options.suggest or outputs.is_in_parts):
        raise InputError(
            "There is nothing to update. Name the sheet of new labels with --labels, or their "
            "column with --label."
        )
    old = np.vstack([old, np.full((n_added, old.shape[1]), np.nan if is_numeric else None)])
    y = labelling.gather(dataset, old, order)
    outputs.check_rows(dataset, y, rounds)
    outputs.check_sheet(labelling.files, dataset)
    n_old, n_new = (int(pd.notna(np.asarray(labels)).sum()) for labels in (old, y))
    shared.note(options, f"The model had {n_old:,} labels, and now has {n_new:,}.")

    # The named blanks are gone, so -1 is a class. If none was named, the model looks for one.
    running: dict = shared.running_settings(options) | {"unlabeled": None if rounds.markers else []}
    own = {name: model.get_params()[name] for name in running}
    start = time.perf_counter()
    outputs.identify_fit(model, dataset, y, version_of(options.model))
    model.set_params(**running)
    if n_added:
        _add_rows(options, model, source, dataset, np.argsort(order))
    if not pd.DataFrame(np.asarray(y)).equals(pd.DataFrame(old)):
        model.update(y.to_numpy() if is_numeric else y)
    seconds = time.perf_counter() - start
    findings = Findings.of_a_round(model, options, rounds)
    rows = Rows(model, source, np.argsort(order), dataset, options.ignore)
    outputs.write_fit(findings, rows, seconds, rounds)
    # Whatever fails or is killed before now leaves the old model.
    with outputs.writing("model") as file:
        save_with_source(model.set_params(**own), file, source, rounds)
    # The next sheet may replace the one whose labels the model has only just saved.
    outputs.write_sheet(findings, rows)
    outputs.print_overview(findings, rows)
