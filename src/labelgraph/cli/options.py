"""The options that commands share, and the input that they describe."""

import codecs
import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labelgraph.io.columns import Roles
    from labelgraph.io.datasets import Dataset
    from labelgraph.io.files import Dialect


def note(options: Namespace, message: str, kind: str = "note") -> None:
    """Tell the user, and keep it for the summary and the report."""
    line = " ".join(message.split("\n"))
    options.notes.append(line)
    print(f"labelgraph: {kind}: {line}", file=sys.stderr)


def _at_least(least: int) -> Callable[[str], int]:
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
    return name, value


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.replace("utf-8", "utf-8-sig").replace("-sig-sig", "-sig")
    except LookupError:
        raise ArgumentTypeError(f"there is no encoding {name!r}") from None


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": r"\s+"}.get(text, text)


def add_table(parser: ArgumentParser, *, labelled: bool) -> None:
    formats = "CSV, TSV, Parquet, xlsx, .npy, sparse .npz, .svm (svmlight) or .h5ad"
    parser.add_argument("table", type=Path, metavar="TABLE", help=formats)
    add = parser.add_argument_group("columns").add_argument
    many: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    add("--id", help="copy this column to the output; may be repeated", **many)
    add("--ignore", help="leave this column out; may be repeated", **many)
    if labelled:
        add("--label", metavar="COLUMN", help="the column of labels; an empty cell is no label")
        add("--labels", type=Path, metavar="FILE", help="a file of labels, in order or by --id")
        add(
            "--unlabeled", action="append", metavar="TEXT", help="also means no label (default: -1)"
        )
        add("--categorical", help="encode this column's categories; may be repeated", **many)
        add("--numeric", help="use this column though it looks like ids; may be repeated", **many)
    else:
        parser.set_defaults(label=None, categorical=[], numeric=[])
    add("--impute", action="store_true", help="fill cells that hold no number with the median")
    add("--use", metavar="KEY", help="for .h5ad: features in obsm or layers, such as X_pca")
    add = parser.add_argument_group("text and sheets").add_argument
    add("--sep", type=_separator, help="the separator, or 'tab' or 'space'")
    add("--decimal", default=".", choices=[".", ","], metavar="MARK", help="'.' or ','")
    add("--thousands", metavar="MARK", help="the thousands separator")
    add("--encoding", type=_encoding, default="utf-8", help="default: utf-8")
    add("--skip-rows", type=_at_least(0), default=0, metavar="N", help="lines above the header")
    add("--sheet", metavar="NAME", help="for xlsx (default: the first visible one)")


def add_running(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("running").add_argument
    add("--threads", type=_at_least(1), metavar="N", help="default: the cores allotted to this job")
    add("--quiet", action="store_true", help="show no progress")


def add_method(parser: ArgumentParser, default: str) -> None:
    add = parser.add_argument_group("method").add_argument
    add("--method", default=default, metavar="NAME", help=f"default: {default}")
    about = "a parameter of the method; may be repeated"
    add("--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help=about)
    add("--seed", type=_at_least(0), default=0, metavar="N")
    add(
        "--checkpoint", type=Path, metavar="DIR", help="keep finished work here, and resume from it"
    )


def method_settings(options: Namespace) -> dict[str, Any]:
    running = {"n_jobs": options.threads, "verbose": int(not options.quiet)}
    return {"method": options.method, "random_state": options.seed, **running, **dict(options.set)}


def describe_table(options: Namespace) -> tuple["Dialect", "Roles"]:
    from labelgraph.io.columns import Roles
    from labelgraph.io.files import Dialect

    if options.thousands == options.decimal:
        raise ValueError("--thousands and --decimal must differ.")
    marks = options.sep, options.decimal, options.thousands
    named = options.id, options.ignore, options.categorical, options.numeric
    return (
        Dialect(*marks, options.encoding, options.skip_rows, options.sheet),
        Roles(options.label, *named, options.impute),
    )


def read_labelled(options: Namespace, *, required: bool = True) -> tuple["Dataset", Any]:
    """The table, and its labels with None for a blank."""
    from labelgraph._core.validation import count_rows
    from labelgraph.io.datasets import SVMLIGHT, read_for_fit
    from labelgraph.io.files import kind_of
    from labelgraph.io.label_files import read_label_file
    from labelgraph.io.label_text import clean_labels

    dialect, roles = describe_table(options)
    tell = partial(note, options)
    if options.labels is not None:
        roles = replace(roles, label=None)
    elif required and options.label is None and options.table.suffix.lower() in (".csv", ".tsv"):
        raise ValueError("Name the column of labels with --label, or their file with --labels.")
    dataset = read_for_fit(options.table, dialect, roles, options.use, tell)
    cells = dataset.labels
    if options.labels is not None:
        rows = dataset.ids, count_rows(dataset.X)
        cells = read_label_file(options.labels, options.label, dialect, *rows, tell)
    if not required:
        return dataset, None
    if cells is None:
        raise ValueError(
            f"{options.table} gave no labels. Name their column with --label, or their file with "
            "--labels."
        )
    is_svmlight = options.labels is None and kind_of(options.table) in SVMLIGHT
    if is_svmlight and options.unlabeled is None and set(cells) == {-1, 0, 1}:
        advice = (
            "-1 is taken as no label, so the classes are 0 and 1. If they are -1 and +1, and 0 is "
            "no label as in SVMlight, set --unlabeled 0; if not, --unlabeled -1 says so."
        )
        tell(advice, "warning")
    return dataset, clean_labels(cells, options.unlabeled, tell)
