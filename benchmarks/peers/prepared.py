"""Networks and cells, both raw and as their usual tools prepare them."""

from functools import lru_cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.preprocessing import normalize

import labelgraph as lg
from benchmarks import panel


@lru_cache(1)
def network(name: str) -> tuple[lg.Graph, sp.csr_array, np.ndarray, np.ndarray]:
    """The graph, the features, the classes, and SGC's features: Ŝ²X (Wu et al. 2019)."""
    X, y = panel.arrays(f"networks/{name}.npz")
    graph = lg.Graph.from_edges(np.load(panel.data_file(f"networks/{name}.npz"))["edges"], len(y))
    looped = graph.weights + sp.eye_array(len(y))
    root = sp.diags_array(looped.sum(axis=1) ** -0.5)
    step = (root @ looped @ root).astype("f4")
    return graph, X, y.astype(int), step @ (step @ normalize(X, "l1").toarray())


@lru_cache(1)
def single_cells(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts, their 50 principal axes after scanpy's usual steps, and the types."""
    import scanpy

    counts, types = panel.arrays(f"cells/{name}.npz")
    cells = scanpy.AnnData((sp.csr_matrix(counts) if sp.issparse(counts) else counts).copy())
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    if cells.n_vars > 2000:
        scanpy.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
    scanpy.pp.scale(cells, max_value=10)
    scanpy.pp.pca(cells, 50)
    y = pd.factorize(pd.Series(types).mask(types.astype(str) == "NA"), sort=True)[0]
    return counts, cells.obsm["X_pca"], y
