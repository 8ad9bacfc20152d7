"""Files that are replaced whole or not at all, and that show their rows to no one new.

An output has a hidden record beside it, of its digest and its kind. By that, a later job knows
that no one has changed it, wherever the two have been copied or moved.
"""

import errno
import hashlib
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
def replacing(
    path: str | os.PathLike, sources: Sequence[Path] | None = None, kind: str = "model"
) -> Iterator[Path]:
    """Yield a temporary path beside `path`, that takes its place on success.

    Given its `sources`, the file is an output, and is recorded as one of this `kind`. Only those
    who can read all the sources can read it. With none, nothing says who may see the content, so a
    new file is its owner's alone. An older file's mode is never widened.
    """
    target = Path(path).resolve()
    if target.name.startswith(PARTIAL_PREFIX):
        yield target  # the caller is itself inside `replacing`
        return
    partial = _temporary(target)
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
        _share(partial, usual, sources or ())
        if sources is not None:
            _record(target, partial, kind)
        partial.replace(target)
    except OSError as error:
        if error.filename not in (None, partial, str(partial)):
            raise
        # A failed write names no file, or only the temporary one. numpy's has no number either.
        cause = f"could not be written ({error.strerror or error})"
        raise OSError(error.errno or errno.EIO, cause, os.fspath(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def recorded_kind(path: Path) -> str | None:
    """The kind of output that a file is, or None unless it is just as we wrote it."""
    target = path.resolve()
    kinds = _read_record(target)
    return kinds.get(digest_of(target)) if kinds and target.is_file() else None


def remove_output(path: Path) -> None:
    path.unlink(missing_ok=True)
    _record_of(path).unlink(missing_ok=True)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def version_of(path: Path) -> tuple[int, int, int]:
    """What changes when a file is saved or replaced while a job runs."""
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size


def _short_name(target: Path) -> str:
    """It leaves room for a prefix within the usual limit of 255 bytes."""
    return os.fsencode(target.name)[-200:].decode(errors="ignore")


def _temporary(target: Path) -> Path:
    return target.with_name(f"{PARTIAL_PREFIX}{uuid4().hex[:8]}-{_short_name(target)}")


def _record_of(target: Path) -> Path:
    # It has its own suffix, or a pattern such as *.parquet would match it.
    return target.with_name(f".{_short_name(target)}.labelgraph")


def _read_record(target: Path) -> dict[str, str]:
    """The kind of each digest. A record that is lost, damaged or someone else's proves nothing."""
    try:
        return dict(line.split() for line in _record_of(target).read_text("ascii").splitlines())
    except (FileNotFoundError, PermissionError, ValueError):
        return {}


def _record(target: Path, new: Path, kind: str) -> None:
    """Record a file before it takes its place.

    The older one stays in the record, so that a job can be killed at any moment and run again.
    """
    kinds = _read_record(target)
    present = digest_of(target) if kinds and target.exists() else None
    kinds = {one: kinds[one] for one in kinds if one == present} | {digest_of(new): kind}
    partial = _temporary(target)
    try:
        partial.touch(_PRIVATE)
        with partial.open("w") as file:
            file.writelines(f"{digest} {its_kind}\n" for digest, its_kind in kinds.items())
            file.flush()
            os.fsync(file.fileno())
        _share(partial, new.stat(), ())
        partial.replace(_record_of(target))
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
