"""AnnData objects: their features or neighbour graph in, the results to `obs`."""

from typing import Any

import pandas as pd
from sklearn.base import clone

from labelgraph._core.docstrings import with_shared_entries
from labelgraph.auto.classifier import GraphClassifier
from labelgraph.io.results import result_frame


def anndata_matrix(adata: Any, use: str | None) -> tuple[Any, str | None]:
    """The matrix that `use` names, and the `graph=` that it is, if it is one."""
    if use in (None, "X"):
        if adata.X is None:
            raise ValueError("The AnnData object has no X; name an entry of obsm, layers or obsp.")
        return adata.X.to_memory() if hasattr(adata.X, "to_memory") else adata.X[:], None
    for group in (adata.obsm, adata.layers):
        if use in group:
            return group[use], None
    if use in adata.obsp:
        return adata.obsp[use], "precomputed_distances" if "distances" in str(
            use
        ) else "precomputed"
    names = ["X", *adata.obsm, *adata.layers, *adata.obsp]
    raise ValueError(f"use must be one of {names}; got {use!r}.")


@with_shared_entries
def annotate(
    adata: Any,
    label: str,
    estimator: Any = None,
    *,
    use: str | None = None,
    key: str = "labelgraph",
) -> Any:
    """Fit on an AnnData object, write the results to its `obs`, and return the fitted model.

    Parameters
    ----------
    adata : AnnData
        The cells. Only its `obs` is changed.
    label : str
        The column of `obs` that holds the known labels.
    estimator : classifier, optional
        By default `GraphClassifier()`. A copy is fitted.
    use : str, optional
        "X" by default; or features in `obsm` or `layers`, such as "X_pca"; or a graph in `obsp`:
        distances if its name says "distances", else weights, such as "connectivities".
    key : str, default="labelgraph"
        The new columns are `{key}_prediction`, `{key}_confidence` and `{key}_reached`.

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
    if label not in adata.obs:
        raise ValueError(f"There is no column {label!r} in obs; found {list(adata.obs)[:8]}.")
    matrix, graph = anndata_matrix(adata, use)
    model = GraphClassifier() if estimator is None else clone(estimator)
    if graph is not None:
        model.set_params(graph=graph)
    model.fit(matrix, adata.obs[label])
    results = result_frame(model.classes_, model.label_distributions_, model.reached_)
    for name, column in results.items():
        values = column.to_numpy()
        adata.obs[f"{key}_{name}"] = pd.Categorical(values) if name == "prediction" else values
    return model
