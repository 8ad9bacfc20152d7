"""AnnData objects: their features or neighbour graph in, the results to `obs`."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from labelgraph._core.docstrings import with_shared_entries
from labelgraph._core.exceptions import InputError
from labelgraph._core.frames import some_of
from labelgraph._core.parameters import check_choice, check_number
from labelgraph.automatic.classifier import GraphClassifier
from labelgraph.graph.precomputed import PRECOMPUTED
from labelgraph.tables.inputs import from_anndata

# The names under which scanpy and its relatives keep each kind of graph.
_DISTANCES = re.compile(r"(?i)distance|(^|[\W_])dists?($|[\W_])")
_WEIGHTS = re.compile("(?i)connectivit|weight|adjacen")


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


def write_h5ad(adata: Any, path: Path) -> None:
    """The file is put together in memory, because HDF5 crashes if a write to the disk fails."""
    import anndata
    import h5py

    adata.strings_to_categoricals()
    with (
        anndata.settings.override(allow_write_nullable_strings=True),
        h5py.File(image := io.BytesIO(), "w") as root,
    ):
        anndata.io.write_elem(root, "/", adata)
        if adata.raw is None:
            root.pop("raw", None)  # older versions of anndata cannot read a null
    path.write_bytes(image.getbuffer())


def _reading_of(use: str, graph: str | None, estimator: Any) -> str:
    """Whether an entry of `obsp` holds weights or distances."""
    is_distances, own = bool(_DISTANCES.search(use)), estimator.get_params().get("graph")
    if graph is not None:
        return graph
    if is_distances != bool(_WEIGHTS.search(use)):
        return PRECOMPUTED[is_distances]
    if isinstance(own, str):
        return own
    raise InputError(
        f"The name {use!r} does not say whether that entry of obsp holds weights or distances. Set "
        "graph='precomputed' for weights, or graph='precomputed_distances'."
    )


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
        Whether a graph in `obsp` holds weights or distances. It is needed unless the name says.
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
            raise InputError(
                f"There is no column {name!r} in obs. It has {some_of(list(adata.obs)) or 'none'}."
            )
    model = GraphClassifier() if estimator is None else clone(estimator)
    if use is not None and use in adata.obsp and use not in ("X", *adata.obsm, *adata.layers):
        X = adata.obsp[use]
        model.set_params(graph=_reading_of(use, graph, model))
    elif graph is not None:
        raise InputError(
            f"graph says how to read an entry of obsp, but use is {use!r}. Leave graph out."
        )
    else:
        X = from_anndata(adata, use)
    model.fit(X, adata.obs[label], **{} if groups is None else {"groups": adata.obs[groups]})
    results = model.results(accept=accept)
    add_results(adata, results, model.label_distributions_, model.classes_, key)
    return model
