"""The options for a folder of Parquet files, which no process holds whole."""

from argparse import ArgumentParser, Namespace

from labelgraph.cli import options as shared


def add_arguments(parser: ArgumentParser, *, draws_a_sample: bool) -> None:
    about = "TABLE is then a folder of Parquet files, and its predictions go into another folder."
    add = parser.add_argument_group("a table larger than memory", about).add_argument
    add("--scheduler", metavar="ADDRESS", help="the Dask cluster that reads and labels the files")
    parser.set_defaults(takes_parts=True, max_rows=None)
    if draws_a_sample:
        about = (
            "the most rows to hold: the labelled ones, and a sample of the rest (default: 500000)"
        )
        add("--max-rows", type=shared.at_least(1), metavar="N", help=about)


def is_asked_for(options: Namespace) -> bool:
    """Whether the table is read in parts. For predictions in one file, a folder is read whole."""
    if "takes_parts" not in options:
        return False
    is_to_one_file = options.command != "suggest" and options.output.suffix
    # A path that does not exist is then named as such, and not taken for a file.
    may_be_a_folder = options.table.is_dir() or not options.table.exists()
    return bool(options.scheduler or options.max_rows or (may_be_a_folder and not is_to_one_file))
