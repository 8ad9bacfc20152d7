"""An objective as a function of the metric: from features to edges, and the derivative back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import by_index_of, column_names, in_order_of_names
from labelgraph._core.parameters import check_number, positive_vector
from labelgraph._core.threads import using_threads
from labelgraph._core.validation import as_csr, check_features
from labelgraph.graph.edges import Edges
from labelgraph.graph.space import Space
from labelgraph.graph.weights import Kernel
from labelgraph.labels.classes import Labels, read_labels
from labelgraph.learning.objectives import Evaluation, Memory, Robust
from labelgraph.linalg.system import Solver
from labelgraph.linalg.walk import Walk

Objective = Callable[[Walk, Labels, Solver, Memory | None], Evaluation]


def evaluate(
    objective: Objective,
    space: Space,
    edges: Edges,
    labels: Labels,
    kind: str,
    sharpness: float,
    solver: Solver,
    memory: Memory | None = None,
) -> tuple[float, np.ndarray, float]:
    """The value, and its derivatives in each u_d = log(1/σ_d²) and in log(sharpness)."""
    squared = edges.squared_lengths(space)
    kernel = Kernel.on(edges, squared, kind, sharpness)
    logs = kernel.log_weights(edges, squared)
    value, by_entry = objective(edges.walk(logs), labels, solver, memory)
    by_log = edges.fold(by_entry)
    by_feature = edges.feature_sums(space, kernel.pull_back(edges, squared, by_log))
    return value, by_feature, float(by_log @ logs)


@with_shared_entries
def robust_objective(
    X: Any,
    y: Any,
    bandwidths: Any,
    edges: Any,
    *,
    gamma: float = 0.9,
    epsilon: float = 1e-3,
    unlabeled: Any = "auto",
    tol: float = 1e-8,
    n_jobs: int | None = None,
) -> tuple[float, np.ndarray]:
    """Compute the objective of `RobustHL` as its paper prints it, and its gradient.

    That is Eq. 6, γ Σ_t ½‖f_t - Y_t‖² + (1-γ) Σ_i entropy(F̄_i), on the Gaussian kernel. With more
    than 256 labels and 10 million rows × labels, the held-out scores f_t are estimated, by solving
    for batches of distant labels at once.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_features)
        The rows.
    y : array-like of shape (n_rows,)
        Their labels, with a marker on each unlabelled row.
    bandwidths : float or array-like of shape (n_features,)
        The widths σ of the kernel.
    edges : sparse matrix of shape (n_rows, n_rows)
        The graph, such as `KNNGraph().fit(X).weights_`. Each stored entry off the diagonal joins
        two rows, in both directions. Its value is ignored.
    gamma : float, default=0.9
        The weight γ of the leave-one-out loss.
    {learning_epsilon}
    {unlabeled}
    tol : float, default=1e-8
        The relative residual of each solve.
    n_jobs : int, optional
        The number of threads. By default, every core that the process may use.

    Returns
    -------
    value : float
        The objective.
    gradient : ndarray of shape (n_features,)
        Its derivative in each bandwidth.

    References
    ----------
    {muandet}

    Examples
    --------
    {example_iris}
    >>> value, gradient = lg.robust_objective(X, y, 1.0, lg.KNNGraph().fit(X).weights_)
    >>> gradient.shape
    (4,)
    """
    check_number("gamma", gamma, "[0, 1]")
    check_number("epsilon", epsilon, "[0, 1)")
    solver = Solver(tol=tol)
    with using_threads(n_jobs):
        table = check_features(X)
        n, m = table.shape
        labels = read_labels(by_index_of(X, y), n, unlabeled)
        widths = positive_vector(
            "bandwidths", in_order_of_names(bandwidths, column_names(X), "bandwidths"), m, "feature"
        )
        pattern = (as_csr(edges) if sp.issparse(edges) else sp.csr_array(np.asarray(edges))).tocoo()
        if pattern.shape != (n, n):
            raise InputError(
                f"edges has the shape {pattern.shape}, but X has {n} rows, so it must be {(n, n)}. "
                "Pass a graph of these rows, such as KNNGraph().fit(X).weights_."
            )
        graph, _ = Edges.of_pairs(n, pattern.row, pattern.col, np.zeros(pattern.nnz))
        graph, order = graph.in_local_order()
        objective = Robust(gamma, 1 - gamma, "squared", epsilon)
        space, labels = Space.of(table).subset(order).rescaled(1 / widths), labels.take(order)
        value, by_feature, _ = evaluate(objective, space, graph, labels, "gaussian", 1.0, solver)
    return value, by_feature * (-2 / widths)
