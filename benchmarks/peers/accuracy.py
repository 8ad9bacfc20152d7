"""GraphClassifier beside its peers: python -m benchmarks.peers.accuracy"""

from argparse import Namespace
from functools import lru_cache

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.peers.classifiers import GRAPH_PEERS, PLAIN_PEERS, Peers
from benchmarks.runner import experiment_parser, measured, write_sections
from labelgraph.model_selection import draw_labels

OURS = "GraphClassifier"
KINDS = {"Best graph peer": GRAPH_PEERS, "Best plain model": PLAIN_PEERS}
# On these a peer's graph and solves take minutes, so graph peers get only the raw features.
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


@lru_cache(1)
def _peers_of_whole(name: str) -> Peers:
    return Peers(data.named(name)[0], standardized_graphs=name not in LARGE)


def _errors(peers: Peers, y: np.ndarray, partial: np.ndarray) -> dict[str, float]:
    return {who: data.error(classes, y, partial) for who, classes in peers.predict(partial).items()}


def _in_hindsight(errors: pd.DataFrame, peer: str) -> pd.Series:
    """For each set, the peer's draws on the features that have the lower mean error."""
    return scores.best_of(errors.filter([peer, f"{peer}*"]).dropna(how="all"))[0]


def _beside_the_best(
    ours: pd.DataFrame, theirs: pd.DataFrame, *, mean: bool = False, corner: str = ""
) -> str:
    errors, names = ours.copy(), {}
    for kind, peers in KINDS.items():
        each = pd.DataFrame({peer: _in_hindsight(theirs, peer) for peer in peers})
        errors[kind], names[kind] = scores.best_of(each)
    errors = scores.with_mean(errors) if mean else errors
    return scores.compared(errors, list(KINDS), names=names, corner=corner)


def sampled_ours(name: str, draw: int) -> dict[str, float]:
    X, y, partial = _sampled(name, draw)
    model, hidden = lg.GraphClassifier().fit(X, partial), partial < 0
    right = (model.transduction_ == y)[hidden]
    confidence = model.label_distributions_[hidden].max(axis=1)
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)
    return {OURS: 1 - right.mean(), "calibration": np.abs(gaps).sum() / len(right)}


def sampled_peers(name: str, draw: int) -> dict[str, float]:
    X, y, partial = _sampled(name, draw)
    return _errors(Peers(X), y, partial)


def whole_ours(name: str, labels: str, draw: int) -> dict[str, float]:
    X, y, partial = _whole(name, labels, draw)
    return {OURS: data.error(lg.GraphClassifier().fit(X, partial).transduction_, y, partial)}


def whole_harmonic(name: str, labels: str, draw: int) -> dict[str, float]:
    X, y, partial = _whole(name, labels, draw)
    return {"Harmonic": data.error(lg.Harmonic().fit(X, partial).transduction_, y, partial)}


def whole_peers(name: str, labels: str, draw: int) -> dict[str, float]:
    return _errors(_peers_of_whole(name), *_whole(name, labels, draw)[1:])


def panel(options: Namespace) -> str:
    theirs, ours = (measured(options, work, data.PANEL) for work in (sampled_peers, sampled_ours))
    alone = {peer: _in_hindsight(theirs, peer).mean() for peer in GRAPH_PEERS + PLAIN_PEERS}
    each = scores.listed([f"{peer} {alone[peer]:.1f}" for peer in sorted(alone, key=alone.get)])
    calibration = scores.spread(scores.with_mean(ours).loc["Mean", "calibration"])
    return (
        f"{_beside_the_best(ours[[OURS]], theirs, mean=True)} The peers' own means are {each}. The "
        f"expected calibration error of {OURS}, over ten bins, is {calibration} points."
    )


def book(options: Namespace) -> str:
    small = [(name, "10 labels") for name in data.BOOK if name not in LARGE]
    small += [("COIL2", "100 labels"), ("TEXT", "100 labels")]
    parts = [(small, 12)] if options.quick else [(small, 12), ([("SecStr", "100 labels")], 5)]
    theirs, ours = (
        pd.concat(measured(options, work, *part) for part in parts)
        for work in (whole_peers, whole_ours)
    )
    return _beside_the_best(ours, theirs)


def fashion(options: Namespace) -> str:
    rows = [("Fashion-MNIST", labels) for labels in ("1 a class", "10 a class", "100 random")]
    works = (whole_ours, whole_harmonic, whole_peers)
    errors = pd.concat([measured(options, work, rows) for work in works], axis=1)
    errors = errors.rename(lambda name: name.removeprefix("Fashion-MNIST (")[:-1], level=0)
    return _beside_the_best(errors[[OURS, "Harmonic"]], errors, corner="Labels")


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), panel, book, fashion)
