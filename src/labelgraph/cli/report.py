"""Write a page about a saved model: how good it is, and which rows to check and to label.

The page is one HTML file. Give the table of the fit as well, to see the rows' own text and values.
Without it, the page shows their ids and the values that the model holds.

examples:
  labelgraph report mail.lgz
  labelgraph report mail.lgz mail.csv --output report.html --show subject
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    about = "a model from `fit --model`, or from labelgraph.save in Python"
    parser.add_argument("model", type=Path, metavar="MODEL", help=about)
    add = parser.add_argument_group("output").add_argument
    about = "the page to write (default: MODEL, with the suffix .html)"
    add("--output", type=Path, metavar="FILE", help=about)
    shared.add_force(add)
    shared.add_accept(add)
    about = "also show this column of TABLE, which the model does not use; may be repeated"
    add("--show", action="append", default=[], metavar="COLUMN", help=about)
    table = shared.add_table(parser, labelled=False)
    # With nargs="?", argparse would refuse a TABLE that follows an option.
    table.required, table.metavar = False, "[TABLE]"
    shared.add_running(parser)


def run(options: Namespace) -> None:
    import numpy as np

    from labelgraph._core.exceptions import InputError
    from labelgraph._core.progress import reporting
    from labelgraph._core.threads import using_threads
    from labelgraph.cli import tables
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.findings import Findings
    from labelgraph.cli.page import render
    from labelgraph.cli.rows import Rows
    from labelgraph.io.fitted_rows import find_fitted_rows
    from labelgraph.io.model_files import load_with_rows
    from labelgraph.io.table_files import find_column

    if options.table is None and (options.show or options.id):
        raise InputError("--show and --id name columns of the table. Give the table after MODEL.")
    model, source, rounds = load_with_rows(options.model)
    tables.take_models_of(model, options)
    if options.table and options.table.is_dir() and source and source.is_of_a_folder:
        raise InputError(
            f"The model holds only a sample of a folder's rows, so {options.table} cannot be "
            "matched to it. Leave out the folder; the report then shows the sample's ids and "
            "values."
        )
    options.output = options.output or options.model.with_suffix(".html")
    outputs = Destinations(options)
    model.set_params(**shared.running_settings(options))
    findings = Findings(model, options.accept, rounds)
    rows = Rows(model, source, np.arange(n_rows := findings.n_rows), None, options.ignore)
    if options.table:
        dataset = tables.read_rows_for(model, source, options, is_new=False)
        with tables.embedding(options):
            places = np.argsort(find_fitted_rows(model, source, dataset))[:n_rows]
        extra = [find_column(dataset.cells, name, "for --show") for name in options.show]
        rows = Rows(model, source, places, dataset, options.ignore, extra)
        if n_new := dataset.n_rows - n_rows:
            message = f"The report leaves out {n_new:,} of the table's rows, which the model lacks."
            shared.note(options, f"{message} `labelgraph update` adds them.")
    with using_threads(options.threads), reporting(not options.quiet):
        page = render(findings, rows, (options.table or options.model).name, options.notes)
    with outputs.writing("report") as file:
        file.write_text(page, encoding="utf-8")
    if not options.quiet:
        print(f"Wrote {str(options.output)!r}. Open it in a browser.")
