"""The options that commands share, and the input that they describe."""

import codecs
import json
import sys
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from labelgraph._core.exceptions import InputError

# The parameters that have an option of their own.
_FLAGS = {"method": "method", "random_state": "seed", "n_jobs": "threads"}


def note(options: Namespace, message: str, kind: str = "note") -> None:
    """Tell the user, and keep it for the summary and the report."""
    line = " ".join(message.split("\n"))
    if line in options.notes:
        return
    options.notes[line] = kind
    print(f"labelgraph: {kind}: {line}", file=sys.stderr)


class Once(Action):
    """Stores an option's one value, where argparse would keep the last of two in silence."""

    def __call__(self, parser: Any, options: Namespace, value: Any, flag: Any = None) -> None:
        if vars(options).setdefault("given", {}).setdefault(self.dest, value) != value:
            parser.error(f"{flag} is given twice, and takes one value")
        setattr(options, self.dest, value)


class _AddLabel(Action):
    """The regressor takes several `label_columns`. `label` is the first."""

    def __call__(self, parser: Any, options: Namespace, name: Any, flag: Any = None) -> None:
        options.label_columns = [*dict.fromkeys([*options.label_columns, name])]
        options.label = options.label_columns[0]


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdigit() or int(text) < least:
            raise ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE, such as effort=low")
    for parse in (json.loads, float, {"None": None, "True": True, "False": False}.__getitem__):
        try:
            return name, parse(value)
        except (ValueError, KeyError):
            continue
        except RecursionError:
            raise ArgumentTypeError(f"the value of {name} is nested too deeply") from None
    return name, value


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.replace("utf-8", "utf-8-sig").replace("-sig-sig", "-sig")
    except LookupError:
        raise ArgumentTypeError(f"there is no encoding {name!r}; try utf-8 or cp1252") from None


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": r"\s+"}.get(text, text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.95")


def _class_and_share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    if not name.strip():
        raise ArgumentTypeError(f"{text!r} is not CLASS=SHARE, such as fraud=0.9")
    return name.strip(), _share(share)


def add_count(add: Callable[..., Any], default: str = "20") -> None:
    about = f"how many rows the sheet has (default: {default})"
    add("--count", type=at_least(1), default=20, metavar="N", help=about)


def add_seed(add: Callable[..., Any]) -> None:
    about = "the seed of all random choices; the same seed gives the same result (default: 0)"
    add("--seed", type=at_least(0), default=0, metavar="N", help=about)


def add_force(add: Callable[..., Any]) -> None:
    about = "let an output replace a file that has been changed, or that labelgraph did not write"
    add("--force", action="store_true", help=about)


def add_accept(add: Callable[..., Any]) -> None:
    about = "the accuracy that the rows marked 'accepted' should have together (default: 0.95)"
    add("--accept", type=_share, default=0.95, metavar="SHARE", help=about)


def add_outputs(parser: ArgumentParser, *, of_a_fit: bool) -> Callable[..., Any]:
    """Returns the function that adds to the same group."""
    add = parser.add_argument_group("output").add_argument
    about = "the predictions, a line for each row: .csv, .tsv, .csv.gz, .parquet, .xlsx or .h5ad"
    about += "; a folder's may go into another folder"
    add("--output", type=Path, required=True, metavar="FILE", help=about)
    add_force(add)
    add("--probabilities", action="store_true", help="add a column of each class's probability")
    add_accept(add)
    about = "if most new rows are unlike the fitted ones, flag them and go on, instead of stopping"
    add("--flag-unlike", action="store_true", help=about)
    if of_a_fit:
        about = "write the rows to label next as a sheet to fill in: .xlsx, .csv or .tsv"
        add("--suggest", type=Path, metavar="SHEET", help=about)
        add_count(add, "20, or a whole round on the way to a guarantee")
        about = "give sheets until this share of all the labels is guaranteed to be right"
        add("--guarantee", type=_share, metavar="SHARE", help=about)
        about = "give sheets until this share of a class is guaranteed to be found; may be repeated"
        several: dict[str, Any] = {"action": "append", "metavar": "CLASS=SHARE"}
        add("--recall", type=_class_and_share, help=about, **several)
        about = "fill the sheet with random rows, whose labels give the classes' shares"
        add("--random", action="store_true", help=about)
        about = "save a small model that `predict` takes, and that holds none of the rows"
        add("--distill", type=Path, metavar="FILE", help=about)
        about = "write an HTML page of the accuracy, and of the rows to check and to label"
        add("--report", type=Path, metavar="FILE", help=about)
        add("--summary", type=Path, metavar="FILE", help="write the report's facts as JSON")
    return add


def add_table(parser: ArgumentParser, *, labelled: bool, label_files: bool = True) -> Action:
    """Returns the argument that names the table."""
    about = (
        "the rows: CSV, TSV, Parquet or a folder of it, .xlsx, .h5ad, .npy, a sparse .npz, or .svm"
    )
    table = parser.add_argument("table", type=Path, metavar="TABLE", help=about)
    add = parser.add_argument_group("columns").add_argument

    def add_columns(flag: str, about: str) -> None:
        add(flag, action="append", default=[], metavar="COLUMN", help=f"{about}; may be repeated")

    add_columns("--id", "a column that identifies the rows, and is copied to the output")
    add_columns("--ignore", "leave this column out of a new model, and off the report")
    if labelled:
        about = "the column of labels, in which an unlabelled row is empty"
        about += "; GraphRegressor takes several" if label_files else ""
        add("--label", action=_AddLabel, metavar="COLUMN", help=about)
        add_columns("--text", "read this column as text")
        about = (
            "compare texts by meaning with this sentence model: a Hugging Face name, or a folder"
        )
        add("--text-model", metavar="NAME", help=about)
        about = (
            "compare images with this model: a Hugging Face name, or a folder; TABLE may then be a "
            "folder of images, whose subfolders are the classes"
        )
        add("--image-model", metavar="NAME", help=about)
        add_columns("--categorical", "read this column as categories, though it holds numbers")
        add_columns("--numeric", "read this column as numbers, though it looks like ids")
    else:
        parser.set_defaults(label=None, categorical=[], numeric=[], text=[])
        parser.set_defaults(text_model=None, image_model=None)
    parser.set_defaults(sheets=[], label_columns=[], unlabeled=None, labels_encoding=None)
    if labelled and label_files:
        about = (
            "a filled-in sheet or another file of labels, which is matched to the rows by --id, or "
            "else by position; may be repeated"
        )
        files: dict[str, Any] = {"action": "append", "default": [], "metavar": "FILE"}
        add("--labels", type=Path, dest="sheets", help=about, **files)
        about = (
            "a value that marks an unlabelled row, as an empty one does; may be repeated (default: "
            "-1, unless some labels are empty and the others are numbers)"
        )
        add("--unlabeled", action="append", metavar="TEXT", help=about)
    about = "in a column of numbers, replace any value that is not a number with the median"
    add("--impute", action="store_true", help=about)
    about = "for .h5ad, the entry of obsm or layers that has the features, such as X_pca"
    add("--use", metavar="KEY", help=about)
    _add_reading(parser, has_side_files=labelled and label_files)
    return table


def _add_reading(parser: ArgumentParser, *, has_side_files: bool) -> None:
    add = parser.add_argument_group("reading text files and workbooks").add_argument
    about = "what separates the columns: a character, 'tab' or 'space' (default: as in the header)"
    add("--sep", type=_separator, metavar="MARK", help=about)
    about = "the decimal mark: '.' or ',' (default: '.')"
    add("--decimal", default=".", choices=[".", ","], metavar="MARK", help=about)
    add("--thousands", metavar="MARK", help="the thousands separator, such as ',' in 1,000")
    about = "the order of day, month and year in dates such as 01/02/2024"
    add("--date-order", choices=["DMY", "MDY", "YMD"], help=about)
    about = "the encoding of the table and of sheets, such as cp1252 (default: utf-8)"
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help=about)
    if has_side_files:
        about = "the encoding of files of labels, edges and descriptions (default: as --encoding)"
        add("--labels-encoding", type=_encoding, metavar="NAME", help=about)
    about = "skip this many lines above the table's header"
    add("--skip-rows", type=at_least(0), default=0, metavar="N", help=about)
    add("--sheet", metavar="NAME", help="the workbook's tab (default: the first visible one)")


def add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    about = "how many threads to use (default: one for each core that this job may use)"
    add("--threads", type=at_least(1), metavar="N", help=about)
    add("--quiet", action="store_true", help="print only notes, warnings and errors")


def add_method(parser: ArgumentParser, default: str, others: str) -> None:
    add = parser.add_argument_group("method").add_argument
    add("--method", default=default, metavar="NAME", help=f"{default} (the default), {others}")
    about = (
        "set a parameter that the method has in Python, such as effort=low for GraphClassifier, "
        "graph__n_neighbors=15 for Harmonic, or n_neighbors=15 for KNNGraph; VALUE is read as "
        "JSON, or else as text; may be repeated"
    )
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=about)
    add_seed(add)
    about = "keep finished work in this folder, so that the same command resumes after a stop"
    add("--checkpoint", type=Path, metavar="DIR", help=about)


def running_settings(options: Namespace) -> dict[str, Any]:
    return {"n_jobs": options.threads, "verbose": int(not options.quiet)}


def new_row_settings(options: Namespace, model: Any) -> dict[str, Any]:
    """A single method does not check new rows."""
    flags = options.flag_unlike and "unlike_rows" in model.get_params()
    return {"unlike_rows": "flag"} if flags else {}


def method_settings(options: Namespace) -> dict[str, Any]:
    settings = {name: options.given[flag] for name, flag in _FLAGS.items() if flag in options.given}
    for name, value in options.set:
        if name == "unlabeled":
            raise InputError("Name the marker of an unlabelled row with --unlabeled, not --set.")
        if name in ("text_model", "image_model"):
            raise InputError(f"Name the model with --{name.replace('_', '-')}, not --set.")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} is set twice, to {settings[name]!r} and {value!r}. Keep one.")
    defaults = {"method": options.method, "random_state": options.seed}
    return defaults | running_settings(options) | settings
