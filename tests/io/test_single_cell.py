import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.neighbors import kneighbors_graph

import labelgraph as lg
from tests.samples import blobs, weights

X, Y, TRUTH = blobs(150, spread=5)
NAMES = np.array(["B", "NK", "T", None], dtype=object)


@pytest.mark.parametrize("use", [None, "X_pca", "counts", "connectivities", "distances"])
def test_results_go_to_obs(use, tmp_path):
    obs = pd.DataFrame({"type": pd.Categorical(NAMES[Y])}, index=[f"cell{i}" for i in range(150)])
    cells = anndata.AnnData(
        sp.csr_matrix(X), obs, obsm={"X_pca": X[:, :3]}, layers={"counts": X + 9}
    )
    cells.obsp.update(connectivities=weights(X), distances=kneighbors_graph(X, 8, mode="distance"))
    model = lg.annotate(cells, "type", use=use)
    assert_array_equal(cells.obs["labelgraph_prediction"], model.transduction_)
    assert np.mean(model.transduction_ == NAMES[TRUTH]) > 0.95
    assert cells.obs["labelgraph_reached"].all()
    cells.write_h5ad(tmp_path / "cells.h5ad")
    with pytest.raises(ValueError, match="use must be one of"):
        lg.annotate(cells, "type", use="X_umap")
