"""The output folder: a file for each part, marked with the run that made it, and the model."""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelgraph._core.atomic import PARTIAL_PREFIX, replacing
from labelgraph._core.exceptions import InputError
from labelgraph._core.locks import locked
from labelgraph.cluster.parquet import naming
from labelgraph.io.earlier import is_earlier

# Readers of Parquet folders pass over names that begin with an underscore or a point.
MODEL, _DONE, _LOCK = "_model.lgz", "_SUCCESS", ".lock"
_PART, _MARK = re.compile(r"part-\d{6,}\.parquet"), b"labelgraph"


def marked(schema: pa.Schema, run: str) -> pa.Schema:
    """The mark lists the columns too, so that it is void once someone has added one."""
    return schema.with_metadata({_MARK: json.dumps([run, schema.names])})


def _run_of(path: Path) -> str | None:
    try:
        schema = pq.read_schema(path)
        run, names = json.loads((schema.metadata or {})[_MARK])
    except (pa.ArrowException, OSError, KeyError):
        return None
    return run if names == schema.names else None


def _part_name(number: int) -> str:
    return f"part-{number:06}.parquet"


def new_draft(folder: Path) -> Path:
    """A private file for a task to write. It counts only once the client has put it in place."""
    draft = folder / f"{PARTIAL_PREFIX}{uuid4().hex}"
    draft.touch(0o600)
    return draft


class Results:
    """An output folder that holds nothing but an earlier output, and that no other job is using."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._runs: dict[str, str] = {}
        for file in path.iterdir():
            if _PART.fullmatch(file.name) and (run := _run_of(file)):
                self._runs[file.name] = run
            elif file.name == MODEL and is_earlier("model", file, "", None):
                continue
            elif file.name != _DONE and not file.name.startswith("."):
                raise InputError(
                    f"{path} holds {file.name}, which is not from an earlier output. Nothing was "
                    "changed. Name a new or empty folder."
                )

    @classmethod
    @contextmanager
    def claimed(cls, path: Path) -> Iterator["Results"]:
        path.mkdir(parents=True, exist_ok=True)
        if not (path / _LOCK).exists():
            cls(path)  # someone else's folder is refused before a lock is left in it
        with locked(path / _LOCK, f"Another job is writing {path}. Wait for it to end."):
            results = cls(path)
            results.remove_drafts()
            try:
                yield results
            finally:
                results.remove_drafts()

    def remove_drafts(self) -> None:
        for draft in self.path.glob(f"{PARTIAL_PREFIX}*"):
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            else:
                draft.unlink(missing_ok=True)

    def begin(self, run: str, n_parts: int) -> list[int]:
        """Remove the parts of any other run, and give the numbers of those that this one lacks."""
        lacking = [at for at in range(n_parts) if self._runs.get(_part_name(at)) != run]
        (self.path / _DONE).unlink(missing_ok=True)
        for name in (name for name, own in self._runs.items() if own != run):
            (self.path / name).unlink()
        return lacking

    def put(self, number: int, draft: Path, guards: list[Path]) -> None:
        # Tasks can outlive a client that was killed, so only the holder of the lock does this.
        with replacing(self.path / _part_name(number), guards) as file:
            draft.replace(file)

    def finish(self) -> None:
        (self.path / _DONE).touch()

    def copy_of(self, frame: Any, client: Any, keep_index: bool) -> tuple[Path, list[str]]:
        """A Dask frame as private files that last for this run, and the digest of each.

        A frame may be slow to compute, and may give its rows in another order the next time.
        """
        import dask

        folder = self.path / f"{PARTIAL_PREFIX}{uuid4().hex}"
        folder.mkdir(0o700)
        tasks = [
            dask.delayed(_write_partition)(rows, folder / f"partition-{at:06}", keep_index)
            for at, rows in enumerate(frame.to_delayed())
        ]
        return folder, list(dask.compute(*tasks, scheduler=client))


def _write_partition(rows: pd.DataFrame, path: Path, keep_index: bool) -> str:
    is_named = any(name is not None for name in rows.index.names)
    if keep_index and not is_named and rows.index.nlevels == 1:
        rows, is_named = rows.rename_axis("index"), True
    with naming(path.name):
        is_column = set(rows.index.names) & set(rows.columns)
        rows.rename(columns=str).to_parquet(path, index=is_named and not is_column)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
