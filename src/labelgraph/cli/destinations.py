"""Where a command may write: checked before the work, and again as each file takes its place."""

import os
import re
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from labelgraph._core.atomic import PARTIAL_PREFIX, recorded_kind, replacing, version_of
from labelgraph._core.exceptions import InputError
from labelgraph.cli.folder_options import is_asked_for
from labelgraph.cluster.labelling import refuse_output_within
from labelgraph.cluster.output_folder import Results
from labelgraph.io.files import PARQUET, kind_of
from labelgraph.io.results import check_table_format

_OUTPUT_OF = {"suggest": "sheet", "graph": "graph", "sweep": "sweep", "report": "report"}
_CALLED = {
    "predictions": "table of predictions",
    "sweep": "sweep's table",
    "distill": "small model",
}
# A temporary file that nobody has written to for an hour was left by a job that was killed.
_ABANDONED_SECONDS = 3600


class Destinations:
    """A command's outputs by their kind. Without --force, each replaces only an unchanged one."""

    def __init__(self, options: Namespace) -> None:
        self._options, given = options, vars(options)
        paths = {kind: given.get(kind) for kind in ("summary", "report", "model", "distill")}
        paths |= {"sheet": given.get("suggest")}
        paths |= {_OUTPUT_OF.get(options.command, "predictions"): options.output}
        sources = [options.table, *options.sheets, given.get("graph"), given.get("edges")]
        sources.append(given.get("descriptions"))
        in_use = [*sources, given.get("grid"), given.get("checkpoint")]
        if options.command in ("predict", "update", "report"):
            sources.append(options.model)
        if options.command in ("predict", "report"):
            in_use.append(paths.pop("model"))
        self.is_in_parts = is_asked_for(options) and "predictions" in paths
        _check_folders(options, paths | {"checkpoint": given.get("checkpoint")})
        if self.is_in_parts:
            Results(options.output, options.force)
            del paths["predictions"]
        self._paths: dict[str, Path] = {kind: path for kind, path in paths.items() if path}
        self._sources: list[Path] = [*filter(None, sources)]
        taken = [path.resolve() for path in in_use if path]
        # The outputs that the command reads first, and of which it loses nothing.
        reread = {"model"} if options.command == "update" else set()
        sheet = paths["sheet"]
        if sheet and sheet.resolve() in map(Path.resolve, options.sheets):
            if options.command != "update":
                raise InputError(
                    f"{sheet} is named twice in this command, and another fit would need its "
                    "labels again. Give --suggest another file, or use `labelgraph update`."
                )
            taken.remove(sheet.resolve())
            reread.add("sheet")
        self._versions = {kind: version_of(self._paths[kind]) for kind in reread}
        for kind, path in self._paths.items():
            if path.resolve() in taken:
                raise InputError(
                    f"{path} is named twice in this command. Give each output a file of its own."
                )
            taken.append(path.resolve())
            if kind in ("predictions", "sheet", "sweep"):
                check_table_format(path)
            if kind in ("sheet", "sweep") and kind_of(path) == ".h5ad":
                raise InputError(f"Cannot write {path}: name a .csv, .tsv, .xlsx or .parquet file.")
            _check_writable(path)
            self._refuse_to_replace(kind)

    @property
    def sources(self) -> list[Path]:
        """Who can read all of these may read the outputs. A folder adds files once it is read."""
        return [*self._sources, *vars(self._options).get("guards", ())]

    @contextmanager
    def writing(self, kind: str) -> Iterator[Path]:
        """Yield the temporary file to write an output into."""
        with replacing(self._paths[kind], self.sources, kind) as file:
            yield file
            # Someone may have begun to fill in an older sheet while the model was fitted.
            self._refuse_to_replace(kind)

    def _refuse_to_replace(self, kind: str) -> None:
        path = self._paths[kind]
        if kind in self._versions:
            # `fit` takes no lock, and some file systems have none.
            if version_of(path) != self._versions[kind]:
                raise InputError(
                    f"Another command has replaced {path} meanwhile, or someone has saved it. Run "
                    "this one again, so that the labels of both are kept."
                )
            return
        if self._options.force or not path.exists() or path.stat().st_size == 0:
            return
        if (found := recorded_kind(path)) == kind:
            return
        cause = "has been changed since labelgraph wrote it, or has no record of being an output"
        if found:
            cause = f"is a {_CALLED.get(found, found)}, not a {_CALLED.get(kind, kind)}"
        raise InputError(
            f"{path} {cause}. It is left as it is. Name another file, or set --force to replace it."
        )


def _check_folders(options: Namespace, paths: dict[str, Any]) -> None:
    """Nothing is written into a folder that is read, and nothing else into one of predictions."""
    if is_asked_for(options) and options.table.is_file() and kind_of(options.table) not in PARQUET:
        raise InputError("--scheduler and --max-rows take a Parquet file, or a folder of them.")
    output = paths.get("predictions") if is_asked_for(options) else None
    if output and kind_of(output) in (".csv", ".tsv", ".txt", ".xlsx", ".h5ad"):
        raise InputError(
            f"The output will be a folder of Parquet files, but {output} names a file. Give "
            "--output a folder's name."
        )
    for kind, path in paths.items():
        if path and output and kind != "predictions":
            refuse_output_within(output, path)
        if path and options.table and options.table.is_dir():
            refuse_output_within(options.table, path)


def _check_writable(path: Path) -> None:
    target = path.resolve()
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise InputError(
            f"Cannot write {path}: it is read-only, or not a regular file. Name another."
        )
    try:
        TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name a folder that exists and that you may "
            "write to."
        ) from None
    own = re.compile(f"{re.escape(PARTIAL_PREFIX)}[0-9a-f]+-{re.escape(target.name)}")
    for partial in target.parent.glob(f"{PARTIAL_PREFIX}*"):
        # Another job may rename or remove it first, or it may be another user's.
        with suppress(FileNotFoundError, PermissionError):
            is_old = time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS
            if is_old and own.fullmatch(partial.name):
                partial.unlink()
