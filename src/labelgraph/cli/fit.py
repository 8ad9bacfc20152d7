"""Label every row of a table, from the few rows that have a label.

Give the labels as a column of the table (--label) or as files of their own (--labels). Every other
column is a feature, unless you name it in --id, --ignore or --groups.

examples:
  labelgraph fit cells.csv --label type --output predictions.csv --report report.html
  labelgraph fit mail.csv --id id --text body --labels first.xlsx --output out.csv \\
      --model mail.lgz --suggest second.xlsx
  labelgraph fit mail.csv --id id --descriptions classes.csv --output out.csv \\
      --text-model sentence-transformers/all-MiniLM-L6-v2
  labelgraph fit photos/ --image-model facebook/dinov2-small --output out.csv
  labelgraph fit papers.csv --id doi --label topic --edges citations.csv --output out.csv
  labelgraph fit houses.csv --label price --method GraphRegressor --output out.csv
  labelgraph fit X.npy --labels y.txt --output out.parquet --checkpoint work --threads 16
  labelgraph fit cells.csv --label type --output out.csv --method Spreading --set graph=RobustHL
  labelgraph fit events/ --id id --label kind --output labelled/ --scheduler tcp://head:8786
"""

import time
from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from labelgraph.cli import folder_options
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    add = shared.add_outputs(parser, of_a_fit=True)
    add("--model", type=Path, metavar="FILE", help="save the model for later commands")
    shared.add_table(parser, labelled=True)
    about = "a table that describes the classes, in the columns `label` and `text`; needs no labels"
    parser.add_argument("--descriptions", type=Path, metavar="FILE", help=about)
    others = (
        "GraphRegressor for numbers, or a single method: Harmonic, Spreading, Poisson, Matern, "
        "PGP, MeasurePropagation or AnchorGraph"
    )
    shared.add_method(parser, "GraphClassifier", others)
    add = parser.add_argument_group("structure").add_argument
    about = (
        "links between the rows: a file of source, target and perhaps weight, naming rows by --id"
    )
    add("--edges", type=Path, metavar="FILE", help=about)
    about = "use this graph from `labelgraph graph`, in place of the table's features"
    add("--graph", type=Path, metavar="FILE", help=about)
    about = "the column of each row's patient, author or site; the estimate is then for new groups"
    add("--groups", metavar="COLUMN", help=about)
    folder_options.add_arguments(parser, draws_a_sample=True)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    import numpy as np

    from labelgraph._core.exceptions import InputError
    from labelgraph.automatic.classifier import GraphClassifier
    from labelgraph.automatic.regressor import GraphRegressor
    from labelgraph.cli import tables
    from labelgraph.cli.findings import Findings
    from labelgraph.cli.label_sources import Labelling
    from labelgraph.cli.outputs import Outputs
    from labelgraph.cli.rows import Rows
    from labelgraph.io.description_files import read_descriptions
    from labelgraph.io.edge_files import read_edges
    from labelgraph.io.graphs import read_graph
    from labelgraph.io.model_files import save_with_source
    from labelgraph.io.settings import classifier_from
    from labelgraph.tables.groups import NoFeaturesError

    outputs = Outputs(options)
    settings, tell = shared.method_settings(options), partial(shared.note, options)
    if options.edges and (options.graph or any(name.startswith("graph") for name in settings)):
        raise InputError("--edges gives the graph, so it cannot go with --graph or --set graph.")
    if outputs.is_in_parts and (
        options.edges or options.graph or "precomputed" in str(settings.get("graph"))
    ):
        raise InputError(
            "A folder is fitted on a sample of its rows, and a given graph cannot be sampled. "
            "Leave the graph out, or give --output a file, so that the folder is read whole."
        )
    given = {"graph": "precomputed"} if options.graph or options.edges else {}
    model = classifier_from(settings | given, (GraphRegressor,))
    if is_numeric := isinstance(model, GraphRegressor):
        outputs.refuse_those_for_classes(len(options.label_columns))
    tables.leave_blanks_as_read(model, options.unlabeled)
    if options.groups and not isinstance(model, GraphClassifier | GraphRegressor):
        raise InputError(
            "--groups is for GraphClassifier and GraphRegressor. Leave it out, or change --method."
        )
    outputs.check_method(model)
    outputs.check_guarantee(model)
    if "text_model" in model.get_params():
        model.set_params(text_model=options.text_model, image_model=options.image_model)
    more: dict[str, Any] = {}
    if options.descriptions:
        if options.graph or not isinstance(model, GraphClassifier):
            raise InputError(
                "--descriptions needs GraphClassifier and the table's own text. Leave out --method "
                "and --graph."
            )
        dialect = tables.side_dialect(options)
        more["descriptions"] = read_descriptions(options.descriptions, dialect, tell)
    described = [*more.get("descriptions", ())]
    labelling = Labelling(options, options.label_columns, is_numeric, described=described)
    dataset, y = labelling.read_labelled_table()
    outputs.check_rows(dataset, chain(described, y), labelling.rounds)

    X, source = dataset.X, dataset.source
    if options.graph:
        if X is not None:
            tell(f"Only the graph in {options.graph} is used, and not the table's features.")
        X = read_graph(options.graph, dataset)
    elif options.edges:
        if dataset.cells.shape[1] and not source.ids:
            raise InputError("--edges names the rows by their ids; name their column with --id.")
        rows = dataset.ids, dataset.n_rows
        model.set_params(graph=read_edges(options.edges, tables.side_dialect(options), *rows, tell))
        if X is not None and not isinstance(model, GraphClassifier | GraphRegressor):
            tell(
                f"{options.method} uses only the edges. To use the features too, leave out "
                "--method."
            )
    if dataset.groups is not None:
        more["groups"] = np.where(dataset.groups == "", np.array(None), dataset.groups)

    start = time.perf_counter()
    columns = [options.categorical, options.numeric, options.text, options.text_model]
    columns += [options.image_model] if options.image_model else []
    marks = [options.date_order, options.decimal, options.thousands]
    outputs.identify_fit(model, dataset, y, more, columns, marks)
    try:
        if kept := outputs.kept_fit():
            model = kept.set_params(**shared.running_settings(options))
        else:
            model.fit(X, y, checkpoint=options.checkpoint, **more)
    except NoFeaturesError:
        if not options.edges:
            raise
        # The other columns only name the rows, and the edges make up for that.
        model.fit(None, y, checkpoint=options.checkpoint, **more)
    seconds = time.perf_counter() - start
    findings = Findings.of_a_round(model, options, labelling.rounds)
    # The model goes first, so that no output that fails can lose the fit.
    if options.model:
        with outputs.writing("model") as file:
            save_with_source(model, file, source, labelling.rounds)
    shown = Rows(model, source, np.arange(dataset.n_rows), dataset)
    outputs.write_fit(findings, shown, seconds, labelling.rounds)
    outputs.write_sheet(findings, shown)
    outputs.print_overview(findings, shown)
