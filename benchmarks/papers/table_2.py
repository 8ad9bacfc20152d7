"""Muandet, Marukatat and Nattee's Table 2: python -m benchmarks.papers.table_2"""

from argparse import Namespace
from itertools import product

import labelgraph as lg
from benchmarks import data, scores
from benchmarks.papers.printed import TABLE_2
from benchmarks.papers.selectors import EPSILON, GRIDS, SELECTORS, select
from benchmarks.runner import experiment_parser, measured, write_sections


def on_split(name: str, grid: str, n_sampled: int, split: int) -> dict[str, float]:
    X, y = data.named(name)
    partial, errors = data.keep_labels(y, data.book_splits(name, 10)[split]), {}
    for selector in SELECTORS:
        W = select(selector, X, partial, grid, None, n_sampled).weights_
        for rule, decision in (("Thresh", "argmax"), ("CMN", "cmn")):
            model = lg.Harmonic("precomputed", epsilon=EPSILON, decision=decision).fit(W, partial)
            errors[f"{selector}+{rule}"] = data.error(model.transduction_, y, partial)
    return errors


def table_2(options: Namespace) -> str:
    rows = product(TABLE_2, [options.grid], [options.sample])
    errors = measured(options, on_split, [("BCI", "point", 60)] if options.quick else rows, 12)
    errors = scores.transposed(errors.rename(lambda row: row.split()[0], level=0))
    gaps = (scores.means(errors) - TABLE_2).mean(axis=1)
    gaps = gaps.groupby(lambda row: row.partition("+")[0]).mean()
    each = scores.listed([f"{gaps[selector]:+.1f} for {selector}" for selector in SELECTORS])
    return f"{scores.beside(errors, TABLE_2)}\n\nOn average, our error minus the paper's is {each}."


def main() -> None:
    parser = experiment_parser(__doc__)
    parser.add_argument("--grid", choices=GRIDS, default="part")
    parser.add_argument("--sample", type=int, default=290, help="unlabelled rows to learn on")
    write_sections(parser, table_2, page="papers.md")


if __name__ == "__main__":
    main()
