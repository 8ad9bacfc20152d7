"""Label new rows with a saved model. Columns are matched by name.

examples:
  labelgraph predict cells.lgz new.csv --output predictions.csv
"""

from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import chain
from pathlib import Path

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="from `labelgraph fit --model`")
    add = parser.add_argument_group("output").add_argument
    add("--output", type=Path, required=True, metavar="FILE", help=".csv, .tsv, .parquet or .xlsx")
    add("--probabilities", action="store_true", help="add a column for each class")
    shared.add_table(parser, labelled=False)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    import pandas as pd

    from labelgraph._core.progress import reporting
    from labelgraph._core.threads import using_threads
    from labelgraph.inference.fit import fit_of
    from labelgraph.io import results
    from labelgraph.io.columns import Schema
    from labelgraph.io.datasets import read_for_predict
    from labelgraph.io.models import load_with_schema

    results.check_writable([options.output], (options.table, options.model))
    results.check_table_format(options.output)
    model, schema = load_with_schema(options.model)
    if not hasattr(model, "classes_"):
        raise ValueError(f"{options.model} holds no fitted classifier.")
    fit = fit_of(model)
    if not fit.placement.takes_features and options.table.suffix not in (".npz", ".npy"):
        raise ValueError(
            "This model was fitted on a given graph, so it needs the new rows' weights to the "
            "fitted rows, as a sparse .npz. To predict from features, fit without --graph."
        )
    if schema is None and hasattr(model, "feature_names_in_"):
        schema = Schema(list(model.feature_names_in_))
    tell = partial(shared.note, options)
    described = *shared.describe_table(options), options.use, tell
    dataset = read_for_predict(options.table, *described, schema, model.n_features_in_)
    texts = chain(model.classes_, dataset.ids.to_numpy().flat)
    results.check_table_format(options.output, dataset.X.shape[0], texts)

    # The columns have been matched already.
    X = dataset.X.to_numpy() if isinstance(dataset.X, pd.DataFrame) else dataset.X
    with using_threads(options.threads), reporting(not options.quiet):
        distributions, reached = fit.predict_rows(fit.placement.check(X))
    frame = results.result_frame(model.classes_, distributions, reached, options.probabilities)
    results.write_table(results.with_ids(dataset.ids, frame), options.output, tell)
