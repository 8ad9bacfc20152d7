"""
Text
====

Does a dictionary's definition describe an animal, a plant, a food, a part of the body or a person?
We start with a few keywords for each class, and then add labels.

The definitions are those of Princeton's WordNet. Debian's package ``wordnet-base`` brings them.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV

import labelgraph as lg
from labelgraph.model_selection import LabelKFold, hidden_label_scorer

# A line has its class in the second field, and its definition between "|" and ";".
classes = {"05": "animal", "08": "body", "13": "food", "18": "person", "20": "plant"}
lines = Path("/usr/share/wordnet/data.noun").read_text().splitlines()
nouns = pd.DataFrame(
    {"definition": line.split("| ")[1].split(";")[0].strip(), "kind": classes[line.split()[1]]}
    for line in lines
    if "| " in line and line.split()[1] in classes
)
nouns = nouns.groupby("kind").sample(600, random_state=0).reset_index(drop=True)
texts, truth = nouns[["definition"]], nouns["kind"]
nouns.sample(5, random_state=0)

# %%
# Start with no labels
# --------------------
# Descriptions of the classes stand in for labels. Nothing is downloaded here, so they must use
# words that the texts contain. With ``text_model=``, a sentence model also knows their synonyms.

descriptions = {
    "animal": "animal, bird, fish, insect, mammal",
    "body": "body, muscle, bone, nerve, artery",
    "food": "food, meat, drink, sauce, cooked",
    "person": "a person who, someone who",
    "plant": "plant, tree, shrub, flowers, leaves",
}
model = lg.GraphClassifier().fit(texts, None, descriptions=descriptions)
print(f"With no labels, {(model.transduction_ == truth).mean():.0%} of the rows are right.")

# %%
# Add labels
# ----------
# Labels of random rows improve the model, and let it estimate its own accuracy.

labels = truth.sample(200, random_state=0)
print(model.update(labels).summary())

# %%
# The left plot shows which classes are confused. The right one shows how many predictions can be
# accepted unchecked, if 95% of them must be right.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
lg.plot.confusion_matrix(model, ax=left)
lg.plot.acceptance(model, accept=0.95, ax=right)
plt.show()

# %%
# Tune one method yourself
# ------------------------
# Every method is a scikit-learn estimator, and takes a sparse matrix without making it dense.
# ``LabelKFold`` and ``hidden_label_scorer`` hide some labels in turn, but keep their rows in the
# graph.

X = TfidfVectorizer().fit_transform(texts["definition"])
y = labels.reindex(texts.index, fill_value="").to_numpy()  # "" marks a row with no label

search = GridSearchCV(
    lg.Spreading(lg.KNNGraph(metric="cosine")),
    {"graph__n_neighbors": [5, 15, 50]},
    cv=LabelKFold(3),
    scoring=hidden_label_scorer,
).fit(X, y)
pd.DataFrame(search.cv_results_)[["param_graph__n_neighbors", "mean_test_score"]]
