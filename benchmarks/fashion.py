"""Labels all of Fashion-MNIST from 100 labels, on a fixed and a learned graph: make fashion

It prints the stages of one draw. `benchmarks.learning` has the mean error of five.
"""

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data
from benchmarks.runner import markdown, peak_gigabytes, timed
from labelgraph.model_selection import draw_labels


def stages(
    builder: lg.KNNGraph | lg.RobustHL, X: np.ndarray, y: np.ndarray, partial: np.ndarray
) -> dict[str, str]:
    building, graph = timed(lambda: builder.fit(X, partial), 1)
    spreading, model = timed(lambda: lg.Harmonic("precomputed").fit(graph.weights_, partial), 1)
    folding, folds = timed(model.leave_one_out, 1)
    return {
        "Graph, with any learning": f"{building:.1f} s",
        "Spreading the labels": f"{spreading:.2f} s",
        "Leave-one-out": f"{folding:.2f} s",
        "Recall": f"{graph.recall_:.3f}",
        "Leave-one-out accuracy": f"{folds.accuracy:.0%}",
        "True accuracy": f"{1 - data.error(model.transduction_, y, partial):.1%}",
        "Peak memory so far": f"{peak_gigabytes():.1f} GB",
    }


def main() -> None:
    X, y = data.fashion_mnist()
    partial = draw_labels(y, per_class=10)
    builders = {"Fixed graph": lg.KNNGraph(), "RobustHL": lg.RobustHL()}
    table = pd.DataFrame(
        {name: stages(builder, X, y, partial) for name, builder in builders.items()}
    )
    print(markdown(table))


if __name__ == "__main__":
    main()
