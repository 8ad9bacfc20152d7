"""Compare settings: fit each combination in a grid, on several random draws of the labels.

Each fit is one run. Finished runs are kept, so the same command resumes after a stop.

examples:
  labelgraph sweep grid.toml cells.csv --label type --checkpoint runs --output results.csv
  labelgraph sweep grid.toml cells.csv --label type --checkpoint runs --shard 3/10
  labelgraph sweep grid.toml cells.csv --label type --checkpoint runs --gather --output results.csv

grid.toml:
  n_draws = 5
  [[grid]]
  method = ["Harmonic", "Poisson"]
  graph__n_neighbors = [10, 30]
  labels_per_class = [1, 5]

TOML has no None, so write "None" for it.
"""

import tomllib
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from labelgraph._core.exceptions import InputError
from labelgraph.cli import options as shared


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdigit() and count.isdigit() and int(index) < int(count)):
        raise ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N - 1, such as 3/10")
    return int(index), int(count)


def _with_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_none(one) for name, one in value.items()}
    if isinstance(value, list):
        return [*map(_with_none, value)]
    return None if value == "None" else value


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("grid", type=Path, metavar="GRID", help="a TOML file of settings, as below")
    add = parser.add_argument_group("sweep").add_argument
    add("--output", type=Path, metavar="FILE", help="the results, a line for each run")
    shared.add_force(add)
    about = "the folder that keeps finished runs (default: GRID, with the suffix .cells)"
    add("--checkpoint", type=Path, metavar="DIR", help=about)
    about = "do only part I of N of the runs, counting from 0, as one job of an array"
    add("--shard", type=_shard, metavar="I/N", help=about)
    add("--gather", action="store_true", help="fit nothing; write --output from the finished runs")
    add("--scheduler", metavar="ADDRESS", help="do the runs on this Dask cluster")
    shared.add_table(parser, labelled=True)
    shared.add_running(parser)


def run(options: Namespace) -> int:
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.label_sources import Labelling
    from labelgraph.cli.tables import embedding
    from labelgraph.cluster.sweeps import cells_of, sweep
    from labelgraph.io import results
    from labelgraph.io.files import reading
    from labelgraph.labels.classes import encode
    from labelgraph.storage.checkpoint import reading_for
    from labelgraph.tables.fitting import learn_features

    outputs = Destinations(options)
    if options.output is None and options.shard is None:
        raise InputError("Name the table of results with --output.")
    with reading(options.grid, is_table=False):
        try:
            plan = _with_none(tomllib.loads(options.grid.read_text(encoding="utf-8-sig")))
        except RecursionError:
            raise InputError("A setting is nested too deeply, in lists within lists.") from None
        if "grid" not in plan or set(plan) - {"grid", "n_draws"}:
            raise InputError(
                f"It must hold [[grid]] tables, and perhaps n_draws, but it has {list(plan)}. "
                "`labelgraph sweep --help` shows an example."
            )
        cells_of(plan["grid"], plan.setdefault("n_draws", 1))
    labelling = Labelling(options, options.label_columns)
    dataset, y = labelling.read_labelled_table()
    X: Any = options.table
    folder = options.checkpoint or options.grid.with_suffix(".cells")
    if options.table.suffix != ".npy":
        with embedding(options), reading_for(folder):
            X = learn_features(dataset.X, encode(y, None))[0]
    table = sweep(
        X,
        y,
        folder=folder,
        unlabeled=None if options.unlabeled else [],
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
    for number, one in unfinished.iterrows():
        cause = (
            one["message"]
            if one["status"] == "failed"
            else "it has not been started, or has not finished."
        )
        shared.note(options, f"Run {number} has no result: {cause}", "warning")
    return int(len(unfinished) > 0)
