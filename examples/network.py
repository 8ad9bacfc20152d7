"""
A network
=========

A karate club of 34 members split in two, after a quarrel between its instructor and its officer.
Given only who met whom outside the club, which side did each member take?

The data is Zachary's, and comes with networkx.
"""

import matplotlib.pyplot as plt
import networkx as nx
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

import labelgraph as lg

club = nx.karate_club_graph()
truth = pd.Series(nx.get_node_attributes(club, "club")).replace({"Mr. Hi": "Instructor"})

# %%
# A ``Graph`` takes a networkx graph, a matrix of weights or a list of edges. The members have no
# features, so X is None. Only the two leaders have a label.

leaders = [0, 33]
y = truth.where(truth.index.isin(leaders))
model = lg.Harmonic(lg.Graph(club)).fit(None, y)

wrong = truth.index[model.transduction_ != truth]
print("The members who were put on the wrong side:", wrong.tolist())

# %%
# Each member's colour shows how far the model leans to either side. The leaders are drawn larger.

figure, ax = plt.subplots(figsize=(8, 4.8), layout="constrained")
places = nx.kamada_kawai_layout(club, weight=None)
nx.draw_networkx(
    club,
    places,
    node_color=model.label_distributions_[:, 1],
    node_size=[900 if member in leaders else 300 for member in club],
    cmap=LinearSegmentedColormap.from_list("sides", ["#5ba3e0", "#f0f0f0", "#ff9440"]),
    edge_color="0.8",
    font_size=9,
    ax=ax,
)
scale = figure.colorbar(ax.collections[0], shrink=0.6)
scale.set_ticks([0, 0.5, 1], labels=[model.classes_[0], "undecided", model.classes_[1]])
ax.set_axis_off()
plt.show()

# %%
# ``explain`` lists the labels that weigh most on a row. Member 8 has friends on both sides.

model.explain(8)

# %%
# If the rows of your network have features too, use ``lg.GraphClassifier(graph).fit(X, y)``. It
# weighs the edges against the features, as :doc:`../networks` explains.
