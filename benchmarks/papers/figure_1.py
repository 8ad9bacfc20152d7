"""Muandet, Marukatat and Nattee's Figure 1, on two moons: python -m benchmarks.papers.figure_1"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import labelgraph as lg
from benchmarks import data
from benchmarks.runner import experiment_parser, markdown, picture_path, publish


def main() -> None:
    options = experiment_parser(__doc__).parse_args()
    X, y = make_moons(100 if options.quick else 200, noise=0.06, shuffle=False, random_state=0)
    X /= np.ptp(X, axis=0).max()
    partial = data.keep_labels(y, np.array([0, len(y) // 2]))
    gaussian = {"n_neighbors": None, "kernel": "gaussian"}
    panels = {
        "σ = 0.08": (lg.KNNGraph(bandwidth=0.08, **gaussian), "wrong"),
        "σ = 0.1": (lg.KNNGraph(bandwidth=0.1, **gaussian), "wrong, differently"),
        "σ learned by MinEnt": (
            lg.MinEnt(bandwidth=0.08, epsilon=1e-6, **gaussian),
            "right, at some σ",
        ),
    }
    figure = Figure(figsize=(11, 2.4), layout="constrained")
    first, *others = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
    first.scatter(*X.T, s=8, c="0.6")
    first.set_title("two labels")
    rows = {}
    for ax, (title, (graph, printed)) in zip(others, panels.items(), strict=True):
        predicted = lg.Harmonic(graph, decision="argmax").fit(X, partial).transduction_
        ax.scatter(*X.T, s=8, c=[f"C{label}" for label in predicted])
        ax.set_title(title)
        rows[title] = {"Error": f"{data.error(predicted, y, partial):.1%}", "In the paper": printed}
    for ax in (first, *others):
        ax.scatter(*X[partial >= 0].T, s=70, c=["C0", "C1"], edgecolors="black")
    figure.savefig(picture_path(options, "figure-1.png"), dpi=90)
    publish(markdown(pd.DataFrame(rows).T), "papers.md", "figure-1", options.write)


if __name__ == "__main__":
    main()
