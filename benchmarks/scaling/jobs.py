"""The jobs whose scaling is measured, and the two ways to measure one."""

import os
import time
from collections.abc import Callable
from unittest import mock

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, texts
from benchmarks.runner import isolated
from benchmarks.scaling.recorder import preloading, record

Job = Callable[[], np.ndarray]

_LIMIT = 3600
# Each has its title, its rows, what is done with them, and the number of labels.
JOBS = {
    "graph": ("KNNGraph", "images", "KNNGraph", 100),
    "harmonic": ("Harmonic", "images", "Harmonic", 100),
    "100": ("GraphClassifier, 100 labels", "images", "GraphClassifier", 100),
    "1000": ("GraphClassifier, 1,000 labels", "images", "GraphClassifier", 1000),
    "10000": ("GraphClassifier, 10,000 labels", "images", "GraphClassifier", 10_000),
    "update": ("20 more labels after 1,000", "images", "update", 1000),
    "texts": ("GraphClassifier, 39,000 texts", "texts", "GraphClassifier", 1000),
    "graph-tfidf": ("KNNGraph, TF-IDF of 39,000 texts", "tfidf", "KNNGraph", 100),
    "graph-1m": ("KNNGraph, Fashion-1M", "million", "KNNGraph", 100),
    "harmonic-1m": ("Harmonic, Fashion-1M", "million", "Harmonic", 100),
    "1m": ("GraphClassifier, Fashion-1M", "million", "GraphClassifier", 100),
}


def _rows(kind: str, quick: bool) -> tuple:
    if kind in ("texts", "tfidf"):
        read = texts.labelled if kind == "texts" else texts.tfidf
        X, y = (part[:117_000:3] for part in read("WordNet"))
    elif kind == "million":
        X, y = (np.array(part[:1_000_000]) for part in data.fashion_10m(1 if quick else 15))
    else:
        X, y = data.fashion_mnist()
    return (X[::20], y[::20]) if quick else (X, y)


def _job(X: object, y: np.ndarray, what: str, n_labels: int) -> Job:
    labels = data.random_labels(y, n_labels, 0)
    if what == "KNNGraph":
        return lambda: lg.KNNGraph().fit(X).neighbors_
    if what == "update":
        model, rows = lg.GraphClassifier().fit(X, labels), np.flatnonzero(labels < 0)[:20]
        labels[rows] = y[rows]
        return lambda: model.update(labels).transduction_
    return lambda: getattr(lg, what)().fit(X, labels).transduction_


def _prepared(name: str, quick: bool) -> Job:
    _, kind, what, n_labels = JOBS[name]
    X, y = _rows(kind, quick)
    # A small run does the imports.
    step = len(y) // 1000
    _job(X[::step], y[::step], what, 100)()
    return _job(X, y, what, n_labels // 10 if quick and n_labels > 100 else n_labels)


def _timed(name: str, quick: bool) -> tuple[float, np.ndarray]:
    job = _prepared(name, quick)
    wall, processor = time.perf_counter(), time.process_time()
    result = job()
    return 2 * (time.perf_counter() - wall) / (time.process_time() - processor) - 1, result


def _recorded(name: str, quick: bool, n_cores: int, by_line: bool) -> tuple:
    recording, result = record(_prepared(name, quick), n_cores, by_line)
    return recording.by_place(), result


def serial_share(name: str, quick: bool) -> tuple[float, np.ndarray]:
    """The share of the work that runs on one of two idle cores, and the job's result."""
    # A thread that spins while it waits would seem to work.
    with mock.patch.dict(os.environ, OMP_WAIT_POLICY="passive"):
        return isolated(_timed, name, quick, limit=_LIMIT, threads=2)


def replayed(
    name: str, quick: bool, n_cores: int, by_line: bool = False
) -> tuple[pd.DataFrame, np.ndarray]:
    """The seconds at each place on so many simulated cores, and the job's result."""
    with preloading():
        return isolated(_recorded, name, quick, n_cores, by_line, limit=_LIMIT)
