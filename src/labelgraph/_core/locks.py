"""Keeps two jobs from changing one model or one checkpoint at once."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from labelgraph._core.exceptions import InputError

# Linux's own ENOTSUPP, which has no name in `errno`. Some cluster file systems let it out.
_ENOTSUPP = 524
# How a folder that is read-only, or on a file system without locks, refuses one.
_NO_LOCKS = (errno.EACCES, errno.EROFS, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, _ENOTSUPP)


@contextmanager
def locked(path: Path, if_taken: str) -> Iterator[bool]:
    """Hold a file's lock, and yield whether its file system has locks at all.

    The system frees the lock of a job that is killed, so none is ever left behind.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "ab", opener=partial(os.open, mode=0o600)))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(if_taken) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            is_alone = False
        else:
            # Closing alone would leave the lock with any child that was forked meanwhile.
            stack.callback(fcntl.flock, file, fcntl.LOCK_UN)
            is_alone = True
        yield is_alone
