"""Added rows, the shares and the small model: python -m benchmarks.afterwards

It needs the data of `benchmarks.panel`.
"""

import re
import tempfile
from argparse import Namespace
from collections.abc import Iterable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import labelgraph as lg
from benchmarks import data, panel, scores, texts
from benchmarks.runner import experiment_parser, measured, write_sections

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


def _labels(y: np.ndarray, n_rows: int) -> np.ndarray:
    """The rows are in a random order, so the first ones are a random sample."""
    return data.keep_labels(y[:n_rows], np.arange(max(100, 5 * len(set(y)))))


def grown(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw, GROWN.get(name, 2500))
    partial, n_old = _labels(y, len(y)), 4 * len(y) // 5
    whole = lg.GraphClassifier().fit(X, partial)
    first = lg.GraphClassifier().fit(X[:n_old], partial[:n_old])
    with tempfile.TemporaryDirectory() as folder:
        lg.save(first, path := Path(folder, "model.lgz"))
        stepwise = lg.load(path)
    at_once = first.add_rows(X[n_old:])
    for part in np.array_split(np.arange(n_old, len(y)), 10):
        stepwise.add_rows(X[part])
    models = {"New fit": whole, "One addition": at_once, "Ten additions": stepwise}
    return {key: data.error(one.transduction_, y, partial) for key, one in models.items()}


def _with_random(partial: np.ndarray, y: np.ndarray, count: int, draw: int) -> np.ndarray:
    more = np.random.default_rng(draw).permutation(np.flatnonzero(partial < 0))[:count]
    return data.keep_labels(y, np.append(np.flatnonzero(partial >= 0), more))


def _judged(model: Any, y: np.ndarray, partial: np.ndarray) -> dict[str, float]:
    """Errors are halves of sums over the classes: the share of the rows that is misplaced."""
    truth = np.bincount(y) / len(y)
    try:
        found = model.class_shares()
    except ValueError:
        return {"refused": 1}
    holds = (found["low"] <= truth[found.index]) & (truth[found.index] <= found["high"])
    guesses = {
        "`class_shares`": found["share"].reindex(range(len(truth)), fill_value=0).to_numpy(),
        "Counting predictions": np.bincount(model.transduction_, minlength=len(truth)),
        "Counting labels": np.bincount(partial[partial >= 0], minlength=len(truth)),
    }
    errors = {key: np.abs(one / one.sum() - truth).sum() / 2 for key, one in guesses.items()}
    return errors | {"holds": holds.mean(), "refused": 0}


def shares_of_random(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw, 3000)
    partial = _with_random(np.full(len(y), -1), y, N_RANDOM, draw + 1)
    return _judged(lg.GraphClassifier(effort="low").fit(X, partial), y, partial)


def shares_of_chosen(name: str, kind: str, draw: int) -> dict[str, float]:
    """Labels that are no random sample. After a refusal, as many are added as it asks for."""
    X, y = panel.sample(name, draw, 3000)
    partial = panel.per_class(y, max(5, 100 // (y.max() + 1)) if kind == "equal" else 2, draw)
    model, asked = lg.GraphClassifier(effort="low").fit(X, partial), 0
    for _ in range(3 * (kind == "suggested")):
        picks = model.suggest_labels(30)
        partial[picks] = y[picks]
        model.update(partial)
    try:
        model.class_shares()
    except ValueError as refusal:
        asked = int(re.findall(r"(\d+) random", str(refusal))[-1])
        partial = _with_random(partial, y, asked, draw + 1)
        model.update(partial)
    return _judged(model, y, partial) | {"advised": asked}


def distilled(name: str, draw: int) -> dict[str, float]:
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
    linear.fit(features[0], model.transduction_)
    return {
        "`distill()`": 1 - student.score(new, truth),
        "Full model": 1 - model.score(new, truth),
        "Logistic regression": 1 - linear.score(features[1], truth),
        "Size of the file": sizes[1] / sizes[0],
    }


def _sets(options: Namespace, reported: Iterable[str]) -> Iterable[str]:
    return ["segment"] if options.quick else TUNING if options.tuning else reported


def rows(options: Namespace) -> str:
    return scores.compared(measured(options, grown, _sets(options, GROWN)))


def shares(options: Namespace) -> str:
    sets = _sets(options, SHARED)
    random = measured(options, shares_of_random, sets, 10)
    chosen = measured(options, shares_of_chosen, product(sets, ("equal", "suggested")), 2)
    refused, holds = random.pop("refused"), random.pop("holds")
    return (
        f"{scores.compared(scores.with_mean(random), list(random)[1:])} Of the intervals, "
        f"{holds.mean():.0f}% held the true share, and {refused.mean():.0f}% of the calls were "
        f"refused. Of {len(chosen)} fits on equal or suggested labels, "
        f"{(chosen['advised'] > 0).sum()} were refused, and {(chosen['refused'] > 0).sum()} again "
        f"after the advice was followed. Of their intervals, {chosen['holds'].mean():.0f}% held."
    )


def small(options: Namespace) -> str:
    errors = measured(options, distilled, _sets(options, DISTILLED))
    sizes = scores.spreads(errors.pop("Size of the file").to_frame(), 0)
    return scores.compared(errors, ["Logistic regression"], notes=sizes)


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__, tuning=True), rows, shares, small)
