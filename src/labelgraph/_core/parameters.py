"""Rules for parameters, with messages that name the parameter."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, TypeVar, cast, dataclass_transform

import numpy as np

from labelgraph._core.exceptions import InputError

Kind = TypeVar("Kind", bound=type)


@dataclass_transform(eq_default=False)
def with_parameters(estimator: Kind) -> Kind:
    """Give an estimator a constructor that takes its annotated fields, and only stores them."""
    return cast("Kind", dataclass(estimator, eq=False, repr=False))


def check_choice(name: str, value: Any, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    if optional and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        either = "None or " if optional else ""
        raise InputError(f"{name} must be {either}an integer of at least {least}; got {value!r}.")


def check_number(name: str, value: Any, interval: str, *, optional: bool = False) -> None:
    """`interval` is written as in mathematics: "[0, 1)" or "(0, inf)"."""
    if optional and value is None:
        return
    low, high = map(float, interval[1:-1].split(","))
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    above = number >= low if interval[0] == "[" else number > low
    below = number <= high if interval[-1] == "]" else number < high
    if not (above and below):
        either = "None or " if optional else ""
        raise InputError(f"{name} must be {either}a number in {interval}; got {value!r}.")


def positive_vector(name: str, value: Any, length: int, unit: str) -> np.ndarray:
    """A positive number, or one for each `unit`, as a new vector."""
    try:
        vector = np.array(np.broadcast_to(np.asarray(value, dtype=float), length))
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number, or {length} numbers: one for each {unit}."
        ) from None
    if not (np.isfinite(vector) & (vector > 0)).all():
        raise InputError(f"{name} must be positive and finite; got {value!r}.")
    return vector


def seed_of(random_state: Any) -> int:
    """None is a fixed seed, so that a fit repeats exactly unless the user asks otherwise."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    check_count("random_state", random_state, 0, optional=True)
    return int(random_state or 0) % 2**32
