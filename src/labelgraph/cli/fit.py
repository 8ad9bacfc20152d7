"""Label every row of a table.

examples:
  labelgraph fit cells.csv --label type --output predictions.csv --report report.html
  labelgraph fit mail.csv --id id --text body --labels first.xlsx --output out.csv \\
      --model mail.lgz --suggest second.xlsx
  labelgraph fit papers.csv --id doi --label topic --edges citations.csv --output out.csv
  labelgraph fit houses.csv --label price --method GraphRegressor --output out.csv
  labelgraph fit X.npy --labels y.txt --output out.parquet --checkpoint work --threads 16
  labelgraph fit cells.csv --label type --output out.csv --method Spreading --set graph=RobustHL
"""

import time
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    add = shared.add_outputs(parser, of_a_fit=True)
    add("--model", type=Path, metavar="FILE", help="save the model, for `predict` and `update`")
    shared.add_table(parser, labelled=True)
    shared.add_method(parser, "GraphClassifier")
    add = parser.add_argument_group("structure").add_argument
    add("--edges", type=Path, metavar="FILE", help="a list of edges between the rows, by --id")
    add("--graph", type=Path, metavar="FILE", help="reuse a `labelgraph graph`")
    add("--groups", metavar="COLUMN", help="hold out each group's rows together, as of a patient")
    shared.add_running(parser)


def _read_weights(options: Namespace, n_rows: int) -> Any:
    from labelgraph._core.exceptions import InputError
    from labelgraph.io.datasets import read_sparse, reading

    with reading(options.graph):
        try:
            weights = read_sparse(options.graph)
        except InputError as error:
            raise InputError(f"{error} For a list of edges, use --edges, not --graph.") from None
    if weights.shape[0] != n_rows:
        raise InputError(
            f"{options.graph} has {weights.shape[0]} rows, but the table has {n_rows}."
        )
    return weights


def run(options: Namespace) -> None:
    import numpy as np

    from labelgraph._core.exceptions import InputError
    from labelgraph.auto.classifier import GraphClassifier
    from labelgraph.cli import outputs, regression, tables
    from labelgraph.io.edges import read_edges
    from labelgraph.io.models import save_with_source
    from labelgraph.io.settings import classifier_from
    from labelgraph.regression.regressor import GraphRegressor

    inputs = *options.sheets, options.graph, options.edges, options.checkpoint
    outputs.check_outputs(options, [options.model], inputs)
    settings, tell = shared.method_settings(options), partial(shared.note, options)
    if options.edges and (options.graph or any(name.startswith("graph") for name in settings)):
        raise InputError("--edges gives the graph, so it cannot go with --graph or --set graph.")
    given = {"graph": "precomputed"} if options.graph or options.edges else {}
    if is_numeric := regression.is_named_by(settings["method"]):
        regression.check_options(options)
    blanks = {} if is_numeric else {"unlabeled": None}
    model = classifier_from(settings | given | blanks, (GraphRegressor,))
    if options.groups and not isinstance(model, GraphClassifier):
        raise InputError("--groups is for GraphClassifier, which holds labels out.")
    dataset, y = regression.read_targets(options) if is_numeric else tables.read_labelled(options)
    outputs.check_texts(options, dataset, y)

    X, source, grouped = dataset.X, dataset.source, {}
    if options.graph:
        if X is not None:
            tell(f"Only the graph in {options.graph} is used, and not the table's features.")
        X, source.encoding = _read_weights(options, dataset.n_rows), None
    elif options.edges:
        if dataset.cells.shape[1] and not dataset.ids.shape[1]:
            raise InputError("--edges names the rows by their ids; give that column to --id.")
        rows = dataset.ids, dataset.n_rows
        model.set_params(graph=read_edges(options.edges, tables.side_dialect(options), *rows, tell))
        if X is not None and not isinstance(model, GraphClassifier | GraphRegressor):
            tell(f"{options.method} spreads the labels over the edges alone, not the features.")
    if dataset.groups is not None:
        grouped["groups"] = np.where(dataset.groups == "", np.array(None), dataset.groups)

    start = time.perf_counter()
    model.fit(X, y, checkpoint=options.checkpoint, **grouped)
    write = regression.write_fit if is_numeric else outputs.write_fit
    write(options, model, dataset, time.perf_counter() - start)
    if options.model:
        save_with_source(model, source, options.model)
    if not options.quiet and hasattr(model, "summary"):
        print(model.summary())
