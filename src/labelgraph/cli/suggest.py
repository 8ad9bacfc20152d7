"""Write a sheet of the rows to label first, when there is no label yet.

The rows are typical ones from all parts of the table. Fill in the sheet's column `label`, and give
the sheet to `labelgraph fit --labels`.

examples:
  labelgraph suggest mail.csv --id id --text body --count 30 --output first.xlsx
"""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from labelgraph.cli import folder_options
from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "--output", type=Path, required=True, metavar="SHEET", help="the sheet: .xlsx, .csv or .tsv"
    )
    shared.add_force(add)
    shared.add_count(add)
    shared.add_table(parser, labelled=True, label_files=False)
    shared.add_seed(parser.add_argument)
    about = "keep the embeddings in this folder, where `fit --checkpoint` finds them"
    parser.add_argument("--checkpoint", type=Path, metavar="DIR", help=about)
    folder_options.add_arguments(parser, draws_a_sample=True)
    shared.add_running(parser)


def run(options: Namespace) -> None:
    from labelgraph._core.progress import reporting
    from labelgraph.advice.first_labels import suggest_first_labels
    from labelgraph.cli.destinations import Destinations
    from labelgraph.cli.label_sources import Labelling
    from labelgraph.io import results, sheets
    from labelgraph.tables.cell_values import as_text

    outputs = Destinations(options)
    dataset = Labelling(options, options.label_columns).read_table()
    tell = partial(shared.note, options)
    if options.label and dataset.labels is not None and as_text(dataset.labels).any():
        tell("`suggest` does not use the table's labels. To build on them, run `fit --suggest`.")
    count = min(options.count, dataset.n_rows)
    with reporting(not options.quiet):
        rows = suggest_first_labels(
            dataset.X, count, n_jobs=options.threads, random_state=options.seed
        )
    sheet = sheets.sheet_of(dataset, rows, None)
    with outputs.writing("sheet") as file:
        results.write_table(sheet, options.output, file, tell, sheets.LABEL, options.encoding)
    if not options.quiet:
        print(
            f"Fill in the column 'label' of {options.output}, and give it to `labelgraph fit` as "
            "--labels."
        )
