"""Objects that compute some of their attributes on first use."""

from functools import cached_property
from typing import Any, Self


class Lazy:
    """A base for classes with cached properties. Those are rebuilt, so a pickle leaves them out."""

    def knowing(self, **values: Any) -> Self:
        """Fill cached properties with values that the caller has computed already."""
        vars(self).update(values)
        return self

    def forget(self, *names: str) -> None:
        """Free the values of cached properties, which are computed again on their next use."""
        for name in names:
            vars(self).pop(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return uncached(self)


def uncached(instance: object) -> dict[str, Any]:
    """An object's attributes, without the values of its cached properties."""
    kind = type(instance)
    return {
        name: value
        for name, value in vars(instance).copy().items()  # another thread may add to it
        if not isinstance(getattr(kind, name, None), cached_property)
    }
