"""The output folder: a file for each part, marked with the run that made it, and the model."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from labelgraph._core.atomic import (
    PARTIAL_PREFIX,
    digest_of,
    recorded_kind,
    remove_output,
    replacing,
)
from labelgraph._core.exceptions import InputError
from labelgraph._core.locks import locked
from labelgraph._core.progress import say
from labelgraph.cluster.parquet import naming
from labelgraph.io.results import FLAGS, counts_of
from labelgraph.storage.archive import read_archive, write_archive

# Readers of Parquet folders pass over names that begin with an underscore or a point.
MODEL, _DONE, _LOCK = "_model.lgz", "_SUCCESS", ".lock"
_PART, _MARK = re.compile(r"part-\d{6,}\.parquet"), b"labelgraph"


def marked(schema: pa.Schema, run: str) -> pa.Schema:
    return schema.with_metadata({_MARK: run})


def _run_of(path: Path) -> str | None:
    try:
        return (pq.read_schema(path).metadata or {})[_MARK].decode()
    except (pa.ArrowException, FileNotFoundError, KeyError):
        return None


def _part_name(number: int) -> str:
    return f"part-{number:06}.parquet"


def new_draft(folder: Path) -> Path:
    """A private file for a task to write. It counts only once the client has put it in place."""
    draft = folder / f"{PARTIAL_PREFIX}{uuid4().hex}"
    draft.touch(0o600)
    return draft


def kept_fit(folder: Path, job: str) -> Any:
    """The model in an output folder, if it was fitted by the job that has this digest."""
    content = read_archive(folder / MODEL) if (folder / MODEL).exists() else {}
    if content.get("job") != job:
        return None
    say(f"resumed the fit from {folder / MODEL}")
    return content["model"]


class Results:
    """An output folder that holds nothing but an earlier output.

    A lock keeps other jobs out. Where there are no locks, the parts' marks show them up.
    With `force`, a part or a model that someone has changed is replaced too.
    """

    def __init__(self, path: Path, force: bool = False) -> None:
        self.path, self._force = path, force
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file, and is left as it is. Name a folder.")
        self._check(*path.glob("*"))

    def _check(self, *files: Path) -> None:
        """Refuse what we could not replace, or what a reader would take for a part."""
        for file in files:
            if file.name != MODEL and file.name.startswith(("_", ".")):
                continue
            kind = "model" if file.name == MODEL else "part"
            is_named_so = file.name == MODEL or _PART.fullmatch(file.name)
            if file.exists() and not (is_named_so and (self._force or recorded_kind(file) == kind)):
                raise InputError(
                    f"{self.path} holds {file.name}, which is not from an earlier output, or has "
                    "been changed since. It is left as it is. Move it, or name a new folder.",
                    flags="--force would replace it." if is_named_so else "",
                )

    @classmethod
    @contextmanager
    def claimed(cls, path: Path, force: bool = False) -> Iterator["Results"]:
        if not (path / _LOCK).exists():
            cls(path, force)  # someone else's folder is refused before a lock is left in it
        path.mkdir(parents=True, exist_ok=True)
        with locked(path / _LOCK, f"Another job is writing {path}. Wait for it to end."):
            results = cls(path, force)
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

    @contextmanager
    def _writing(self, name: str, kind: str, guards: list[Path]) -> Iterator[Path]:
        with replacing(self.path / name, guards, kind) as file:
            yield file
            self._check(self.path / name)
            (self.path / _DONE).unlink(missing_ok=True)

    def _runs(self) -> dict[str, str | None]:
        parts = (file for file in self.path.iterdir() if _PART.fullmatch(file.name))
        return {file.name: _run_of(file) for file in parts}

    def put_model(self, job: str, content: dict[str, Any]) -> Path:
        """Save the fit of the job that has this digest, unless an earlier run of it has."""
        path = self.path / MODEL
        if not (recorded_kind(path) and read_archive(path, mmap=True).get("job") == job):
            with self._writing(MODEL, "model", []) as file:
                write_archive(file, content | {"job": job})
        return path

    def begin(self, run: str, n_parts: int) -> list[int]:
        """Remove the parts of any other run, and give the numbers of those that this one lacks."""
        runs = self._runs()
        if self._force:
            runs = {name: runs[name] if recorded_kind(self.path / name) else None for name in runs}
        others = [self.path / name for name in runs if runs[name] != run]
        # Someone may have corrected one while the model was fitted.
        self._check(*others)
        (self.path / _DONE).unlink(missing_ok=True)
        for file in others:
            remove_output(file)
        return [at for at in range(n_parts) if runs.get(_part_name(at)) != run]

    def put(self, number: int, draft: Path, guards: list[Path]) -> None:
        if not draft.exists():
            raise self._shared()
        # Tasks can outlive a client that was killed, so only the holder of the lock does this.
        with self._writing(_part_name(number), "part", guards) as file:
            draft.replace(file)

    def finish(self, run: str, n_parts: int, has_same_model: bool) -> None:
        """Mark the folder as finished, if it holds all the parts of this run and no others."""
        whole = {_part_name(at): run for at in range(n_parts)}
        if self._runs() == whole and has_same_model:
            (self.path / _DONE).touch()
            # A job that writes from now on removes the mark, but one may have written just before.
            if self._runs() == whole:
                return
            (self.path / _DONE).unlink(missing_ok=True)
        raise self._shared()

    def counts(self) -> Counter[str]:
        """The counts of the results, over all the parts."""
        total: Counter[str] = Counter()
        for name in self._runs():
            flags = {*pq.read_schema(self.path / name).names} & {*FLAGS, "reached"}
            total.update(counts_of(pd.read_parquet(self.path / name, columns=[*flags])))
        return total

    def _shared(self) -> InputError:
        return InputError(
            f"Another job has written to {self.path} meanwhile, so this one's output is not whole. "
            "Wait for that job to end and run this one again, or name another folder."
        )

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
    return digest_of(path)
