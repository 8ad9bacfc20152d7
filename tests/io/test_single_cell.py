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


def small_cells():
    obs = pd.DataFrame({"type": pd.Categorical(NAMES[Y])}, index=[f"cell{i}" for i in range(150)])
    return anndata.AnnData(X, obs)


def test_the_results_and_the_probabilities_are_the_models():
    cells = small_cells()
    model = lg.annotate(cells, "type", lg.GraphClassifier(effort="low"), key="k", accept=0.8)
    for name, column in model.results(accept=0.8).items():
        assert_array_equal(cells.obs[f"k_{name}"], column)
    assert_array_equal(cells.obsm["k_probabilities"], model.label_distributions_)
    assert cells.uns["k_classes"].tolist() == ["B", "NK", "T"]


@pytest.mark.parametrize("name", ["Distances", "knn_dist", "knn"])
def test_a_graph_under_an_unusual_name_says_how_it_is_read(name):
    cells, graph = small_cells(), "precomputed_distances"
    cells.obsp[name] = kneighbors_graph(X, 8, mode="distance")
    with pytest.warns(UserWarning, match=f"read as {'weights' if name == 'knn' else 'distances'}"):
        model = lg.annotate(cells, "type", lg.Harmonic(), use=name)
    assert model.graph == ("precomputed" if name == "knn" else graph)
    assert lg.annotate(cells, "type", lg.Harmonic(), use=name, graph=graph).graph == graph


def test_a_backed_object_works_and_its_view_is_refused_at_once(tmp_path):
    small_cells().write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match="to_memory"):
        lg.annotate(cells[:100], "type")
    lg.annotate(cells, "type", lg.Harmonic())
    assert np.mean(cells.obs["labelgraph_prediction"] == NAMES[TRUTH]) > 0.95
