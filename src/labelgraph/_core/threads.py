"""How many threads a call may use, and work shared among them.

All parallel work is cut into parts that do not depend on the thread count, and BLAS is held to
one thread, so results do not depend on it either.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from numbers import Integral
from pathlib import Path
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from labelgraph._core.exceptions import InputError, warn
from labelgraph._kernels.affinity import unpin, unpinned
from labelgraph._kernels.build_info import has_openmp
from labelgraph._kernels.openmp import swap_parallel_levels

Item = TypeVar("Item")
Result = TypeVar("Result")

_allowed: ContextVar[int | None] = ContextVar("labelgraph_threads", default=None)
# The threads of the running call. They start when they are first needed, and end with the call.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("labelgraph_pool", default=None)
# More than any node has, so that a mistyped n_jobs cannot exhaust the system's threads.
_MOST_THREADS = 1024
# Linux flags a process that was forked and has not started a program of its own. The flags are the
# seventh field of its status after its name.
_FLAGS_FIELD, _FORKED_FLAG = 6, 0x40


class _Process:
    """Holds BLAS to one thread while any call runs, however calls overlap in the user's threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.calls = 0
        self.limiter: Any = None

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
        self.lock = threading.Lock()
        _pool.set(None)


def _began_as_a_fork() -> bool:
    """Only the system knows of a fork that came before this package was imported."""
    fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    return bool(int(fields[_FLAGS_FIELD]) & _FORKED_FLAG)


# Any process with another id is a fork.
_UNFORKED_PID = None if sys.platform == "linux" and _began_as_a_fork() else os.getpid()
_process = _Process()
os.register_at_fork(after_in_child=_process.forked)


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _own_variable(name: str) -> str:
    """A variable's value, unless a local Dask cluster wrote it here for its workers."""
    value = os.environ.get(name, "")
    if "distributed" in sys.modules:
        import dask.config
        import psutil

        written = dask.config.get("distributed.nanny.pre-spawn-environ")
        if written.keys() <= os.environ.keys() and value == str(written.get(name)):
            return psutil.Process().environ().get(name, "")  # as the process started
    return value


def thread_limits() -> dict[str, int]:
    """The cores of this process, and each variable that caps its threads."""
    with unpinned():
        limits = {"cores": cpu_count()}
    for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"):
        # OpenMP takes a list, with a number for each level of nested loops.
        outermost = _own_variable(name).partition(",")[0].strip()
        if outermost.isdigit() and int(outermost):
            limits[name] = int(outermost)
    return limits


def available_threads() -> int:
    return min(thread_limits().values())


def n_threads() -> int:
    """The threads that the running call, or part of one, may use in a kernel."""
    return _allowed.get() or available_threads()


def parts_may_overlap() -> bool:
    """Whether `parallel_map` may run items at once. Inside a part it may, whatever `n_threads`."""
    return _pool.get() is not None or n_threads() > 1


@contextmanager
def _safe_after_a_fork() -> Iterator[None]:
    """The threads of GCC's OpenMP do not survive a fork, and the child would wait for ever.

    Any library may have started them, so in a forked process OpenMP's loops run on one thread.
    """
    levels = None if os.getpid() == _UNFORKED_PID else swap_parallel_levels(0)
    try:
        yield
    finally:
        if levels is not None:
            swap_parallel_levels(levels)


@cache
def _warn_once_of_no_openmp() -> None:
    """The build says so too, but pip hides its output."""
    warn(
        "labelgraph was built without OpenMP, so much of its work runs on one core. To use them "
        "all, install it again with a compiler that has OpenMP, named in CC and CXX."
    )


@contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Run with `n_jobs` threads. None keeps an enclosing call's count; -1 is every core."""
    if n_jobs is None:
        count = n_threads()
    elif not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or an integer other than 0; got {n_jobs!r}.")
    else:
        count = int(n_jobs) if n_jobs > 0 else max(1, available_threads() + 1 + int(n_jobs))
    if count > 1 and not has_openmp():
        _warn_once_of_no_openmp()
    count = min(count, _MOST_THREADS)
    with _process, _safe_after_a_fork(), _new_pool(count) as pool:
        count_token, pool_token = _allowed.set(count), _pool.set(pool)
        try:
            yield
        finally:
            _allowed.reset(count_token)
            _pool.reset(pool_token)


@contextmanager
def _new_pool(count: int) -> Iterator[ThreadPoolExecutor | None]:
    pool = ThreadPoolExecutor(count, initializer=unpin) if count > 1 else None
    try:
        yield pool
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _as_a_part(pool: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
    _allowed.set(1)
    _pool.set(pool)
    return work()


def _shared(
    pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: list[Item]
) -> Iterator[Result]:
    # A cancelled task stays in the pool's queue, so it holds only a number, and none of the data.
    waiting = {at: partial(work, item) for at, item in enumerate(items)}

    def run(at: int) -> Result:
        return _as_a_part(pool, waiting.pop(at))

    futures = deque(pool.submit(copy_context().run, run, at) for at in range(len(items)))
    is_a_part, taken_back = n_threads() == 1, []
    try:
        # A part that only waited for parts of its own could leave no thread to run them. So it
        # works through them from the end, while any free thread does so from the start.
        while is_a_part and futures and futures[-1].cancel():
            futures.pop()
            taken_back.append(run(len(futures)))
        while futures:
            yield futures[0].result()
            futures.popleft()
        yield from reversed(taken_back)
    finally:
        wait([future for future in futures if not future.cancel()])
        waiting.clear()


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on the call's threads. Each item should be short, since Ctrl-C waits for it.

    The work may use `parallel_map` again, and threads that fall free then help with that. But its
    kernels run on one thread.
    """
    items, pool = list(items), _pool.get()
    if len(items) <= 1:
        yield from map(work, items)
    elif pool:
        yield from _shared(pool, work, items)
    else:
        with _new_pool(n_threads()) as pool:
            yield from _shared(pool, work, items) if pool else map(work, items)


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
