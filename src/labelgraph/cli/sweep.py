"""Fit a grid of settings and label draws. Finished cells are skipped.

examples:
  labelgraph sweep grid.toml cells.csv --label type --checkpoint cells --output results.csv
  labelgraph sweep grid.toml cells.csv --label type --checkpoint cells --shard 3/10
  labelgraph sweep grid.toml cells.csv --label type --checkpoint cells --gather --output results.csv

grid.toml:
  n_draws = 5
  [[grid]]
  method = ["Harmonic", "Poisson"]
  graph__n_neighbors = [10, 30]
  labels_per_class = [1, 5]
"""

import tomllib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from labelgraph._core.exceptions import InputError
from labelgraph.cli import options as shared


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdigit() and count.isdigit() and int(index) < int(count)):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N - 1")
    return int(index), int(count)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("grid", type=Path, metavar="GRID", help="a TOML file, as below")
    add = parser.add_argument_group("sweep").add_argument
    add("--output", type=Path, metavar="FILE", help="the table of all cells")
    shared.add_force(add)
    add(
        "--checkpoint",
        type=Path,
        metavar="DIR",
        help="finished cells (default: GRID's name + .cells)",
    )
    add("--shard", type=_shard, metavar="I/N", help="run only every N-th cell, from the I-th")
    add("--gather", action="store_true", help="run nothing; write --output from the finished cells")
    add("--scheduler", metavar="ADDRESS", help="run the cells on this Dask cluster")
    shared.add_table(parser, labelled=True)
    shared.add_running(parser)


def run(options: Namespace) -> int:
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.labels import Labelling
    from labelgraph.cluster.sweeps import cells_of, sweep
    from labelgraph.io import results
    from labelgraph.io.datasets import reading

    outputs = Destinations(options)
    if options.output is None and options.shard is None:
        raise InputError("Name the table of results with --output.")
    with reading(options.grid):
        try:
            plan = tomllib.loads(options.grid.read_text(encoding="utf-8-sig"))
        except RecursionError:
            raise InputError("A setting is nested too deeply, in lists within lists.") from None
        if "grid" not in plan or set(plan) - {"grid", "n_draws"}:
            raise InputError(
                f"It must hold [[grid]] tables, and perhaps n_draws; found {list(plan)}."
            )
        cells_of(plan["grid"], plan.setdefault("n_draws", 1))
    labelling = Labelling(options, options.label_columns)
    dataset = labelling.read_table()
    table = sweep(
        options.table if options.table.suffix == ".npy" else dataset.features,
        labelling.gather(dataset),
        folder=options.checkpoint or options.grid.with_suffix(".cells"),
        unlabeled=None,
        shard=options.shard,
        gather_only=options.gather,
        client=options.scheduler,
        n_jobs=options.threads,
        verbose=int(not options.quiet),
        **plan,
    )
    if options.output is not None:
        plain = table.map(lambda value: str(value) if isinstance(value, list) else value)
        tell = partial(shared.note, options)
        with outputs.writing("sweep") as file:
            results.write_table(plain.infer_objects(), options.output, file, tell)
    first, step = options.shard or (0, 1)
    unfinished = table[first::step].query("status != 'done'")
    for number, cell in unfinished.iterrows():
        cause = cell["message"] if cell["status"] == "failed" else "it has not been run"
        shared.note(options, f"cell {number} has no result: {cause}", "warning")
    return int(len(unfinished) > 0)
