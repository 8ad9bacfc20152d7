"""GraphClassifier on networks, counts and embeddings: python -m benchmarks.peers.kinds

DATA names the folder of `benchmarks.panel`, and TEXTS that of `benchmarks.texts`.
"""

from argparse import Namespace
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import labelgraph as lg
from benchmarks import data, panel
from benchmarks.peers import few_labels, prepared
from benchmarks.runner import Cells, experiment_parser, markdown, publish

OURS = "GraphClassifier"
NETWORKS = ("cora", "amazon_photo", "dblp", "actor")
CELLS = ("mouse_bladder", "starmap_mpfc")
EQUAL, RANDOM, STANDARD = "equal", "random", "standard split"
_NODES_PER_CLASS, _CELLS_PER_CLASS = 20, 5
# SGC's inverse penalties, for rows that sum to 1. The best lies inside this range on each network.
_INVERSE_PENALTIES = (1, 10, 100, 1000, 10_000)


def _drawn(y: np.ndarray, per_class: int, how: str, draw: int) -> np.ndarray:
    """So many labels of each class, or as many in all at random."""
    equal = panel.per_class(y, per_class, draw)
    return equal if how == EQUAL else data.random_labels(y, np.count_nonzero(equal >= 0), draw)


def on_network(name: str, how: str, draw: int) -> dict[str, float]:
    graph, X, y, smoothed = prepared.network(name)
    partial = _drawn(y, _NODES_PER_CLASS, how, draw)
    if how == STANDARD:
        split = np.load(panel.data_file(f"networks/{name}.npz"))
        partial, y = (data.keep_labels(y, split[part]) for part in ("train", "test"))
    given = {OURS: (graph, X)}
    if how == EQUAL:
        given |= {"Edges alone": (graph, None), "Features alone": (None, X)}
    predicted = {
        who: lg.GraphClassifier(edges, random_state=draw).fit(features, partial).transduction_
        for who, (edges, features) in given.items()
    }
    for strength in _INVERSE_PENALTIES:
        peer = LogisticRegression(C=strength, max_iter=300, tol=1e-5)
        peer.fit(smoothed[partial >= 0], partial[partial >= 0])
        predicted[f"SGC {strength}"] = peer.predict(smoothed)
    return {who: data.error(classes, y, partial) for who, classes in predicted.items()}


def on_cells(name: str, how: str, draw: int) -> dict[str, float]:
    counts, axes, y = prepared.single_cells(name)
    partial = _drawn(y, _CELLS_PER_CLASS, how, draw)
    return {
        what: data.error(lg.GraphClassifier().fit(X, partial).transduction_, y, partial)
        for what, X in (("Raw counts", counts), ("After scanpy's steps", axes))
    }


def _table(errors: pd.DataFrame, name: Callable[..., str]) -> str:
    cells = errors.map("{:.1f}".format, na_action="ignore")
    return markdown(cells.set_axis([name(*key) for key in errors.index]))


class Report:
    def __init__(self, options: Namespace) -> None:
        self.options, self.quick = options, options.quick

    def errors(self, work: Callable, part: str, rows: list[tuple]) -> pd.DataFrame:
        """Each row's mean errors in %, over the draws."""
        rows, draws = (rows[:1], range(1)) if self.quick else (rows, range(5))
        cells = [(*row, draw) for row in rows for draw in draws]
        found = Cells(self.options.results, f"kinds_{part}").fill(work, cells, self.options.jobs)
        levels = list(range(len(rows[0])))
        return 100 * pd.DataFrame(found).T.groupby(level=levels, sort=False).mean()

    def networks(self) -> str:
        rows = [*product(NETWORKS, (EQUAL, RANDOM)), ("cora", STANDARD)]
        errors = self.errors(on_network, "networks", rows)
        peers = errors.filter(like="SGC")
        errors = errors.drop(columns=peers.columns).assign(SGC=peers.min(axis=1))
        gains = (errors["SGC"] - errors[OURS]).groupby(level=1).mean().reindex([EQUAL, RANDOM])
        behind = (errors[OURS] - errors[["Edges alone", "Features alone"]].min(axis=1)).max()
        return (
            f"{_table(errors, '{}, {}'.format)}\n\nThe mean error is {gains[EQUAL]:.1f} points "
            f"under SGC's with equal labels, and {gains[RANDOM]:.1f} with random ones. The worst "
            f"difference from the better of edges alone and features alone is {behind:+.1f} points."
        )

    def counts(self) -> str:
        rows = list(product(CELLS, (EQUAL, RANDOM)))
        return _table(self.errors(on_cells, "counts", rows), "{}, {}".format)

    def embeddings(self) -> str:
        equal = list(product(few_labels.SETS[::-1], (1, 5), [False]))
        others = [(name, 5, True) for name in few_labels.SMALL_SETS]
        others += [("WordNet", 1, False), ("WordNet", 5, False), ("WordNet", 5, True)]
        errors = self.errors(few_labels.errors, "embeddings", equal + others)
        errors = errors.sort_index(level=[2, 1], sort_remaining=False, kind="stable")

        def name(what: str, count: int, at_random: bool) -> str:
            return f"{what}: {count}{', random' * at_random}"

        ours, peer = errors.mean()
        return f"{_table(errors, name)}\n\nThe mean error is {ours:.1f}%, against {peer:.1f}%."


def main() -> None:
    parser, parts = experiment_parser(__doc__), ["networks", "counts", "embeddings"]
    parser.add_argument("--only", nargs="+", choices=parts, metavar="PART")
    options = parser.parse_args()
    for part in options.only or parts:
        publish(getattr(Report(options), part)(), "choosing.md", part, options.write)


if __name__ == "__main__":
    main()
