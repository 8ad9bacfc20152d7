"""Build a graph once, to reuse with `labelgraph fit --graph`.

examples:
  labelgraph graph cells.csv --label type --output graph.npz --set n_neighbors=15
  labelgraph graph cells.csv --label type --output graph.npz --method RobustHL
  labelgraph graph X.npy --output graph.npz --scheduler tcp://head:8786
  labelgraph graph X.npy --output graph.npz --scheduler tcp://head:8786 --set search=auto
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
    about = "search a .npy file on this Dask cluster; exactly, unless --set search=auto"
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
            "--scheduler takes a .npy file, and KNNGraph's n_neighbors, metric and search."
        )
    # The builder's own default is "auto", but on Dask that must be asked for.
    search = dict(options.set).get("search", "exact")
    with reporting(builder.verbose):
        distances, recall = distances_and_recall(
            options.table, builder.n_neighbors, options.scheduler, builder.metric, search
        )
    return MatrixGraph.of(distances, "precomputed_distances").weights, recall


def run(options: Namespace) -> None:
    import scipy.sparse as sp

    from labelgraph._core.atomic import replacing
    from labelgraph.cli.tables import read_labelled
    from labelgraph.io.results import check_writable
    from labelgraph.io.settings import builder_from

    check_writable([options.output], (options.table, *options.sheets, options.checkpoint))
    builder = builder_from(shared.method_settings(options))
    if options.scheduler:
        weights, recall = _on_dask(options, builder)
    else:
        learns = hasattr(builder, "unlabeled")
        dataset, y = read_labelled(options, required=learns)
        if learns:
            builder.set_params(unlabeled=None)
        builder.fit(dataset.features, y, checkpoint=options.checkpoint)
        weights, recall = builder.weights_, builder.recall_
    with replacing(options.output) as partial, partial.open("wb") as file:
        sp.save_npz(file, weights, compressed=False)
    if not options.quiet:
        print(f"{weights.shape[0]:,} rows, {weights.nnz // 2:,} edges, recall {recall:.3f}")
