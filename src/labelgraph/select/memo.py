"""Values that several candidates need, which may ask for them from different threads."""

from collections.abc import Callable
from threading import Lock
from typing import Any, TypeVar

Value = TypeVar("Value")


class Memo:
    """The first caller computes a key's value, and any other waits for it."""

    def __init__(self) -> None:
        self._values: dict[object, Any] = {}
        self._locks: dict[object, Lock] = {}

    def __call__(self, key: object, compute: Callable[[], Value]) -> Value:
        with self._locks.setdefault(key, Lock()):
            if key not in self._values:
                self._values[key] = compute()
            return self._values[key]
