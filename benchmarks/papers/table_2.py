"""Muandet, Marukatat and Nattee's Table 2: python -m benchmarks.papers.table_2"""

import numpy as np
import pandas as pd

import labelgraph as lg
from benchmarks import data
from benchmarks.papers.printed import TABLE_2
from benchmarks.papers.selectors import EPSILON, GRIDS, SELECTORS, select
from benchmarks.runner import Cells, experiment_parser, markdown, publish


def cell(name: str, selector: str, split: int, grid: str, n_sampled: int) -> dict[str, float]:
    X, y = data.book(name)
    partial = data.keep_labels(y, data.book_splits(name, 10)[split])
    W = select(selector, X, partial, grid, None, n_sampled).weights_
    models = {
        rule: lg.Harmonic("precomputed", epsilon=EPSILON, decision=decision).fit(W, partial)
        for rule, decision in (("Thresh", "argmax"), ("CMN", "cmn"))
    }
    return {rule: 100 * (1 - data.error(m.transduction_, y, partial)) for rule, m in models.items()}


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--grid", choices=GRIDS, default="part")
    parser.add_argument("--sample", type=int, default=290, help="unlabelled rows to learn on")
    options = parser.parse_args()
    names, n_splits = (["BCI"], 2) if options.quick else (list(TABLE_2), 12)
    settings = ("point", 60) if options.quick else (options.grid, options.sample)
    wanted = [
        (n, s, split, *settings) for n in names for s in SELECTORS for split in range(n_splits)
    ]
    found = Cells(options.results, "table_2").fill(cell, wanted, options.jobs)
    table = pd.DataFrame(index=TABLE_2.index, columns=names)
    for name in names:
        for row in table.index:
            selector, rule = row.split("+")
            values = [found[name, selector, split, *settings][rule] for split in range(n_splits)]
            margin = 1.96 * np.std(values, ddof=1) / np.sqrt(n_splits)
            table.loc[row, name] = (
                f"{np.mean(values):.1f} ± {margin:.1f} / {TABLE_2.loc[row, name]:.1f}"
            )
    publish(markdown(table), "papers.md", "table-2", options.write)


if __name__ == "__main__":
    main()
