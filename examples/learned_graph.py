"""
A learned graph
===============

Features that say nothing about the classes spoil a graph of nearest neighbours. ``RobustHL``, the
method of Muandet, Marukatat and Nattee, learns from a few labels how much each feature counts.

The data is made up: two features form two moons, and four more are pure noise.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.collections import LineCollection
from sklearn.datasets import make_moons

import labelgraph as lg
from labelgraph.model_selection import draw_labels

moons, truth = make_moons(400, noise=0.07, random_state=0)
noise = np.random.default_rng(0).normal(scale=0.6, size=(400, 4))
names = ["across", "up", "noise 1", "noise 2", "noise 3", "noise 4"]
X = pd.DataFrame(np.hstack([moons, noise]), columns=names)
y = draw_labels(truth, per_class=15)

# %%
# The same method spreads the same labels over two graphs.

fixed = lg.Harmonic(lg.KNNGraph()).fit(X, y)
learned = lg.Harmonic(lg.RobustHL()).fit(X, y)

# %%
# The fixed graph has many edges between the moons, and the labels leak along them. The learned
# graph has few of them. Colours are predictions, and labelled rows have a ring.

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, name, model in zip(axes, ["Fixed", "Learned"], [fixed, learned], strict=True):
    edges = np.column_stack(model.graph_.weights_.nonzero())
    ax.add_collection(LineCollection(moons[edges], color="0.6", linewidth=0.15, zorder=0))
    lg.plot.prediction_map(model, coordinates=moons, ax=ax).get_legend().remove()
    right = (model.transduction_ == truth)[y == -1]
    ax.set_title(f"{name} graph: {right.mean():.0%} right")
plt.show()

# %%
# The learner has found the two features that matter. Its objective is the error on held-out labels,
# together with the instability of the other predictions; :doc:`../mathematics` defines it.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
lg.plot.feature_importances(learned, ax=left)
lg.plot.history(learned, ax=right)
plt.show()
