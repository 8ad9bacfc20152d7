"""How many threads a call may use, and work shared among them.

All parallel work is cut into parts that do not depend on the thread count, and BLAS is held to
one thread, so results do not depend on it either.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from labelgraph._core.exceptions import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("labelgraph_threads", default=None)
# More than any node has, so that a mistyped n_jobs cannot exhaust the system's threads.
_MOST_THREADS = 1024


class _Process:
    """Holds BLAS to one thread while any call runs, however calls overlap in the user's threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0
        self.limiter: Any = None
        self.threaded = False
        self.forked_after_threads = False

    def __enter__(self) -> None:
        with self.lock:
            if self.calls == 0:
                self.limiter = thread_pools().limit(limits=1, user_api="blas")
            self.calls += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.calls -= 1
            if self.calls == 0:
                self.limiter.restore_original_limits()

    def forked(self) -> None:
        # OpenMP's threads do not survive a fork, and the child would wait for them for ever.
        self.forked_after_threads = self.threaded
        self.lock = threading.Lock()


_process = _Process()
os.register_at_fork(after_in_child=_process.forked)


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def available_threads() -> int:
    """The cores of this process, capped by Slurm's allocation and by OMP_NUM_THREADS."""
    caps = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS")]
    return min([cpu_count(), *(int(cap) for cap in caps if cap.isdigit() and int(cap) > 0)])


def n_threads() -> int:
    """The threads that the running call may use."""
    count = 1 if _process.forked_after_threads else _allowed.get() or available_threads()
    _process.threaded |= count > 1
    return count


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Run with `n_jobs` threads. None keeps an enclosing call's count; -1 is every core."""
    if n_jobs is None:
        count = n_threads()
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    else:
        count = int(n_jobs) if n_jobs > 0 else max(1, available_threads() + 1 + int(n_jobs))
    token = _allowed.set(min(count, _MOST_THREADS))
    try:
        with _process:
            yield
    finally:
        _allowed.reset(token)


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the call's threads. Each item should be short, since Ctrl-C waits for it."""
    items = list(items)
    workers = min(n_threads(), len(items))
    if workers <= 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers, initializer=_allowed.set, initargs=(1,))
    try:
        yield from pool.map(work, items)
    finally:
        pool.shutdown(cancel_futures=True)


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
