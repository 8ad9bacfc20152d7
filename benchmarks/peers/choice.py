"""Times `GraphClassifier` and `update` beside a fit of `Harmonic` from the rows."""

import time

import numpy as np

import labelgraph as lg
from benchmarks import data, texts
from benchmarks.peers import fits, jobs
from benchmarks.runner import peak_gigabytes, timed

ROUNDS = 5
# Each is a set of rows, and a number of random labels.
CASES = (("Fashion-MNIST", 100), ("Fashion-MNIST", 1000), ("WordNet", 225), ("WordNet", 1000))


def problem(name: str, n_labels: int, n_rows: int | None) -> tuple[np.ndarray, ...]:
    """The first rows, their classes, and random labels."""
    X, y = texts.embeddings(name) if name == "WordNet" else data.fashion_mnist()
    return X[:n_rows], y[:n_rows], data.random_labels(y[:n_rows], n_labels, 0)


def fit(who: str, *case: object) -> dict:
    X, y, partial = problem(*case)
    seconds, model = timed(lambda: getattr(lg, who)().fit(X, partial), 3)
    accuracy = 1 - data.error(model.transduction_, y, partial)
    return {"seconds": seconds, "note": f"accuracy {accuracy:.1%}, {peak_gigabytes():.1f} GB"}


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
    ours, fresh = (
        1 - data.error(one.transduction_, y, partial)
        for one in (model, getattr(lg, who)().fit(X, partial))
    )
    return {"seconds": seconds, "note": f"ends at accuracy {ours:.1%}; a fresh fit at {fresh:.1%}"}


def works(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    n, scale, n_classes = (1000, 10, 30) if quick else (None, 1, 1000)
    found = {
        f"choice-{name.lower()}-{count}": (
            f"{name}, {count // scale:,} random labels",
            {
                "Harmonic": (1, fit, "Harmonic", name, count // scale, n),
                "GraphClassifier": (1, fit, "GraphClassifier", name, count // scale, n),
                "its update, 20 more": (1, update, "GraphClassifier", 20, name, count // scale, n),
            },
        )
        for name, count in CASES
    }
    return found | {
        "choice-labels": (
            "GraphClassifier, by labels",
            {
                f"{count:,} labels": (1, fit, "GraphClassifier", "Fashion-MNIST", count, n)
                for count in ((50, 500) if quick else (1000, 10_000))
            },
        ),
        "many-classes": (
            f"{n_classes:,} classes, {10 * n_classes:,} rows, {3 * n_classes:,} labels",
            {w: (1, fits.many_classes, n_classes, w) for w in ("Harmonic", "GraphClassifier")},
        ),
        "update-harmonic": (
            "Harmonic.update",
            {
                "a fit from rows": (1, jobs.rows_to_labels, "fashion", n or 70_000, "Harmonic"),
                "one new label": (1, update, "Harmonic", 1, "Fashion-MNIST", 100, n),
            },
        ),
    }
