"""Parses the arguments, and turns what happens into an exit status and at most one line."""

import argparse
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import requires
from typing import Any, NoReturn

import labelgraph
from labelgraph._core.exceptions import InputError, InputWarning
from labelgraph._kernels.signals import exit_on
from labelgraph.cli import fit, folder_options, graph, info, predict, report, suggest, sweep, update
from labelgraph.cli.options import Once, note

BAD_INPUT, STOPPED, INTERRUPTED = 2, 75, 130
_COMMANDS = {
    "fit": fit,
    "predict": predict,
    "suggest": suggest,
    "update": update,
    "report": report,
    "graph": graph,
    "sweep": sweep,
    "info": info,
}
_OF_SOME_COMMANDS = ("checkpoint", "edges", "graph", "groups", "report", "suggest")
_EPILOG = """examples:
  labelgraph fit mail.csv --label topic --output predictions.csv --model mail.lgz
  labelgraph report mail.lgz mail.csv
  labelgraph predict mail.lgz new.csv --output new-predictions.csv

`labelgraph COMMAND --help` lists the options of a command.

exit status:
  0    done
  1    out of memory or disk space, or a run of a sweep failed or is missing
  2    bad input; one line names the cause
  75   stopped by SIGTERM or SIGUSR1; run the same command again
  130  interrupted by Ctrl-C"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.register("action", None, Once)

    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,  # an abbreviation that works today could clash with a later flag
    }
    about = "Label the rows of a table from a few labelled ones."
    parser = _Parser("labelgraph", description=about, epilog=_EPILOG, **style)
    parser.add_argument("--version", action="version", version=labelgraph.__version__)
    # Code that commands share finds None for an option that its command lacks.
    parser.set_defaults(**dict.fromkeys(_OF_SOME_COMMANDS))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        about, heading, examples = (module.__doc__ or "").partition("examples:")
        texts: dict[str, Any] = {"help": about.partition("\n")[0], "description": about.strip()}
        module.add_arguments(commands.add_parser(name, epilog=heading + examples, **texts, **style))
    return parser


def _fail(status: int, message: object) -> int:
    print("labelgraph: error:", " ".join(str(message).split()), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    stopped = f"labelgraph: stopped by a signal; {_what_a_stop_leaves(options)}\n"
    exit_on((signal.SIGTERM, signal.SIGUSR1), STOPPED, stopped.encode())
    sys.unraisablehook = _show_unless_a_write_failed
    return _execute(options)


def _show_unless_a_write_failed(unraisable: Any) -> None:
    """A workbook that could not be written fails again when it is freed, after the error's line."""
    if not isinstance(unraisable.exc_value, OSError):
        sys.__unraisablehook__(unraisable)


def _what_a_stop_leaves(options: argparse.Namespace) -> str:
    if options.command == "fit" and folder_options.is_asked_for(options):
        return "the same command skips the parts that are finished"
    # A sweep always has a folder for its runs. A graph on Dask keeps nothing in one.
    takes_one = options.command in ("fit", "graph") and not options.scheduler
    if options.command == "sweep" or (takes_one and options.checkpoint):
        return "the same command resumes from its checkpoint"
    return "no work was kept" + ("; with --checkpoint DIR it would be" if takes_one else "")


def run(arguments: Sequence[str] | None) -> int:
    """`main` without its signal handlers."""
    return _execute(_parser().parse_args(arguments))


def _extra_with(package: str) -> str | None:
    """The first of labelgraph's extras that installs a package."""
    line = rf'(?m)^{package.replace("_", "[-_]")}(?![\w-]).*extra == "(\w+)"'
    found = re.search(line, "\n".join(requires("labelgraph") or ()))
    return found[1] if found else None


def _worded(warning: Warning | str) -> str:
    return warning.with_flags if isinstance(warning, InputWarning) else str(warning)


def _execute(options: argparse.Namespace) -> int:
    options.notes = {}
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(
                options,
                _worded(message),
                "warning",
            )
            return _COMMANDS[options.command].run(options) or 0
    except KeyboardInterrupt:
        return _fail(INTERRUPTED, "interrupted")
    except MemoryError as error:
        return _fail(1, f"out of memory. Use fewer rows or columns, or more memory. {error}")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if not (extra := _extra_with(package)):
            raise
        advice = f"Install labelgraph's '{extra}' extra: pip install 'labelgraph[{extra}]'"
        return _fail(BAD_INPUT, f"This needs the package {package}. {advice}")
    except OSError as error:
        named = isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError)
        named |= isinstance(error, NotADirectoryError | FileExistsError)
        cause = f"{error.filename}: {error.strerror}" if error.filename else error
        return _fail(BAD_INPUT if named or error.errno is None else 1, cause)
    except InputError as error:
        return _fail(BAD_INPUT, error.with_flags)
