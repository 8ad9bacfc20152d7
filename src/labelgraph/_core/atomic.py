"""Files that are replaced whole or not at all."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from labelgraph._core.exceptions import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def replacing(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a temporary path beside `path`, that takes its place on success."""
    target = Path(path).resolve()
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid4().hex[:8]}-{target.name[-200:]}")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not a regular file.")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            partial.chmod(target.stat().st_mode)
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, partial, str(partial)):
            raise
        # A failed write names no file, or only the temporary one. numpy's has no number either.
        cause = f"could not be written ({error.strerror or error})"
        raise OSError(error.errno or errno.EIO, cause, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)
