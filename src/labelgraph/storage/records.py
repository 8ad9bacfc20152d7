"""Between records, which are plain data, and the objects that they stand for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from labelgraph.labels.classes import Labels
from labelgraph.labels.numbers import KnownValues
from labelgraph.storage.schema import RECORDS, UNRELATED, Array

Kind = TypeVar("Kind", bound=type)
Sizes = dict[str, int]

_builders: dict[str, Callable[..., Any]] = {}
_readers: dict[type, tuple[str, Callable[[Any], dict[str, Any]]]] = {}


@dataclass(eq=False)
class Record:
    """A tag of the schema, and a value for each of its fields."""

    tag: str
    fields: dict[str, Any]


def records_in(content: Any) -> Iterator[Record]:
    """Each record once, after those that it holds."""
    seen: set[Record] = set()

    def visit(value: Any) -> Iterator[Record]:
        if isinstance(value, Record) and value not in seen:
            seen.add(value)
            yield from visit(value.fields)
            yield value
        elif isinstance(value, list | tuple | dict):
            for item in value.values() if isinstance(value, dict) else value:
                yield from visit(item)

    return visit(content)


def register(
    tag: str, kind: type, read: Callable[[Any], dict[str, Any]], build: Callable[..., Any]
) -> None:
    """Store objects of exactly this class as the fields that `read` gives and `build` takes."""
    _readers[kind], _builders[tag] = (tag, read), build


def stored(tag: str) -> Callable[[Kind], Kind]:
    """Decorate a class whose attributes and arguments have the names of the record's fields."""

    def decorate(kind: Kind) -> Kind:
        register(tag, kind, lambda one: {name: getattr(one, name) for name in RECORDS[tag]}, kind)
        return kind

    return decorate


stored("labels")(Labels)
stored("known_values")(KnownValues)


def record_of(value: Any) -> Record:
    if type(value) not in _readers:
        raise TypeError(f"A {type(value).__name__} cannot be stored.")
    tag, read = _readers[type(value)]
    return Record(tag, read(value))


def build(content: Any) -> Any:
    """Replace every record by its object, after checking that its arrays fit together."""
    built: dict[int, tuple[Any, Sizes]] = {}

    def visit(value: Any, sizes: Sizes) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(visit(item, sizes) for item in value)
        if isinstance(value, dict):
            return {key: visit(item, sizes) for key, item in value.items()}
        if not isinstance(value, Record):
            return value
        if id(value) not in built:
            built[id(value)] = build_record(value)
        instance, own_sizes = built[id(value)]
        for name, size in own_sizes.items():
            _agree(sizes, name, size, value.tag)
        return instance

    def build_record(record: Record) -> tuple[Any, Sizes]:
        layout = RECORDS[record.tag]
        if set(record.fields) != set(layout):
            raise ValueError(f"a record {record.tag!r} has other fields than it should")
        sizes: Sizes = {}
        fields = {
            name: visit(value, {} if layout[name] == UNRELATED else sizes)
            for name, value in record.fields.items()
        }
        _check_arrays(record.tag, fields, sizes)
        if record.tag == "labels":
            sizes["L"] = int(np.count_nonzero(fields["codes"] >= 0))
        shared = {name: size for name, size in sizes.items() if name.isupper()}
        if record.tag == "group_blend":
            shared.pop("M", None)
        return _builders[record.tag](**fields), shared

    return visit(content, {})


def _agree(sizes: Sizes, name: str, size: int, where: str) -> None:
    if sizes.setdefault(name, size) != size:
        raise ValueError(f"the size of {where} does not fit the rest")


def _check_arrays(tag: str, fields: dict[str, Any], sizes: Sizes) -> None:
    arrays = [
        (f"{tag}.{name}", fields[name], form)
        for name, form in RECORDS[tag].items()
        if isinstance(form, Array) and fields[name] is not None
    ]
    for where, array, form in arrays:
        if array.dtype.kind not in form.kinds or array.ndim != len(form.shape):
            raise ValueError(f"{where} is the wrong kind of array")
        for name, size in zip(form.shape, array.shape, strict=True):
            _agree(sizes, name, size, where)
    for where, array, form in arrays:
        if form.least is None or not array.size:
            continue
        if array.min() < form.least or (form.below and array.max() >= sizes[form.below]):
            raise ValueError(f"{where} points outside its table")
