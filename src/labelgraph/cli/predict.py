"""Label new rows with a saved model.

Columns are matched by name, so their order does not matter. Those that the fit did not use are
ignored. The command says how many rows are unlike the fitted ones, and stops if most are. The
model is not changed.

examples:
  labelgraph predict cells.lgz new.csv --output predictions.csv
  labelgraph predict events.lgz tomorrow/ --output labelled/ --scheduler tcp://head:8786
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labelgraph.cli import folder_options
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a file from --model or --distill"
    )
    shared.add_outputs(parser, of_a_fit=False)
    shared.add_table(parser, labelled=False)
    folder_options.add_arguments(parser, draws_a_sample=False)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    from sklearn.base import is_regressor

    from labelgraph._core.exceptions import InputError
    from labelgraph._estimator import result_of
    from labelgraph.automatic.small import SmallClassifier
    from labelgraph.cli import tables
    from labelgraph.cli.folders import FolderTable, is_folder
    from labelgraph.cli.outputs import Outputs
    from labelgraph.io.files import kind_of
    from labelgraph.io.model_files import load_fitted
    from labelgraph.io.results import counts_of, table_of

    outputs = Outputs(options)
    model, source, _ = load_fitted(options.model)
    tables.take_models_of(model, options)
    if (classes := None if is_regressor(model) else model.classes_) is None:
        outputs.refuse_those_for_classes()
    is_small = isinstance(model, SmallClassifier)
    if "accept" in options.given and is_small:
        raise InputError(
            "--accept needs the full model. A small model keeps no labels to test itself on, so it "
            "cannot say which rows to accept. Leave the option out, or give the file from --model."
        )
    is_matrix = kind_of(options.table) in (".npz", ".npy")
    if not (is_small or is_matrix or result_of(model).placement.takes_features):
        raise InputError(
            "This model was fitted on a given graph, so it needs the new rows' weights to the "
            "fitted rows, as a sparse .npz. To predict from features, fit without --graph."
        )
    model.set_params(**shared.running_settings(options), **shared.new_row_settings(options, model))
    folder = FolderTable(options, tables.roles_of(options)) if is_folder(options) else None
    if folder and outputs.is_in_parts:
        counts = folder.write_parts(model, source, outputs.sources, None)
    else:
        dataset = (
            folder.read_for_model(model, source, is_new=True)
            if folder
            else tables.read_rows_for(model, source, options)
        )
        outputs.check_rows(dataset, () if classes is None else classes)
        frame, distributions = table_of(model, dataset.X, options.accept), None
        if classes is not None and (options.probabilities or kind_of(options.output) == ".h5ad"):
            distributions = model.predict_proba(dataset.X)
        outputs.write_rows(dataset, frame, classes, distributions)
        counts = counts_of(frame)
    if not options.quiet:
        outputs.print_counts(counts, "new row")
