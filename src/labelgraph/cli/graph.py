"""Build a graph once, to reuse with `labelgraph fit --graph`.

The graph joins each row to its nearest rows. Labels are needed only by a method that learns it.

examples:
  labelgraph graph cells.csv --label type --output graph.npz --set n_neighbors=15
  labelgraph graph cells.csv --label type --output graph.npz --method RobustHL
  labelgraph graph X.npy --output graph.npz --scheduler tcp://head:8786
  labelgraph graph X.npy --output graph.npz --scheduler tcp://head:8786 --set search=exact
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from labelgraph._core.exceptions import InputError
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    about = "the graph's weights, as a sparse .npz file that scipy reads"
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help=about)
    shared.add_force(parser.add_argument)
    shared.add_table(parser, labelled=True)
    others = "or one that learns the graph from the labels: RobustHL, LOOHL, MinEnt or BandwidthCV"
    shared.add_method(parser, "KNNGraph", others)
    about = "search for the neighbours on this Dask cluster; TABLE must be a .npy file"
    parser.add_argument("--scheduler", metavar="ADDRESS", help=about)
    shared.add_running(parser)


def _on_dask(options: Namespace, builder: Any) -> tuple[Any, float]:
    from labelgraph._core.progress import reporting
    from labelgraph.cluster.search import distances_and_recall
    from labelgraph.graph.knn import KNNGraph
    from labelgraph.graph.row_graph import MatrixGraph

    simple = type(builder) is KNNGraph and builder.kernel == "local" and builder.bandwidth is None
    if options.table.suffix != ".npy" or not simple or builder.n_neighbors is None:
        raise InputError(
            "--scheduler takes a .npy file and the method KNNGraph, and --set may then change only "
            "n_neighbors, metric and search. For anything else, leave out --scheduler."
        )
    with reporting(builder.verbose):
        distances, recall = distances_and_recall(
            options.table, builder.n_neighbors, options.scheduler, builder.metric, builder.search
        )
    return MatrixGraph.of(distances, "precomputed_distances").weights, recall


def run(options: Namespace) -> None:
    import pandas as pd

    from labelgraph.cli import tables
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.label_sources import Labelling
    from labelgraph.io.graphs import write_graph
    from labelgraph.io.settings import builder_from
    from labelgraph.learning.learner import Learner

    outputs = Destinations(options)
    builder = builder_from(shared.method_settings(options))
    if options.scheduler:
        (weights, recall), ids = _on_dask(options, builder), pd.DataFrame()
    else:
        learns = isinstance(builder, Learner)
        labelling = Labelling(options, options.label_columns)
        dataset, y = labelling.read_labelled_table() if learns else (labelling.read_table(), None)
        if learns:
            tables.leave_blanks_as_read(builder, options.unlabeled)
        builder.fit(dataset.X, y, checkpoint=options.checkpoint)
        weights, recall, ids = builder.weights_, builder.recall_, dataset.ids
    with outputs.writing("graph") as file:
        write_graph(weights, ids, file)
    if not options.quiet:
        print(
            f"The graph has {weights.shape[0]:,} rows and {weights.nnz // 2:,} edges. The search "
            f"found {recall:.1%} of the true neighbours."
        )
