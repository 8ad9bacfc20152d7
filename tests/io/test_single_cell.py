import resource

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.neighbors import kneighbors_graph

import labelgraph as lg
from labelgraph.io.single_cell import write_h5ad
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


@pytest.mark.parametrize("name", ["Distances", "knn_dist", "knn", "district", "distance_weights"])
def test_a_graph_whose_name_does_not_say_its_kind_is_refused(name):
    cells, graph = small_cells(), "precomputed_distances"
    cells.obsp[name] = kneighbors_graph(X, 8, mode="distance")
    if name in ("Distances", "knn_dist"):
        assert lg.annotate(cells, "type", lg.Harmonic(), use=name).graph == graph
    else:
        with pytest.raises(ValueError, match="weights or distances"):
            lg.annotate(cells, "type", lg.Harmonic(), use=name)
    assert lg.annotate(cells, "type", lg.Harmonic(), use=name, graph=graph).graph == graph


def test_a_backed_object_works_and_its_view_is_refused_at_once(tmp_path):
    small_cells().write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    with pytest.raises(ValueError, match="to_memory"):
        lg.annotate(cells[:100], "type")
    lg.annotate(cells, "type", lg.Harmonic())
    assert np.mean(cells.obs["labelgraph_prediction"] == NAMES[TRUTH]) > 0.95


def test_nullable_strings_are_written(tmp_path):
    cells = small_cells()
    cells.obs["barcode"] = pd.array([None, *cells.obs_names[1:]], "string")
    write_h5ad(cells, tmp_path / "cells.h5ad")
    found = anndata.read_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(found.obs, cells.obs)
    assert_array_equal(found.X, X)


def test_a_write_that_fails_is_an_error_of_the_system(tmp_path):
    cells, limits = small_cells(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            write_h5ad(cells, tmp_path / "cells.h5ad")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_a_query_may_lack_genes_but_not_the_markers_of_a_class(form):
    rates = np.full((3, 400), 8.0)
    # The last two classes are alike but for the genes 20 to 23.
    rates[0, :20], rates[1, 20:24] = 30, 50
    rng, genes = np.random.default_rng(0), pd.DataFrame(index=[f"g{at}" for at in range(400)])
    reference, query = (
        anndata.AnnData(form(rng.poisson(rates[TRUTH]).astype("f4")), small_cells().obs, genes)
        for _ in range(2)
    )
    model = lg.annotate(reference, "type", lg.Harmonic())
    with pytest.warns(UserWarning, match="lack 80 of the model's 400 features"):
        assert np.mean(model.predict(query[:, :320]) == NAMES[TRUTH]) > 0.95
    with pytest.raises(ValueError, match=r"lack 3 .* difference between two .* 'g2[012]'"):
        model.predict(query[:, np.r_[:20, 23:400]])
