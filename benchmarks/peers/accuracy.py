"""GraphClassifier beside its peers: python -m benchmarks.peers.accuracy"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.peers.classifiers import FOREST, GRAPH_PEERS, Peers
from benchmarks.runner import experiment_parser, measured, write_sections
from labelgraph.model_selection import draw_labels

OURS, PEERS = "GraphClassifier", (*GRAPH_PEERS, FOREST)
# On these a peer's graph and solves take minutes, so they get only the raw features.
LARGE = ("Fashion-MNIST", "SecStr")


def _sampled(name: str, draw: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X, y = data.named(name)
    rows = np.random.default_rng(draw).permutation(len(y))[:1000]
    return X[rows], y[rows], data.random_labels(y[rows], 100, draw)


def _whole(name: str, labels: str, draw: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`labels` is such as "10 a class", "100 random", or "10 labels" for an official split."""
    (X, y), (count, _, how) = data.named(name), labels.partition(" ")
    if how == "random":
        return X, y, data.random_labels(y, int(count), draw)
    if how == "a class":
        return X, y, draw_labels(y, per_class=int(count), random_state=draw)
    return X, y, data.keep_labels(y, data.book_splits(name, int(count))[draw])


def _peers_of(X: np.ndarray, *, both: bool) -> dict[str, Peers]:
    """By the mark of their columns: none for raw features, and * for standardised ones."""
    raw = {"": Peers(X, standardized=False)}
    return raw | {"*": Peers(X, standardized=True, forest=False)} if both else raw


@lru_cache(1)
def _peers_of_whole(name: str) -> dict[str, Peers]:
    return _peers_of(data.named(name)[0], both=name not in LARGE)


def _errors(peers: dict[str, Peers], y: np.ndarray, partial: np.ndarray) -> dict[str, float]:
    return {
        who + mark: data.error(predicted, y, partial)
        for mark, own in peers.items()
        for who, predicted in own.predict(partial).items()
    }


def _in_hindsight(errors: pd.DataFrame) -> pd.DataFrame:
    """For each set and peer, the draws of the features that have the lower mean error."""
    chosen, by_set = errors[list(PEERS)].copy(), errors.groupby(level=0).transform("mean")
    for peer in GRAPH_PEERS:
        if f"{peer}*" in errors:
            chosen.loc[by_set[f"{peer}*"] < by_set[peer], peer] = errors[f"{peer}*"]
    return chosen


def sampled_ours(name: str, draw: int) -> dict[str, float]:
    X, y, partial = _sampled(name, draw)
    model, hidden = lg.GraphClassifier().fit(X, partial), partial < 0
    right = (model.transduction_ == y)[hidden]
    confidence = model.label_distributions_[hidden].max(axis=1)
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)
    return {OURS: 1 - right.mean(), "calibration": np.abs(gaps).sum() / len(right)}


def sampled_peers(name: str, draw: int) -> dict[str, float]:
    X, y, partial = _sampled(name, draw)
    return _errors(_peers_of(X, both=True), y, partial)


def whole_ours(name: str, labels: str, draw: int) -> dict[str, float]:
    X, y, partial = _whole(name, labels, draw)
    return {OURS: data.error(lg.GraphClassifier().fit(X, partial).transduction_, y, partial)}


def whole_harmonic(name: str, labels: str, draw: int) -> dict[str, float]:
    X, y, partial = _whole(name, labels, draw)
    return {"Harmonic": data.error(lg.Harmonic().fit(X, partial).transduction_, y, partial)}


def whole_peers(name: str, labels: str, draw: int) -> dict[str, float]:
    return _errors(_peers_of_whole(name), *_whole(name, labels, draw)[1:])


def panel(options: Namespace) -> str:
    theirs = _in_hindsight(measured(options, sampled_peers, data.PANEL))
    ours = scores.with_mean(measured(options, sampled_ours, data.PANEL))
    return (
        f"{scores.compared(ours[[OURS]].join(scores.with_mean(theirs)), PEERS)} The confidences of "
        f"{OURS} are off by {scores.spread(ours.loc['Mean', 'calibration'])} points (the expected "
        "calibration error over ten bins)."
    )


def book(options: Namespace) -> str:
    small = [(name, "10 labels") for name in data.BOOK if name not in LARGE]
    small += [("COIL2", "100 labels"), ("TEXT", "100 labels")]
    parts = [(small, 12)] if options.quick else [(small, 12), ([("SecStr", "100 labels")], 5)]
    theirs, ours = (
        pd.concat(measured(options, work, *part) for part in parts)
        for work in (whole_peers, whole_ours)
    )
    return scores.compared(ours.join(_in_hindsight(theirs)), PEERS)


def fashion(options: Namespace) -> str:
    rows = [("Fashion-MNIST", labels) for labels in ("1 a class", "10 a class", "100 random")]
    works = (whole_ours, whole_harmonic, whole_peers)
    errors = pd.concat([measured(options, work, rows) for work in works], axis=1)
    errors = errors.rename(lambda name: name.removeprefix("Fashion-MNIST (")[:-1], level=0)
    return scores.compared(errors, PEERS, corner="Labels")


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), panel, book, fashion)
