"""Keeps the finished stages of a fit in a folder, so that the same fit resumes after them.

A folder belongs to one table, one set of labels and one set of settings. Within it, a stage is
named by what it holds, so the order in which stages run does not matter.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from labelgraph._core.atomic import PARTIAL_PREFIX
from labelgraph._core.exceptions import InputError
from labelgraph._core.locks import locked
from labelgraph._core.progress import say
from labelgraph._core.threads import chunks
from labelgraph.storage import format_1
from labelgraph.storage.archive import read_archive, read_versioned, write_archive
from labelgraph.storage.schema import FORMAT_VERSION
from labelgraph.storage.tree import Packer

Result = TypeVar("Result")

_IDENTITY, _LOCK = "checkpoint.lgz", ".lock"
# Values to digest at a time, so that a memory map is never copied whole.
_BLOCK_VALUES = 2**22
# Hexadecimal digits of a stage's digest: enough that no two of a fit's stages will share them.
_STAGE_DIGITS = 16
# A draft is written once a minute, or less often if writing would take over a tenth of the time.
_DRAFT_SECONDS, _DRAFT_SHARE = 60.0, 0.1


@dataclass(frozen=True)
class Folder:
    """A folder of results, the format that it was begun in, and the stages that enclose a call."""

    path: Path
    version: int
    stages: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()

    def file(self, kind: str) -> Path:
        """A file that belongs to the innermost stage."""
        return self.path / f"{kind}-{self.digests[0][:_STAGE_DIGITS]}.lgz"


_current: ContextVar[Folder | None] = ContextVar("labelgraph_checkpoint", default=None)
_reading: ContextVar[Folder | None] = ContextVar("labelgraph_checkpoint_reading", default=None)


def fingerprint(value: Any, version: int = FORMAT_VERSION) -> str:
    """A digest of anything that can be stored."""
    packer = Packer()
    tree = packer.pack(value)
    tree = format_1.identity_tree(tree) if version == 1 else tree
    digest = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for array in map(np.atleast_1d, packer.arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        for part in chunks(len(array), max(1, _BLOCK_VALUES // max(1, array[:1].size))):
            digest.update(array[part].tobytes())
    return digest.hexdigest()


def claim_folder(folder: str | os.PathLike, identity: dict[str, Any]) -> Folder:
    """Make or reopen a folder of results, refusing one that was made for another `identity`."""
    path = Path(folder)
    if (path / _IDENTITY).exists():
        found, version = read_versioned(path / _IDENTITY)
        other = [key for key in identity if found.get(key) != fingerprint(identity[key], version)]
        if other:
            raise InputError(
                f"The checkpoint in {path} was made with other {' and '.join(other)}, so this job "
                "cannot resume from it. Nothing was changed. Name another folder, or delete that "
                "one."
            )
        return Folder(path, version)
    # Another shard of a sweep may have written the identity just now.
    if any(file.name != _IDENTITY for file in path.glob("[!.]*.lgz")):
        raise InputError(
            f"The checkpoint in {path} has lost its {_IDENTITY}, which says what job it is from. "
            "Name another folder, or delete that one."
        )
    digests = {key: fingerprint(value) for key, value in identity.items()}
    path.mkdir(parents=True, exist_ok=True)
    write_archive(path / _IDENTITY, digests)
    return Folder(path, FORMAT_VERSION)


@contextmanager
def _entering(folder: Folder | None) -> Iterator[None]:
    token = _current.set(folder)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def checkpointing(folder: str | os.PathLike | None, **identity: Any) -> Iterator[None]:
    """Keep stages in `folder`. None carries on with an enclosing fit's folder, if any."""
    if folder is None:
        yield
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    taken = (
        f"Another job is using the checkpoint in {folder}. Wait for it to end, or name another "
        "folder."
    )
    with locked(Path(folder, _LOCK), taken) as is_alone, _entering(claim_folder(folder, identity)):
        # Only stages, since another job may be writing a model into the same folder.
        stages = f"{PARTIAL_PREFIX}*-{'[0-9a-f]' * _STAGE_DIGITS}.lgz"
        for abandoned in Path(folder).glob(stages) if is_alone else ():
            abandoned.unlink(missing_ok=True)
        yield


@contextmanager
def reading_for(folder: str | os.PathLike | None) -> Iterator[None]:
    """Round the reading of a job's table, whose features must be those that its folder has seen."""
    reading = _reading.get()
    if folder is not None:
        identity = Path(folder, _IDENTITY)
        version = read_versioned(identity)[1] if identity.exists() else FORMAT_VERSION
        reading = Folder(Path(folder), version)
    token = _reading.set(reading)
    try:
        yield
    finally:
        _reading.reset(token)


def folder_read_for() -> Path | None:
    """The folder of the innermost `reading_for` that has one."""
    return reading.path if (reading := _reading.get()) else None


def as_first_read(name: str, compute: Callable[[], Result], about: Any) -> Result:
    """A step of the reading whose last bits depend on the processor, as the first job computed it.

    A job that resumes on another node then finds the very features that its folder has seen.
    """
    if (folder := folder_read_for()) is None:
        return compute()
    path = folder / name / f"{fingerprint(about)[:_STAGE_DIGITS]}.lgz"
    if not path.exists():
        result = compute()
        path.parent.mkdir(parents=True, exist_ok=True)
        # Another shard of a sweep may have been quicker.
        if not path.exists():
            write_archive(path, result)
    return read_archive(path)


def begun_before(version: int) -> bool:
    """Whether a checkpoint is in use that was begun in a format older than this one."""
    return any(folder and folder.version < version for folder in (_reading.get(), _current.get()))


def _inside(folder: Folder, stage: str, about: Callable[[], Any]) -> Folder:
    digest = fingerprint([*folder.digests, stage, about()])
    return replace(folder, stages=(*folder.stages, stage), digests=(digest,))


@contextmanager
def within(stage: str, about: Callable[[], Any] = tuple) -> Iterator[None]:
    """Mark the stages inside as parts of one that keeps nothing itself."""
    folder = _current.get()
    with _entering(folder and _inside(folder, stage, about)):
        yield


def remember(
    stage: str,
    compute: Callable[[], Result],
    about: Callable[[], Any] = tuple,
    *,
    nested: bool = True,
    recognize: Callable[[Result], bool] = lambda _: True,
) -> Result:
    """`compute()`, or its kept result.

    `about()` gives whatever the result depends on that may differ within one fit. Without `nested`,
    no stage inside this one is kept. `recognize` picks the result among files of format 1.
    """
    outer = _current.get()
    if outer is None:
        return compute()
    folder = _inside(outer, stage, about)
    path = folder.file(stage)
    older = format_1.stage_files(folder.path, folder.stages) if folder.version == 1 else []
    for kept in [path] if path.exists() else older:
        result = read_archive(kept)
        if kept == path or recognize(result):
            say(f"resumed {kept.stem} from the checkpoint")
            return result
    with _entering(folder if nested else None):
        result = compute()
    write_archive(path, result)
    folder.file("draft").unlink(missing_ok=True)
    return result


class Draft:
    """The unfinished work of the stage that `remember` is running, in one file that is replaced.

    `about()` gives whatever the work depends on, beyond what names the stage. Without a checkpoint
    a draft keeps nothing.
    """

    def __init__(self, about: Callable[[], Any]) -> None:
        folder = _current.get()
        self._path = folder.file("draft") if folder and folder.digests else None
        self._digest = fingerprint(about()) if self._path else None
        self._due = time.monotonic() + _DRAFT_SECONDS

    def read(self) -> Any:
        """The work that was last written, or None."""
        if self._path is None or not self._path.exists():
            return None
        digest, work = read_archive(self._path)
        if digest != self._digest:
            return None
        say(f"resumed {self._path.stem} from the checkpoint")
        return work

    def write_if_due(self, work: Any) -> None:
        if self._path and (start := time.monotonic()) >= self._due:
            write_archive(self._path, (self._digest, work))
            self._due = start + max(_DRAFT_SECONDS, (time.monotonic() - start) / _DRAFT_SHARE)
