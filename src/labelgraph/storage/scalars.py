"""The types of ids and classes that JSON lacks, each as plain parts and back."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pandas as pd
import pyarrow as pa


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
