"""Muandet, Marukatat and Nattee's Figure 1, on two moons: python -m benchmarks.papers.figure_1"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import make_moons

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.runner import N_DRAWS, experiment_parser, markdown, picture_path, publish

_GAUSSIAN = {"n_neighbors": None, "kernel": "gaussian"}
# Each graph, and what the paper shows for it.
PANELS = {
    "σ = 0.08": (lg.KNNGraph(bandwidth=0.08, **_GAUSSIAN), "wrong"),
    "σ = 0.1": (lg.KNNGraph(bandwidth=0.1, **_GAUSSIAN), "wrong, differently"),
    "σ learned by MinEnt": (
        lg.MinEnt(bandwidth=0.08, epsilon=1e-6, **_GAUSSIAN),
        "right, at some σ",
    ),
}


def _picture(X: np.ndarray, partial: np.ndarray, predicted: dict[str, np.ndarray]) -> Figure:
    figure = Figure(figsize=(11, 2.4), layout="constrained")
    first, *others = figure.subplots(1, 4, subplot_kw={"xticks": [], "yticks": []})
    first.scatter(*X.T, s=8, c="0.6")
    first.set_title("two labels")
    for ax, (title, classes) in zip(others, predicted.items(), strict=True):
        ax.scatter(*X.T, s=8, c=[f"C{label}" for label in classes])
        ax.set_title(title)
    for ax in (first, *others):
        ax.scatter(*X[partial >= 0].T, s=70, c=["C0", "C1"], edgecolors="black")
    return figure


def main() -> None:
    options, errors = experiment_parser(__doc__).parse_args(), {}
    for draw in range(2 if options.quick else N_DRAWS):
        X, y = make_moons(200, noise=0.06, shuffle=False, random_state=draw)
        X /= np.ptp(X, axis=0).max()
        partial = data.keep_labels(y, np.array([0, len(y) // 2]))
        predicted = {
            title: lg.Harmonic(graph, decision="argmax").fit(X, partial).transduction_
            for title, (graph, _) in PANELS.items()
        }
        for title, classes in predicted.items():
            errors[title, draw] = 100 * data.error(classes, y, partial)
        if draw == 0:
            _picture(X, partial, predicted).savefig(picture_path(options, "figure-1.png"), dpi=90)
    table = scores.spreads(pd.Series(errors).to_frame("Error"))
    table["In the paper"] = [printed for _, printed in PANELS.values()]
    publish(markdown(table), "papers.md", "figure-1", options.write)


if __name__ == "__main__":
    main()
