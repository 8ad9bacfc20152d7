"""Whether GraphClassifier's word on new rows can be trusted: python -m benchmarks.new_rows

It needs the data of `benchmarks.panel`.
"""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, panel, scores, texts
from benchmarks.runner import experiment_parser, markdown, measured, write_sections

# "name/text:a-b" is the texts as they were written, of the classes a to b.
SCORED = (
    *("segment", "letter", "penbased", "texture", "COIL", "Fashion-MNIST"),
    *("mouse_bladder", "starmap_mpfc", "banking77/text:0-20", "clinc150/text:0-15"),
    *("banking77/embedded:0-20", "clinc150/embedded:0-15"),
)
TUNING = (
    *("optdigits", "satimage", "vehicle", "vowel", "COIL20", "Isolet1"),
    *("banking77/text:50-62", "clinc150/text:100-115"),
    *("banking77/embedded:62-77", "clinc150/embedded:130-140"),
)
# Those of two classes, or with a class that is large enough to stand for the common ones.
WITH_A_RARE_CLASS = ("USPS", "spambase", "magic", "adult", "segment", "Fashion-MNIST")
WITH_A_RARE_CLASS += ("sms_spam/words", "trec/embedded")
N_LABELS, LEAST_BATCH, DAMAGED_SHARE, RARE_SHARE = 100, 20, 0.7, 0.06


def _split(name: str, draw: int) -> tuple:
    """Two thirds of at most 2,250 rows, with their classes, and then the other third."""
    if "/text" in name:
        X, y = texts.labelled(name.partition("/")[0])
        low, high = map(int, name.partition(":")[2].split("-"))
        rows = np.flatnonzero((y >= low) & (y < high))
        X, y = np.array(X, object)[rows], y[rows] - low
    else:
        X, y = panel.whole(name)
    rows = np.random.default_rng(draw).permutation(len(y))[: 3 * panel.N_ROWS // 2]
    old, new = np.split(rows, [2 * len(rows) // 3])
    return X[old], y[old], X[new], y[new]


def _judged(model: Any, X: Any) -> pd.DataFrame:
    """A batch that is refused counts as flagged, and as not accepted."""
    try:
        return model.results(X)
    except ValueError as error:
        if "unlike the fitted rows" not in str(error):
            raise
        refused = {"prediction": -1, "far_from_labels": True, "accepted": False}
        return pd.DataFrame(refused, range(X.shape[0]))


def _accepted(rows: pd.DataFrame, truth: np.ndarray, name: str) -> dict[str, float]:
    right = rows["accepted"] & (rows["prediction"] == truth)
    return {name: rows["accepted"].mean(), f"{name} right": right.mean()}


def with_a_new_class(name: str, draw: int) -> dict[str, float]:
    X, y, new, truth = _split(name, draw)
    hidden = np.random.default_rng(draw).choice(np.flatnonzero(np.bincount(truth) >= LEAST_BATCH))
    X, y = X[y != hidden], y[y != hidden]
    model = lg.GraphClassifier().fit(X, data.random_labels(y, N_LABELS, draw))
    rows = _judged(model, new)
    alone = [truth == one for one in model.classes_ if np.sum(truth == one) >= LEAST_BATCH]
    return {
        "new": rows["far_from_labels"][truth == hidden].mean(),
        "others": rows["far_from_labels"][truth != hidden].mean(),
        "alone": np.mean([_judged(model, new[one])["far_from_labels"].mean() for one in alone]),
        **_accepted(rows, truth, "accepted"),
    }


def with_damage(name: str, draw: int) -> dict[str, float]:
    X, y, new, truth = _split(name, draw)
    partial = data.random_labels(y, N_LABELS, draw)
    model = lg.GraphClassifier().fit(X, partial)
    order = np.random.default_rng(draw).permutation(X.shape[1])
    is_lost = order < DAMAGED_SHARE * len(order)
    batches = {
        "Whole new rows": new,
        "70% of the columns empty": np.where(is_lost, np.nan, new),
        "70% of the columns zero": np.where(is_lost, 0, new),
        "Columns in reverse order": new[:, ::-1],
    }
    found = _accepted(model.results()[partial < 0], y[partial < 0], "Fitted rows")
    for kind, rows in batches.items():
        found |= _accepted(_judged(model, rows), truth, kind)
    return found


def with_a_rare_class(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw, 2 * panel.N_ROWS)
    rare = np.bincount(y).argmin()
    others = np.flatnonzero(y != rare)
    count = int(len(others) * RARE_SHARE / (1 - RARE_SHARE))
    rows = np.sort(np.r_[others, np.flatnonzero(y == rare)[:count]])
    X, y = X[rows], y[rows]
    partial = data.random_labels(y, 2 * N_LABELS, draw)
    found = lg.GraphClassifier().fit(X, partial).results()
    is_swallowed = found["accepted"] & (found["prediction"] != rare)
    return {"swallowed": is_swallowed[(y == rare) & (partial < 0)].mean()}


def _errors(draws: pd.DataFrame, name: str) -> pd.Series:
    return 100 * (1 - draws[f"{name} right"] / draws[name])


def new_class(options: Namespace) -> str:
    draws = scores.with_mean(
        measured(options, with_a_new_class, TUNING if options.tuning else SCORED)
    )
    names = {
        "new": "Flagged: the new class",
        "others": "Flagged: the other rows",
        "alone": "Flagged: a batch of one known class",
        "accepted": "Accepted",
    }
    table = scores.spreads(draws[list(names)].rename(columns=names))
    # Over all draws together, since some accept no row.
    errors = _errors(scores.means(draws), "accepted")
    return markdown(table.assign(**{"Error of the accepted rows": errors.map("{:.1f}".format)}))


def damage(options: Namespace) -> str:
    names = [name for name in (TUNING if options.tuning else SCORED) if "/text" not in name]
    fits = measured(options, with_damage, names)
    kinds = [name for name in fits if not name.endswith("right")]
    table = {
        "Accepted": [fits[kind].mean() for kind in kinds],
        "Error of the accepted rows": [
            _errors(fits.sum().replace(0, np.nan), kind) for kind in kinds
        ],
        "Fits with an error over 8%": [100 * (_errors(fits, kind) > 8).mean() for kind in kinds],
    }
    return markdown(pd.DataFrame(table, kinds).map("{:.1f}".format, na_action="ignore"))


def rare_class(options: Namespace) -> str:
    names = ("phoneme", "twonorm", "splice", "satimage") if options.tuning else WITH_A_RARE_CLASS
    draws = scores.with_mean(measured(options, with_a_rare_class, names))
    table, worst = scores.spreads(draws, 0)["swallowed"], scores.means(draws)["swallowed"].idxmax()
    return (
        f"With one class cut to 6% of the rows, and 200 random labels, {table['Mean']}% of that "
        f"class is accepted as another, on {len(table) - 1} sets. The most is {table[worst]}%, on "
        f"{worst}."
    )


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__, tuning=True), new_class, damage, rare_class)
