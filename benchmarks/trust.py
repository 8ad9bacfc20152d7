"""Whether GraphClassifier's word can be trusted: python -m benchmarks.trust [--only PART ...]

It needs the data of `benchmarks.panel`.
"""

import warnings
from argparse import Namespace
from itertools import product

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.metrics import roc_auc_score

import labelgraph as lg
from benchmarks import data, panel
from benchmarks.runner import Cells, experiment_parser, markdown, publish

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
        "Its rows flagged": rows["far_from_labels"][is_hidden].mean(),
        "Others flagged": rows["far_from_labels"][~is_hidden].mean(),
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
        "error": data.error(model.transduction_, y, partial),
    }


class Report:
    def __init__(self, options: Namespace) -> None:
        self.options, self.draws = options, range(1 if options.quick else options.draws)
        self.sets = (
            ["segment"] if options.quick else panel.TUNING if options.tuning else panel.SCORED
        )

    def run(self, work: object, *axes: object) -> pd.DataFrame:
        cells = Cells(self.options.results, f"trust_{work.__name__}")
        wanted = list(product(self.sets, *axes, self.draws))
        return pd.DataFrame(cells.fill(work, wanted, self.options.jobs)).T.dropna(how="all")

    def estimate(self) -> str:
        cases = self.run(judged, CASES).groupby(level=1, sort=False)
        table = {
            "Estimate − truth": cases["off"].mean(),
            "Off on one draw": cases["off"].agg(lambda off: off.abs().mean()),
            "Interval holds": cases["covered"].mean(),
            "Warns": cases["warned"].mean(),
            "Labels that look wrong": cases["doubted"].mean(),
            "Rows flagged as far": cases["far"].mean(),
        }
        return markdown((100 * pd.DataFrame(table)).map("{:.1f}".format), "Labels")

    def accepted(self) -> str:
        draws = self.run(judged, CASES[:3])
        draws["missed"] = draws["accepted right"] < 0.92 * draws["accepted"]
        means = draws.astype(float).groupby(level=1, sort=False).mean()
        means.loc["All"] = means.mean()
        table = {
            "Accepted rows that are right": means["accepted right"] / means["accepted"],
            "Draws under 92%": means["missed"],
            "Rows, against hindsight": means["accepted"] / means["hindsight"],
        }
        return markdown((100 * pd.DataFrame(table)).map("{:.1f}".format), "Labels")

    def novelty(self) -> str:
        table = self.run(with_hidden_class).groupby(level=0, sort=False).mean()
        table.loc["Mean"] = table.mean()
        return markdown(table.map("{:.2f}".format))

    def suspects(self) -> str:
        means = self.run(with_flipped_labels).groupby(level=0).mean()
        easy = means[means["error"] < 0.2]
        return (
            f"The mean AUC is {easy['AUC'].mean():.3f} on the {len(easy)} sets with an error under "
            f"20%, where {easy['caught'].mean():.0%} of the flipped labels look wrong, and "
            f"{means['AUC'].mean():.3f} on all {len(means)}."
        )


def main() -> None:
    parser, parts = experiment_parser(__doc__), ["estimate", "accepted", "novelty", "suspects"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, metavar="PART")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--tuning", action="store_true", help="the sets on which rules are set")
    options = parser.parse_args()
    for part in options.only:
        publish(getattr(Report(options), part)(), "trust.md", part, options.write)


if __name__ == "__main__":
    main()
