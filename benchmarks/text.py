"""Raw text, sentence models and the classes' names: python -m benchmarks.text

The environment variable TEXTS names the folder of the sets, as for `benchmarks.texts`.
"""

import os
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

import labelgraph as lg
from benchmarks import data, texts
from benchmarks.runner import Cells, experiment_parser, markdown, publish
from labelgraph.model_selection import draw_labels
from labelgraph.tables.sentence_model import SUGGESTED

# The rows that are reported of each set, and the draws. The constants were tuned on the other rows.
SETS = {
    "banking77": (6000, 5),
    "clinc150": (6000, 5),
    "WordNet": (6000, 5),
    "trec": (3000, 20),
    "sms_spam": (3000, 20),
}
WORDS, PIECES, MODEL, MATRIX = "Words alone", "Default", "`text_model=`", "Embeddings as X"
NEAREST, NONE, NAMES = "The nearest name", "No descriptions", "The classes' names"
USELESS, MISLEADING = "Unrelated names", "Shuffled names"
COUNTS = {0: "no label", 1: "1 label", 5: "5 labels"}
NAMED = ("banking77", "clinc150")


def reported_rows(name: str, y: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(y >= 0))[: SETS[name][0]]


def accuracy(X: object, y: np.ndarray, model: lg.GraphClassifier, draws: list, **given) -> list:
    """For each draw of labels. All but the first reuse the graphs."""
    model.fit(X, draws[0], **given)
    found = (model.update(one) if at else model for at, one in enumerate(draws))
    return [
        1 - data.error(fit.transduction_, y, one) for fit, one in zip(found, draws, strict=True)
    ]


def of_raw_text(name: str, way: str) -> float:
    everything, y = texts.labelled(name)
    rows = reported_rows(name, y)
    # Some of WordNet's classes are too rare for five labels.
    rows = rows[np.bincount(y[rows])[y[rows]] > 5]
    X, y = [everything[row] for row in rows], y[rows]
    if way == WORDS:
        features = (encoder := lg.TableEncoder()).fit_transform(X)
        X = normalize(features[:, ["~" not in one for one in encoder.get_feature_names_out()]])
    elif way == MATRIX:
        X = texts.embeddings(name)[0][rows]
    model = lg.GraphClassifier(text_model=SUGGESTED if way == MODEL else None)
    draws = [draw_labels(y, per_class=5, random_state=draw) for draw in range(SETS[name][1])]
    return float(np.mean(accuracy(X, y, model, draws)))


def embedded_names(name: str) -> np.ndarray:
    labels = pd.read_csv(Path(os.environ["TEXTS"], f"{name}.csv"))["label"]
    return texts.embed([one.replace("_", " ") for one in sorted({*labels} - {"oos"})])


def with_names(name: str, way: str, count: int) -> float:
    X, y = texts.embeddings(name)
    rows = reported_rows(name, y)
    X, y, names = X[rows], y[rows], embedded_names(name)
    if way == USELESS:
        (other,) = {*NAMED} - {name}
        names = np.resize(embedded_names(other), names.shape)
    elif way == MISLEADING:
        names = np.random.default_rng(0).permutation(names)
    given = {} if way == NONE else {"descriptions": dict(enumerate(names))}
    if count:
        draws = [draw_labels(y, per_class=count, random_state=draw) for draw in range(5)]
        return float(np.mean(accuracy(X, y, lg.GraphClassifier(), draws, **given)))

    def predicted(some: np.ndarray) -> np.ndarray:
        if way == NEAREST:
            return (some @ names.T).argmax(axis=1)
        return lg.GraphClassifier().fit(some, None, **given).transduction_

    # With no label to draw, each draw leaves out a fifth of the rows.
    parts = [np.arange(len(y)) % 5 != draw for draw in range(5)]
    return float(np.mean([np.mean(predicted(X[part]) == y[part]) for part in parts]))


def main() -> None:
    options = experiment_parser(__doc__).parse_args()

    def percent(work: Callable, cells: list[tuple]) -> pd.Series:
        kept = Cells(options.results, f"text_{work.__name__}")
        found = kept.fill(work, cells[:1] if options.quick else cells, options.jobs)
        return (100 * pd.Series(found)).map("{:.1f}".format)

    cells = [*product(SETS, (WORDS, PIECES)), ("banking77", MODEL), ("banking77", MATRIX)]
    table = percent(of_raw_text, cells).unstack()
    table = table.reindex(index=list(SETS), columns=[WORDS, PIECES, MODEL, MATRIX])
    publish(markdown(table), "text.md", "raw text", options.write)

    cells = [*product(NAMED, (NEAREST, NAMES), [0]), *product(NAMED, (NONE, NAMES), [1])]
    cells += [*product(NAMED[:1], (USELESS, MISLEADING), [1])]
    found = percent(
        with_names, [*cells, *product(NAMED[:1], (NONE, NAMES, USELESS, MISLEADING), [5])]
    )
    table = (
        found.unstack([0, 2])
        .sort_index(axis=1)
        .reindex([NEAREST, NONE, NAMES, USELESS, MISLEADING])
    )
    table.columns = [f"{name}, {COUNTS[count]}" for name, count in table.columns]
    publish(markdown(table), "text.md", "names", options.write)


if __name__ == "__main__":
    main()
