"""The decision rules on Fashion-MNIST: python -m benchmarks.decisions"""

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data, panel
from benchmarks.runner import experiment_parser, markdown, publish

RULES = ("auto", "cmn", "argmax")
RARE = 9


def accuracies(
    graph: lg.Graph, y: np.ndarray, draws: list[np.ndarray], prior: object = None
) -> dict:
    return {
        f"{kind.__name__}, {rule}": np.mean(
            [
                1 - data.error(model.fit(None, partial).transduction_, y, partial)
                for model in [kind(graph, decision=rule, class_prior=prior, tol=1e-6)]
                for partial in draws
            ]
        )
        for kind in (lg.Harmonic, lg.Spreading)
        for rule in RULES
    }


def main() -> None:
    options = experiment_parser(__doc__).parse_args()
    X, y = (part[: 3000 if options.quick else None] for part in data.fashion_mnist())
    seeds, graph = range(1 if options.quick else 5), lg.KNNGraph().fit(X).to_graph()
    table = {
        "100 random labels": accuracies(graph, y, [data.random_labels(y, 100, s) for s in seeds]),
        "10 a class": accuracies(graph, y, [panel.per_class(y, 10, s) for s in seeds]),
    }
    # Sneakers, and a hundredth as many ankle boots.
    rows = np.flatnonzero(y == 7)
    rows = np.append(rows, np.flatnonzero(y == RARE)[: len(rows) // 99 + 2])
    graph, y = lg.KNNGraph().fit(X[rows]).to_graph(), y[rows]
    draws = [panel.per_class(y, 99, s) for s in seeds]
    for partial in draws:
        partial[np.flatnonzero(partial == RARE)[1:]] = -1
    table["A class of 1%, with 1 of 100 labels"] = accuracies(graph, y, draws)
    table["The same, with `class_prior`"] = accuracies(graph, y, draws, {7: 0.99, RARE: 0.01})
    text = markdown((100 * pd.DataFrame(table).T).map("{:.1f}".format), "Accuracy in %")
    publish(text, "mathematics.md", "decisions", options.write)


if __name__ == "__main__":
    main()
