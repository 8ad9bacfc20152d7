"""The solvers' set-ups for one graph, which every system with the same matrix shares."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

Setup = TypeVar("Setup")


class Setups:
    """A set-up is larger than its graph, so only the latest and those still in use are kept."""

    def __init__(self) -> None:
        self._in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._latest: Any = None

    def get(self, key: Hashable, build: Callable[[], Setup]) -> Setup:
        setup = self._in_use.get(key)
        self._latest = setup
        if setup is None:
            self._latest = self._in_use[key] = setup = build()
        return setup
