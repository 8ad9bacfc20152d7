"""The connection to Dask, which is imported only when it is asked for."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from labelgraph._core.threads import available_threads

# Seconds between looks at the workers. Those of a local cluster start or restart in less.
_PATIENCE = 10.0


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client as it is, or a new one to a scheduler's address. It warns if it has no workers."""
    from distributed import Client

    is_address, done = isinstance(client, str), threading.Event()
    with Client(client, set_as_default=False) if is_address else nullcontext(client) as running:
        threading.Thread(target=_watch_workers, args=(running, done), daemon=True).start()
        try:
            yield running
        finally:
            done.set()


def _watch_workers(client: Any, done: threading.Event) -> None:
    """Dask waits for workers in silence, since a batch system may yet start some."""
    had_workers = True
    while not done.wait(_PATIENCE):
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers and not done.is_set():
            warnings.warn(
                f"The Dask scheduler at {client.scheduler.address} has no workers. "
                "The work waits until one joins.",
                RuntimeWarning,
                stacklevel=1,
            )
        had_workers = has_workers


def task_threads() -> int:
    """A task's share of its worker's cores: all of them, if the worker runs one task at a time."""
    from distributed import get_worker

    return max(1, available_threads() // get_worker().state.nthreads)
