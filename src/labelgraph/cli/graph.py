"""Build a graph once, to reuse with `labelgraph fit --graph`.

examples:
  labelgraph graph cells.csv --label type --output graph.npz --set n_neighbors=15
  labelgraph graph cells.csv --label type --output graph.npz --method RobustHL
  labelgraph graph X.npy --output graph.npz --scheduler tcp://head:8786
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from labelgraph._core.exceptions import InputError
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    about = "the weights, as scipy's sparse .npz"
    parser.add_argument("--output", type=Path, required=True, metavar="FILE", help=about)
    shared.add_table(parser, labelled=True)
    shared.add_method(parser, "KNNGraph")
    about = "search a .npy file exactly, on this Dask cluster"
    parser.add_argument("--scheduler", metavar="ADDRESS", help=about)
    shared.add_running(parser)


def _on_dask(options: Namespace, builder: Any) -> Any:
    from labelgraph.cluster import kneighbors_graph
    from labelgraph.graph.knn import KNNGraph
    from labelgraph.graph.public import graph_holding
    from labelgraph.graph.row_graph import BuiltGraph, MatrixGraph

    simple = type(builder) is KNNGraph and builder.kernel == "local" and builder.bandwidth is None
    if options.table.suffix != ".npy" or not simple or builder.n_neighbors is None:
        raise InputError("--scheduler takes a .npy file, and KNNGraph's n_neighbors and metric.")
    search = {"client": options.scheduler, "metric": builder.metric}
    distances = kneighbors_graph(options.table, builder.n_neighbors, **search)
    return graph_holding(BuiltGraph(MatrixGraph.of(distances, "precomputed_distances")))


def run(options: Namespace) -> None:
    import scipy.sparse as sp

    from labelgraph._core.atomic import replacing
    from labelgraph.cli.tables import read_labelled
    from labelgraph.io.results import check_writable
    from labelgraph.io.settings import builder_from

    check_writable([options.output], (options.table, *options.sheets, options.checkpoint))
    builder = builder_from(shared.method_settings(options))
    if options.scheduler:
        graph = _on_dask(options, builder)
    else:
        learns = hasattr(builder, "unlabeled")
        dataset, y = read_labelled(options, required=learns)
        if learns:
            builder.set_params(unlabeled=None)
        graph = builder.fit(dataset.features, y, checkpoint=options.checkpoint)
    with replacing(options.output) as partial, partial.open("wb") as file:
        sp.save_npz(file, graph.weights_, compressed=False)
    if not options.quiet:
        n_rows, recall = graph.weights_.shape[0], getattr(graph, "recall_", 1.0)
        print(f"{n_rows:,} rows, {graph.weights_.nnz // 2:,} edges, recall {recall:.3f}")
