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
    options.notes.append(line)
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
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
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
        raise ArgumentTypeError(f"there is no encoding {name!r}") from None


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": r"\s+"}.get(text, text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.95")


def add_count(add: Callable[..., Any]) -> None:
    add("--count", type=at_least(1), default=20, metavar="N", help="rows to suggest (default: 20)")


def add_seed(add: Callable[..., Any]) -> None:
    add("--seed", type=at_least(0), default=0, metavar="N")


def add_force(add: Callable[..., Any]) -> None:
    add("--force", action="store_true", help="replace a file that is no earlier output")


def add_outputs(parser: ArgumentParser, *, of_a_fit: bool) -> Callable[..., Any]:
    """Returns the function that adds to the same group."""
    add = parser.add_argument_group("output").add_argument
    formats = ".csv, .tsv, .parquet, .xlsx or .h5ad"
    add("--output", type=Path, required=True, metavar="FILE", help=formats)
    add_force(add)
    add("--probabilities", action="store_true", help="add a column for each class")
    about = "the accuracy that the accepted rows are to reach (default: 0.95)"
    add("--accept", type=_share, default=0.95, metavar="SHARE", help=about)
    if of_a_fit:
        add("--suggest", type=Path, metavar="SHEET", help="write a sheet of rows to label next")
        add_count(add)
        add("--random", action="store_true", help="suggest random rows, as the shares need")
        about = "save a small model for `predict`, which holds no row"
        add("--distill", type=Path, metavar="FILE", help=about)
        add("--summary", type=Path, metavar="FILE", help="write a JSON summary")
        add("--report", type=Path, metavar="FILE", help="write a self-contained HTML report")
    return add


def add_table(parser: ArgumentParser, *, labelled: bool, label_files: bool = True) -> None:
    formats = "CSV, TSV, Parquet, xlsx, .npy, sparse .npz, .svm (svmlight) or .h5ad"
    parser.add_argument("table", type=Path, metavar="TABLE", help=formats)
    add = parser.add_argument_group("columns").add_argument
    many: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--id", help="copy this column to the output; may be repeated", **many)
    add("--ignore", help="leave this column out; may be repeated", **many)
    if labelled:
        about = "the column of labels; an empty cell is no label"
        add("--label", action=_AddLabel, metavar="COLUMN", help=about)
        add("--text", help="take this column as text; may be repeated", **many)
        about = "read text through this sentence model: its name on Hugging Face, or its folder"
        add("--text-model", metavar="NAME", help=about)
        add("--categorical", help="take this column as categories; may be repeated", **many)
        add("--numeric", help="use this column though it looks like ids; may be repeated", **many)
    else:
        parser.set_defaults(label=None, categorical=[], numeric=[], text=[], text_model=None)
    parser.set_defaults(sheets=[], label_columns=[], unlabeled=None, labels_encoding=None)
    if labelled and label_files:
        about = "a sheet or other file of labels, by --id or in order; may be repeated"
        add(
            "--labels",
            type=Path,
            action="append",
            dest="sheets",
            default=[],
            metavar="FILE",
            help=about,
        )
        about = "also means no label (default: -1, unless empty cells do); may be repeated"
        add("--unlabeled", action="append", metavar="TEXT", help=about)
    add("--impute", action="store_true", help="fill cells that hold no number with the median")
    add("--use", metavar="KEY", help="for .h5ad: features in obsm or layers, such as X_pca")
    add = parser.add_argument_group("text and sheets").add_argument
    add("--sep", type=_separator, help="the separator, or 'tab' or 'space'")
    add("--decimal", default=".", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--thousands", metavar="MARK", help="the thousands separator")
    add("--date-order", choices=["DMY", "MDY", "YMD"], help="for dates such as 01/02/2024")
    add("--encoding", type=_encoding, default="utf-8", help="default: utf-8")
    if labelled and label_files:
        about = "that of --labels and --edges (default: as --encoding)"
        add("--labels-encoding", type=_encoding, metavar="ENCODING", help=about)
    add("--skip-rows", type=at_least(0), default=0, metavar="N", help="lines above the header")
    add("--sheet", metavar="NAME", help="for xlsx (default: the first visible one)")


def add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--threads", type=at_least(1), metavar="N", help="default: the cores allotted to this job")
    add("--quiet", action="store_true", help="show no progress")


def add_method(parser: ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("method").add_argument
    add("--method", default=default, metavar="NAME", help=f"default: {default}")
    about = "a parameter of the method; may be repeated"
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=about)
    add_seed(add)
    add(
        "--checkpoint", type=Path, metavar="DIR", help="keep finished work here, and resume from it"
    )


def running_settings(options: Namespace) -> dict[str, Any]:
    return {"n_jobs": options.threads, "verbose": int(not options.quiet)}


def method_settings(options: Namespace) -> dict[str, Any]:
    settings = {name: options.given[flag] for name, flag in _FLAGS.items() if flag in options.given}
    for name, value in options.set:
        if name == "unlabeled":
            raise InputError("Name the mark of a row with no label with --unlabeled, not --set.")
        if name == "text_model":
            raise InputError("Name the sentence model with --text-model, not --set.")
        if settings.setdefault(name, value) != value:
            raise InputError(f"{name} is set twice, to {settings[name]!r} and to {value!r}.")
    defaults = {"method": options.method, "random_state": options.seed}
    return defaults | running_settings(options) | settings
