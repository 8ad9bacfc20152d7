"""Added rows, the shares and the small model: python -m benchmarks.afterwards rows|shares|small

It needs the data of `benchmarks.panel`.
"""

import re
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labelgraph as lg
from benchmarks import data, panel, texts
from benchmarks.runner import Cells, experiment_parser, markdown, publish

GROWN = {"penbased": 2500, "banking77/embedded": 10_000, "Fashion-MNIST": 20_000}
SHARED = (
    *("Digit1", "USPS", "COIL", "segment", "spambase", "penbased", "texture", "adult"),
    *("Fashion-MNIST", "mouse_bladder", "clinc150/words:0-15", "sms_spam/words"),
    *("banking77/embedded:0-20", "clinc150/embedded:0-15"),
)
DISTILLED = ("USPS", "texture", "adult/table", "banking77/embedded:0-20", "clinc150/text:0-15")
TUNING = ("optdigits", "satimage", "phoneme", "banking77/words:50-62", "banking77/embedded:62-77")
N_RANDOM = 150


def _sample(name: str, draw: int, n_rows: int) -> tuple[Any, np.ndarray]:
    """As in the panel, but "/table" and "/text:a-b" give a frame that is yet to be encoded."""
    stem, _, kind = name.partition("/")
    if kind == "table":
        X = pd.read_csv(panel.data_file(f"tables/{stem}.csv"))
        y = pd.factorize(X.pop("label"))[0]
    elif kind.startswith("text"):
        (words, y), (low, high) = texts.labelled(stem), map(int, kind[5:].split("-"))
        X, y = pd.DataFrame({"text": words})[kept := (y >= low) & (y < high)], y[kept]
    else:
        return panel.sample(name, draw, n_rows)
    rows = np.random.default_rng(draw).permutation(len(y))[:n_rows]
    return X.iloc[rows].reset_index(drop=True), y[rows]


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.process_time(), work()
    return time.process_time() - start, result


def _labels(y: np.ndarray, n_rows: int) -> np.ndarray:
    """The rows are in a random order, so the first ones are a random sample."""
    return data.keep_labels(y[:n_rows], np.arange(max(100, 5 * len(set(y)))))


def rows(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw, GROWN.get(name, 2500))
    partial, n_old = _labels(y, len(y)), 4 * len(y) // 5
    fit_time, whole = _timed(lambda: lg.GraphClassifier(n_jobs=1).fit(X, partial))
    first = lg.GraphClassifier(n_jobs=1).fit(X[:n_old], partial[:n_old])
    with tempfile.TemporaryDirectory() as folder:
        lg.save(first, path := Path(folder, "model.lgz"))
        stepwise = lg.load(path)
    add_time, at_once = _timed(lambda: first.add_rows(X[n_old:]))
    for part in np.array_split(np.arange(n_old, len(y)), 10):
        stepwise.add_rows(X[part])
    models = {"New fit": whole, "One addition": at_once, "Ten additions": stepwise}
    right = {key: 1 - data.error(one.transduction_, y, partial) for key, one in models.items()}
    return right | {"time": add_time / fit_time, "rows": len(y)}


def _with_random(partial: np.ndarray, y: np.ndarray, count: int, draw: int) -> np.ndarray:
    more = np.random.default_rng(draw).permutation(np.flatnonzero(partial < 0))[:count]
    return data.keep_labels(y, np.append(np.flatnonzero(partial >= 0), more))


def _judged(model: Any, y: np.ndarray, partial: np.ndarray) -> dict[str, float]:
    """Errors are halves of sums over the classes: the share of the rows that is misplaced."""
    truth = np.bincount(y) / len(y)
    try:
        found = model.class_shares()
    except ValueError as refusal:
        return {"asked": int(re.findall(r"Label (\d+) random", str(refusal))[0])}
    holds = (found["low"] <= truth[found.index]) & (truth[found.index] <= found["high"])
    guesses = {
        "Counting labels": np.bincount(partial[partial >= 0], minlength=len(truth)),
        "Counting predictions": np.bincount(model.transduction_, minlength=len(truth)),
        "`class_shares`": found["share"].reindex(range(len(truth)), fill_value=0).to_numpy(),
    }
    errors = {key: np.abs(one / one.sum() - truth).sum() / 2 for key, one in guesses.items()}
    return errors | {"Intervals that hold": holds.mean(), "asked": 0}


def _chosen(kind: str, graph: Any, X: Any, y: np.ndarray, draw: int) -> tuple[Any, np.ndarray]:
    model, count = lg.GraphClassifier(graph, effort="low"), y.max() + 1
    partial = panel.per_class(y, max(5, 100 // count) if kind == "equal" else 2, draw)
    model.fit(X, partial)
    for _ in range(3 * (kind == "suggested")):
        picks = model.suggest_labels(30)
        partial[picks] = y[picks]
        model.update(partial)
    return model, partial


def shares(name: str, n_draws: int) -> list[dict[str, Any]]:
    """The draws share their rows. Those of random labels share one model, which is updated."""
    X, y = panel.sample(name, 0, 3000)
    model, found = lg.GraphClassifier(effort="low"), []
    for draw in range(n_draws):
        partial = _with_random(np.full(len(y), -1), y, N_RANDOM, draw + 1)
        model = model.update(partial) if draw else model.fit(X, partial)
        found.append({"kind": "random"} | _judged(model, y, partial))
    graph = model.graph_.to_graph()
    for kind, draw in product(("equal", "suggested"), range(max(1, n_draws // 10))):
        model, partial = _chosen(kind, graph, X, y, draw)
        result = _judged(model, y, partial)
        if result["asked"]:
            partial = _with_random(partial, y, int(result["asked"]), draw + 1)
            result = _judged(model.update(partial), y, partial) | {"advised": True}
        found.append({"kind": kind, "advised": False} | result)
    return found


def small(name: str, draw: int) -> dict[str, float]:
    X, y = _sample(name, draw, 4000)
    n_old = min(2000, 2 * len(y) // 3)
    old, new, truth = X[:n_old], X[n_old:], y[n_old:]
    model = lg.GraphClassifier().fit(old, _labels(y, n_old))
    student, sizes = model.distill(), []
    with tempfile.TemporaryDirectory() as folder:
        for one in (model, student):
            lg.save(one, path := Path(folder, "model.lgz"))
            sizes.append(path.stat().st_size)
    features = [
        one if model.encoder_ is None else model.encoder_.transform(one) for one in (old, new)
    ]
    linear = LogisticRegression(C=100, max_iter=200)
    if isinstance(features[0], np.ndarray):
        linear = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
    return {
        "Full model": model.score(new, truth),
        "`distill()`": student.score(new, truth),
        "Logistic regression": linear.fit(features[0], model.transduction_).score(
            features[1], truth
        ),
        "size": sizes[1] / sizes[0],
    }


def _percent(frame: pd.DataFrame) -> pd.DataFrame:
    return (100 * frame).map("{:.1f}".format)


class Report:
    def __init__(self, options: Namespace) -> None:
        self.options = options

    def _run(self, work: Callable, sets: Any, second: list[int]) -> dict[tuple, Any]:
        sets = ["segment"] if self.options.quick else TUNING if self.options.tuning else sets
        cells = Cells(self.options.results, f"afterwards_{work.__name__}")
        return cells.fill(work, list(product(sets, second)), self.options.jobs)

    def _means(self, work: Callable, sets: Any) -> pd.DataFrame:
        draws = [*range(1 if self.options.quick else self.options.draws)]
        return pd.DataFrame(self._run(work, sets, draws)).T.groupby(level=0, sort=False).mean()

    def rows(self) -> str:
        means = self._means(rows, GROWN)
        means.index += means.pop("rows").map(", {:,.0f} rows".format)
        times = {"Time of one addition": means.pop("time").map("{:.2f}× a fit".format)}
        return markdown(_percent(means).assign(**times))

    def small(self) -> str:
        means = self._means(small, DISTILLED)
        sizes = {"Size of the file": means.pop("size").map("{:.2f}×".format)}
        return markdown(_percent(means).assign(**sizes))

    def shares(self) -> str:
        found = self._run(shares, SHARED, [2 if self.options.quick else 4 * self.options.draws])
        draws = pd.DataFrame(one | {"set": key[0]} for key, own in found.items() for one in own)
        random, chosen = draws.query("kind == 'random'"), draws.query("kind != 'random'")
        means = random.drop(columns=["kind", "asked", "advised"]).groupby("set", sort=False).mean()
        ratio = (means["`class_shares`"] / means["Counting labels"]).mean()
        means.loc["Mean"] = means.mean()
        return (
            f"{markdown(_percent(means))}\n\nThe error is {ratio:.2f}× that of counting the "
            f"labels, and {(random['asked'] > 0).mean():.1%} of the draws were refused. Of "
            f"{len(chosen)} draws of equal or suggested labels, {chosen['advised'].sum()} were "
            f"refused, and {(chosen['asked'] > 0).sum()} again after the advice was followed. Of "
            f"the intervals for those, {chosen['Intervals that hold'].mean():.1%} held."
        )


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("tables", nargs="*", default=["rows", "shares", "small"])
    parser.add_argument("--draws", type=int, default=5, help="the shares take four times as many")
    parser.add_argument("--tuning", action="store_true", help="the sets on which rules are set")
    options = parser.parse_args()
    for name in options.tables:
        publish(getattr(Report(options), name)(), "loop.md", name, options.write)


if __name__ == "__main__":
    main()
