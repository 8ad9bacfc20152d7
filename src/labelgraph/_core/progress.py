"""Progress on standard error: a bar on a terminal, plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_verbose: ContextVar[bool | None] = ContextVar("labelgraph_verbose", default=None)
# Seconds before a bar appears, so that quick stages show none, and between the lines of a log.
_BAR_DELAY = 2.0
_LINE_INTERVAL = 5.0


@contextmanager
def reporting(verbose: int | None) -> Iterator[None]:
    """None shows slow stages on a terminal only, or keeps an enclosing call's setting."""
    token = _verbose.set(_verbose.get() if verbose is None else bool(verbose))
    try:
        yield
    finally:
        _verbose.reset(token)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def say(message: str, *, important: bool = False) -> None:
    """Print a line if verbose. An important one also reaches a terminal by default."""
    verbose = _verbose.get()
    if verbose or (verbose is None and important and _on_terminal()):
        tqdm.write(message, file=sys.stderr)


def track(items: Iterable[Item], stage: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show how far a slow stage has come."""
    total = len(items) if isinstance(items, Sized) else total
    if _on_terminal() and _verbose.get() is not False:
        yield from tqdm(items, desc=stage, total=total, delay=_BAR_DELAY, leave=False)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > _LINE_INTERVAL:
            say(f"{stage}: {done}" + (f" of {total}" if total else ""))
            last = time.monotonic()
