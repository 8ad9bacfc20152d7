"""Keeps the finished stages of a fit in a folder, so that the same fit resumes after them.

A fit is deterministic, so a stage is known by its name, its enclosing stages, and how many of
that name came before it there.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from labelgraph._core.archive import Packer, read_archive, write_archive
from labelgraph._core.atomic import PARTIAL_PREFIX
from labelgraph._core.progress import say
from labelgraph._core.threads import chunks

Result = TypeVar("Result")

_IDENTITY = "checkpoint.lgz"


@dataclass
class _Scope:
    folder: Path
    prefix: str = ""
    seen: Counter = field(default_factory=Counter)


_scope: ContextVar[_Scope | None] = ContextVar("labelgraph_checkpoint", default=None)


def fingerprint(value: Any) -> str:
    """A digest of anything that can be stored, read a block at a time."""
    packer = Packer()
    digest = hashlib.sha256(json.dumps(packer.pack(value), sort_keys=True).encode())
    for array in map(np.atleast_1d, packer.arrays):
        digest.update(f"{array.dtype.str}{array.shape}".encode())
        for part in chunks(len(array), max(1, 2**22 // max(1, array[:1].size))):
            digest.update(array[part].tobytes())
    return digest.hexdigest()


def claim_folder(folder: str | os.PathLike, identity: dict[str, Any]) -> Path:
    """Make or reopen a folder of results, refusing one that was made for another `identity`."""
    path = Path(folder)
    digests = {name: fingerprint(value) for name, value in identity.items()}
    if (path / _IDENTITY).exists():
        found = read_archive(path / _IDENTITY)
        if other := [name for name in digests if found.get(name) != digests[name]]:
            raise ValueError(
                f"The checkpoint in {path} was made with other {' and '.join(other)}, and is left "
                "as it is. Name another folder, or delete that one."
            )
    elif any(not file.name.startswith(".") for file in path.glob("*.lgz")):
        raise ValueError(f"The checkpoint in {path} has lost its {_IDENTITY}. Name another folder.")
    else:
        path.mkdir(parents=True, exist_ok=True)
        write_archive(path / _IDENTITY, digests)
    return path


@contextmanager
def _entering(scope: _Scope | None) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


@contextmanager
def checkpointing(folder: str | os.PathLike | None, **identity: Any) -> Iterator[None]:
    """Keep stages in `folder`. None carries on with an enclosing fit's folder, if any."""
    if folder is None:
        yield
        return
    path = claim_folder(folder, identity)
    for abandoned in path.glob(f"{PARTIAL_PREFIX}*.lgz"):
        abandoned.unlink(missing_ok=True)
    with _entering(_Scope(path)):
        yield


def remember(stage: str, compute: Callable[[], Result], *, nested: bool = True) -> Result:
    """`compute()`, or its kept result. Without `nested`, no stage inside it is kept."""
    scope = _scope.get()
    if scope is None:
        return compute()
    scope.seen[stage] += 1
    name = f"{scope.prefix}{stage}-{scope.seen[stage]}"
    path = scope.folder / f"{name}.lgz"
    if path.exists():
        say(f"resumed {name} from the checkpoint")
        return read_archive(path)
    with _entering(_Scope(scope.folder, f"{name}.") if nested else None):
        result = compute()
    write_archive(path, result)
    return result
