"""Files that are replaced whole or not at all, and that show their rows to no one new."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from labelgraph._core.exceptions import InputError

PARTIAL_PREFIX = ".partial-"
_PRIVATE = 0o600


@contextmanager
def replacing(path: str | os.PathLike, sources: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path beside `path`, that takes its place on success.

    Only those who can read all the `sources` can read the file. With no sources, nothing says who
    may see the content, so a new file is its owner's alone. An older file's mode is never widened.
    """
    target = Path(path).resolve()
    if target.name.startswith(PARTIAL_PREFIX):
        yield target  # the caller is itself inside `replacing`
        return
    partial = target.with_name(f"{PARTIAL_PREFIX}{uuid4().hex[:8]}-{target.name[-200:]}")
    if target.exists() and not target.is_file():
        raise InputError(
            f"Cannot write {path}: it is not a regular file. Name a file, not a folder or a device."
        )
    try:
        # An empty file shows the mode that the umask and the folder give to a new one.
        partial.touch(0o666 if sources else _PRIVATE)
        usual = (target if target.exists() else partial).stat()
        partial.unlink()
        partial.touch(_PRIVATE)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        _share(partial, usual, sources)
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, partial, str(partial)):
            raise
        # A failed write names no file, or only the temporary one. numpy's has no number either.
        cause = f"could not be written ({error.strerror or error})"
        raise OSError(error.errno or errno.EIO, cause, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def _share(file: Path, usual: os.stat_result, sources: Sequence[Path]) -> None:
    """Give a private file its `usual` group and mode, less the readers that a source keeps out."""
    # Some file systems have no groups or modes, and a user may not be in the older file's group.
    with suppress(OSError):
        os.chown(file, -1, usual.st_gid)
    mode, group = stat.S_IMODE(usual.st_mode), file.stat().st_gid
    if group != usual.st_gid:
        mode &= ~stat.S_IRWXG
    for source in map(Path.resolve, sources):
        # A folder that encloses both files guards both.
        folders = [(one, stat.S_IXOTH) for one in source.parents if one not in file.parents]
        for guard, others_bit in [(source, stat.S_IROTH), *folders]:
            found = guard.stat()
            if not found.st_mode & others_bit:
                admits_group = found.st_gid == group and found.st_mode & others_bit << 3
                mode &= ~stat.S_IRWXO if admits_group else stat.S_IRWXU
    with suppress(OSError):
        file.chmod(mode)
