"""Whether GraphClassifier's word can be trusted: python -m benchmarks.trust

It needs the data of `benchmarks.panel`.
"""

import warnings
from argparse import Namespace

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, markdown, measured, write_sections

CASES = (
    *("3 a class", "10 a class", "100 random"),
    *("each row twice", "runs, with groups", "runs, no groups"),
)
RUN = 5


def _in_runs(name: str, draw: int) -> tuple:
    """Each row is followed by four near repeats. Whole runs are labelled."""
    X, y = panel.sample(name, draw, panel.N_ROWS // RUN)
    rng, groups = np.random.default_rng(draw), np.repeat(np.arange(len(y)), RUN)
    # A repeat is moved a little towards a random row, which suits sparse rows too.
    moved = sp.diags_array(rng.uniform(0, 0.15, len(groups)))
    X = X[groups] + moved @ (X[rng.integers(len(y), size=len(groups))] - X[groups])
    return X, y[groups], data.random_labels(y, 60, draw)[groups], groups


def problem(name: str, case: str, draw: int) -> tuple:
    """X, the true labels, the given ones, and the groups that the fit is told of."""
    if case.startswith("runs"):
        *rest, groups = _in_runs(name, draw)
        return *rest, groups if case == "runs, with groups" else None
    if case == "each row twice":
        X, y = panel.sample(name, draw, panel.N_ROWS // 2)
        twice = np.tile(np.arange(len(y)), 2)
        return X[twice], y[twice], data.random_labels(y, 100, draw)[twice], None
    X, y = panel.sample(name, draw)
    count = int(case.split()[0])
    draw_labels = data.random_labels if case.endswith("random") else panel.per_class
    return X, y, draw_labels(y, count, draw), None


def judged(name: str, case: str, draw: int) -> dict[str, float]:
    X, y, partial, groups = problem(name, case, draw)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = lg.GraphClassifier().fit(X, partial, groups)
    rows = model.results()[partial < 0]
    right = rows["prediction"] == y[partial < 0]
    ranked = right.to_numpy()[np.argsort(-rows["confidence"].to_numpy(), kind="stable")]
    reaches = np.flatnonzero(ranked.cumsum() >= 0.95 * np.arange(1, len(ranked) + 1))
    low, high = model.accuracy_interval_
    return {
        "off": model.estimated_accuracy_ - right.mean(),
        "covered": float(low <= right.mean() <= high),
        "warned": float(any("not a random sample" in str(one.message) for one in caught)),
        "accepted": float(rows["accepted"].sum()),
        "accepted right": float(right[rows["accepted"]].sum()),
        "hindsight": float(reaches.max(initial=-1) + 1),
        "far": float(rows["far_from_labels"][np.isin(y, model.classes_)[partial < 0]].mean()),
        "doubted": float((model.suspect_labels()["suspicion"] > 0.5).mean()),
    }


def with_hidden_class(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    if y.max() < 2:
        return {}
    is_hidden = y == np.random.default_rng(draw).choice(np.flatnonzero(np.bincount(y) >= 20))
    known = np.where(is_hidden, -1, y)
    partial = data.random_labels(known, 100, draw) if draw % 2 else panel.per_class(known, 10, draw)
    rows, is_hidden = (
        lg.GraphClassifier().fit(X, partial).results()[partial < 0],
        is_hidden[partial < 0],
    )
    return {
        "AUC": roc_auc_score(is_hidden, rows["novelty"]),
        "flagged": rows["far_from_labels"][is_hidden].mean(),
        "others": rows["far_from_labels"][~is_hidden].mean(),
    }


def with_flipped_labels(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw)
    partial, rng = data.random_labels(y, 100, draw), np.random.default_rng(draw)
    classes = np.unique(partial[partial >= 0])
    flipped = rng.choice(np.flatnonzero(partial >= 0), 10, replace=False)
    for row in flipped:
        partial[row] = rng.choice(classes[classes != partial[row]])
    model = lg.GraphClassifier().fit(X, partial)
    ranked = model.suspect_labels()
    is_flipped = ranked["row"].isin(flipped)
    return {
        "AUC": roc_auc_score(is_flipped, ranked["suspicion"]),
        "caught": (ranked["suspicion"][is_flipped] > 0.5).mean(),
    }


def _sets(options: Namespace, step: int) -> tuple[str, ...]:
    return (
        ("segment",)
        if options.quick
        else (panel.TUNING if options.tuning else panel.SCORED)[::step]
    )


def _cases(options: Namespace, cases: tuple[str, ...]) -> pd.DataFrame:
    """By case, draw and set. Each case is a fit, so every second set is taken."""
    found = {
        case: measured(options, judged, [(name, case) for name in _sets(options, 2)]).swaplevel()
        for case in cases
    }
    return pd.concat(found)


def _by_draw(fits: pd.DataFrame) -> pd.DataFrame:
    return fits.groupby(level=[0, 1], sort=False).mean()


def estimate(options: Namespace) -> str:
    fits = _cases(options, CASES[2::3] if options.quick else CASES)
    names = {
        "off": "Estimate − truth",
        "size": "Distance, in one fit",
        "doubted": "Labels doubted",
        "far": "Rows flagged as far",
    }
    table = scores.spreads(_by_draw(fits.assign(size=fits["off"].abs()))[list(names)])
    shares = scores.means(fits).map("{:.0f}".format)
    table = table.assign(
        **{"Intervals that hold": shares["covered"], "Fits that warn": shares["warned"]}
    )
    return markdown(table.rename(columns=names), "Labels")


def accepted(options: Namespace) -> str:
    fits = _cases(options, CASES[2:3] if options.quick else CASES[:3])
    draws = _by_draw(fits)
    ratios = {
        "Error of the accepted rows": 1 - draws["accepted right"] / draws["accepted"],
        "Rows, against hindsight": draws["accepted"] / draws["hindsight"],
    }
    table = scores.spreads(100 * pd.DataFrame(ratios))
    for most in (8, 15):
        missed = 100 * (fits["accepted right"] < (1 - most / 100) * fits["accepted"])
        table[f"Fits with an error over {most}%"] = scores.means(missed).map("{:.0f}".format)
    return markdown(table, "Labels")


def novelty(options: Namespace) -> str:
    draws = scores.with_mean(measured(options, with_hidden_class, _sets(options, 1)))
    table, worst = scores.spreads(draws, 0), scores.means(draws).idxmin()
    auc, flagged, others = table.loc["Mean"]
    return (
        f"With one class left unlabelled, on the {len(table) - 1} sets of three or more classes, "
        f"`novelty` ranks its rows first with an AUC of {auc}%. `far_from_labels` flags {flagged}% "
        f"of them, and {others}% of the other rows. The lowest AUC is "
        f"{table.loc[worst['AUC'], 'AUC']}%, on {worst['AUC']}. The fewest rows are flagged on "
        f"{worst['flagged']}: {table.loc[worst['flagged'], 'flagged']}%."
    )


def suspects(options: Namespace) -> str:
    draws = scores.with_mean(measured(options, with_flipped_labels, _sets(options, 2)))
    auc, caught = scores.spreads(draws, 0).loc["Mean"]
    return (
        f"With 10 of 100 random labels made wrong, `suspicion` ranks them first with an AUC of "
        f"{auc}%, and is above 0.5 for {caught}% of them."
    )


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__, tuning=True), estimate, accepted, novelty, suspects)
