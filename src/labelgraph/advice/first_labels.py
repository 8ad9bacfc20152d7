"""Which rows to label when there is no label yet."""

from typing import Any

import numpy as np
from sklearn.cluster import kmeans_plusplus

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.kmeans import lloyd_steps, nearest_centers
from labelgraph._core.parameters import check_count, seed_of
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import Table
from labelgraph._estimator import result_of
from labelgraph.graph import layout
from labelgraph.graph.builder import nearest
from labelgraph.graph.public import Graph
from labelgraph.graph.row_graph import NeighborGraph
from labelgraph.select.axes import sample_of
from labelgraph.select.kinds import NARROW, Columns
from labelgraph.select.metrics import plain_metric
from labelgraph.tables.fitting import learn_features
from labelgraph.tables.inputs import GivenTable

# A sample this large holds ten rows of a group that is a two-thousandth of the data.
_SAMPLE_ROWS = 20_000
# And it has at least so many rows for each that is picked.
_ROWS_PER_PICK = 10
# The steps over which rows are averaged, from the tuning sets of `benchmarks.panel`. With more than
# the given rows to a pick, each doubling takes one more.
_STEPS, _AT_ROWS_PER_PICK = 6, 50
# Picks × rows up to which k-means is started several times.
_CHEAP_PAIRS = 1_000_000
# By then k-means has settled, or nearly so.
_MOST_STEPS = 100


@with_shared_entries
def suggest_first_labels(
    X: Any,
    n: int,
    *,
    text_model: Any = None,
    image_model: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> np.ndarray:
    """Choose the rows to label first, when there is no label yet.

    They are typical rows that cover the data, small clusters included: the centres of k-means,
    after each row has been averaged with its neighbours. Label them and fit `GraphClassifier`,
    whose `suggest_labels` chooses the next ones.

    Parameters
    ----------
    X : frame, array-like or sparse matrix of shape (n_rows, n_features), or Graph
        The rows, as for `GraphClassifier.fit`, or a network.
    n : int
        How many rows to choose. About three for each class that you expect is a good start.
    {text_model}
    {image_model}
    {n_jobs}
    {random_state}

    Returns
    -------
    ndarray of shape (n,)
        The positions of distinct rows. Those that are typical of the most rows come first. For a
        frame, use them with `iloc`.

    Examples
    --------
    {example_iris}
    >>> sorted(set(truth[lg.suggest_first_labels(X, 6)].tolist()))
    [0, 1, 2]
    """
    check_count("n", n, 0)
    seed = seed_of(random_state)
    with using_threads(n_jobs):
        if isinstance(X, Graph):
            return _on_graph(result_of(X).graph, n, seed)
        given = GivenTable.of(X).with_models(text_model, image_model)
        return on_features(learn_features(given)[0], n, seed)


def _sample(n_rows: int, count: int, seed: int) -> np.ndarray:
    size = max(_SAMPLE_ROWS, _ROWS_PER_PICK * count)
    return np.sort(np.random.default_rng(seed).choice(n_rows, min(n_rows, size), replace=False))


def _n_steps(n_rows: int, count: int) -> int:
    return _STEPS + round(np.log2(max(1, n_rows / count / _AT_ROWS_PER_PICK)))


def _on_graph(graph: Any, count: int, seed: int) -> np.ndarray:
    if not 0 < count < graph.n:
        return np.arange(min(count, graph.n))
    rows = _sample(graph.n, count, seed)
    points = layout.by_walks(graph.walk, _n_steps(graph.n, count), seed)
    return rows[_centers(points[rows], count, seed)]


def on_features(table: Table, count: int, seed: int) -> np.ndarray:
    if not 0 < count < table.shape[0]:
        return np.arange(min(count, table.shape[0]))
    rows = _sample(table.shape[0], count, seed)
    sample, n_steps = table[rows], _n_steps(len(rows), count)
    tame = sample_of(sample)
    metric = plain_metric(Columns.of(tame, is_weighed=False).plain_view, tame)
    space = metric.space(sample)
    walk = NeighborGraph.of(sample, metric, space, nearest(space, NARROW, "auto", seed)).walk
    # The features tell how far apart the groups are, and the walks where each of them ends.
    features = layout.averaged(walk, layout.on_leading_axes(space.read(space.ids())), n_steps)
    points = np.hstack([layout.on_leading_axes(features), layout.by_walks(walk, n_steps, seed)])
    return rows[_centers(points, count, seed)]


def _centers(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The row nearest to the centre of each cluster, those of large clusters first."""
    rows, state = points.astype(np.float32), np.random.RandomState(seed)

    def clustered() -> tuple[np.ndarray, np.ndarray]:
        # Unlike random rows, k-means++ gives a small group that lies apart a centre.
        start = kmeans_plusplus(rows, count, random_state=state)[0]
        centers = lloyd_steps(rows, start, _MOST_STEPS)
        clusters = nearest_centers(rows, centers)
        return clusters, np.square(points - centers[clusters]).sum(axis=1)

    tries = [clustered() for _ in range(3 if count * len(points) <= _CHEAP_PAIRS else 1)]
    clusters, distances = min(tries, key=lambda one: one[1].sum())
    nearest_first = np.argsort(distances, kind="stable")
    _, firsts, sizes = np.unique(clusters[nearest_first], return_index=True, return_counts=True)
    picks = nearest_first[firsts[np.argsort(-sizes, kind="stable")]]
    # Equal rows can leave clusters empty. The least typical rows then fill the count.
    others = nearest_first[~np.isin(nearest_first, picks)][::-1]
    return np.concatenate([picks, others[: count - len(picks)]])
