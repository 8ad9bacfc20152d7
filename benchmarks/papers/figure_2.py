"""Muandet, Marukatat and Nattee's Figure 2: python -m benchmarks.papers.figure_2

Half the rows train, of which a growing share is labelled; the error is that on the other half.
"""

from argparse import Namespace
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.papers.printed import TABLE_2
from benchmarks.papers.selectors import EPSILON, GRIDS, SELECTORS, select
from benchmarks.runner import experiment_parser, markdown, measured, picture_path, write_sections
from labelgraph.model_selection import draw_labels

N_NEIGHBORS, N_SAMPLED = 20, 750
# What the paper's text says of its figure, which prints no numbers.
CLAIMS = (
    "generally the least stable",
    "at times less stable than CV",
    "more stable than those",
    "the most stable, and the lowest error",
)


def at_share(name: str, selector: str, percent: int, grid: str, draw: int) -> dict[str, float]:
    X, y = data.named(name)
    train, test = np.array_split(np.random.default_rng(draw).permutation(len(y)), 2)
    partial = draw_labels(data.keep_labels(y, train), fraction=percent / 100, random_state=draw)
    W = select(selector, X, partial, grid, N_NEIGHBORS, N_SAMPLED).weights_
    model = lg.Harmonic("precomputed", epsilon=EPSILON, decision="argmax").fit(W, partial)
    wrong = model.transduction_[test] != y[test]
    return {"Error": float(wrong.mean()), "Stability": model.leave_one_out().stability}


def _picture(means: pd.DataFrame, names: list[str], shares: list[int]) -> Figure:
    figure = Figure(figsize=(2.1 * len(names) + 1.2, 4.6), layout="constrained")
    axes = figure.subplots(2, len(names), sharex=True, squeeze=False)
    for (row, measure), (column, name) in product(enumerate(means), enumerate(names)):
        for selector in SELECTORS:
            axes[row, column].plot(shares, means.loc[name, selector][measure], ".-", label=selector)
        axes[0, column].set_title(name)
        axes[row, 0].set_ylabel(f"{measure}, %")
        axes[1, column].set(xlabel="% labelled", xticks=shares)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside right center")
    return figure


def figure_2(options: Namespace) -> str:
    names, shares = (["BCI"], [10]) if options.quick else (list(TABLE_2), [10, 30, 50, 70, 90])
    runs = product(names, SELECTORS, shares)
    found = pd.concat(
        {run: measured(options, at_share, [(*run, options.grid)]).droplevel(0) for run in runs}
    )
    picture = _picture(found.groupby(level=[0, 1, 2]).mean(), names, shares)
    picture.savefig(picture_path(options, "figure-2.png"), dpi=80)
    draws = found.groupby(level=[1, 3], sort=False).mean()
    table, means = scores.spreads(draws).assign(**{"In the paper": CLAIMS}), scores.means(draws)
    return (
        f"{markdown(table)}\n\nHere {means['Stability'].idxmax()} is the most stable, and "
        f"{means['Error'].idxmin()} has the lowest error."
    )


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--grid", choices=GRIDS, default="point")
    write_sections(parser, figure_2, page="papers.md")


if __name__ == "__main__":
    main()
