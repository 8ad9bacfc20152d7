"""GraphClassifier beside its peers: python -m benchmarks.peers.accuracy [--only PART ...]"""

from argparse import Namespace
from collections.abc import Callable
from itertools import product

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data
from benchmarks.peers.classifiers import FOREST, GRAPH_PEERS, Peers
from benchmarks.runner import Cells, experiment_parser, markdown, publish
from labelgraph.model_selection import draw_labels

OURS = "GraphClassifier"
load = data.named


def cut(name: str, draw: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X, y = load(name)
    rows = np.random.default_rng(draw).permutation(len(y))[:1000]
    return X[rows], y[rows], data.random_labels(y[rows], 100, draw)


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(10 * confidence, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def ours(X: np.ndarray, y: np.ndarray, partial: np.ndarray) -> dict[str, float]:
    model, hidden = lg.GraphClassifier().fit(X, partial), partial < 0
    right, (low, high) = (model.transduction_ == y)[hidden], model.accuracy_interval_
    return {
        OURS: 1 - right.mean(),
        "off": model.estimated_accuracy_ - right.mean(),
        "covered": float(low <= right.mean() <= high),
        "ECE": calibration_error(model.label_distributions_[hidden].max(axis=1), right),
    }


def peer_errors(X: np.ndarray, y: np.ndarray, groups: list[list[np.ndarray]]) -> list[dict]:
    """For each group of draws, each peer's mean error on raw features and (*) standardised ones."""
    errors: list[dict] = [{} for _ in groups]
    for standardized in (False, True):
        peers = Peers(X, standardized=standardized, forest=not standardized)
        for means, draws in zip(errors, groups, strict=True):
            rows = [{k: data.error(v, y, d) for k, v in peers.predict(d).items()} for d in draws]
            means |= pd.DataFrame(rows).mean().add_suffix("*" * standardized).to_dict()
    return errors


def in_hindsight(errors: pd.DataFrame) -> pd.DataFrame:
    best = {peer: errors[[peer, f"{peer}*"]].min(axis=1) for peer in GRAPH_PEERS}
    return pd.DataFrame({OURS: errors[OURS], **best, FOREST: errors[FOREST]})


def panel_ours(name: str, draw: int) -> dict[str, float]:
    return ours(*cut(name, draw))


def panel_peers(name: str, draw: int) -> dict[str, float]:
    X, y, partial = cut(name, draw)
    return peer_errors(X, y, [[partial]])[0]


def _draws(name: str, size: int | str, count: int) -> list[np.ndarray]:
    """`size` is the book's number of labels, so many a class, or such as "100 random"."""
    y = load(name)[1]
    if isinstance(size, str):
        return [data.random_labels(y, int(size.split()[0]), draw) for draw in range(count)]
    if name in data.BOOK:
        return [data.keep_labels(y, rows) for rows in data.book_splits(name, size)[:count]]
    return [draw_labels(y, per_class=size, random_state=draw) for draw in range(count)]


def whole_ours(name: str, size: int | str, draw: int) -> dict[str, float]:
    return ours(*load(name), _draws(name, size, draw + 1)[draw])


def whole_peers(name: str, sizes: tuple, count: int) -> dict[str, dict]:
    errors = peer_errors(*load(name), [_draws(name, size, count) for size in sizes])
    return dict(zip(map(str, sizes), errors, strict=True))


class Report:
    def __init__(self, options: Namespace) -> None:
        self.options, self.quick = options, options.quick
        self.sets = ["BCI"] if self.quick else list(data.PANEL)

    def run(self, work: Callable, *axes: object) -> pd.DataFrame:
        cells = Cells(self.options.results, f"accuracy_{work.__name__}")
        return pd.DataFrame(cells.fill(work, list(product(*axes)), self.options.jobs)).T

    def on_panel(self, work: Callable, n_draws: int) -> pd.DataFrame:
        return self.run(work, self.sets, range(1 if self.quick else n_draws))

    @staticmethod
    def by_set(results: pd.DataFrame) -> pd.DataFrame:
        return results.groupby(level=0, sort=False).mean()

    def panel(self) -> str:
        draws = self.on_panel(panel_ours, 5)
        means = self.by_set(draws.join(self.on_panel(panel_peers, 5)))
        table = 100 * in_hindsight(means)
        behind = (table[OURS] - table[list(GRAPH_PEERS)].min(axis=1)).max()
        table["Estimate − truth"], table["ECE"] = 100 * means["off"], 100 * means["ECE"]
        table.loc["Mean"] = mean = table.mean()
        return (
            f"{markdown(table.map('{:.1f}'.format))}\n\nThe mean error is "
            f"{mean[OURS] / mean[list(GRAPH_PEERS)].min():.2f}× the best peer's, and the worst "
            f"difference from a set's best peer is {behind:+.1f} points. The estimate is off by "
            f"{100 * means['off'].abs().mean():.1f} points on a set's mean and "
            f"{100 * draws['off'].abs().mean():.1f} on a single draw; its interval holds the truth "
            f"in {draws['covered'].mean():.0%} of the draws."
        )

    def whole(self, names: list[str], sizes: tuple, count: int) -> str:
        mine = (
            self.run(whole_ours, names, sizes, range(count))
            .groupby(level=[0, 1], sort=False)
            .mean()
        )
        theirs = self.run(whole_peers, names, [sizes], [count]).droplevel([1, 2])
        peers = [theirs.loc[name, str(size)] for name, size in mine.index]
        table = 100 * in_hindsight(mine.join(pd.DataFrame(peers, mine.index)))
        table.index = [f"{name}, {size}" for name, size in table.index]
        return markdown(table.map("{:.1f}".format))

    def book(self) -> str:
        names = ["BCI"] if self.quick else [name for name in data.BOOK if name != "SecStr"]
        return self.whole(names, (10, 100), 1 if self.quick else 12)

    def secstr(self) -> str:
        return self.whole(["SecStr"], (100,), 3)

    def fashion(self) -> str:
        return self.whole(["Fashion-MNIST"], (1, 5, 10, "100 random"), 3)


def main() -> None:
    parser, parts = experiment_parser(__doc__), ["panel", "book", "secstr", "fashion"]
    parser.add_argument("--only", nargs="+", choices=parts, metavar="PART")
    options = parser.parse_args()
    for part in options.only or parts[: 2 if options.quick else None]:
        publish(getattr(Report(options), part)(), "choosing.md", part, options.write)


if __name__ == "__main__":
    main()
