"""Label every row of a table.

examples:
  labelgraph fit cells.csv --label type --output predictions.csv --report report.html
  labelgraph fit X.npy --labels y.txt --output out.parquet --checkpoint work --threads 16
  labelgraph fit cells.csv --label type --output out.csv --method Spreading --set graph=RobustHL
"""

import json
import time
from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import chain
from pathlib import Path

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--output", type=Path, required=True, metavar="FILE", help=".csv, .tsv, .parquet or .xlsx")
    add("--probabilities", action="store_true", help="add a column for each class")
    add("--model", type=Path, metavar="FILE", help="save the model, for `labelgraph predict`")
    add("--summary", type=Path, metavar="FILE", help="write a JSON summary")
    add("--report", type=Path, metavar="FILE", help="write a self-contained HTML report")
    shared.add_table(parser, labelled=True)
    shared.add_method(parser, "GraphClassifier")
    parser.add_argument("--graph", type=Path, metavar="FILE", help="reuse a `labelgraph graph`")
    shared.add_running(parser)


def run(options: Namespace) -> None:
    import scipy.sparse as sp

    from labelgraph._core.atomic import replacing
    from labelgraph._core.validation import count_rows
    from labelgraph.cli.summary import Findings
    from labelgraph.inference.fit import fit_of
    from labelgraph.io import results
    from labelgraph.io.datasets import reading
    from labelgraph.io.models import save_with_schema
    from labelgraph.io.settings import classifier_from

    outputs = options.output, options.model, options.summary, options.report
    results.check_writable(
        outputs, (options.table, options.labels, options.graph, options.checkpoint)
    )
    results.check_table_format(options.output)
    if options.report:
        from labelgraph.cli.report import render
    given = {"graph": "precomputed"} if options.graph else {}
    model = classifier_from(shared.method_settings(options) | given | {"unlabeled": None})
    dataset, y = shared.read_labelled(options)
    X, n_rows = dataset.X, count_rows(dataset.X)
    results.check_table_format(options.output, n_rows, chain(y, dataset.ids.to_numpy().flat))
    if options.graph:
        with reading(options.graph):
            X = sp.load_npz(options.graph)
        if X.shape[0] != n_rows:
            raise ValueError(f"{options.graph} has {X.shape[0]} rows, but the table has {n_rows}.")

    start = time.perf_counter()
    model.fit(X, y, checkpoint=options.checkpoint)
    seconds = time.perf_counter() - start
    frame = results.result_frame(
        model.classes_, model.label_distributions_, model.reached_, options.probabilities
    )
    frame.insert(3, "labeled", ~fit_of(model).labels.unlabeled)
    if hasattr(model, "far_from_labels_"):
        frame.insert(4, "far_from_labels", model.far_from_labels_)
    tell = partial(shared.note, options)
    results.write_table(results.with_ids(dataset.ids, frame), options.output, tell)
    if options.model:
        save_with_schema(model, None if options.graph else dataset.schema, options.model)
    if options.summary or options.report:
        findings = Findings(model, dataset.ids, options.table.name, seconds, options.notes)
        if options.summary:
            with replacing(options.summary) as partial_file:
                partial_file.write_text(json.dumps(findings.summary(), indent=2, allow_nan=False))
        if options.report:
            with replacing(options.report) as partial_file:
                partial_file.write_text(render(findings), encoding="utf-8")
    if not options.quiet and hasattr(model, "summary"):
        print(model.summary())
