"""
Handwritten digits
==================

A person labels three in every hundred of scikit-learn's 1,797 handwritten digits. labelgraph labels
the others, and says which of its predictions to check.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import to_rgba_array
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE

import labelgraph as lg

X, truth = load_digits(return_X_y=True)

rows = lg.suggest_first_labels(X, 50)
y = np.full(len(X), -1)  # -1 marks a row with no label
y[rows] = truth[rows]

results = lg.GraphClassifier().fit(X, y).results()
predicted = results["prediction"].to_numpy()
doubtful = results["confidence"].to_numpy() < 0.8

# %%
# Each point below is one image. t-SNE lays them out for the picture alone: the model works on all
# 64 pixels.

points = TSNE(max_iter=500, random_state=0).fit_transform(X)
palette = to_rgba_array(["C0", "C1", "C2", "C3", "C4", "C5", "C6", "navy", "C8", "C9"])
colours = palette[predicted]

figure, (before, after) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
before.set_title(f"You label {len(rows)} of {len(X):,} handwritten digits")
before.scatter(*points.T, s=9, color="0.8", linewidths=0)
before.scatter(*points[rows].T, s=130, color=colours[rows], edgecolors="white")
for row in rows:
    before.text(*points[row], y[row], color="white", size=8, ha="center", va="center_baseline")

after.set_title("labelgraph labels the rest, and says which to check")
after.scatter(*points.T, s=12, color=colours, linewidths=0)
after.scatter(*points[doubtful].T, s=22, fc="none", ec="black", lw=0.7, label="doubtful")
after.legend(loc="lower right", frameon=False, handletextpad=0)
for ax in (before, after):
    ax.set_axis_off()
plt.show()
