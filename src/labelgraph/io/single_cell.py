"""AnnData objects: their features or neighbour graph in, the results to `obs`."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.parameters import check_choice, check_number
from labelgraph.auto.classifier import GraphClassifier
from labelgraph.graph.precomputed import PRECOMPUTED
from labelgraph.tables.inputs import features_of

# The names under which scanpy and its relatives keep each kind of graph.
_DISTANCES, _WEIGHTS = re.compile("dist", re.I), re.compile("connectivit|weight|adjacen", re.I)


def add_results(
    adata: Any, results: pd.DataFrame, distributions: np.ndarray | None, classes: Any, key: str
) -> None:
    """Put a model's columns in `obs`, and its distributions in `obsm`."""
    for name, column in results.items():
        values = column.to_numpy()
        is_class = name == "prediction" and distributions is not None
        adata.obs[f"{key}_{name}"] = pd.Categorical(values) if is_class else values
    if distributions is not None:
        # A frame would do, but h5ad files cannot hold a column such as "CD4/CD8".
        adata.obsm[f"{key}_probabilities"] = distributions.copy()
        adata.uns[f"{key}_classes"] = np.array(classes)


def _reading_of(use: str, graph: str | None, estimator: Any) -> str:
    """Whether an entry of `obsp` holds weights or distances."""
    if graph is not None:
        return graph
    if "distances" in use or (_WEIGHTS.search(use) and not _DISTANCES.search(use)):
        return PRECOMPUTED["distances" in use]
    own = getattr(estimator, "graph", None)
    if isinstance(own, str):
        return own
    is_distances = bool(_DISTANCES.search(use))
    warnings.warn(
        f"obsp[{use!r}] is read as {'distances' if is_distances else 'weights'}, by its name. To "
        "say which it holds, set graph='precomputed' for weights, or 'precomputed_distances'.",
        stacklevel=3,
    )
    return PRECOMPUTED[is_distances]


@with_shared_entries
def annotate(
    adata: Any,
    label: str,
    estimator: Any = None,
    *,
    use: str | None = None,
    key: str = "labelgraph",
    graph: str | None = None,
    groups: str | None = None,
    accept: float = 0.95,
) -> Any:
    """Fit on an AnnData object, write the results to it, and return the fitted model.

    The columns of `results()` go to `obs`, the class probabilities to
    `obsm["labelgraph_probabilities"]`, and their classes to `uns["labelgraph_classes"]`. The model
    predicts other AnnData objects from the same layer, and matches their genes by name.

    Parameters
    ----------
    adata : AnnData
        The cells.
    label : str
        The column of `obs` that holds the known labels.
    estimator : classifier, optional
        By default `GraphClassifier()`. A copy is fitted.
    use : str, optional
        "X" by default; or features in `obsm` or `layers`, such as "X_pca"; or a graph in `obsp`,
        such as "connectivities" or "distances".
    key : str, default="labelgraph"
        What the new entries' names begin with, as in `{key}_prediction`.
    graph : {"precomputed", "precomputed_distances"}, optional
        Whether a graph in `obsp` holds weights or distances. By default its name decides.
    groups : str, optional
        A column of `obs`, such as the donor, whose groups `GraphClassifier` holds out together.
    accept : float, default=0.95
        The accuracy that the accepted cells are to reach together.

    Returns
    -------
    classifier
        The fitted copy of `estimator`.

    Examples
    --------
    {example_iris}
    >>> from anndata import AnnData
    >>> cells = AnnData(X, obs={"type": y})
    >>> model = lg.annotate(cells, "type", lg.Harmonic())
    >>> list(cells.obs)
    ['type', 'labelgraph_prediction', 'labelgraph_confidence', 'labelgraph_reached']
    """
    check_choice("graph", graph, (None, *PRECOMPUTED))
    check_number("accept", accept, "(0, 1)")
    if adata.isbacked and adata.is_view:
        raise InputError(
            "A view of a backed AnnData object cannot take results. Pass view.to_memory()."
        )
    for name in (label, groups):
        if name is not None and name not in adata.obs:
            raise InputError(f"There is no column {name!r} in obs; found {list(adata.obs)[:8]}.")
    model = GraphClassifier() if estimator is None else clone(estimator)
    if use is not None and use in adata.obsp and use not in ("X", *adata.obsm, *adata.layers):
        X = adata.obsp[use]
        model.set_params(graph=_reading_of(use, graph, estimator))
    elif graph is not None:
        raise InputError(f"graph says how to read an entry of obsp, but use is {use!r}.")
    else:
        X = features_of(adata, use)
    model.fit(X, adata.obs[label], **{} if groups is None else {"groups": adata.obs[groups]})
    results = model.results(accept=accept)
    add_results(adata, results, model.label_distributions_, model.classes_, key)
    return model
