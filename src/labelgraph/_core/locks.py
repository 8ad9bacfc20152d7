"""Keeps two jobs, or two threads, from changing one model or one checkpoint at once."""

import errno
import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from labelgraph._core.exceptions import InputError

# Linux's own ENOTSUPP, which has no name in `errno`. Some cluster file systems let it out.
_ENOTSUPP = 524
# How a folder that is read-only, or on a file system without locks, refuses one.
_NO_LOCKS = (errno.EACCES, errno.EROFS, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, _ENOTSUPP)

Call = TypeVar("Call", bound=Callable)
# A model's lock is kept apart from it, so that the model can be copied and pickled.
_LOCK_OF: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


def one_at_a_time(method: Call) -> Call:
    """For a call that changes a model, so that it starts from what other threads' calls left."""

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _LOCK_OF.setdefault(self, RLock()):
            return method(self, *args, **kwargs)

    return cast("Call", call)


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
