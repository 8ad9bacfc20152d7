"""The connection to Dask, which is imported only when it is asked for."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from labelgraph._core.exceptions import warn
from labelgraph._core.progress import track
from labelgraph._core.threads import available_threads

# Seconds between looks at the workers. Those of a local cluster start or restart in less.
_PATIENCE = 10.0


@contextmanager
def connected(client: Any, to_need_less: str = "use smaller data") -> Iterator[Any]:
    """A client as it is, or a new one to a scheduler's address. It warns if it has no workers.

    None stays None, for work in this process.
    """
    if client is None:
        yield None
        return
    from distributed import Client, KilledWorker

    is_address, done = isinstance(client, str), threading.Event()
    with Client(client, set_as_default=False) if is_address else nullcontext(client) as running:
        threading.Thread(target=_watch_workers, args=(running, done), daemon=True).start()
        try:
            yield running
        except KilledWorker as error:
            raise MemoryError(
                "One task killed every Dask worker that tried it, most likely at its memory "
                f"limit. Give each worker more memory and one task thread, or {to_need_less}. The "
                "workers' logs have the cause."
            ) from error
        finally:
            done.set()


def current_client() -> Any:
    """The client that Dask itself would use, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):
            return distributed.default_client()
    return None


def each_result(
    client: Any, work: Callable[[Any], Any], items: Sequence, stage: str
) -> Iterator[tuple[int, Any]]:
    """Each item's position and result, as it is finished. With no client, this process works."""
    if client is None:
        yield from enumerate(map(work, track(items, stage)))
        return
    from distributed import as_completed

    waiting = {future: at for at, future in enumerate(client.map(work, items, pure=False))}
    try:
        for future in track(as_completed(waiting, loop=client.loop), stage, len(items)):
            result, at = future.result(), waiting.pop(future)
            # Or the scheduler would compute it again when its worker dies.
            future.release()
            yield at, result
    finally:
        client.cancel(list(waiting))


def _watch_workers(client: Any, done: threading.Event) -> None:
    """Dask waits for workers in silence, since a batch system may yet start some."""
    had_workers = True
    while not done.wait(_PATIENCE):
        has_workers = bool(client.nthreads())
        if had_workers and not has_workers and not done.is_set():
            warn(
                f"The Dask scheduler at {client.scheduler.address} has no workers. "
                "The work waits until one joins.",
                RuntimeWarning,
            )
        had_workers = has_workers


def task_threads() -> int:
    """A task's share of its worker's cores: all of them, if the worker runs one task at a time."""
    from distributed import get_worker

    return max(1, available_threads() // get_worker().state.nthreads)
