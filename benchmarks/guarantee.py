"""The questions that a guarantee takes, beside its peers: python -m benchmarks.guarantee

It needs the data of `benchmarks.panel`. To time one row of the last table on its own, add
`--only guarantee-work --row N`; a later `--write` takes up the rows that are finished.
"""

import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, markdown, measured, write_sections
from labelgraph.guarantee.audit import Audit, Marks, cheapest, least_chance

SETS = (
    *("clinc150/words:0-15", "banking77/words:0-20", "trec/words", "USPS", "Fashion-MNIST"),
    *("spambase", "adult", "mouse_bladder", "starmap_mpfc"),
)
TUNING = (
    *("optdigits", "satimage", "phoneme", "cora", "Isolet1"),
    *("banking77/words:50-62", "clinc150/words:100-125"),
)
N_ROWS, N_DRAWS, ACCURACY, RISK = 4000, 3, 0.95, 0.05
RARE_SHARE, RECALL = 0.02, 0.9
RARE_CLASSES = {"Trouser": 1, "Sandal": 5, "Shirt": 6}
WORK = [("Fashion-MNIST", 0.9), ("Fashion-MNIST", 0.95), ("Fashion-1M", 0.9)]
# Every table of a quick run is of this small set.
QUICK = "wine"


def ours(name: str, draw: int) -> dict[str, float]:
    X, y = panel.sample(name, draw, N_ROWS)
    results = lg.label_all(X, y.__getitem__, accuracy=ACCURACY, random_state=draw).results
    return {"asked": results["asked"].mean(), "right": np.mean(results["label"] == y)}


def _bargain(is_wrong: np.ndarray, doubts: np.ndarray, allowance: int, draw: int) -> np.ndarray:
    """Which of the open rows it asks. The labelled rows are right, so it gets a lower target."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    class Model(Proxy):
        def get_preds_and_scores(self, rows: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            return np.zeros(len(rows), bool), 1 - doubts[rows]

    class Truth(Oracle):
        def is_answer_correct(self, rows: np.ndarray, *_: Any) -> np.ndarray:
            return ~is_wrong[rows]

        def get_pred(self, rows: np.ndarray, _: Any) -> np.ndarray:
            return is_wrong[rows]

    target = 1 - allowance / len(doubts)
    cascade = BARGAIN_A(Model(), Truth(), target, RISK, verbose=False, seed=draw)
    return np.array(cascade.process(np.arange(len(doubts)), return_oracle_usage=True)[1])


def _our_audit(is_wrong: np.ndarray, doubts: np.ndarray, allowance: int, draw: int) -> np.ndarray:
    order, everywhere = np.argsort(doubts), np.ones(len(doubts), bool)
    stop = cheapest(doubts[order], allowance, RISK).stop
    coins = np.random.default_rng([draw, len(order)]).random(len(order))
    audit = Audit.of(order, coins, least_chance(stop, allowance, RISK), stop, 1)
    passed = audit.passed(Marks(everywhere, is_wrong, ~everywhere), RISK)
    return ~np.isin(np.arange(len(order)), passed[0])


def peers(name: str, sampling: str, draw: int) -> dict[str, float]:
    """Logistic regression in rounds that grow by a third, with both audits after each round."""
    X, y = panel.sample(name, draw, N_ROWS)
    features, allowance = X * 10 if sp.issparse(X) else scale(X), round((1 - ACCURACY) * len(y))
    # It starts with a label of every class, which favours it.
    is_open, found, count = panel.per_class(y, 1, draw) < 0, {}, 40
    priority = np.random.default_rng(draw).random(len(y))
    while count < 0.6 * len(y):
        rows = np.flatnonzero(is_open)
        is_open[rows[np.argsort(priority[rows])[: count - np.count_nonzero(~is_open)]]] = False
        model = LogisticRegression().fit(features[~is_open], y[~is_open])
        chances = model.predict_proba(features)
        is_wrong, doubts = (chances.argmax(axis=1) != y)[is_open], 1 - chances[is_open].max(axis=1)
        for audit, run in {"bargain": _bargain, "our audit": _our_audit}.items():
            is_passed = ~run(is_wrong, doubts, allowance, draw)
            found[f"{audit}/{count}/asked"] = 1 - is_passed.sum() / len(y)
            found[f"{audit}/{count}/right"] = 1 - is_wrong[is_passed].sum() / len(y)
        if sampling == "margin":
            priority = np.diff(np.sort(chances, axis=1)[:, -2:])[:, 0]
        count += count // 3
    return found


def _at_the_best_round(rounds: pd.DataFrame, audit: str) -> pd.DataFrame:
    """Each set's draws, at the round that was best on average."""
    best = scores.means(rounds.filter(regex=f"^{audit}/.*asked")).idxmin(axis=1)
    own = {
        name: rounds.loc[name, [column, column.replace("asked", "right")]].set_axis(
            ["asked", "right"], axis=1
        )
        for name, column in best.items()
    }
    return pd.concat(own)


def guarantee(options: Namespace) -> str:
    sets = [QUICK] if options.quick else TUNING if options.tuning else SETS
    runs = {"label_all": measured(options, ours, sets, N_DRAWS)}
    for sampling in ("margin", "random"):
        rounds = measured(options, peers, [(name, sampling) for name in sets], N_DRAWS)
        rounds = rounds.rename(lambda name: name.rpartition(" ")[0], level=0)
        for audit in ("bargain", "our audit"):
            runs[f"{sampling.title()}, {audit}"] = _at_the_best_round(rounds, audit)
    asked = pd.DataFrame({who: run["asked"] for who, run in runs.items()})
    means = scores.means(asked)
    ratios = {
        audit: means["label_all"] / means.filter(like=audit).min(axis=1)
        for audit in ("bargain", "our audit")
    }
    shown = {audit: f"{np.exp(np.log(one).mean()):.2f}" for audit, one in ratios.items()}
    misses = [str((run["right"] < 100 * ACCURACY - 1e-9).sum()) for run in runs.values()]
    return (
        f"{scores.compared(scores.with_mean(asked), list(runs)[1:])} In the geometric mean, "
        f"`label_all` asks {shown['bargain']} times as many questions as the better peer with "
        f"`bargain`, and {shown['our audit']} times as many as the better with our audit. Of "
        f"{len(asked)} runs each, the columns miss the target in {scores.listed(misses)}."
    )


def rare_class(name: str, draw: int) -> dict[str, float]:
    X, y = data.named("Fashion-MNIST" if name in RARE_CLASSES else name)
    rare, rng = RARE_CLASSES.get(name, 1), np.random.default_rng(draw)
    others = np.flatnonzero(y != rare)
    n_rare = round(len(others) * RARE_SHARE / (1 - RARE_SHARE))
    some = rng.choice(np.flatnonzero(y == rare), n_rare, replace=False)
    rows = rng.permutation(np.append(some, others))
    is_rare = y[rows] == rare
    done = lg.label_all(X[rows], is_rare.__getitem__, recall={True: RECALL}, random_state=draw)
    return {"Asked": done.results["asked"].mean(), "Found": done.results["label"][is_rare].mean()}


def guarantee_recall(options: Namespace) -> str:
    classes = [QUICK] if options.quick else RARE_CLASSES
    return markdown(scores.spreads(measured(options, rare_class, classes, 2)))


def _cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def own_work(name: str, accuracy: float, draw: int) -> dict[str, float]:
    X, y = data.fashion_10m(15) if name == "Fashion-1M" else data.named(name)
    estimator = lg.GraphClassifier(n_jobs=1)
    partial = data.random_labels(y, min(1000, len(y) // 10), draw)
    fit = _cpu_seconds(lambda: lg.GraphClassifier(n_jobs=1).fit(X, partial))[0]
    whole, done = _cpu_seconds(
        lambda: lg.label_all(X, y.__getitem__, accuracy=accuracy, estimator=estimator)
    )
    return {
        "Asked, %": done.results["asked"].mean(),
        "Right, %": np.mean(done.results["label"] == y),
        "CPU time, in fits": whole / fit / 100,
    }


def guarantee_work(options: Namespace) -> str:
    jobs = WORK if options.row is None else [WORK[options.row]]
    found = measured(options, own_work, [(QUICK, 0.9)] if options.quick else jobs, 1)
    return markdown(scores.means(found).round(1))


if __name__ == "__main__":
    parser = experiment_parser(__doc__, tuning=True)
    about = "only this row of guarantee-work, counted from 0"
    parser.add_argument("--row", type=int, choices=range(len(WORK)), help=about)
    write_sections(parser, guarantee, guarantee_recall, guarantee_work)
