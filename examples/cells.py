"""
Single cells
============

Of 700 blood cells, 100 have a known type. We annotate the others, and write the results into the
AnnData object.

The cells are a sample of 10x Genomics' 68,000 PBMCs, and come with scanpy.
"""

import matplotlib.pyplot as plt
import scanpy as sc

import labelgraph as lg

adata = sc.datasets.pbmc68k_reduced()
truth = adata.obs["bulk_labels"]
adata.obs["cell_type"] = truth.sample(100, random_state=0)  # the other cells get a missing value

# %%
# ``annotate`` fits a ``GraphClassifier``, here on the principal components. It adds its results to
# ``obs``, where scanpy's own plots can find them.

model = lg.annotate(adata, "cell_type", use="X_pca")
adata.obs[["cell_type", "labelgraph_prediction", "labelgraph_confidence"]].head()

# %%
# The model is sure of the types that lie apart, and unsure among the kinds of T cell, which
# overlap. Crosses mark cells that are far from every label: they may be of a type that has none.

umap = adata.obsm["X_umap"]
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
lg.plot.prediction_map(model, coordinates=umap, ax=left)
dots = right.scatter(*umap.T, c=adata.obs["labelgraph_confidence"], s=12, vmax=1)
right.set(title="Confidence", xticks=[], yticks=[])
figure.colorbar(dots)
plt.show()

# %%
# The estimate of the accuracy comes from the 100 labels alone. Here we can check it.

low, high = model.accuracy_interval_
is_right = adata.obs["labelgraph_prediction"].astype(str) == truth
print(f"Estimated: {model.estimated_accuracy_:.0%}, between {low:.0%} and {high:.0%}")
print(f"True: {is_right[adata.obs['cell_type'].isna()].mean():.0%}")

# %%
# The cells that are far from every label are indeed of a rare type, which none of our labels has.

far = truth[model.far_from_labels_].value_counts()
far[far > 0].to_frame("far cells").assign(labels=adata.obs["cell_type"].value_counts())
