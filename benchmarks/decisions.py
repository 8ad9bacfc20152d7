"""The decision rules on Fashion-MNIST: python -m benchmarks.decisions"""

from argparse import Namespace
from functools import lru_cache

import numpy as np

import labelgraph as lg
from benchmarks import data, panel, scores
from benchmarks.runner import experiment_parser, measured, write_sections

RARE, WITH_PRIOR = "A class of 1%", "A class of 1%, with `class_prior`"
SNEAKER, BOOT = 7, 9


@lru_cache(1)
def _problem(*, rare: bool) -> tuple[lg.Graph, np.ndarray]:
    X, y = data.named("Fashion-MNIST")
    if rare:
        rows = np.flatnonzero(y == SNEAKER)
        rows = np.append(rows, np.flatnonzero(y == BOOT)[: len(rows) // 99 + 2])
        X, y = X[rows], y[rows]
    return lg.KNNGraph().fit(X).to_graph(), y


def by_rule(case: str, draw: int) -> dict[str, float]:
    graph, y = _problem(rare=case in (RARE, WITH_PRIOR))
    if case == "100 random":
        partial = data.random_labels(y, 100, draw)
    elif case == "10 a class":
        partial = panel.per_class(y, 10, draw)
    else:
        partial = panel.per_class(y, 99, draw)
        partial[np.flatnonzero(partial == BOOT)[1:]] = -1
    prior = {SNEAKER: 0.99, BOOT: 0.01} if case == WITH_PRIOR else None
    models = {
        f"{kind.__name__}, {rule}": kind(graph, decision=rule, class_prior=prior, tol=1e-6)
        for kind in (lg.Harmonic, lg.Spreading)
        for rule in ("auto", "cmn", "argmax")
    }
    return {
        who: data.error(model.fit(None, partial).transduction_, y, partial)
        for who, model in models.items()
    }


def decisions(options: Namespace) -> str:
    cases = [RARE] if options.quick else ["100 random", "10 a class", RARE, WITH_PRIOR]
    return scores.compared(measured(options, by_rule, cases), corner="Labels")


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), decisions)
