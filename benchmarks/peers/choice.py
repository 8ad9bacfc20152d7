"""Times `GraphClassifier` and `update` beside a fit of `Harmonic` from the rows."""

import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, scores, texts
from benchmarks.peers import jobs
from benchmarks.runner import peak_gigabytes
from labelgraph.model_selection import draw_labels

ROUNDS = DRAWS = 5
# Each is a set of rows, and a number of random labels.
CASES = (("Fashion-MNIST", 100), ("Fashion-MNIST", 1000), ("WordNet", 225), ("WordNet", 1000))


def problem(name: str, n_labels: int, n_rows: int | None) -> tuple[np.ndarray, ...]:
    """The first rows, their classes, and random labels."""
    X, y = texts.embeddings(name) if name == "WordNet" else data.fashion_mnist()
    return X[:n_rows], y[:n_rows], data.random_labels(y[:n_rows], n_labels, 0)


def over_draws(who: str, X: np.ndarray, y: np.ndarray, draw: Callable[[int], np.ndarray]) -> dict:
    """One fit on each draw of labels: the median time, and the mean accuracy with its spread."""
    times, accuracies = [], []
    for partial in map(draw, range(DRAWS)):
        start = time.perf_counter()
        predicted = getattr(lg, who)().fit(X, partial).transduction_
        times.append(time.perf_counter() - start)
        accuracies.append(100 * (1 - data.error(predicted, y, partial)))
    accuracy = f"accuracy {scores.spread(pd.Series(accuracies))}%"
    return {"seconds": float(np.median(times)), "note": f"{accuracy}, {peak_gigabytes():.1f} GB"}


def fit(who: str, name: str, n_labels: int, n_rows: int | None) -> dict:
    X, y, _ = problem(name, n_labels, n_rows)
    return over_draws(who, X, y, lambda seed: data.random_labels(y, n_labels, seed))


def many_classes(n_classes: int, who: str) -> dict:
    X, y = data.many_classes(n_classes)
    # A small fit does the imports.
    getattr(lg, who)().fit(X[:200], y[:200] % 2)
    before = peak_gigabytes()
    row = over_draws(who, X, y, lambda seed: draw_labels(y, per_class=3, random_state=seed))
    return row | {"note": f"{row['note']}, of which the fits add {peak_gigabytes() - before:.2f}"}


def rounds(model: object, y: np.ndarray, partial: np.ndarray, count: int) -> float:
    """The median seconds of updates that each add `count` random labels to `partial`."""
    rng, times = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        rows = rng.choice(np.flatnonzero(partial < 0), count, replace=False)
        partial[rows], start = y[rows], time.perf_counter()
        model.update(partial)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def update(who: str, count: int, *case: object) -> dict:
    X, y, partial = problem(*case)
    model = getattr(lg, who)().fit(X, partial)
    seconds = rounds(model, y, partial, count)
    same = np.mean(model.transduction_ == getattr(lg, who)().fit(X, partial).transduction_)
    return {"seconds": seconds, "note": f"agrees with a new fit on {same:.1%} of the rows"}


def works(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    n, scale, many, n_classes = (1000, 10, 500, 30) if quick else (None, 1, 10_000, 1000)
    both = "Harmonic", "GraphClassifier"
    found = {
        f"choice-{name.lower()}-{count}": (
            f"{name}, {count // scale:,} random labels",
            {
                "Harmonic": (1, fit, "Harmonic", name, count // scale, n),
                "GraphClassifier": (1, fit, "GraphClassifier", name, count // scale, n),
                "update with 20 more": (1, update, "GraphClassifier", 20, name, count // scale, n),
            },
        )
        for name, count in CASES
    }
    return found | {
        "choice-fashion-mnist-10000": (
            f"Fashion-MNIST, {many:,} random labels",
            {who: (1, fit, who, "Fashion-MNIST", many, n) for who in both},
        ),
        "many-classes": (
            f"{n_classes:,} classes, {10 * n_classes:,} rows, {3 * n_classes:,} labels",
            {w: (1, many_classes, n_classes, w) for w in both},
        ),
        "update-harmonic": (
            "Harmonic.update",
            {
                "a fit from rows": (1, jobs.rows_to_labels, "fashion", n or 70_000, "Harmonic"),
                "one new label": (1, update, "Harmonic", 1, "Fashion-MNIST", 100, n),
            },
        ),
    }
