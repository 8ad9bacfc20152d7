"""What learning the graph does to the error, from 100 labels: python -m benchmarks.learning"""

from itertools import product

import pandas as pd

import labelgraph as lg
from benchmarks import data
from benchmarks.runner import Cells, experiment_parser, markdown, publish


def cell(name: str, draw: int) -> dict[str, float]:
    X, y = data.named(name)
    partial = data.random_labels(y, 100, draw)
    graphs = {"Fixed graph": lg.KNNGraph(), "RobustHL": lg.RobustHL()}
    fits = {
        key: lg.Harmonic(graph, decision="argmax").fit(X, partial) for key, graph in graphs.items()
    }
    return {key: 100 * data.error(fit.transduction_, y, partial) for key, fit in fits.items()}


def main() -> None:
    options = experiment_parser(__doc__).parse_args()
    wanted = list(product(["segment+40", "spambase", "USPS"], range(1 if options.quick else 5)))
    found = pd.DataFrame(Cells(options.results, "learning").fill(cell, wanted, options.jobs)).T
    table = found.groupby(level=0, sort=False).mean().map("{:.1f}".format)
    publish(markdown(table), "choosing.md", "learning", options.write)


if __name__ == "__main__":
    main()
