"""`fit` for a folder of Parquet files, which no process holds whole."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from labelgraph._core.exceptions import InputError
from labelgraph.cli import options as shared

# Of the options that take one value, these have a meaning for a folder.
_TAKEN = {"table", "output", "model", "accept", "date_order", "scheduler", "max_rows"}
_TAKEN |= {"method", "seed", "checkpoint", "threads", "text_model"}


def add_arguments(parser: ArgumentParser) -> None:
    about = "TABLE and --output are then folders of Parquet files, which are labelled in parts."
    add = parser.add_argument_group("a table larger than memory", about).add_argument
    add("--scheduler", metavar="ADDRESS", help="the Dask cluster that labels the files")
    about = "the most rows to fit on: the labelled ones, and a sample of the rest (default: 500000)"
    add("--max-rows", type=shared.at_least(1), metavar="N", help=about)


def is_asked_for(options: Namespace) -> bool:
    is_folder_to_folder = options.table.is_dir() and not options.output.suffix
    return bool(options.scheduler or options.max_rows or is_folder_to_folder)


def _refuse_other_options(options: Namespace) -> None:
    from labelgraph.io.files import PARQUET, kind_of

    flags = {"labels": options.sheets, "impute": options.impute, "random": options.random}
    if others := [*(options.given.keys() - _TAKEN), *(name for name in flags if flags[name])]:
        flag = min(others).replace("_", "-")
        raise InputError(
            f"--{flag} does not work when a folder is labelled in parts. Leave it out."
        )
    if len(options.label_columns) != 1:
        raise InputError("Name one column of labels with --label.")
    if kind_of(options.output) in (".csv", ".tsv", ".txt", ".xlsx", ".h5ad"):
        raise InputError(
            f"The output will be a folder of Parquet files, but {options.output} names a file. "
            "Give --output a folder's name."
        )
    if options.table.is_file() and kind_of(options.table) not in PARQUET:
        raise InputError("--scheduler and --max-rows take a Parquet file, or a folder of them.")
    for path in filter(None, (options.model, options.checkpoint)):
        for folder in (options.table, options.output):
            if path.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{path} lies within {folder}. Name a place outside it.")


def _prepare(options: Namespace, features: Any) -> Any:
    from labelgraph.cli.tables import dialect_of, roles_of
    from labelgraph.io.columns import given_for_fit, reading_of

    reading = reading_of(dialect_of(options), partial(shared.note, options))
    return given_for_fit(features, roles_of(options), reading)


def run(options: Namespace) -> None:
    from labelgraph._core.atomic import replacing
    from labelgraph.advice.remedies import FOR_A_FOLDER
    from labelgraph.advice.summary import summary_of
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.outputs import NO_PROBABILITIES
    from labelgraph.cli.tables import leave_blanks_as_read
    from labelgraph.cluster.labelling import MAX_ROWS, Job
    from labelgraph.estimators.regressor import GraphRegressor
    from labelgraph.io.models import save_with_source
    from labelgraph.io.settings import classifier_from

    _refuse_other_options(options)
    Destinations(Namespace(**vars(options) | {"output": None}))  # checks --model
    estimator = classifier_from(shared.method_settings(options), (GraphRegressor,))
    if isinstance(estimator, GraphRegressor):
        if options.probabilities:
            raise InputError(NO_PROBABILITIES)
        leave_blanks_as_read(estimator, options.unlabeled)
    elif options.unlabeled:
        estimator.set_params(unlabeled=options.unlabeled)
    kinds = [options.categorical, options.numeric, options.text]
    job = Job(
        estimator,
        options.label,
        options.id,
        options.max_rows or MAX_ROWS,
        ignore=options.ignore,
        named=[name for names in kinds for name in names],
        reading=[kinds, options.date_order, options.text_model],
        prepare=partial(_prepare, options),
        markers=options.unlabeled or (),
        accept=options.accept,
        probabilities=options.probabilities,
        checkpoint=options.checkpoint,
    )
    model, source, guards = job.run(options.table, options.output, options.scheduler)
    if options.model:
        with replacing(options.model, guards) as file:
            save_with_source(model, file, source)
    if not options.quiet and hasattr(model, "summary"):
        print(summary_of(model, FOR_A_FOLDER, options.accept))
