"""What learning the graph does to the error, from 100 labels: python -m benchmarks.learning"""

from argparse import Namespace

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.runner import experiment_parser, measured, write_sections


def by_graph(name: str, draw: int) -> dict[str, float]:
    X, y = data.named(name)
    partial = data.random_labels(y, 100, draw)
    return {
        who: data.error(lg.Harmonic(graph).fit(X, partial).transduction_, y, partial)
        for who, graph in (("Fixed graph", lg.KNNGraph()), ("RobustHL", lg.RobustHL()))
    }


def learning(options: Namespace) -> str:
    names = ["segment+40", "spambase", "USPS", "Fashion-MNIST"]
    return scores.compared(measured(options, by_graph, names))


if __name__ == "__main__":
    write_sections(experiment_parser(__doc__), learning)
