"""Times `update` beside a fit from the rows."""

import time

import numpy as np

import labelgraph as lg
from benchmarks import data
from benchmarks.peers import fits, jobs

ROUNDS = 7


def rounds(model: object, y: np.ndarray, partial: np.ndarray, count: int) -> float:
    """The median seconds of updates that each add `count` labels to `partial`."""
    rng, times = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        if isinstance(model, lg.GraphClassifier):
            rows = model.suggest_labels(count)
        else:
            rows = rng.choice(np.flatnonzero(partial < 0), count, replace=False)
        partial[rows], start = y[rows], time.perf_counter()
        model.update(partial)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def update(who: str, name: str, n: int | None, count: int) -> dict:
    X, y, partial = fits.few_labels(name, n)
    model = getattr(lg, who)().fit(X, partial)
    seconds = rounds(model, y, partial, count)
    ours, fresh = (
        1 - data.error(one.transduction_, y, partial)
        for one in (model, getattr(lg, who)().fit(X, partial))
    )
    return {"seconds": seconds, "note": f"ends at accuracy {ours:.1%}; a fresh fit at {fresh:.1%}"}


def works(quick: bool) -> dict[str, tuple[str, dict[str, tuple]]]:
    n = 1000 if quick else None
    harmonic = {
        "one new label": (1, update, "Harmonic", "Fashion-MNIST", n, 1),
        "a fit from rows": (1, jobs.rows_to_labels, "fashion", n or 70_000, "Harmonic"),
    }
    return {"update-harmonic": ("Harmonic.update", harmonic)} | {
        f"update-{name.lower()}": (
            f"GraphClassifier.update, {name}",
            {
                "20 suggested labels": (1, update, "GraphClassifier", name, n, 20),
                "a fit from rows": (1, fits.classifier, name, n),
            },
        )
        for name in ("banking77", "Fashion-MNIST")
    }
