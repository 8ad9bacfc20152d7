"""Label new rows with a saved model. Columns are matched by name.

examples:
  labelgraph predict cells.lgz new.csv --output predictions.csv
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="from `labelgraph fit --model`")
    shared.add_outputs(parser, of_a_fit=False)
    shared.add_table(parser, labelled=False)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    from labelgraph._core.exceptions import InputError
    from labelgraph._estimator import result_of
    from labelgraph.cli import outputs, regression, tables
    from labelgraph.io.files import kind_of
    from labelgraph.io.models import load_fitted

    outputs.check_outputs(options, [], [options.model])
    model, source = load_fitted(options.model, or_regressor=True)
    if not result_of(model).placement.takes_features and kind_of(options.table) not in (
        ".npz",
        ".npy",
    ):
        raise InputError(
            "This model was fitted on a given graph, so it needs the new rows' weights to the "
            "fitted rows, as a sparse .npz. To predict from features, fit without --graph."
        )
    dataset = tables.read_rows_for(model, source, options)
    outputs.check_texts(options, dataset, getattr(model, "classes_", ()))
    model.set_params(**shared.running_settings(options))
    if not hasattr(model, "classes_"):
        regression.check_options(options)
        regression.write_predictions(options, model, dataset, model.predict(dataset.X))
        return
    frame, distributions = model.results(dataset.X, accept=options.accept), None
    if options.probabilities or kind_of(options.output) == ".h5ad":
        distributions = model.predict_proba(dataset.X)
    if "far_from_labels" in frame:
        frame.insert(3, "far_from_labels", frame.pop("far_from_labels"))
    outputs.write_rows(options, dataset, frame, model.classes_, distributions)
