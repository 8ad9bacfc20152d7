"""Raw text, sentence models and the classes' names: python -m benchmarks.text

The environment variable TEXTS names the folder of the sets, as for `benchmarks.texts`.
"""

import os
from argparse import Namespace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import labelgraph as lg
from benchmarks import data, scores, texts
from benchmarks.runner import experiment_parser, measured, write_sections
from labelgraph._estimator import result_of
from labelgraph.model_selection import draw_labels
from labelgraph.tables.pretrained import SUGGESTED

# The rows that are reported of each set. The constants were tuned on the other rows.
N_ROWS = {"banking77": 6000, "clinc150": 6000, "WordNet": 6000, "trec": 3000, "sms_spam": 3000}
WITH_A_MODEL, EMBEDDING = "With `text_model=`", "Its embedding alone"
LOGISTIC, NEAREST, NAMES = "Logistic regression", "The nearest name", "The classes' names"


def reported_rows(name: str, y: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(y >= 0))[: N_ROWS[name]]


@lru_cache(1)
def _fitted(name: str) -> tuple[dict[str, lg.GraphClassifier], object, np.ndarray]:
    """The models, the peer's features, and the classes. The draws share the models' graphs."""
    everything, y = texts.labelled(name)
    rows = reported_rows(name, y)
    # Some of WordNet's classes are too rare for five labels.
    rows = rows[np.bincount(y[rows])[y[rows]] > 5]
    X, y = [everything[row] for row in rows], y[rows]
    models = {
        who: lg.GraphClassifier(text_model=model).fit(X, draw_labels(y, per_class=5))
        for who, model in (("GraphClassifier", None), (WITH_A_MODEL, SUGGESTED))
    }
    # The model has embedded the texts already, which takes most of the time.
    embeddings = result_of(models[WITH_A_MODEL]).selection.groups[0].table
    models[EMBEDDING] = lg.GraphClassifier().fit(embeddings, draw_labels(y, per_class=5))
    return models, TfidfVectorizer(sublinear_tf=True).fit_transform(X), y


def on_raw_text(name: str, draw: int) -> dict[str, float]:
    models, words, y = _fitted(name)
    partial = draw_labels(y, per_class=5, random_state=draw)
    predicted = {who: model.update(partial).transduction_ for who, model in models.items()}
    peer = LogisticRegression(C=100).fit(words[partial >= 0], y[partial >= 0])
    predicted[LOGISTIC] = peer.predict(words)
    return {who: data.error(classes, y, partial) for who, classes in predicted.items()}


@lru_cache(1)
def _embedded(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The embeddings of the rows, their classes, and the embeddings of the classes' names."""
    X, y = texts.embeddings(name)
    labels = pd.read_csv(Path(os.environ["TEXTS"], f"{name}.csv"))["label"]
    names = [one.replace("_", " ") for one in sorted({*labels} - {"oos"})]
    rows = reported_rows(name, y)
    return X[rows], y[rows], texts.embed(names)


def with_names(name: str, labels: str, draw: int) -> dict[str, float]:
    X, y, vectors = _embedded(name)
    given = {NAMES: dict(enumerate(vectors))}
    if labels == "no label":
        # With no label to draw, each draw leaves out a fifth of the rows.
        kept = np.arange(len(y)) % 5 != draw
        X, y, partial = X[kept], y[kept], np.full(kept.sum(), -1)
    else:
        partial = draw_labels(y, per_class=1, random_state=draw)
        shuffled = np.random.default_rng(0).permutation(vectors)
        given |= {"Shuffled names": dict(enumerate(shuffled)), "No names": None}
    predicted = {
        who: lg.GraphClassifier().fit(X, partial, descriptions=descriptions).transduction_
        for who, descriptions in given.items()
    }
    predicted[NEAREST] = (X @ vectors.T).argmax(axis=1)
    return {who: data.error(classes, y, partial) for who, classes in predicted.items()}


def raw_text(options: Namespace) -> str:
    return scores.compared(scores.with_mean(measured(options, on_raw_text, N_ROWS)))


def names(options: Namespace) -> str:
    rows = product(("banking77", "clinc150"), ("no label", "1 a class"))
    return scores.compared(measured(options, with_names, rows))


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), raw_text, names)
