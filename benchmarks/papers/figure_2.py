"""Muandet, Marukatat and Nattee's Figure 2: python -m benchmarks.papers.figure_2

Half the rows train, of which a growing share is labelled; the error is that on the other half.
"""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import labelgraph as lg
from benchmarks import data
from benchmarks.papers.printed import TABLE_2
from benchmarks.papers.selectors import EPSILON, GRIDS, SELECTORS, select
from benchmarks.runner import Cells, experiment_parser, markdown, picture_path, publish
from labelgraph.model_selection import draw_labels

N_NEIGHBORS, N_SAMPLED = 20, 750
# What the paper's text says of its figure, which prints no numbers.
CLAIMS = (
    "generally the least stable",
    "at times less stable than CV",
    "more stable than those",
    "the most stable, and the lowest error",
)


def cell(name: str, selector: str, percent: int, draw: int, grid: str) -> dict[str, float]:
    X, y = data.book(name)
    train, test = np.array_split(np.random.default_rng(draw).permutation(len(y)), 2)
    partial = draw_labels(data.keep_labels(y, train), fraction=percent / 100, random_state=draw)
    W = select(selector, X, partial, grid, N_NEIGHBORS, N_SAMPLED).weights_
    model = lg.Harmonic("precomputed", epsilon=EPSILON, decision="argmax").fit(W, partial)
    wrong = model.transduction_[test] != y[test]
    return {"error": float(wrong.mean()), "stability": model.leave_one_out().stability}


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--grid", choices=GRIDS, default="point")
    parser.add_argument("--draws", type=int, default=1)
    options = parser.parse_args()
    names, shares = (["BCI"], [10, 50]) if options.quick else (list(TABLE_2), [10, 30, 50, 70, 90])
    wanted = list(product(names, SELECTORS, shares, range(options.draws), [options.grid]))
    found = Cells(options.results, "figure_2").fill(cell, wanted, options.jobs)
    means = pd.DataFrame(found).T.groupby(level=[0, 1, 2]).mean()

    figure = Figure(figsize=(2.1 * len(names) + 1.2, 4.6), layout="constrained")
    axes = figure.subplots(2, len(names), sharex=True, squeeze=False)
    for (row, measure), (column, name) in product(enumerate(means), enumerate(names)):
        for selector in SELECTORS:
            axes[row, column].plot(shares, means.loc[name, selector][measure], ".-", label=selector)
        axes[0, column].set_title(name)
        axes[row, 0].set_ylabel(measure)
        axes[1, column].set(xlabel="% labelled", xticks=shares)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(picture_path(options, "figure-2.png"), dpi=80)
    table = means.groupby(level=1).mean().loc[list(SELECTORS)].map("{:.3f}".format)
    table = table.add_prefix("Mean ").assign(**{"In the paper": CLAIMS})
    publish(markdown(table), "papers.md", "figure-2", options.write)


if __name__ == "__main__":
    main()
