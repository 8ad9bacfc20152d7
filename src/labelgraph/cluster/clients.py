"""The connection to Dask, which is imported only when it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from labelgraph._core.threads import available_threads


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A client as it is, or a new one to a scheduler's address."""
    if not isinstance(client, str):
        yield client
        return
    from distributed import Client

    with Client(client, set_as_default=False) as own:
        yield own


def task_threads() -> int:
    """A task's share of its worker's cores: all of them, if the worker runs one task at a time."""
    from distributed import get_worker

    return max(1, available_threads() // get_worker().state.nthreads)
