"""Embeddings with very few labels."""

import warnings

import numpy as np
from sklearn.linear_model import LogisticRegression

import labelgraph as lg
from benchmarks import data, images, texts
from labelgraph.model_selection import draw_labels

IMAGES = "Fashion-MNIST by ResNet-18"
SUBSET = ", 5 to 10 classes"
SETS = (
    *("clinc150", "banking77", "trec", "sms_spam"),
    *(f"clinc150{SUBSET}", f"banking77{SUBSET}", IMAGES),
)
# Those that are quick enough to run with random labels too.
SMALL_SETS = SETS[2:]
_WORDNET_ROWS = 6000


def _rows(name: str, draw: int) -> data.Data:
    """A set's rows. A subset has other classes in each draw."""
    if name == IMAGES:
        return images.fashion_embeddings()
    X, y = texts.embeddings(name.removesuffix(SUBSET))
    rng = np.random.default_rng(draw)
    if name.endswith(SUBSET):
        kept = np.isin(y, rng.choice(y.max() + 1, rng.integers(5, 11), replace=False))
    elif name == "WordNet":
        kept = rng.permutation(len(y)) < _WORDNET_ROWS
        # A class needs rows to label and rows to score.
        kept &= np.bincount(y[kept], minlength=y.max() + 1)[y] >= 10
    else:
        return X, y
    return X[kept], np.unique(y[kept], return_inverse=True)[1]


def errors(name: str, per_class: int, at_random: bool, draw: int) -> dict[str, float]:
    """With `at_random`, as many labels in all are drawn with no regard to the classes."""
    X, y = _rows(name, draw)
    if at_random:
        partial = data.random_labels(y, per_class * (y.max() + 1), draw)
    else:
        partial = draw_labels(y, per_class=per_class, random_state=draw)
    labelled = partial >= 0
    with warnings.catch_warnings(action="ignore"):
        ours = lg.GraphClassifier().fit(X, partial).transduction_
        # The default penalty is far too strong for rows of length 1.
        logistic = LogisticRegression(C=100 / (X[labelled] ** 2).sum(axis=1).mean())
        peer = logistic.fit(X[labelled], y[labelled]).predict(X)
    return {
        "GraphClassifier": data.error(ours, y, partial),
        "Logistic regression": data.error(peer, y, partial),
    }
