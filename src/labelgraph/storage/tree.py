"""Between values and their stored form: a JSON tree, and the arrays that it refers to."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePath
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from labelgraph._core.validation import as_csr
from labelgraph.storage.records import Record, record_of


class Scalar(NamedTuple):
    kind: Any
    parts: Callable[[Any], Any]
    rebuild: Callable[[Any], Any]


def _moment(parts: list) -> pd.Timestamp:
    moment = pd.Timestamp(parts[0])
    return moment if parts[1] is None else moment.tz_convert(parts[1])


def _parts_of_a_moment(moment: Any) -> list:
    return [moment.isoformat(), pa.timestamp("s", moment.tzinfo).tz]


# A datetime is also a date, so it comes first.
SCALARS = {
    "moment": Scalar(datetime, _parts_of_a_moment, _moment),
    "date": Scalar(date, date.isoformat, date.fromisoformat),
    "time": Scalar(time, time.isoformat, time.fromisoformat),
    "duration": Scalar(timedelta, lambda one: pd.Timedelta(one).value, pd.Timedelta),
    "period": Scalar(
        pd.Period,
        lambda one: [one.ordinal, one.freqstr],
        lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    ),
    "interval": Scalar(
        pd.Interval,
        lambda one: [one.left, one.right, one.closed],
        lambda parts: pd.Interval(*parts),
    ),
    "decimal": Scalar(Decimal, str, Decimal),
    "uuid": Scalar(UUID, str, UUID),
    "bytes": Scalar(bytes, bytes.hex, bytes.fromhex),
    "set": Scalar(frozenset, list, frozenset),
}


class Packer:
    """Makes the tree. An array or an object that appears twice is stored once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._array_numbers: dict[int, int] = {}
        # Each object is held beside its number, so that its id cannot be reused.
        self._records: dict[int, tuple[int, Any]] = {}

    def pack(self, value: Any) -> Any:
        pack = self.pack
        if isinstance(value, np.generic):
            return pack(value.item())
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, PurePath):
            return str(value)
        if value is pd.NA or value is pd.NaT:
            return None
        if isinstance(value, float):
            return value if np.isfinite(value) else {"float": repr(value)}
        if isinstance(value, list):
            return [pack(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": pack(list(value))}
        if isinstance(value, dict):
            return {"dict": [pack(list(item)) for item in value.items()]}
        if isinstance(value, np.ndarray | pd.Series | pd.Index):
            return self._pack_array(value if isinstance(value, np.ndarray) else np.asarray(value))
        if isinstance(value, sp.csr_array):
            return {"csr": pack([value.data, value.indices, value.indptr, value.shape])}
        if isinstance(value, pd.DataFrame):
            return {"frame": pack(value.to_dict("list"))}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            # The fit has drawn its seed from the generator already.
            return None
        for name, scalar in SCALARS.items():
            if isinstance(value, scalar.kind):
                return {name: pack(scalar.parts(value))}
        return self._pack_object(value)

    def _pack_id(self, value: Any) -> Any:
        """An id of a type of the user's own is kept as text, since a file can name no code."""
        try:
            return self.pack(value)
        except TypeError:
            return str(value)

    def _pack_array(self, array: np.ndarray) -> Any:
        if array.dtype.kind in "OT":
            try:
                distinct, codes = np.unique(array, return_inverse=True)
            except TypeError:  # the ids of a network may mix numbers, text and tuples
                distinct, codes = array, np.arange(len(array))
            values = [self._pack_id(one) for one in distinct.tolist()]
            return {"objects": [values, self.pack(codes.astype(np.int32))]}
        if id(array) not in self._array_numbers:
            self._array_numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"array": self._array_numbers[id(array)]}

    def _pack_object(self, value: Any) -> Any:
        if id(value) in self._records:
            return {"same": self._records[id(value)][0]}
        record = record_of(value)
        fields = {name: self.pack(item) for name, item in record.fields.items()}
        self._records[id(value)] = len(self._records), value
        return {"record": [record.tag, fields]}


def unpack(tree: Any, read_array: Callable[[int], np.ndarray], record_key: str = "record") -> Any:
    """The values of a tree, with records left as `Record`s. No code that the file names is run."""
    records: list[Record] = []

    def visit(node: Any) -> Any:
        if isinstance(node, list):
            return [visit(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((kind, body),) = node.items()
        if kind == record_key:
            tag, fields = body
            records.append(Record(tag, {name: visit(item) for name, item in fields.items()}))
            return records[-1]
        return builders[kind](visit(body))

    builders: dict[str, Callable[[Any], Any]] = {
        **{name: scalar.rebuild for name, scalar in SCALARS.items()},
        "array": read_array,
        "same": records.__getitem__,
        "float": float,
        "tuple": tuple,
        "dict": dict,
        "frame": pd.DataFrame,
        "objects": lambda parts: np.fromiter(parts[0], object, len(parts[0]))[parts[1]],
        "csr": lambda parts: as_csr(sp.csr_array(tuple(parts[:3]), shape=parts[3])),
    }
    return visit(tree)
