"""What `GraphClassifier` costs beside `Harmonic`: python -m benchmarks.peers.choice [--write]"""

import time
from argparse import Namespace

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, scores, texts
from benchmarks.runner import (
    experiment_parser,
    forget_peak,
    isolated,
    markdown,
    peak_gigabytes,
    processor,
    write_sections,
)
from labelgraph.model_selection import draw_labels

ROUNDS = DRAWS = 5
MANY_CLASSES = "1,000 classes"
# Each is a set of rows, and a number of labels.
CASES = (
    *(("Fashion-MNIST", n_labels) for n_labels in (100, 1000, 10_000)),
    *(("WordNet", n_labels) for n_labels in (225, 1000)),
)


def problem(name: str, n_labels: int, n_rows: int | None, seed: int = 0) -> tuple[np.ndarray, ...]:
    """The first rows, their classes, and a draw of labels."""
    if name == MANY_CLASSES:
        X, y = data.many_classes(n_labels // 3)
        return X, y, draw_labels(y, per_class=3, random_state=seed)
    X, y = texts.embeddings(name) if name == "WordNet" else data.fashion_mnist()
    return X[:n_rows], y[:n_rows], data.random_labels(y[:n_rows], n_labels, seed)


def rounds(model: object, y: np.ndarray, partial: np.ndarray, count: int) -> float:
    """The median seconds of updates that each add `count` random labels to `partial`."""
    rng, times = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        rows = rng.choice(np.flatnonzero(partial < 0), count, replace=False)
        partial[rows], start = y[rows], time.perf_counter()
        model.update(partial)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def costs(who: str, name: str, n_labels: int, n_rows: int | None) -> dict:
    """One fit on each draw of labels, and then updates of the last."""
    draws = [problem(name, n_labels, n_rows, seed)[2] for seed in range(DRAWS)]
    X, y, _ = problem(name, n_labels, n_rows)
    # A small fit does the imports.
    getattr(lg, who)().fit(X[:200], y[:200] % 2)
    forget_peak()
    times, accuracies, before = [], [], peak_gigabytes()
    for partial in draws:
        model, start = getattr(lg, who)(), time.perf_counter()
        model.fit(X, partial)
        times.append(time.perf_counter() - start)
        accuracies.append(100 * (1 - data.error(model.transduction_, y, partial)))
    return {
        "fit": np.median(times),
        "memory": peak_gigabytes() - before,
        "update": rounds(model, y, partial, 20),
        "accuracy": scores.spread(pd.Series(accuracies)),
    }


def choice(options: Namespace) -> str:
    cases = [("Fashion-MNIST", 30)] if options.quick else [*CASES, (MANY_CLASSES, 3000)]
    table, n_rows = {}, 1000 if options.quick else None
    for name, n_labels in cases:
        plain, ours = (
            isolated(costs, who, name, n_labels, n_rows, limit=3600)
            for who in ("Harmonic", "GraphClassifier")
        )
        table[f"{name}, {n_labels:,}"] = {
            "Fit": f"{ours['fit'] / plain['fit']:.1f}×",
            "Update": f"{ours['update'] / plain['fit']:.2f}×",
            "Memory": f"{ours['memory'] / plain['memory']:.1f}×",
            "Accuracy": ours["accuracy"],
            "`Harmonic`'s accuracy": plain["accuracy"],
        }
    return f"{markdown(pd.DataFrame(table).T, 'Rows, labels')}\n\nProcessor: {processor()}."


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), choice, page="performance.md")
