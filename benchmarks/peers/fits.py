"""Timed jobs that fit a whole estimator."""

import numpy as np

import labelgraph as lg
from benchmarks import data, texts
from benchmarks.runner import forget_peak, peak_gigabytes, timed
from labelgraph.model_selection import draw_labels


def few_labels(name: str, n: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first n rows, their classes, and 10 labels a class of images or 5 of texts."""
    images = name == "Fashion-MNIST"
    X, y = (part[:n] for part in (data.fashion_mnist() if images else texts.embeddings(name)))
    return X, y, draw_labels(y, per_class=10 if images else 5, random_state=0)


def learned_graph(n: int) -> dict:
    X, _, partial = few_labels("Fashion-MNIST", n)
    seconds, learner = timed(lambda: lg.RobustHL(max_unlabeled=None).fit(X, partial))
    return {"seconds": seconds, "note": f"recall {learner.recall_:.3f}"}


def mapped(n_transforms: int, n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first n rows of Fashion-10M, with 10 labels a class among the original images."""
    X, y = (part[:n] for part in data.fashion_10m(n_transforms))
    originals = draw_labels(y[:70_000], per_class=10, random_state=0)
    return X, y, data.keep_labels(y, np.flatnonzero(originals >= 0))


def mapped_rows(n_transforms: int, n: int, who: str) -> dict:
    return _fit_from_map(*mapped(n_transforms, n), who)


def mapped_clusters(n_written: int, n: int) -> dict:
    """`Harmonic` on the first n of so many rows of 48 features, with 10 labels a class."""
    X, y = (part[:n] for part in data.mapped_clusters(n_written))
    return _fit_from_map(X, y, draw_labels(y, per_class=10, random_state=0), "Harmonic")


def _fit_from_map(X: np.ndarray, y: np.ndarray, partial: np.ndarray, who: str) -> dict:
    model = lg.Harmonic() if who == "Harmonic" else lg.GraphClassifier(effort="low")
    # Reading X maps its pages now, so that the peak grows only by what the fit holds beside it.
    X.max()
    forget_peak()
    before = peak_gigabytes()
    seconds, predicted = timed(lambda: model.fit(X, partial).transduction_, 1)
    held = 1e9 * (peak_gigabytes() - before) / len(y)
    note = f"recall {model.graph_.recall_:.3f}, {held:,.0f} bytes a row beside X"
    note = f"accuracy {1 - data.error(predicted, y, partial):.1%}, {note}"
    return {"seconds": seconds, "note": note, "bytes a row": held}


def write_fashion_10m(n_transforms: int) -> None:
    """In a process of its own, so that writing the file counts in no job's peak memory."""
    data.fashion_10m(n_transforms)


def write_clusters(n: int) -> None:
    """In a process of its own, as `write_fashion_10m`."""
    data.mapped_clusters(n)
